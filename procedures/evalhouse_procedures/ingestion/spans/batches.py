"""Add spans to a run, and bring up to date the records that they touch. All of it happens, or none."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, InvalidDataError
from evalhouse_core.record_fields import CONTENT_COLUMNS, PLANNED_COLUMNS
from evalhouse_core.statuses import Mode
from evalhouse_procedures.ingestion.invocations.planned_calls import join_planned
from evalhouse_procedures.ingestion.spans.imported_scores import replace_scores
from evalhouse_procedures.storage.cases import assign_turns
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.jobs import log
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.records import build_records, select_records
from evalhouse_procedures.storage.runs import StoredRun, find_runs, insert_run, match_names, run_not_found_error
from evalhouse_procedures.storage.span_rows import (
    SPAN_KEY,
    attribute,
    dropped_attributes,
    is_app_span,
    pack_records,
    record_columns,
    semi_join,
)
from evalhouse_procedures.storage.store import Store, new_id
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.record_builder import INCOMPLETE

_FIELDS = [*CONTENT_COLUMNS, "INPUT_ID", "TRACE_ID", "SPAN_ID", "SESSION_ID", "STARTED_AT"]
_WARNINGS = {
    "incomplete": "Records whose root span has not arrived: {}. They are completed when it does.",
    "dropped_attributes": "Attributes that their tracer dropped: {}. Raise its OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.",
    "without_text": "Records with neither input nor output: {}. Turn on content capture in their instrumentation.",
    "other_traces": "Traces with no span of an LLM app, which make no record: {}.",
}


@dataclass
class SpanBatch:
    """Spans on their way into a run.

    Attributes:
        rows: What `rows.keyed` gives, from a table that can be read several times.
        columns: The event table's columns that the rows have.
        count: How many spans there are.
        directions: For each metric that has a result among the spans, whether higher is better.
    """

    rows: DataFrame
    columns: list[str]
    count: int = 0
    directions: dict[str, bool | None] = field(default_factory=dict)


def check_spans(rows: DataFrame, columns: list[str]) -> SpanBatch:
    """Check the spans and drop their repeats, in one statement."""
    placed = (F.col("SPAN_ID") != "") & (F.col("RECORD_ID") != "") & F.col("TIMESTAMP").is_not_null()
    kind = F.when(~is_app_span(), attribute(SpanAttributes.SPAN_TYPE))
    result = F.when(kind == SpanAttributes.SpanType.EVAL_ROOT.value, 1)
    direction = F.when(~is_app_span(), F.lower(attribute(SpanAttributes.EVAL_ROOT.HIGHER_IS_BETTER)))
    key = F.when(placed, _span_key())
    groups = (
        rows.select("METRIC", "RECORD_ID", key.alias("SPAN"), direction.alias("DIRECTION"), result.alias("RESULT"))
        .group_by("METRIC")
        .agg(
            F.count("RECORD_ID").alias("N"),
            F.count("SPAN").alias("PLACED"),
            F.count_distinct("SPAN").alias("DIFFERENT"),
            F.count("RESULT").alias("RESULTS"),
            F.min("DIRECTION").alias("LEAST"),
            F.max("DIRECTION").alias("MOST"),
        )
        .collect()
    )
    total, placed_count, different = (
        sum(int(group[name]) for group in groups) for name in ("N", "PLACED", "DIFFERENT")
    )
    if placed_count < total:
        raise InvalidDataError(
            f"{total - placed_count} of {total} spans lack TIMESTAMP, or a trace_id and span_id in TRACE. "
            "Nothing was stored."
        )
    if different < total:
        copy = F.row_number().over(Window.partition_by(SPAN_KEY).order_by(F.col("BYTES").desc()))
        rows = rows.with_column("COPY", copy).filter(F.col("COPY") == 1)
    directions = {group["METRIC"]: _direction(group) for group in groups if group["RESULTS"]}
    return SpanBatch(rows, columns, different, directions)


def _direction(group: Row) -> bool | None:
    return {"true": True, "false": False}.get(group["MOST"]) if group["LEAST"] == group["MOST"] else None


def add_spans(store: Store, run: StoredRun, batch: SpanBatch, is_new: bool = False) -> dict[str, Any]:
    """Store the spans that the run lacks, and return the counts. With `is_new`, the run is stored along with them."""
    counts: Counter[str] = Counter()
    with store.locked():
        run = _reload_run(store, run, is_new)
        new = _store_spans(store, run, batch)
        touched = _join_records(store, run, new)
        counts.update(_count_spans(new))
        if not counts["spans"]:
            return _build_result(run, counts, [])
        _replace_records(store, run, touched)
        records = select_records(store, [run.run_id])
        changed = semi_join(records, "RECORD_ID", touched)
        counts.update(_count_records(changed))
        if counts["turns"]:
            assign_turns(store, semi_join(records, "SESSION_ID", changed))
        counts["other_traces"] = counts["bare_traces"] - counts["bare_records"]
        if is_new and not counts["records"]:
            raise InvalidDataError(
                f"None of the {batch.count} spans is an LLM app's: they follow neither the TruLens, the "
                "OpenInference nor the OpenTelemetry GenAI convention. Nothing was stored."
            )
        metrics = store.table("RUN_METRICS").filter(run.rows).collect()
        warnings = replace_scores(store, run, touched, batch.directions, metrics)
        if counts["dropped_attributes"]:
            log(store, run, "WARN", _WARNINGS["dropped_attributes"].format(counts["dropped_attributes"]))
    refresh_levels(store, run, metrics, touched)
    return _build_result(run, counts, warnings)


def _build_result(run: StoredRun, counts: Counter[str], warnings: list[str]) -> dict[str, Any]:
    reported = {name: counts[name] for name in ("spans", "records", "incomplete", "dropped_attributes")}
    noted = [message.format(counts[name]) for name, message in _WARNINGS.items() if counts[name] > 0]
    return {"run_name": run.run_name, **reported, "warnings": noted + warnings}


def _reload_run(store: Store, run: StoredRun, is_new: bool) -> StoredRun:
    """Read the run again under the lock, inserting it if it is new: another caller may have made or deleted it."""
    found = find_runs(store, match_names(run.app_name, [run.run_name]) if is_new else run.rows)
    if not found and not is_new:
        raise run_not_found_error(store, run.app_name, run.run_name)
    if not found:
        insert_run(store, run)
    run = found[0] if found else run
    if run.config.dataset_spec and run.config.mode is Mode.LOG_INGESTION:
        raise ConflictError(f"Run {run.run_name!r} holds logged rows, so it takes no spans. Choose another name.")
    return run


def _store_spans(store: Store, run: StoredRun, batch: SpanBatch) -> DataFrame:
    """Insert the spans that are new, and give their rows."""
    stored = store.table("SPANS").filter(run.rows)
    known = semi_join(stored, "TRACE_ID", batch.rows).select(_span_key().alias("KNOWN"))
    constants = {"RUN_ID": run.run_id, "BATCH_ID": new_id(), "RECORD_TYPE": "SPAN"}
    rows = batch.rows.filter(~_span_key().isin(known)).select(
        *(F.lit(value).alias(name) for name, value in constants.items()),
        *("RECORD_ID", *SPAN_KEY, "METRIC", "BYTES", *batch.columns),
    )
    store.append("SPANS", rows)
    return stored.filter(F.col("BATCH_ID") == constants["BATCH_ID"])


def _span_key() -> Column:
    return F.concat(F.col("TRACE_ID"), F.lit(":"), F.col("SPAN_ID"))


def _has_no_record_id() -> Column:
    return F.col("RECORD_ID") == F.col("TRACE_ID")


def _join_records(store: Store, run: StoredRun, new: DataFrame) -> DataFrame:
    """Assign spans with no record id, such as a library's, to their trace's record, if the trace has exactly one.

    Gives the RECORD_IDs that the new spans may have changed.
    """
    table = store.table("SPANS")
    owners = (
        semi_join(table.filter(run.rows & ~_has_no_record_id() & is_app_span()), "TRACE_ID", new)
        .group_by("TRACE_ID")
        .agg(F.min("RECORD_ID").alias("OWNER"), F.max("RECORD_ID").alias("LAST_OWNER"))
        .filter(F.col("OWNER") == F.col("LAST_OWNER"))
        .select(F.col("TRACE_ID").alias("OWNED"), "OWNER")
    )
    owned = run.rows & _has_no_record_id() & (F.col("TRACE_ID") == F.col("OWNED"))
    touched: DataFrame = new.select("RECORD_ID")
    if table.update({"RECORD_ID": F.col("OWNER")}, owned, owners).rows_updated:
        touched = touched.union_all(new.select(F.col("TRACE_ID").alias("RECORD_ID")))
    return touched


def _replace_records(store: Store, run: StoredRun, touched: DataFrame) -> None:
    spans = pack_records(semi_join(store.table("SPANS").filter(run.rows), "RECORD_ID", touched))
    derived = spans.select("RECORD_ID", F.parse_json(store.function("RECORD_FIELDS", F.col("SPANS"))).alias("FIELDS"))
    rows = derived.filter(F.col("FIELDS").is_not_null()).select(
        "RECORD_ID",
        F.col("FIELDS")["span_count"].cast(TEXT).alias("SPAN_COUNT"),
        *(value.alias(name) for name, value in record_columns(F.col("FIELDS"), _FIELDS).items()),
    )
    names = ["RECORD_ID", *_FIELDS]
    if run.config.mode is Mode.APP_INVOCATION:
        rows, names = join_planned(store, run, rows), [*names, *PLANNED_COLUMNS]
    store.table("RECORDS").delete(run.rows & F.col("RECORD_ID").isin(touched))
    store.append(
        "RECORDS", build_records(store, run, {name: F.col(name) for name in names}, rows, [F.col("SPAN_COUNT")])
    )


def _count_spans(new: DataFrame) -> dict[str, int]:
    bare_trace = F.when(_has_no_record_id(), F.col("TRACE_ID"))
    totals = {
        "spans": F.count("SPAN_ID"),
        "dropped_attributes": F.sum("DROPPED"),
        "bare_traces": F.count_distinct("BARE"),
    }
    rows = new.select("SPAN_ID", dropped_attributes().alias("DROPPED"), bare_trace.alias("BARE"))
    (row,) = rows.agg(*(total.alias(f"N_{name}") for name, total in totals.items())).collect()
    return {name: int(count or 0) for name, count in zip(totals, row, strict=True)}


def _count_records(records: DataFrame) -> dict[str, int]:
    kinds = {
        "records": F.lit(True),
        "incomplete": F.col("ERROR") == INCOMPLETE,
        "without_text": F.coalesce("INPUT", "OUTPUT", "ERROR").is_null(),
        "bare_records": _has_no_record_id(),
        "turns": F.col("SESSION_ID").is_not_null(),
    }
    flags = records.select([F.when(kind, 1).alias(name) for name, kind in kinds.items()])
    (row,) = flags.agg(*(F.count(name).alias(f"N_{name}") for name in kinds)).collect()
    return dict(zip(kinds, map(int, row), strict=True))
