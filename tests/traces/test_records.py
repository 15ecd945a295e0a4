"""How spans become records: the fault cases first."""

import random
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse.tracing.span_upload import send_spans
from evalhouse_core.errors import ConflictError, InvalidDataError, LimitExceededError, NotFoundError
from evalhouse_udfs.spans import span_handlers
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from evalhouse_udfs.spans.record_builder import build_record
from tests.support.runs import log_run
from tests.support.traces import add_events, hex_id, judged, rag, span, trace_run, traced

pytestmark = pytest.mark.slow

LLM = {"openinference.span.kind": "LLM", "llm.token_count.total": 7}


def only_record(house, spans):
    (record,) = trace_run(house, "run", spans).get_record_details().to_dict("records")
    return record


def search(name, query, contexts, start):
    found = {A.RETRIEVAL.QUERY_TEXT: query, A.RETRIEVAL.RETRIEVED_CONTEXTS: contexts}
    return traced("r", name, "retrieval", found, start=start)


def test_a_request_becomes_a_record(house):
    record = only_record(house, rag("r", "Why?", 'Because "of"\nthis.', session="chat"))

    assert (record["record_id"], record["input"], record["output"]) == ("r", "Why?", 'Because "of"\nthis.')
    assert (record["query_text"], record["retrieved_contexts"]) == ("Why?", ["about Why?", "other"])
    assert (record["latency"], record["total_tokens"], record["model"]) == (3, 25, "small")
    assert (record["session_id"], record["started_at"]) == ("chat", pd.Timestamp("2026-01-01 12:00"))
    assert pd.isna(record["error"])


def test_a_root_with_no_text_is_filled_from_the_first_and_last_of_its_children(house):
    record = only_record(
        house,
        [
            traced("r", "ask", "record_root", seconds=9),
            traced("r", "rewrite", "unknown", {f"{A.CALL.KWARGS}.text": "Why?", A.CALL.RETURN: "why"}, start=1),
            traced("r", "write", "generation", {f"{A.CALL.KWARGS}.prompt": "P", A.CALL.RETURN: "Because."}, start=3),
            traced("r", "log", "tool", {A.CALL.RETURN: "logged"}, start=5),
        ],
    )

    assert (record["input"], record["output"]) == ("Why?", "Because.")


def test_several_retrievals_give_all_contexts_in_time_order_each_with_its_query(house):
    trace_run(house, "run", [search("late", "q2", ["c"], 2), search("early", "q1", '["a", "b"]', 1), rag("r")[0]])

    (row,) = house.session.table(f"{house.home}.RECORDS").collect()
    assert row["QUERY_TEXT"] == "q1"
    assert "".join(row["RETRIEVED_CONTEXTS"].split()) == '["a","b","c"]'
    assert "".join(row["CONTEXT_QUERIES"].split()) == '["q1","q1","q2"]'


def test_a_child_that_comes_before_its_root_is_kept_and_completed(house):
    root, *children = rag("r")

    early = send_spans(house, "app", "run", children, "v1")
    waiting = only_record(house, [])
    record = only_record(house, [root])

    assert (early["incomplete"], waiting["retrieved_contexts"]) == (1, ["about question r", "other"])
    assert waiting["error"].startswith("Incomplete")
    assert (record["output"], record["total_tokens"], record["latency"]) == ("answer r", 25, 3)
    assert pd.isna(record["error"])


def test_a_trace_whose_parent_is_in_another_service_makes_a_record(house):
    record = only_record(house, [span("t", "chat", LLM | {"input.value": "Q", "output.value": "A"}, parent="gateway")])

    assert (record["input"], record["output"], record["latency"]) == ("Q", "A", 1)


def test_judges_count_toward_neither_latency_nor_tokens(house):
    verdict = judged("r", "tone", 0.5, {A.COST.NUM_TOKENS: 900})
    call = traced("r", "call", "generation", {A.COST.NUM_TOKENS: 900}, trace=("r", "tone", 60.0), start=60)
    inline = traced("r", "check", "eval", {A.EVAL.METRIC_NAME: "tone"}, start=2.6, seconds=0.2)
    inline_call = traced("r", "inner", "generation", {A.COST.NUM_TOKENS: 900}, parent="check", start=2.7, seconds=0.1)

    record = only_record(house, [*rag("r"), verdict, call, inline, inline_call])

    assert (record["latency"], record["total_tokens"], record["tone"]) == (3, 25, 0.5)


def test_dropped_attributes_are_reported(house):
    root, *children = rag("r")

    result = send_spans(house, "app", "run", [root._replace(dropped_attributes=72), *children], "v1")

    assert result["dropped_attributes"] == 72
    assert "72" in result["warnings"][0]
    assert only_record(house, [])["metadata"] == {"dropped_attributes": 72}
    assert "72" in house.session.table(f"{house.home}.LOGS").collect()[0]["MESSAGE"]


def test_a_span_sent_twice_is_stored_once(house):
    first = send_spans(house, "app", "run", rag("r") * 2, "v1")
    again = send_spans(house, "app", "run", rag("r"), "v1")

    assert (first["spans"], again["spans"], again["records"]) == (3, 0, 0)
    assert only_record(house, [])["total_tokens"] == 25


def test_a_retry_replaces_the_failed_attempt(house):
    failed = [
        traced("r", "ask", "record_root", {A.RECORD_ROOT.ERROR: "boom"}, trace="first", start=-9),
        traced("r", "write", "generation", {A.COST.NUM_TOKENS: 1000, A.CALL.RETURN: "half"}, trace="first", start=-9),
    ]

    before, after, resent = (only_record(house, spans) for spans in (failed, rag("r"), failed))

    assert (before["error"], pd.isna(before["output"])) == ("boom", True)
    assert (after["output"], after["total_tokens"], pd.isna(after["error"])) == ("answer r", 25, True)
    assert resent["output"] == "answer r"


def test_a_library_span_joins_its_traces_record_whichever_comes_first(house):
    library = span("r", "chat", LLM, parent="ask", start=2.6, seconds=0.1)

    only_record(house, [library])
    record = only_record(house, rag("r"))

    assert (record["record_id"], record["total_tokens"]) == ("r", 32)


def test_a_late_span_makes_an_earlier_result_count_as_missing(embedded):
    run = trace_run(embedded, "run", rag("r") + rag("s"))
    run.compute_metrics(["tokens"])

    trace_run(embedded, "run", [span("r", "chat", LLM, parent="ask", start=2.6, seconds=0.1)])

    assert run.describe()["metrics"]["tokens"] == {"scored": 1, "not_applicable": 0, "failed": 0, "missing": 1}


@pytest.mark.parametrize("seed", range(3))
def test_any_order_and_batching_give_the_same_records_and_scores(embedded, seed):
    spans = [each for name in "abc" for each in (*rag(name), span(name, "chat", LLM, "ask", 2), judged(name, "m", 0.5))]
    shuffled = spans * 2
    random.Random(seed).shuffle(shuffled)
    whole = trace_run(embedded, "whole", spans)
    trace_run(embedded, "parts", rag("a")[1:2])

    for start in range(0, len(shuffled), 5):
        parts = trace_run(embedded, "parts", shuffled[start : start + 5])

    pd.testing.assert_frame_equal(parts.get_record_details(), whole.get_record_details())


def test_text_stays_text(house):
    text = "$price %s ? 'a' \"b\" \\ \n \x00 🙂 \ud800"

    assert only_record(house, rag("r", text))["input"] == text.replace("\ud800", "\ufffd")


def test_a_span_past_the_limit_is_refused_by_name_and_nothing_is_stored(house):
    with pytest.raises(LimitExceededError, match=r"'write'.*limit of 8,000,000"):
        trace_run(house, "run", [*rag("r"), traced("s", "write", "generation", {"text": "x" * 8_000_000})])

    assert not house.session.table(f"{house.home}.SPANS").count()


def test_a_record_past_the_limit_fails_alone_and_keeps_its_spans(embedded, monkeypatch):
    monkeypatch.setattr("evalhouse_procedures.storage.span_rows.MAX_RECORD_SPANS", 3)

    run = trace_run(
        embedded,
        "run",
        [*rag("big"), search("more", "q", [], 1)._replace(attributes={A.RECORD_ID: "big"}), *rag("small")],
    )

    records = run.get_record_details().set_index("record_id")
    assert records.loc["big", "error"].startswith("Too large")
    assert records.loc["small", "output"] == "answer small"
    assert embedded.session.table(f"{embedded.home}.SPANS").count() == 7


def test_spans_need_a_run_that_takes_them(house):
    log_run(house, "logs", pd.DataFrame({"input": ["q"], "output": ["a"]}))
    trace_run(house, "run", rag("r"))

    with pytest.raises(NotFoundError, match="no run 'absent'"):
        send_spans(house, "app", "absent", rag("r"))
    with pytest.raises(ConflictError, match="logged rows"):
        send_spans(house, "app", "logs", rag("r"))
    with pytest.raises(ConflictError, match="version 'v1', not 'v2'"):
        send_spans(house, "app", "run", rag("s"), "v2")


def test_a_table_without_the_event_columns_or_ids_is_refused(house):
    with (
        house.upload(pd.DataFrame({"TEXT": ["a"]})) as table,
        pytest.raises(InvalidDataError, match=r"'TRACE'.*'TEXT'"),
    ):
        house.call("INGEST_SPANS", app_name="app", run_name="run", spans_table=table, app_version="v1")
    with pytest.raises(InvalidDataError, match="1 of 3 spans came without"):
        trace_run(house, "run", [rag("r")[0]._replace(span_id=""), *rag("r")[1:]])


def test_a_records_spans_come_as_a_tree(embedded):
    nested = traced("r", "embed", "embedding", parent="search", start=1.6, seconds=0.1)
    run = trace_run(embedded, "run", [*rag("r"), nested, judged("r", "tone", 1), *rag("other")])

    spans = run.get_spans("r")

    assert list(zip(spans.span_name, spans.depth, strict=True)) == [
        ("ask", 0),
        ("search", 1),
        ("embed", 2),
        ("write", 1),
    ]
    assert spans.retrieved_contexts[1] == ["about question r", "other"]
    assert spans.attributes[3][A.COST.MODEL] == "small"
    with pytest.raises(NotFoundError, match="no record 'absent'"):
        run.get_spans("absent")


@pytest.mark.parametrize(
    "start",
    [
        "'2026-01-01 09:00:00+09:00'::TIMESTAMP_TZ",
        "'2026-01-01T02:00:00+02:00'",
        "'2025-12-31 19:00:00.000 -0500'",
        "'2026-01-01T00:00:00Z'",
        "'2026-01-01'::DATE",
        "1767225600",
        "1767225600000::VARIANT",
        "1767225600000000000",
    ],
)
def test_any_table_in_the_event_shape_can_be_ingested(embedded, start):
    add_events(embedded, rag("r"))
    add_events(embedded, rag("log"), record_type="LOG")
    embedded.query("ALTER SESSION SET TIMEZONE = 'Asia/Tokyo'")
    embedded.query(
        "CREATE VIEW KEPT AS SELECT TRACE, RECORD, TO_JSON(RECORD_ATTRIBUTES) AS RECORD_ATTRIBUTES, RECORD_TYPE, "
        f"{start} AS START_TIMESTAMP, '2026-01-01 00:00:02' AS TIMESTAMP "
        "FROM SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS"
    )

    embedded.query("CALL INGEST_SPANS('app', 'run', 'KEPT', 'v1')")

    record = only_record(embedded, [])
    assert (record["output"], record["started_at"], record["latency"]) == ("answer r", pd.Timestamp("2026-01-01"), 2)


@pytest.mark.parametrize(("time", "trace", "shown"), [("soon", "{}", "soon"), ("2026-01-01", "{oops", "oops")])
def test_a_table_with_an_unreadable_value_is_refused_with_that_value(embedded, time, trace, shown):
    embedded.query(
        f"CREATE TABLE BAD AS SELECT '{time}' AS TIMESTAMP, '{time}' AS START_TIMESTAMP, '{trace}' AS TRACE, "
        "'{}' AS RECORD, '{}' AS RECORD_ATTRIBUTES"
    )

    with pytest.raises(InvalidDataError, match=f"BAD has a time or JSON that cannot be read.*{shown}"):
        embedded.query("CALL INGEST_SPANS('app', 'run', 'BAD', 'v1')")


def test_callers_that_race_on_one_new_run_and_one_record_lose_nothing(embedded, folder):
    def send(spans):
        with eh.connect(folder) as house:
            return send_spans(house, "app", "run", spans, "v1")["spans"]

    with ThreadPoolExecutor(6) as pool:
        added = list(pool.map(send, [[each] for each in rag("r") * 2]))

    record = only_record(embedded, [])
    assert (sum(added), record["output"], record["total_tokens"], len(record["retrieved_contexts"])) == (
        3,
        "answer r",
        25,
        2,
    )
    assert embedded.session.table(f"{embedded.home}.RUNS").count() == 1


def test_appending_derives_only_the_records_that_it_touches(embedded, monkeypatch):
    trace_run(embedded, "run", [each for number in range(50) for each in rag(str(number))])
    trace_run(embedded, "other", rag("7"))
    derived = []
    monkeypatch.setattr(
        span_handlers, "build_record", lambda spans: derived.append(spans[0].trace_id) or build_record(spans)
    )

    trace_run(embedded, "run", [*rag("new"), *rag("8"), span("7", "chat", LLM, parent="ask")])

    assert sorted(derived) == sorted(hex_id(name, 32) for name in ("new", "7"))
