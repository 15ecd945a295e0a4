"""Add spans to a run, and bring up to date the records that they touch. All of it happens, or none."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from snowflake.snowpark import DataFrame, Row, Window
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_procedures.invocation.planned import DATASET_COLUMNS, with_plan
from evalhouse_procedures.jobs import log
from evalhouse_procedures.records import CONTENT, TEXT, as_records, records_of
from evalhouse_procedures.runs import StoredRun, find_runs, insert_run, named, not_found
from evalhouse_procedures.store import Store, new_id
from evalhouse_procedures.traces.imported_scores import replace_scores
from evalhouse_procedures.traces.rows import SPAN_KEY, among, attribute, bundles, is_app_span, record_columns, without
from evalhouse_procedures.traces.targets import refresh_targets
from evalhouse_udfs.errors import ConflictError, InvalidDataError
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.record import INCOMPLETE
from evalhouse_udfs.statuses import Mode, PartitionType

_FIELDS = [*CONTENT, "INPUT_ID", "TRACE_ID", "SPAN_ID", "SESSION_ID", "STARTED_AT"]
_OF_RECORDS = {"RECORDS": "RECORD_ID", "INCOMPLETE": "WAITING", "WITHOUT_TEXT": "BLANK"}
_WARNINGS = {
    "incomplete": "Records whose root span has not arrived: {}. They are completed when it does.",
    "dropped_attributes": "Attributes that their tracer dropped: {}. Raise its OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.",
    "without_text": "Records with neither input nor output: {}. Turn on content capture in their instrumentation.",
    "other_traces": "Traces with no span of an LLM app, which make no record: {}.",
}


@dataclass
class Batch:
    """Spans on their way into a run.

    Attributes:
        rows: What `rows.keyed` gives, from a table that can be read several times.
        columns: The event table's columns that the rows have.
        count: How many spans there are.
        directions: For each metric that has a judge's span, whether higher is better.
    """

    rows: DataFrame
    columns: list[str]
    count: int = 0
    directions: dict[str, bool | None] = field(default_factory=dict)


def surveyed(rows: DataFrame, columns: list[str]) -> Batch:
    """Check the spans and drop their repeats, in one statement."""
    placed = (F.col("SPAN_ID") != "") & (F.col("RECORD_ID") != "") & F.col("TIMESTAMP").is_not_null()
    direction = F.when(F.col("METRIC").is_not_null(), F.lower(attribute(SpanAttributes.EVAL_ROOT.HIGHER_IS_BETTER)))
    key = F.when(placed, F.concat(F.col("TRACE_ID"), F.lit(":"), F.col("SPAN_ID")))
    groups = (
        rows.select("METRIC", "RECORD_ID", key.alias("SPAN"), direction.alias("DIRECTION"))
        .group_by("METRIC")
        .agg(
            F.count("RECORD_ID").alias("N"),
            F.count("SPAN").alias("PLACED"),
            F.count_distinct("SPAN").alias("DIFFERENT"),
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
    directions = {group["METRIC"]: _direction(group) for group in groups if group["METRIC"] is not None}
    return Batch(rows, columns, different, directions)


def _direction(group: Row) -> bool | None:
    return {"true": True, "false": False}.get(group["MOST"]) if group["LEAST"] == group["MOST"] else None


def add_spans(store: Store, run: StoredRun, batch: Batch, is_new: bool = False) -> dict[str, Any]:
    """Store the spans that the run lacks, and return the counts. With `is_new`, the run is stored along with them."""
    with store.locked():
        run = _claimed(store, run, is_new)
        new, touched = _store_spans(store, run, batch)
        _replace_records(store, run, touched)
        counts = _counts(store, run, new, touched)
        if is_new and counts["spans"] and not counts["records"]:
            raise InvalidDataError(
                f"None of the {batch.count} spans is an LLM app's: they follow neither the TruLens, the "
                "OpenInference nor the OpenTelemetry GenAI convention. Nothing was stored."
            )
        metrics = store.table("RUN_METRICS").filter(run.rows).collect() if counts["spans"] else []
        warnings = [message.format(counts[name]) for name, message in _WARNINGS.items() if counts[name]]
        if counts["spans"]:
            warnings += replace_scores(store, run, touched, batch.directions, metrics)
        if counts["dropped_attributes"]:
            log(store, run, "WARN", _WARNINGS["dropped_attributes"].format(counts["dropped_attributes"]))
    for level in {PartitionType(row["PARTITION_TYPE"]) for row in metrics} - {PartitionType.TRACE}:
        refresh_targets(store, run, level, touched)
    reported = {name: counts[name] for name in ("spans", "records", "incomplete", "dropped_attributes")}
    return {"run_name": run.run_name, **reported, "warnings": warnings}


def _claimed(store: Store, run: StoredRun, is_new: bool) -> StoredRun:
    """The run as it is under the lock: another caller may have made or deleted it meanwhile."""
    found = find_runs(store, named(run.app_name, [run.run_name]) if is_new else run.rows)
    if not found and not is_new:
        raise not_found(store, run.app_name, run.run_name)
    if not found:
        insert_run(store, run)
    run = found[0] if found else run
    if run.config.dataset_spec and run.config.mode is Mode.LOG_INGESTION:
        raise ConflictError(f"Run {run.run_name!r} holds logged rows, so it takes no spans. Choose another name.")
    return run


def _store_spans(store: Store, run: StoredRun, batch: Batch) -> tuple[DataFrame, DataFrame]:
    """Insert the spans that are new. Gives those, and the RECORD_IDs that they may have changed."""
    batch_id, table = new_id(), store.table("SPANS")
    stored = table.filter(run.rows)
    constants = {"RUN_ID": run.run_id, "BATCH_ID": batch_id, "RECORD_TYPE": "SPAN"}
    store.append(
        "SPANS",
        batch.rows.join(stored.select(SPAN_KEY), SPAN_KEY, "anti").select(
            *(F.lit(value).alias(name) for name, value in constants.items()),
            *("RECORD_ID", *SPAN_KEY, "METRIC", "BYTES", *batch.columns),
        ),
    )
    new = stored.filter(F.col("BATCH_ID") == batch_id)

    # A span with no record id, such as an instrumented library's, joins its trace's record once there is just one.
    unclaimed = F.col("RECORD_ID") == F.col("TRACE_ID")
    claims = among(stored.filter(~unclaimed & is_app_span()), "TRACE_ID", new)
    owners = (
        claims.group_by("TRACE_ID")
        .agg(F.min("RECORD_ID").alias("OWNER"), F.max("RECORD_ID").alias("LAST_OWNER"))
        .filter(F.col("OWNER") == F.col("LAST_OWNER"))
        .select(F.col("TRACE_ID").alias("OWNED"), "OWNER")
    )
    owned = run.rows & unclaimed & (F.col("TRACE_ID") == F.col("OWNED"))
    touched = new.select("RECORD_ID")
    if table.update({"RECORD_ID": F.col("OWNER")}, owned, owners).rows_updated:
        touched = touched.union_all(new.select(F.col("TRACE_ID").alias("RECORD_ID")))
    return new, touched


def _replace_records(store: Store, run: StoredRun, touched: DataFrame) -> None:
    spans = bundles(among(store.table("SPANS").filter(run.rows), "RECORD_ID", touched))
    derived = spans.select("RECORD_ID", F.parse_json(store.function("RECORD_FIELDS", F.col("SPANS"))).alias("FIELDS"))
    rows = derived.filter(F.col("FIELDS").is_not_null()).select(
        "RECORD_ID",
        F.col("FIELDS")["span_count"].cast(TEXT).alias("SPAN_COUNT"),
        *(value.alias(name) for name, value in record_columns(F.col("FIELDS"), _FIELDS).items()),
    )
    names = ["RECORD_ID", *_FIELDS]
    if run.config.mode is Mode.APP_INVOCATION:
        rows, names = with_plan(store, run, rows), [*names, *DATASET_COLUMNS]
    store.table("RECORDS").delete(run.rows & F.col("RECORD_ID").isin(touched))
    store.append("RECORDS", as_records(store, run, {name: F.col(name) for name in names}, rows, [F.col("SPAN_COUNT")]))


def _counts(store: Store, run: StoredRun, new: DataFrame, touched: DataFrame) -> dict[str, int]:
    """What this call stored and derived, in one statement."""
    records = records_of(store, [run.run_id])
    of_records = among(records, "RECORD_ID", touched).select(
        "RECORD_ID",
        F.when(F.col("ERROR") == INCOMPLETE, 1).alias("WAITING"),
        F.when(F.coalesce("INPUT", "OUTPUT", "ERROR").is_null(), 1).alias("BLANK"),
    )
    dropped = F.col("RECORD")["dropped_attributes_count"].cast(TEXT).try_cast(T.LongType())
    others = without(new.filter(is_app_span()), "RECORD_ID", records)
    totals = [
        of_records.agg(*(F.count(column).alias(name) for name, column in _OF_RECORDS.items())),
        new.select("SPAN_ID", dropped.alias("DROPPED")).agg(
            F.count("SPAN_ID").alias("SPANS"), F.sum("DROPPED").alias("DROPPED_ATTRIBUTES")
        ),
        others.agg(F.count_distinct("RECORD_ID").alias("OTHER_TRACES")),
    ]
    (row,) = reduce(DataFrame.cross_join, totals).collect()
    return {name.lower(): int(count or 0) for name, count in row.as_dict().items()}
