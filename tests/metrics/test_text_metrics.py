"""Text metrics on numbers, whole words, lists of accepted answers, JSON and reasoning blocks."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.metrics.support import outcome, prompt, results
from tests.support.runs import log_run

COMPARING = ["exact_match", "contains", "token_f1", "rouge_l"]
SENTENCE = "The quick brown fox jumps over the lazy dog and then it runs far away!"
seeded = settings(max_examples=60, derandomize=True, deadline=None)


def scores(output, expected, **parameters):
    return [outcome({"name": it, "parameters": parameters}, output=output, expected=expected).score for it in COMPARING]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        *[("4.0", "4"), ("4.50", "4.5"), (".5", "0.5"), ("+5", "5"), ("−8", "-8"), ("-0.0", "0"), ("100.0", "100")],
        *[("1,000", "1000"), ("1\u202f000", "1000"), ("1,00,000", "100000"), ("$1,200.00", "$1200"), ("٤٢", "42")],
        *[("-$5", "$-5"), ("3–5 days", "3-5 days"), ("1,2,3", "1, 2, 3"), ("v1.2.3", "1.2.3"), ("c++", "C++")],
        ("It is 4.0.", "it is 4"),
        ("温度是-5.0度", "温度是-5度"),
        ("Oslo", '["Oslo", "Christiania"]'),
        ("christiania", "['Oslo', 'Christiania']"),
        ("4.0", '[4, "four"]'),
        ('["a","b"]', '["a", "b"]'),
        ("[1, 2.0].", "[1,2]"),
        ('{"b": 2, "a": 1}', '{"a":1,"b":2}'),
        ('```json\n{"b": {"d": 1.0, "c": "\\u00e9"}, "a": [1,234]}\n```', '{"a":[1, 234],"b":{"c":"é","d":1}}'),
        ("<think>Bergen? No.</think>\n\nOslo", "Oslo"),
    ],
)
def test_the_same_answer_in_another_form_gets_the_top_score(output, expected):
    assert scores(output, expected) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        *[("-8", "8"), ("8", "-8"), ("2.7", "7.2"), ("2,7", "7,2"), ("420", "20"), ("0.5", "5"), (".5", "5")],
        *[("1,000", "1"), ("100", "1"), ("10.0", "1"), ("007", "7"), ("1/2", "2/1"), ("1e-5", "5"), ("10²", "102")],
        *[("1.2.10", "1.2.1"), ("v3.10", "v3.1"), ("2024-01-05", "2024-05-01"), ("10:30", "30:10"), ("3-1", "1-3")],
        *[("C++", "C"), ("C#", "C++"), ("A-", "A+"), ("incorrect", "correct"), ("I do not know", "No")],
        ("Bergen", '["Oslo", "Christiania"]'),
        ("", '["Oslo", ""]'),
        ("<think>Oslo? No.</think>Bergen", "Oslo"),
    ],
)
def test_another_answer_gets_nothing(output, expected):
    assert scores(output, expected) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("output", "expected", "score"),
    [
        *[("The total is 420", "20", 0), ("73 days", "3 days", 0), ("3-5 days", "5 days", 0), ("It is 20.", "20", 1)],
        *[("I can't", "can", 0), ("NOT_FOUND", "found", 0), ("**Paris**'s best", "Paris.", 1), ("5 kg", "5%", 0)],
        *[("It lost -$5", "$5", 0), ("5%-10%", "10%", 1), ("COVID-19", "19", 1), ("- 5 apples", "5", 1)],
        *[("Use C++17", "C++", 1), ("gpt-4.1", "gpt-4", 0), ("see 1", "[1]", 0), ("see [1] here", "[1]", 1)],
        *[
            ("共420元", "20", 0),
            ("共20元", "20", 1),
            ("温度-5度", "5", 0),
            ("서울입니다", "서울", 1),
            ("ห้าวันทำการ", "ห้าวัน", 1),
        ],
        ('Here it is: {"b": 2, "a": 1}. Done.', '{"a":1,"b":2}', 1),
        ('Here it is: {"b": 1, "a": 2}. Done.', '{"a":1,"b":2}', 0),
    ],
)
def test_contains_finds_whole_words_and_numbers(output, expected, score):
    assert outcome("contains", output=output, expected=expected).score == score


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        *[("1", "[1, 2]"), ("[2, 1]", "[1, 2]"), ('["a"]', '["a", "b"]'), ('["a", "x', '["a", "b"]')],
        *[('{"a": 1}', '[{"a": 1}, {"a": 2}]'), ('{"a": true}', '{"a": 1}'), ('{"a": "1"}', '{"a": 1}')],
        ('{"A": 1}', '{"a": 1}'),
    ],
)
def test_expected_json_is_matched_whole(output, expected):
    assert scores(output, expected)[:2] == [0, 0]


def test_a_parameter_says_what_a_list_is():
    assert scores("1914", "[1914, 1915]", list_is="answers") == [1, 1, 1, 1]
    assert scores("[2, 1]", "[[1, 2], [2, 1]]", list_is="answers") == [1, 1, 1, 1]
    assert scores("a", '["a", "b"]', list_is="array") == [0, 0, pytest.approx(2 / 3), pytest.approx(2 / 3)]


def test_fenced_json_is_valid_only_where_a_fence_is_allowed():
    fenced, allowing = '```json\n{"a": 1}\n```', {"name": "json_valid", "parameters": {"allow_fence": True}}
    assert outcome("json_valid", output=fenced).score == 0
    assert outcome(allowing, output=fenced).score == 1
    assert outcome(allowing, output=f"Here:\n{fenced}").score == 0


@pytest.mark.parametrize(
    "block",
    [
        *["<think>Oslo?</think>", "\n<Thinking>\nOslo?\n</Thinking>\n", "[THINK]Oslo?[/THINK]", "Oslo?\n</think>\n\n"],
        '<reasoning effort="low">Oslo?</reasoning> <think>Oslo!</think>',
        "<|channel|>analysis<|message|>Oslo?<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
def test_leading_reasoning_is_not_the_answer(block):
    assert scores(block + "Bergen", "Oslo") == [0, 0, 0, 0]
    assert scores(block + "Bergen", "Bergen") == [1, 1, 1, 1]
    assert outcome("json_valid", output=block + "{}").score == 1
    assert outcome({"name": "regex_match", "parameters": {"pattern": "Oslo"}}, output=block + "Bergen").score == 0
    assert prompt("helpfulness", answer=block + "Bergen") == prompt("helpfulness", answer="Bergen")
    turns = [json.dumps([{"user": "Where?", "assistant": said}]) for said in (block + "Bergen", "Bergen")]
    assert len({prompt("conversation_helpfulness", conversation=it) for it in turns}) == 1


def test_reasoning_that_never_ends_is_an_empty_answer_and_a_tag_in_an_answer_is_text():
    assert scores("<think>It must be Oslo", "Oslo") == [0, 0, 0, 0]
    assert outcome("helpfulness", answer="<think>It must be Oslo").explanation == "the answer is empty"
    for answer in ("Oslo <think>or not</think>", "Oslo ends it with `</think>`."):
        assert outcome("contains", output=answer, expected="Oslo").score == 1


numbers = st.decimals(-(10**9), 10**9, places=3) | st.integers(-2000, 2000).map(Decimal)
spellings = st.sampled_from(["f", ",f", ".3f", "+,.5f"])


@seeded
@given(numbers, numbers, spellings, spellings)
def test_numbers_match_exactly_when_their_values_are_equal(first, second, ours, theirs):
    for other in (first, second, -first, first * 10):
        assert scores(format(first, ours), format(other, theirs)) == [first == other] * 4
        found = outcome("contains", output=f"It is ({first:{ours}}), I think.", expected=format(other, theirs))
        assert found.score == (first == other)


@seeded
@given(st.lists(st.text("ab1 .-", min_size=1).filter(str.strip), min_size=1, max_size=4), st.text("ab1 .-"))
def test_a_list_scores_as_its_best_answer(accepted, output):
    each = [scores(output, answer) for answer in accepted]
    assert scores(output, json.dumps(accepted)) == [max(column) for column in zip(*each, strict=True)]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(st.dictionaries(st.text(max_size=3), values, max_size=4))
def test_the_layout_of_json_never_matters(value):
    written = json.dumps(dict(reversed(value.items())), indent=2)
    expected = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    assert scores(written, expected) == scores(f"```json\n{written}\n```", expected) == [1, 1, 1, 1]


@seeded
@given(*[st.text("01,.-+e[]{}\"'`<>v #$中", max_size=12)] * 2)
def test_no_text_fails_a_metric(output, expected):
    assert all(0 <= score <= 1 for score in scores(output, expected + "]"))


def test_lists_and_dicts_of_a_data_frame_are_scored_and_the_reasoning_is_stored(embedded):
    outputs = ["<think>Bergen?</think>Oslo", '{"b": 2, "a": 1}', "Bergen"]
    truths = [["Oslo", "Christiania"], {"a": 1, "b": 2}, ["Oslo", "Christiania"]]
    run = log_run(embedded, "r", {"input": list("abc"), "output": outputs, "truth": truths})
    run.compute_metrics(COMPARING)
    assert [results(run, metric) for metric in COMPARING] == [[("scored", 1), ("scored", 1), ("scored", 0)]] * 4
    assert list(run.get_records()["output"]) == outputs


def test_a_pattern_with_nested_repeats_gives_a_result():
    words = {"name": "regex_match", "parameters": {"pattern": r"^(\w+\s?)+$"}}
    assert [outcome(words, output=text).score for text in (SENTENCE, SENTENCE[:-1])] == [0, 1]


def test_a_run_on_which_a_pattern_never_ends_fails_those_records_and_scores_the_rest(embedded):
    outputs = ["a" * 70 + "!"] * 300 + ["aaa"]
    run = log_run(embedded, "r", {"input": list(map(str, range(301))), "output": outputs})
    with pytest.warns(match="failed on 300 of 301"):
        run.compute_metrics([{"name": "regex_match", "parameters": {"pattern": "^(a|aa)+$"}}])
    assert results(run, "regex_match") == [("failed", None)] * 300 + [("scored", 1)]
    assert "took too long" in run.get_record_details()["regex_match__explanation"][0]
