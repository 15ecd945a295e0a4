"""DESCRIBE_RECORD, GET_RECORD_SPANS and GET_CONVERSATIONS: a record in full."""

import json
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFoundError
from evalhouse_core.record_fields import DETAIL_COLUMNS, JSON_COLUMNS
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.storage.call_arguments import parse_ids
from evalhouse_procedures.storage.cases import turn_order
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.span_rows import SPAN_KEY, dropped_attributes
from evalhouse_procedures.storage.span_selection import add_span_fields, select_app_spans
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import load_definition

_SHOWN = ["STARTED_AT", "LATENCY", "INPUT", "OUTPUT", "ERROR", "RETRIEVED_CONTEXTS", "MODEL", "TOTAL_TOKENS", "COST"]


def get_record_spans(session: Session, app_name: str, run_name: str, record_id: str, home: str) -> DataFrame:
    """List one record's spans as a tree: parents before children, and siblings in time order.

    Judges' spans and earlier attempts are left out. A record that was ingested from logs has no spans.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    record = select_records(store, [run.run_id]).filter(F.col("RECORD_ID") == record_id).select("RECORD_ID")
    if not record.collect():
        raise NotFoundError(f"Run {run_name!r} has no record {record_id!r}.")
    placed = ["PLACE", "DEPTH", *SPAN_KEY, "PARENT_SPAN_ID", "SPAN_NAME", "SPAN_TYPE"]
    spans = add_span_fields(
        store, select_app_spans(store, run, record), [*placed, "RECORD", "RECORD_ATTRIBUTES"], _SHOWN
    )
    return spans.select(
        F.col("PLACE").alias("POSITION"),
        *placed[1:],
        *_SHOWN,
        F.coalesce(dropped_attributes(), F.lit(0)).alias("DROPPED_ATTRIBUTES"),
        F.col("RECORD_ATTRIBUTES").alias("ATTRIBUTES"),
    ).sort("POSITION")


def get_conversations(session: Session, app_name: str, run_name: str, session_ids: Any, home: str) -> DataFrame:
    """List the turns of a run's conversations, by their `session_ids`, in the order in which they took place."""
    store, ids = Store(session, home), parse_ids(session_ids, "session_ids") or []
    turns = select_records(store, [load_run(store, app_name, run_name).run_id]).filter(is_in("SESSION_ID", ids))
    columns = [F.col(name) for name in ("SESSION_ID", "RECORD_ID", "INPUT", "OUTPUT", "ERROR")]
    return store.select_sorted(turns, columns, [F.col("SESSION_ID"), *turn_order()])


def describe_record(session: Session, app_name: str, run_name: str, record_id: str, home: str) -> dict[str, Any]:
    """Return one record's fields, and in `results` each metric's result on it, on its spans and on its session.

    A result has a `status` of NULL until it is computed. With `has_parts`, its details hold a verdict on each claim or
    context. The id of a span's row, as `COMPARE_ITEMS` gives it for a span metric, leads to the span's record.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    record = _load_record(store, run, record_id)
    if record["PARTITION_TYPE"] == PartitionType.SPAN:
        record = _load_record(store, run, record["BATCH_ID"])
    fields = {name.lower(): record[name] for name in (*DETAIL_COLUMNS, "PARTITION_TYPE")}
    fields |= {name.lower(): json.loads(record[name] or "null") for name in JSON_COLUMNS}
    started_at = record["STARTED_AT"] and record["STARTED_AT"].isoformat()
    return fields | {"started_at": started_at, "results": _load_results(store, run, record)}


def _load_record(store: Store, run: StoredRun, record_id: str) -> Row:
    found: list[Row] = select_records(store, [run.run_id], None).filter(F.col("RECORD_ID") == record_id).collect()
    if not found:
        raise NotFoundError(f"Run {run.run_name!r} has no record {record_id!r}.")
    return found[0]


def _is_part_of(record: Row) -> Column:
    """Selects the record's spans and its session in RECORDS."""
    spans = is_in("PARTITION_TYPE", [PartitionType.SPAN.value]) & is_in("BATCH_ID", [record["RECORD_ID"]])
    session = is_in("SESSION_ID", filter(None, [record["SESSION_ID"]]))
    return spans | (is_in("PARTITION_TYPE", [PartitionType.SESSION.value]) & session)


def _load_results(store: Store, run: StoredRun, record: Row) -> list[dict[str, Any]]:
    (definitions,) = load_bindings(store, [run])
    targets = {record["RECORD_ID"]: record}
    if any(metric["PARTITION_TYPE"] != PartitionType.TRACE for metric in definitions.values()):
        parts = select_records(store, [run.run_id], None).filter(_is_part_of(record))
        columns = ["RECORD_ID", "CONTENT_HASH", "PARTITION_TYPE", "SPAN_ID"]
        targets |= {row["RECORD_ID"]: row for row in parts.select(columns).sort("RECORD_ID").collect()}
    stored = {
        (row["METRIC"], row["RECORD_ID"], row["CONTENT_HASH"]): row.as_dict()
        for row in store.table("SCORES").filter(run.rows & is_in("RECORD_ID", targets)).collect()
    }
    return [
        _describe_result(metric, target, stored.get((name, target["RECORD_ID"], target["CONTENT_HASH"]), {}))
        for name, metric in sorted(definitions.items())
        for target in targets.values()
        if target["PARTITION_TYPE"] == metric["PARTITION_TYPE"]
    ]


def _describe_result(metric: Row, target: Row, score: dict[str, Any]) -> dict[str, Any]:
    of_metric = ("METRIC", "PARTITION_TYPE", "HIGHER_IS_BETTER", "MIN_SCORE", "MAX_SCORE")
    return {
        **{name.lower(): metric[name] for name in of_metric},
        "has_parts": load_definition(metric["DEFINITION"]).has_parts,
        "span_id": target["SPAN_ID"] if target["PARTITION_TYPE"] == PartitionType.SPAN else None,
        **{name.lower(): score.get(name) for name in ("STATUS", "SCORE", "EXPLANATION")},
        "details": json.loads(score.get("DETAILS") or "null", parse_constant=str),
    }
