"""The mapping of attributes, through the function that SQL calls."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhouse_udfs.spans import conventions
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from evalhouse_udfs.spans.span_handlers import (
    derive_record_fields,
    derive_record_outline,
    derive_score_fields,
    derive_span_fields,
)
from evalhouse_udfs.spans.stacks import STACKS

CHAIN = {"openinference.span.kind": "CHAIN"}
FAILED = {"status": {"code": "STATUS_CODE_ERROR", "message": "timeout"}}


def packed(name, attributes, parent=None, start=1, end=9, **record):
    record |= {"name": name, "parent_span_id": parent}
    return {
        "trace": {"trace_id": "t", "span_id": name},
        "start": start,
        "end": end,
        "record": record,
        "attributes": attributes,
    }


def record_of(*spans):
    return json.loads(derive_record_fields(pd.DataFrame([json.dumps(spans)]))[0])


@pytest.mark.parametrize(
    ("value", "question", "answer"),
    [
        ({"question": "Q", "answer": "A", "context": ["c"]}, "Q", "A"),
        ({"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]}, "Q", "A"),
        ({"messages": [["human", "Q"], {"type": "ai", "data": {"content": "A"}}]}, "Q", "A"),
        ([{"role": "user", "content": [{"type": "text", "text": "Q"}]}, {"role": "model", "parts": ["A"]}], "Q", "A"),
        ({"total": 3}, '{"total": 3}', '{"total": 3}'),
        ([1, 2], "[1, 2]", "[1, 2]"),
    ],
)
def test_a_filled_value_is_taken_out_of_its_wrapper(value, question, answer):
    record = record_of(packed("chain", CHAIN | {"input.value": json.dumps(value), "output.value": json.dumps(value)}))

    assert (record["input"], record["output"]) == (question, answer)


def test_what_the_root_declares_is_never_unwrapped():
    record = record_of(packed("ask", {A.RECORD_ROOT.INPUT: {"question": "Q"}, A.RECORD_ROOT.OUTPUT: '{"answer": "A"}'}))

    assert (record["input"], record["output"]) == ('{"question":"Q"}', '{"answer": "A"}')


def test_a_prompt_is_not_taken_for_the_answer_of_a_model_call_that_failed():
    record = record_of(
        packed("http", {}),
        packed("template", CHAIN | {"input.value": "Q", "output.value": "Answer this: Q"}, "http", 2, 3),
        packed("chat", {"openinference.span.kind": "LLM"}, "http", 4, 5, **FAILED),
    )

    assert (record["input"], record.get("output"), record["error"]) == ("Q", None, "timeout")


def test_an_error_that_the_app_recovered_from_is_not_the_records():
    record = record_of(
        packed("http", {}),
        packed("first", {"gen_ai.operation.name": "chat", "error.type": "429"}, "http", 2, 3),
        packed(
            "second",
            {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Q", "gen_ai.completion.0.content": "A"},
            "http",
            4,
            5,
        ),
    )

    assert (record["input"], record["output"], record.get("error")) == ("Q", "A", None)


def test_a_wrapper_and_the_span_that_it_wraps_count_once():
    found = {A.SPAN_TYPE: "retrieval", A.RETRIEVAL.RETRIEVED_CONTEXTS: ["kept"]}
    record = record_of(
        packed("agent", {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 30}),
        packed("one", {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 1}, "agent"),
        packed("two", {"llm.token_count.prompt": 20}, "agent"),
        packed("sdk", {"llm.token_count.prompt": 20}, "two"),
        packed("search", found, "agent"),
        packed("store", found | {A.RETRIEVAL.RETRIEVED_CONTEXTS: ["kept", "dropped"]}, "search"),
    )

    assert (record["prompt_tokens"], record["completion_tokens"], record["total_tokens"]) == (30, 1, 31)
    assert record["retrieved_contexts"] == ["kept"]


def test_documents_keep_their_numbers_order():
    documents = {f"retrieval.documents.{number}.document.content": str(number) for number in range(12)}

    assert record_of(packed("search", dict(sorted(documents.items()))))["retrieved_contexts"] == list(
        documents.values()
    )


def test_credits_and_dollars_are_never_added():
    def paid(name, currency):
        return packed(name, {A.COST.COST: 0.25, A.COST.CURRENCY: currency, A.COST.MODEL: "m"}, "http")

    assert record_of(packed("http", {}), paid("a", "USD"), paid("b", "USD"))["cost"] == 0.5
    assert "cost" not in record_of(packed("http", {}), paid("a", "USD"), paid("b", "Snowflake credits"))


def test_a_python_tool_is_described_by_its_call():
    call = {A.SPAN_TYPE: "tool", A.CALL.FUNCTION: "app.Desk.refund", f"{A.CALL.KWARGS}.order": 7, A.CALL.ERROR: "no"}

    assert record_of(packed("refund", call))["tool_calls"] == [
        {"name": "refund", "arguments": '{"order":7}', "error": "no"}
    ]


def test_a_very_deep_trace_and_a_cycle_are_read():
    chain = [packed(str(n), CHAIN | {"llm.token_count.total": 1}, str(n - 1)) for n in range(5000)]

    assert record_of(*chain)["total_tokens"] == 1
    assert (
        record_of(packed("a", CHAIN, "b"), packed("b", CHAIN | {"llm.token_count.total": 2}, "a"))["total_tokens"] == 2
    )


def said(question, answer=None):
    return CHAIN | {"input.value": question, "output.value": answer}


@pytest.mark.parametrize("parent", [None, "in another service", "web"])
@pytest.mark.parametrize("ending", [{}, FAILED])
def test_a_child_that_outlives_the_top_span_does_not_replace_its_answer(parent, ending):
    web = [packed("web", {}, end=6)] if parent == "web" else []
    title = packed("title", said("Write a title", "A title"), "agent", start=4, end=9, **ending)

    record = record_of(*web, packed("agent", said("Q", "A"), parent, end=6), title)

    assert (record["input"], record["output"], record["latency"], record.get("error")) == ("Q", "A", 5e-6, None)


@pytest.mark.parametrize(("outer", "inner"), ["ab", "ba"])
def test_of_two_spans_with_the_same_times_the_outer_one_is_read(outer, inner):
    chain, call = packed(outer, said("Q", "A"), "web", 2, 8), packed(inner, said("prompt", "draft"), outer, 2, 8)

    record = record_of(packed("web", {}), call, chain)

    assert (record["input"], record["output"]) == ("Q", "A")


def test_an_agents_turn_with_no_answer_is_incomplete_until_its_root_comes():
    turn = packed("Agent", {A.RECORD_ID: "r", f"{conventions.AGENT}messages": "Q"})
    root = packed(conventions.AGENT_ROOT_NAME, {A.RECORD_ID: "r", A.RECORD_ROOT.OUTPUT: "A"}, "Agent")

    assert record_of(turn)["error"].startswith("Incomplete")
    assert "error" not in record_of(turn, root)


def test_a_tools_arguments_are_the_input_only_if_nothing_else_is():
    tool = packed("tool", {"openinference.span.kind": "TOOL", "input.value": "7"}, "agent", start=2, end=3)

    assert record_of(packed("agent", CHAIN), tool, packed("chat", said("Q", "A"), "agent", start=4))["input"] == "Q"
    assert record_of(packed("agent", CHAIN), tool)["input"] == "7"


def test_text_that_openinference_hides_is_absent():
    hidden = "__REDACTED__"
    reply = {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": hidden}
    found = {"retrieval.documents.0.document.content": hidden}

    record = record_of(packed("chain", said(hidden, hidden)), packed("llm", CHAIN | reply | found, "chain"))

    assert record.keys().isdisjoint(["input", "output", "retrieved_contexts"])


NAMES = [name for names in conventions.FIELDS.values() for name in names] + [A.EVAL_ROOT.SCORE]
NAMES += [prefix + rest for prefix in conventions.SPREAD_FIELDS for rest in ("0", "0.message", "0.message.content")]
NAMES += [conventions.AGENT_TOOL + rest for rest in ("x", "x.name", "x.argument.name", "x.status")]
SOURCES = [source for stack in STACKS.values() for sources in stack.fields.values() for source in sources]
NAMES += [*sorted({source.partition(":")[0] for source in SOURCES}), conventions.MAPPING]
WORDS = st.sampled_from(
    ["role", "user", "type", "parts", "content", "messages", "tool_calls", "id", "name", "attributes"]
)
VALUES = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | WORDS
    | st.sampled_from(["record_root", "eval_root", "gen_ai.choice", "[", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3) | inner.map(json.dumps),
    max_leaves=6,
)
RECORDS = st.dictionaries(st.sampled_from(["status", "events", "dropped_attributes_count"]), VALUES)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=8), RECORDS), min_size=1, max_size=3)
)
def test_no_attribute_value_fails_the_batch_or_gives_a_field_the_wrong_type(parts):
    spans = [packed(str(n), attributes, str(n - 1), **record) for n, (attributes, record) in enumerate(parts)]
    batch = pd.DataFrame({0: [json.dumps(spans)], 1: [0.0]})

    results = [json.loads(function(batch)[0] or "{}") for function in (derive_record_fields, derive_score_fields)]
    results += [
        *json.loads(derive_record_outline(batch)[0]),
        json.loads(derive_span_fields(pd.DataFrame([json.dumps(spans[0])]))[0]),
    ]

    for result in results:
        assert not result.get("error", "").startswith("Unreadable")
        assert all(isinstance(result.get(name, ""), str) for name in ("input", "output", "model", "session_id"))
        assert all(isinstance(context, str) for context in result.get("retrieved_contexts", []))
        assert all(0 <= result.get(name, 0) < 2**63 for name in ("total_tokens", "latency", "cost"))
