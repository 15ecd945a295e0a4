"""Small traces for tests, and the embedded stand-in for Snowflake's event table."""

import hashlib
from datetime import UTC, datetime

import evalhouse as eh
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.span_upload import send_spans, to_event_rows
from evalhouse_udfs.spans.attributes import SpanAttributes as A

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
AGENT = "DB.APPS.SUPPORT"


def hex_id(name, digits=16):
    return hashlib.sha256(str(name).encode()).hexdigest()[:digits]


def span(trace, name, attributes=None, parent=None, start=0.0, seconds=1.0, at=NOON, **fields):
    """A span whose ids follow from the names of its trace, itself and its parent. `start` is seconds after `at`."""
    start_ns = int(at.timestamp()) * 10**9 + round(start * 1e9)
    ids = hex_id(trace, 32), hex_id((trace, name)), parent and hex_id((trace, parent))
    return FinishedSpan(*ids, name, start_ns, start_ns + round(seconds * 1e9), attributes or {}, **fields)


def traced(record_id, name, kind, attributes=None, parent="ask", trace=None, **fields):
    """A span in the TruLens convention."""
    attributes = {A.SPAN_TYPE: kind, A.RECORD_ID: record_id} | (attributes or {})
    return span(trace or record_id, name, attributes, None if name == "ask" else parent, **fields)


def rag(record_id, question=None, answer=None, *, session=None, start=0.0, at=NOON):
    """A request of three spans, which takes 3 seconds and 25 tokens."""
    question, answer = question or f"question {record_id}", answer or f"answer {record_id}"
    root = {A.RECORD_ROOT.INPUT: question, A.RECORD_ROOT.OUTPUT: answer} | (
        {A.CONVERSATION_ID: session} if session else {}
    )
    found = {A.RETRIEVAL.QUERY_TEXT: question, A.RETRIEVAL.RETRIEVED_CONTEXTS: [f"about {question}", "other"]}
    used = {A.CALL.RETURN: answer, A.COST.MODEL: "small", A.COST.NUM_PROMPT_TOKENS: 20, A.COST.NUM_COMPLETION_TOKENS: 5}
    return [
        traced(record_id, "ask", "record_root", root, start=start, seconds=3, at=at),
        traced(record_id, "search", "retrieval", found, start=start + 0.5, at=at),
        traced(record_id, "write", "generation", used, start=start + 1.5, at=at),
    ]


def judged(record_id, metric, score, attributes=None, start=60.0):
    """The span in which TruLens keeps a score."""
    result = {A.EVAL.TARGET_RECORD_ID: record_id, A.EVAL.METRIC_NAME: metric, A.EVAL_ROOT.SCORE: score}
    trace = (record_id, metric, start)
    return traced(record_id, "ask", "eval_root", result | (attributes or {}), trace=trace, start=start)


def trace_run(house, name, spans, app_name="app"):
    """Make or extend a run with spans."""
    send_spans(house, app_name, name, spans, "v1")
    return eh.App(app_name=app_name, app_version="v1", connector=house).get_run(name)


def add_events(house, spans, agent=AGENT, agent_type="External Agent", run=None, version=None, record_type="SPAN"):
    """Put spans in the stand-in, as Snowflake stores them: with its own attributes added, and with no span events."""
    database, schema, name = agent.split(".")
    added = {"database.name": database, "schema.name": schema, "object.name": name, "object.type": agent_type}
    added |= {"run.name": run, "object.version.name": version}
    added = {f"snow.ai.observability.{key}": value for key, value in added.items() if value is not None}
    rows = to_event_rows([each._replace(attributes={**each.attributes, **added}, events=()) for each in spans])
    with house.upload(rows) as table:
        house.query(
            "INSERT INTO SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS "
            "(TIMESTAMP, START_TIMESTAMP, RECORD_TYPE, TRACE, RECORD, RECORD_ATTRIBUTES) "
            f"SELECT TIMESTAMP, START_TIMESTAMP, '{record_type}', PARSE_JSON(TRACE), PARSE_JSON(RECORD), "
            f"PARSE_JSON(RECORD_ATTRIBUTES) FROM {table}"
        )
