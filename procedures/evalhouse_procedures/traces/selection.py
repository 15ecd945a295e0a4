"""The spans behind a run's records, and their attributes."""

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.records import TEXT, records_of
from evalhouse_procedures.runs import StoredRun
from evalhouse_procedures.store import Store
from evalhouse_procedures.traces.rows import SPAN_KEY, bundles, record_columns, sharing
from evalhouse_udfs.statuses import PartitionType


def app_spans(store: Store, run: StoredRun, records: DataFrame) -> DataFrame:
    """RECORD_ID, PLACE (in the record's tree) and FIELDS (what RECORD_SPANS gives) for the records' own spans."""
    spans = bundles(sharing(store.table("SPANS").filter(run.rows), "RECORD_ID", records))
    lists = spans.select("RECORD_ID", F.parse_json(store.function("RECORD_SPANS", F.col("SPANS"))).alias("LIST"))
    return lists.join_table_function("flatten", input=F.col("LIST")).select(
        "RECORD_ID", F.col("INDEX").alias("PLACE"), F.col("VALUE").alias("FIELDS")
    )


def with_attributes(store: Store, run: StoredRun, spans: DataFrame) -> DataFrame:
    """What `app_spans` gave, with each span's key and RECORD_ATTRIBUTES."""
    key = [F.col("FIELDS")[name.lower()].cast(TEXT).alias(name) for name in SPAN_KEY]
    stored = store.table("SPANS").filter(run.rows).select("RECORD_ID", *SPAN_KEY, "RECORD_ATTRIBUTES")
    return spans.select("RECORD_ID", "PLACE", "FIELDS", *key).join(stored, ["RECORD_ID", *SPAN_KEY])


def span_values(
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
    records = records_of(store, [run.run_id])
    spans = with_attributes(store, run, app_spans(store, run, records))
    fields, value = F.col("FIELDS"), F.col("RECORD_ATTRIBUTES")[attribute]
    wanted = value.is_not_null()
    if span_type is not None:
        wanted &= F.lower(fields["span_type"].cast(TEXT)) == span_type.lower()
    if span_name is not None:
        wanted &= fields["span_name"].cast(TEXT) == span_name
    if function_name is not None:  # A function is stored with its module and class, and may be named without them.
        wanted &= F.concat(F.lit("."), fields["function"].cast(TEXT)).endswith(F.lit(f".{function_name}"))

    target = F.col("RECORD_ID")
    if partition_type is PartitionType.SPAN:
        target = F.concat(F.lit("span:"), F.col("TRACE_ID"), F.lit(":"), F.col("SPAN_ID"))
    elif partition_type is PartitionType.SESSION:
        spans = spans.join(
            records.filter(F.col("SESSION_ID").is_not_null()).select("RECORD_ID", "SESSION_ID"), "RECORD_ID"
        )
        target = F.concat(F.lit("session:"), F.col("SESSION_ID"))
    start = record_columns(fields, ["STARTED_AT"])["STARTED_AT"]
    found = spans.filter(wanted).select(target.alias("TARGET"), value.alias("FOUND"), start.alias("STARTED"), "PLACE")
    values = F.array_agg("FOUND").within_group("STARTED", "PLACE")
    return (
        found.group_by("TARGET")
        .agg(values.alias("SPAN_VALUES"))
        .select(F.col("TARGET").alias("RECORD_ID"), "SPAN_VALUES")
    )
