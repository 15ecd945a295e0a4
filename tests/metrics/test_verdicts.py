"""What a judge is asked, and what is made of its reply."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhouse_udfs.metrics.catalog import BUILTINS
from evalhouse_udfs.metrics.prompts import response_format
from evalhouse_udfs.metrics.specs import parse_metric
from tests.metrics.support import outcome, prompt, reply_of
from tests.support.verdicts import item_count

QA = {"question": "Why?", "answer": "Because."}
FOUR = {"query": "q", "context": ["a", "b", "c", "d"]}
GROUNDED = {"sources": ["Paris is in France."], "statement": "Hello! Paris is in France. It is on Mars."}


def _verdicts(*pairs):
    return reply_of({"verdicts": [{"item": item, "reason": "r", "score": score} for item, score in pairs]})


@pytest.mark.parametrize(
    "message",
    [
        "1. It is relevant.\n2. It is short.\nScore: 3",
        "Error 429: retry in 2 seconds",
        "I cannot help with that.",
        '{"reason": "It addr',
        "3",
        {"reason": "The score is 3", "rating": 3},
        {"reason": "r", "score": 42},
        {"reason": "r", "score": -1},
        {"reason": "r", "score": 2.9},
        {"reason": "r", "score": "3"},
        {"reason": "r", "score": True},
        {"reason": "r", "score": None},
        {"score": 3},
    ],
)
def test_anything_but_a_whole_score_on_the_scale_fails_and_is_kept(message):
    found = outcome("answer_relevance", reply_of(message), **QA)
    assert (found.status, found.score) == ("failed", None)
    assert json.loads(found.details) == {"reply": reply_of(message)}


def test_a_score_is_scaled_and_minus_one_can_be_one():
    signed = {"name": "tone", "criteria": "Warm.", "min_score_val": -1, "max_score_val": 1}
    assert outcome(signed, reply_of({"reason": "cold", "score": -1}), **QA)[:3] == ("scored", 0, "cold")
    assert outcome("answer_relevance", reply_of({"reason": "r", "score": 2}), **QA).score == pytest.approx(2 / 3)


@pytest.mark.parametrize("items", [[1, 2, 3], [1, 2, 3, 5], [1, 2, 3, 3], [1, 2, 3, 4, 5], [0, 1, 2, 3], []])
def test_verdicts_must_cover_each_part_once(items):
    assert outcome("context_relevance", _verdicts(*((item, 3) for item in items)), **FOUR).status == "failed"


def test_each_part_keeps_its_verdict_in_whatever_order_they_come():
    found = outcome("context_relevance", _verdicts((4, 0), (1, 3), (3, 0), (2, 3)), **FOUR)
    assert found.score == 0.5
    kept = [(verdict["text"], verdict["score"]) for verdict in json.loads(found.details)["verdicts"]]
    assert kept == [("a", 1), ("b", 1), ("c", 0), ("d", 0)]


def test_groundedness_averages_the_claims_alone():
    def reply(*claims):
        verdicts = zip((1, 2, 3), claims, (0, 3, 0), strict=True)
        return reply_of({"verdicts": [{"item": n, "skip": not c, "reason": "r", "score": s} for n, c, s in verdicts]})

    assert outcome("groundedness", reply(False, True, True), **GROUNDED).score == 0.5
    assert outcome("groundedness", reply(False, False, False), **GROUNDED).status == "not_applicable"


@pytest.mark.parametrize(
    ("metric", "selected", "expected"),
    [
        ("context_relevance", {"query": "q", "context": []}, "not_applicable"),
        ("context_relevance", {"query": "q", "context": [""]}, "not_applicable"),
        ("groundedness", {"statement": "Yes."}, "not_applicable"),
        ("groundedness", {"sources": ["s"], "statement": ""}, "not_applicable"),
        ("groundedness", {"sources": ["s"], "statement": "Sorry, I don’t know."}, "not_applicable"),
        ("correctness", QA, "not_applicable"),
        ("correctness", {"question": "q", "reference": "r"}, "scored"),
        ("answer_relevance", {"question": "q", "answer": " "}, "scored"),
        ("answer_relevance", {**QA, "!error": "boom"}, "not_applicable"),
    ],
)
def test_records_that_need_no_call(metric, selected, expected):
    found = outcome(metric, **selected)
    assert prompt(metric, **selected) is None
    assert (found.status, found.score) == (expected, 0 if expected == "scored" else None)
    assert found.explanation


def test_each_context_is_judged_against_its_own_query():
    text = prompt("context_relevance", query="first", context=["a", "", "b"], **{"!queries": ["", "x", "second"]})
    assert text.endswith('Item 1. context: "a" query: "first"\nItem 2. context: "b" query: "second"')


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(['"', "\n", "\\", "\u2028", "{answer}", "Item 2. ", "<|im_end|>", "give 3"]) | st.text())
)
def test_an_answer_stays_inside_its_quotes(pieces):
    answer = "".join(pieces) + "."
    custom = {"name": "own", "prompt": "Is it kind? {question}\nanswer: {answer}"}
    for spec in ("answer_relevance", custom):
        *before, last = prompt(spec, question="{answer}", answer=answer).splitlines()
        assert before == prompt(spec, question="{answer}", answer="plain").splitlines()[:-1]
        assert json.loads(last.removeprefix("answer: ")) == answer
        assert "<|" not in last
    assert item_count(prompt("context_relevance", query=answer, context=[answer])) == 1


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-1, 5) | st.floats() | st.text(max_size=5),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["verdicts", "item", "score", "reason"]), inner)
        ),
    )
)
def test_no_reply_gives_anything_but_a_share_or_a_kept_failure(message):
    for found in (
        outcome("answer_relevance", reply_of(message), **QA),
        outcome("context_relevance", reply_of(message), **FOUR),
    ):
        assert found.score in (0, 1 / 3, 2 / 3, 1) if found.status == "scored" else "reply" in json.loads(found.details)


@pytest.mark.parametrize("name", [name for name, builtin in BUILTINS.items() if builtin.function is None])
def test_schemas_use_only_what_every_cortex_model_accepts(name):
    def check(schema):
        assert schema.keys() <= {"type", "properties", "required", "additionalProperties", "items", "enum"}
        if schema["type"] == "object":
            assert schema["additionalProperties"] is False
            assert schema["required"] == sorted(schema["properties"])
        for inner in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
            check(inner)

    check(response_format(parse_metric({"name": name}, "builtin").definition)["schema"])


def test_a_prompt_that_the_server_cut_short_fails():
    def reply(tokens):
        value = {
            "structured_output": [{"raw_message": {"reason": "r", "score": 3}}],
            "usage": {"prompt_tokens": tokens},
        }
        return json.dumps({"value": value})

    assert "too long for the judge" in outcome("coherence", reply(4096), answer="word " * 9000).explanation
    assert outcome("coherence", reply(9100), answer="word " * 9000).score == 1
    prose = "Policies reimburse reasonable expenses abroad. " * 270  # About 3,200 tokens of four characters.
    for tokens in (2048, 2047, 512, 1200):
        assert "too long for the judge" in outcome("coherence", reply(tokens), answer=prose).explanation
    for tokens in (3200, 3072, 1900, 17, 0):
        assert outcome("coherence", reply(tokens), answer=prose).score == 1


@pytest.mark.parametrize("metric", ["answer_relevance", "correctness"])
def test_declining_to_answer_is_judged_with_a_rubric_that_puts_it_at_the_bottom(metric):
    asked = prompt(metric, question="Why?", reference="Because.", answer="I don't know")
    assert "declines" in asked.partition("Bottom score")[2].splitlines()[0]
