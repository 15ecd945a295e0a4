"""The shape of a record, and the rows of RECORDS and SCORES that count."""

from collections.abc import Mapping, Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import (
    ArrayType,
    DataType,
    DoubleType,
    LongType,
    MapType,
    TimestampTimeZone,
    TimestampType,
)

from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_procedures.storage.expressions import TEXT, is_in
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

# What a metric can read, and so what CONTENT_HASH covers.
CONTENT: dict[str, DataType] = {
    "INPUT": TEXT,
    "OUTPUT": TEXT,
    "GROUND_TRUTH_OUTPUT": TEXT,
    "QUERY_TEXT": TEXT,
    "RETRIEVED_CONTEXTS": ArrayType(),
    "GROUND_TRUTH_CONTEXTS": ArrayType(),
    "CONTEXT_QUERIES": ArrayType(),
    "TOOL_CALLS": ArrayType(),
    "METADATA": MapType(),
    "ERROR": TEXT,
    "LATENCY": DoubleType(),
    "PROMPT_TOKENS": LongType(),
    "COMPLETION_TOKENS": LongType(),
    "TOTAL_TOKENS": LongType(),
    "COST": DoubleType(),
    "COST_CURRENCY": TEXT,
    "MODEL": TEXT,
}
_PLACE: dict[str, DataType] = {
    "RECORD_ID": TEXT,
    "PARTITION_TYPE": TEXT,
    "ROW_INDEX": LongType(),
    "BATCH_ID": TEXT,
    "INPUT_ID": TEXT,
    "INPUT_KEY": TEXT,
    "TRACE_ID": TEXT,
    "SPAN_ID": TEXT,
    "SESSION_ID": TEXT,
    "STARTED_AT": TimestampType(TimestampTimeZone.NTZ),
}
COLUMNS: dict[str, DataType] = {"RUN_ID": TEXT, **_PLACE, **CONTENT, "CONTENT_HASH": TEXT}

RECORD_ORDER = ("ROW_INDEX", "STARTED_AT", "INPUT_ID", "RECORD_ID")


def digest(parts: Sequence[Column]) -> Column:
    """32 hex digits that depend on each part and its place. NULL differs from an empty text."""
    texts = [F.coalesce(part.cast(TEXT), F.lit("\x1e")) for part in parts]
    return F.md5(F.concat_ws(F.lit("\x1f"), *(texts or [F.lit("")])))


def as_records(
    store: Store, run: StoredRun, values: Mapping[str, Column], rows: DataFrame, hash_also: Sequence[Column] = ()
) -> DataFrame:
    """Give rows every column of RECORDS, from expressions for those that they have.

    INPUT_KEY follows from INPUT, and INPUT_ID from INPUT_KEY, unless they are given. Values under other names are
    passed through. `hash_also` is what else a metric can read, such as a digest of the record's spans.
    """
    values = {"RUN_ID": F.lit(run.run_id), "PARTITION_TYPE": F.lit(PartitionType.TRACE.value), **values}
    also = {f"HASH_ALSO_{place}": part for place, part in enumerate(hash_also)}
    first = rows.select([value.alias(name) for name, value in (values | also).items()])

    columns = {name: F.lit(None).cast(kind) for name, kind in COLUMNS.items()} | {name: F.col(name) for name in values}
    if "INPUT" in values and "INPUT_KEY" not in values:
        first = first.select("*", store.function("INPUT_KEY", F.col("INPUT")).alias("INPUT_KEY"))
        columns["INPUT_KEY"] = F.col("INPUT_KEY")
    columns["INPUT_ID"] = F.coalesce(columns["INPUT_ID"], columns["INPUT_KEY"])
    if "TOTAL_TOKENS" not in values and {"PROMPT_TOKENS", "COMPLETION_TOKENS"} <= values.keys():
        columns["TOTAL_TOKENS"] = F.col("PROMPT_TOKENS") + F.col("COMPLETION_TOKENS")
    columns["CONTENT_HASH"] = digest([F.col(name) for name in (*CONTENT, *also) if name in values or name in also])
    return first.select([value.alias(name) for name, value in columns.items()])


def imported_result(score: Column, absent: ScoreStatus, explanation: Column) -> list[Column]:
    """STATUS, SCORE and EXPLANATION of a score made elsewhere, beside its record's ERROR. A crash earns no score."""
    crashed, text = F.col("ERROR").is_not_null(), F.coalesce(score.cast(TEXT), F.lit("absent"))
    status = F.when(crashed, F.lit(ScoreStatus.NOT_APPLICABLE.value)).when(score.is_null(), F.lit(absent.value))
    set_aside = F.concat(F.lit("The app failed, so the imported score ("), text, F.lit(") does not count."))
    return [
        status.otherwise(F.lit(ScoreStatus.SCORED.value)).alias("STATUS"),
        F.when(~crashed, score).alias("SCORE"),
        F.when(crashed, set_aside).otherwise(explanation).alias("EXPLANATION"),
    ]


def select_records(
    store: Store, run_ids: Sequence[str], partition_type: PartitionType | None = PartitionType.TRACE
) -> DataFrame:
    """The runs' records; or their spans or sessions; or, with None, all three."""
    wanted = is_in("RUN_ID", run_ids)
    if partition_type is not None:
        wanted &= F.col("PARTITION_TYPE") == partition_type.value
    return store.table("RECORDS").filter(wanted)


def select_scores(store: Store, run_ids: Sequence[str]) -> DataFrame:
    """The runs' results that still hold: a result for a record that has changed since counts as missing."""
    key = ["RUN_ID", "RECORD_ID", "CONTENT_HASH"]
    scores = store.table("SCORES").filter(is_in("RUN_ID", run_ids))
    current: DataFrame = scores.join(select_records(store, run_ids, None).select(key), key)
    return current
