"""The spans behind a run's records, and their attributes."""

from collections.abc import Sequence

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.storage.expressions import COUNT, TEXT, get_value, project, semi_join
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.span_rows import (
    REQUIRED_COLUMNS,
    SPAN_KEY,
    pack_records,
    pack_span,
    record_columns,
    session_record_id,
    span_record_id,
)
from evalhouse_procedures.storage.store import Store

_OUTLINE = ("PARENT_SPAN_ID", "SPAN_NAME", "SPAN_TYPE", "FUNCTION_NAME")


def select_app_spans(store: Store, run: StoredRun, records: DataFrame, *, with_record: bool = False) -> DataFrame:
    """The rows of SPANS that make the records, each with its PLACE and DEPTH in the tree, its name and its type.

    `with_record` adds the columns of `records`. Spans can be wide, so they are joined once, and last.
    """
    stored = store.table("SPANS").filter(run.rows)
    outline = F.parse_json(store.function("RECORD_OUTLINE", F.col("SPANS")))
    lists = pack_records(semi_join(stored, "RECORD_ID", records)).select("RECORD_ID", outline.alias("LIST"))
    places = lists.join_table_function("flatten", input=F.col("LIST"), mode=F.lit("ARRAY")).select(
        "RECORD_ID",
        F.col("INDEX").cast(COUNT).alias("PLACE"),
        F.col("VALUE")["depth"].cast(COUNT).alias("DEPTH"),
        *(F.col("VALUE")[name.lower()].cast(TEXT).alias(name) for name in (*SPAN_KEY, *_OUTLINE)),
    )
    if with_record:
        places = places.join(records, "RECORD_ID").distinct()  # Or the planner may join the spans first.
    key = ["RECORD_ID", *SPAN_KEY]
    spans: DataFrame = stored.select(*key, *REQUIRED_COLUMNS).join(places, key)
    return spans


def add_span_fields(store: Store, spans: DataFrame, kept: Sequence[str], names: Sequence[str]) -> DataFrame:
    """Some columns of `select_app_spans`, and the named columns of RECORDS with each span's own values."""
    read = spans.select(*kept, F.parse_json(store.function("SPAN_FIELDS", pack_span())).alias("FIELDS"))
    return project(read, kept, record_columns(F.col("FIELDS"), names))


def select_span_values(
    store: Store,
    run: StoredRun,
    partition_type: PartitionType,
    attribute: str,
    *,
    span_type: str | None = None,
    span_name: str | None = None,
    function_name: str | None = None,
) -> DataFrame:
    """RECORD_ID of each target, and SPAN_VALUES: the attribute's values in its matching spans, in time order."""
    records = select_records(store, [run.run_id])
    spans = select_app_spans(store, run, records)
    value = get_value(F.col("RECORD_ATTRIBUTES"), attribute)
    wanted = value.is_not_null()
    if span_type is not None:
        wanted &= F.lower("SPAN_TYPE") == span_type.lower()
    if span_name is not None:
        wanted &= F.col("SPAN_NAME") == span_name
    if function_name is not None:  # A function is stored with its module and class, and may be named without them.
        wanted &= F.concat(F.lit("."), F.col("FUNCTION_NAME")).endswith(F.lit(f".{function_name}"))

    target = F.col("RECORD_ID")
    if partition_type is PartitionType.SPAN:
        target = span_record_id()
    elif partition_type is PartitionType.SESSION:
        spans = spans.join(
            records.filter(F.col("SESSION_ID").is_not_null()).select("RECORD_ID", "SESSION_ID"), "RECORD_ID"
        )
        target = session_record_id(F.col("SESSION_ID"))
    found = spans.filter(wanted).select(target.alias("TARGET"), value.alias("FOUND"), "START_TIMESTAMP", "PLACE")
    values = F.array_agg("FOUND").within_group("START_TIMESTAMP", "PLACE")
    targets = found.group_by("TARGET").agg(values.alias("SPAN_VALUES"))
    return targets.select(F.col("TARGET").alias("RECORD_ID"), "SPAN_VALUES")
