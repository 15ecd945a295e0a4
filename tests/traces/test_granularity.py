"""Metrics over spans and sessions, and new runs over stored traces."""

import io
import json

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse_core.errors import ConflictError, IncomparableRunsError, InvalidDataError
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from tests.support.runs import log_run
from tests.support.traces import hex_id, judged, rag, trace_run, traced

pytestmark = pytest.mark.slow


def size(text):
    return len(text)


def twice_the_size(text):
    return 2 * len(text)


def metric(name, level, implementation=size, **fields):
    return eh.Metric(implementation, name=name, partition_type=level, higher_is_better=True, version="1", **fields)


def at_every_level(implementation):
    return [
        metric("of_span", "span", implementation, span_type="generation"),
        metric("of_trace", "trace", implementation),
        metric("of_session", "session", implementation),
    ]


def chat(prefix=""):
    """Two turns of one conversation, sent out of order, and a request outside any."""
    return [
        *rag(f"{prefix}b", "And?", "Second.", session="chat", start=10),
        *rag(f"{prefix}a", "Hi", 'A "first"', session="chat"),
        *rag(f"{prefix}c", "Alone", "Yes", start=20),
    ]


def seen_by(run, level, selector, **fields):
    """What a metric of that level is given."""
    seen = []
    run.compute_metrics([metric("spy", level, lambda it: seen.append(it) or 1, selectors={"it": selector}, **fields)])
    return sorted(seen)


def test_a_span_metric_reads_each_spans_own_fields(embedded):
    inline_judge = [
        traced("a", "check", "eval", start=2),
        traced("a", "call", "generation", {A.CALL.RETURN: "3"}, "check"),
    ]
    run = trace_run(embedded, "run", chat() + inline_judge)

    assert seen_by(run, "span", "output", span_type="generation") == ['A "first"', "Second.", "Yes"]
    assert list(run.get_records().record_id) == ["a", "b", "c"]
    assert run.get_status() == eh.RunStatus.COMPLETED


def test_a_session_metric_reads_the_turns_in_order_and_a_crash_only_if_it_selects_errors(embedded):
    failed = traced("d", "ask", "record_root", {A.RECORD_ROOT.ERROR: "boom", A.CONVERSATION_ID: "chat"}, start=30)

    run, seen = trace_run(embedded, "run", [*chat(), failed]), []
    assert seen_by(run, "session", "output") == []
    selectors = {"text": "output", "error": "error"}
    run.compute_metrics([metric("all", "session", lambda text, error: seen.append(text) or 1, selectors=selectors)])

    (conversation,) = seen
    assert [list(turn.items()) for turn in json.loads(conversation)] == [
        [("user", "Hi"), ("assistant", 'A "first"')],
        [("user", "And?"), ("assistant", "Second.")],
        [("user", None), ("assistant", None), ("error", "boom")],
    ]


def test_logged_rows_make_sessions_too(embedded):
    rows = pd.DataFrame({"q": ["one", "two", "three"], "a": ["1", "2", "3"], "chat": ["x", "y", "x"]})
    spec = {"RECORD_ROOT.INPUT": "q", "RECORD_ROOT.OUTPUT": "a", "RECORD_ROOT.CONVERSATION_ID": "chat"}

    assert seen_by(log_run(embedded, "run", rows, spec), "session", "input") == ["one", "two"]


def test_a_conversation_past_the_limit_is_not_scored(embedded, monkeypatch):
    monkeypatch.setattr("evalhouse_procedures.storage.levels.MAX_RECORD_BYTES", 60)
    run = trace_run(embedded, "run", chat() + rag("e", "Short", "Yes", session="other"))

    assert seen_by(run, "session", "input") == ["Short"]


@pytest.mark.parametrize(("level", "expected"), [("span", [[20]] * 3), ("trace", [[20]] * 3), ("session", [[20, 20]])])
def test_a_selector_reads_any_span_attribute(embedded, level, expected):
    run = trace_run(embedded, "run", [*chat(), judged("a", "tone", 1, {A.COST.NUM_PROMPT_TOKENS: 900})])
    averaged = []
    selector = eh.Selector(span_attribute="ai.observability.cost.num_prompt_tokens", span_name="write")

    run.compute_metrics(
        [metric("spy", level, lambda it: it, selectors={"it": selector}, agg=lambda all_: averaged.append(all_) or 1)]
    )

    assert averaged == expected


def test_a_level_that_the_run_lacks_is_refused(embedded):
    with pytest.raises(InvalidDataError, match="has no conversation ids"):
        trace_run(embedded, "traces", rag("a")).compute_metrics([metric("m", "session")])
    with pytest.raises(InvalidDataError, match="has no spans"):
        log_run(embedded, "logs", pd.DataFrame({"input": ["q"], "output": ["a"]})).compute_metrics(
            [metric("m", "span")]
        )


def test_a_new_turn_leaves_its_session_and_spans_to_be_scored(embedded):
    run = trace_run(embedded, "run", chat() + rag("e", session="other"))
    run.compute_metrics(
        [metric("of_span", "span", selectors={"text": "metadata.span_name"}), metric("of_session", "session")]
    )

    trace_run(embedded, "run", rag("d", session="chat", start=30))

    counts = run.describe()["metrics"]
    assert [(counts[name]["scored"], counts[name]["missing"]) for name in ("of_span", "of_session")] == [
        (12, 3),
        (1, 1),
    ]


def test_runs_over_the_same_traces_compare_and_export_occurrence_by_occurrence(embedded):
    first = trace_run(embedded, "first", chat())
    second = first.app.copy_traces("first", run_name="second")
    first.compute_metrics(at_every_level(size))
    second.compute_metrics(at_every_level(twice_the_size))

    diff = first.compare(second)
    rows = pd.read_csv(io.BytesIO(diff.export()), dtype=str).fillna("")

    assert dict(zip(diff.summary().metric, diff.summary().n_pairs, strict=True)) == {
        "of_span": 3,
        "of_trace": 3,
        "of_session": 1,
    }
    assert list(rows)[:6] == ["input_id", "row_status", "partition_type", "target_ref", "trace_id", "parent_id"]
    places = {
        tuple(row)
        for row in rows[["partition_type", "target_ref", "trace_id", "parent_id", "of_span__delta"]].to_numpy()
    }
    assert {place[:4] for place in places} >= {
        ("span", hex_id(("b", "write")), hex_id("b", 32), "chat"),
        ("trace", hex_id("c", 32), hex_id("c", 32), ""),
        ("session", "chat", "", ""),
    }
    assert {place[1]: float(place[4]) for place in places if place[4]}[hex_id(("b", "write"))] == len("Second.")


def test_separately_ingested_traces_pair_records_and_conversations_but_no_spans(embedded):
    first, second = trace_run(embedded, "first", chat()), trace_run(embedded, "second", chat("again "))
    for run in (first, second):
        run.compute_metrics(at_every_level(size))

    assert first.compare(second, metrics=["of_trace"]).summary().n_pairs[0] == 3
    assert first.compare(second, metrics=["of_session"]).summary().n_pairs[0] == 1
    with pytest.raises(IncomparableRunsError):
        first.compare(second, metrics=["of_span"])


def test_a_copy_has_the_records_and_no_scores_and_catches_up(house):
    source = trace_run(house, "source", [*rag("a"), judged("a", "tone", 1)])
    copy = source.app.copy_traces("source", run_name="copy", llm_judge_name="other")
    trace_run(house, "source", rag("b", start=5))

    source.app.copy_traces("source", run_name="copy")
    source.delete(purge=True)

    assert (copy.config.llm_judge_name, copy.app_version) == ("other", "v1")
    assert list(copy.get_records()) == ["record_id", "input", "output", "latency"]
    assert list(copy.get_records().record_id) == ["a", "b"]
    assert house.session.table(f"{house.home}.SPANS").count() == 7


def test_a_copy_never_overwrites_another_run(embedded):
    app = trace_run(embedded, "source", rag("a")).app
    trace_run(embedded, "taken", rag("b"))

    for name in ("taken", "source"):
        with pytest.raises(ConflictError, match="Choose another name"):
            app.copy_traces("source", run_name=name)


def test_copying_again_keeps_the_scores_that_still_hold(embedded):
    app = trace_run(embedded, "source", chat()).app
    app.copy_traces("source", run_name="copy").compute_metrics([metric("of_session", "session")])
    trace_run(embedded, "source", rag("e", session="other"))

    counts = app.copy_traces("source", run_name="copy").describe()["metrics"]["of_session"]

    assert (counts["scored"], counts["missing"]) == (1, 1)


def test_a_span_type_that_no_span_has_is_refused_with_those_that_there_are(embedded):
    metric = eh.Metric(lambda text: 1, name="one", partition_type="span", span_type="GENERATION")

    with pytest.raises(eh.InvalidDataError, match=r"Did you mean 'generation'.*'record_root', 'retrieval'"):
        trace_run(embedded, "run", rag("r")).compute_metrics([metric])
