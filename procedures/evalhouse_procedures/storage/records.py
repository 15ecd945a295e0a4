"""The shape of a record, and the rows of RECORDS and SCORES that count."""

from collections.abc import Iterable, Mapping, Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import ArrayType, DataType, MapType

from evalhouse_core.record_fields import (
    CONTENT_COLUMNS,
    LATER_CONTENT_COLUMNS,
    OUTPUT_WITHHELD,
    RECORD_FIELDS,
    FieldType,
)
from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_procedures.storage.cases import IS_CONVERSATION, build_expected_key, split_input_keys
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, TIME, digest, is_in, project
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

_TYPES: dict[FieldType, DataType] = {
    FieldType.TEXT: TEXT,
    FieldType.INTEGER: COUNT,
    FieldType.FLOAT: NUMBER,
    FieldType.LIST: ArrayType(),
    FieldType.OBJECT: MapType(),
    FieldType.TIMESTAMP: TIME,
}
COLUMNS = {field.name: _TYPES[field.type] for field in RECORD_FIELDS}
SCORE_KEY = ["RUN_ID", "RECORD_ID", "CONTENT_HASH"]
RECORD_ORDER = ("ROW_INDEX", "STARTED_AT", "INPUT_ID", "RECORD_ID")


def build_records(
    store: Store,
    run: StoredRun,
    values: Mapping[str, Column],
    rows: DataFrame,
    hash_also: Sequence[Column] = (),
    blanks: Iterable[str] = COLUMNS,
) -> DataFrame:
    """Make rows of RECORDS, from expressions for the columns that they have. Of the others, `blanks` are added.

    The keys are derived, but for those of conversations: `join_conversations` adds them. Values under
    other names are passed through. `hash_also` is what else a metric can read, such as a digest of the record's spans.
    """
    values = {"RUN_ID": F.lit(run.run_id), "PARTITION_TYPE": F.lit(PartitionType.TRACE.value), **values}
    also = {f"HASH_ALSO_{place}": part for place, part in enumerate(hash_also)}
    first = project(rows, [], values | also)

    columns = {name: F.col(name) if name in values else _blank(name) for name in dict.fromkeys([*blanks, *values])}
    if "INPUT" in values and "INPUT_KEY" not in values:
        first = first.select("*", store.function("INPUT_KEYS", F.col("INPUT")).alias("INPUT_KEYS"))
        columns |= split_input_keys(F.col("INPUT_KEYS"))
    columns["EXPECTED_KEY"] = build_expected_key({name: F.col(name) for name in values})
    columns["INPUT_ID"] = F.coalesce(columns["INPUT_ID"], columns["INPUT_KEY"])
    if "TOTAL_TOKENS" not in values and {"PROMPT_TOKENS", "COMPLETION_TOKENS"} <= values.keys():
        columns["TOTAL_TOKENS"] = F.col("PROMPT_TOKENS") + F.col("COMPLETION_TOKENS")
    columns["CONTENT_HASH"] = hash_content({name: F.col(name) for name in values}, [F.col(name) for name in also])
    return project(first, [], columns)


def add_blanks(records: DataFrame) -> DataFrame:
    """The rows with every column of RECORDS, followed by their other columns."""
    names = records.columns
    columns = {name: F.col(name) if name in names else _blank(name) for name in dict.fromkeys([*COLUMNS, *names])}
    return records if list(columns) == names else project(records, [], columns)


def _blank(name: str) -> Column:
    return F.lit(None).cast(COLUMNS[name])


def hash_content(values: Mapping[str, Column], also: Sequence[Column] = ()) -> Column:
    """CONTENT_HASH, from those of the content columns that are among `values`."""
    names = [name for name in CONTENT_COLUMNS if name in values]
    first = digest([*(values[name] for name in names if name not in LATER_CONTENT_COLUMNS), *also])
    later = [F.concat(F.lit(name), values[name].cast(TEXT)) for name in names if name in LATER_CONTENT_COLUMNS]
    if not later:
        return first
    rest = F.concat(*(F.coalesce(text, F.lit("")) for text in later), F.lit(""))
    return F.when(rest == "", first).otherwise(digest([first, rest]))


def imported_result(score: Column, absent: ScoreStatus, explanation: Column) -> list[Column]:
    """STATUS, SCORE and EXPLANATION for an imported score. It is not applicable if the row has an ERROR."""
    crashed, text = F.col("ERROR").is_not_null(), F.coalesce(score.cast(TEXT), F.lit("absent"))
    status = F.when(crashed, F.lit(ScoreStatus.NOT_APPLICABLE.value)).when(score.is_null(), F.lit(absent.value))
    set_aside = F.concat(F.lit("The app failed, so the imported score ("), text, F.lit(") does not count."))
    return [
        status.otherwise(F.lit(ScoreStatus.SCORED.value)).alias("STATUS"),
        F.when(~crashed, score).alias("SCORE"),
        F.when(crashed, set_aside).otherwise(explanation).alias("EXPLANATION"),
    ]


def withheld_mark() -> Column:
    """True for a record whose spans leave out its answer, or a conversation with such a turn. Otherwise NULL."""
    is_marked = F.col("METADATA")[OUTPUT_WITHHELD].cast(TEXT) == "true"
    return F.when(F.col("OUTPUT").is_null() & F.col("ERROR").is_null() & (is_marked | IS_CONVERSATION), F.lit(True))


def select_records(
    store: Store, run_ids: Sequence[str], partition_type: PartitionType | None = PartitionType.TRACE
) -> DataFrame:
    """The runs' records; or their spans or sessions; or, with None, all three."""
    wanted = is_in("RUN_ID", run_ids)
    if partition_type is not None:
        wanted &= F.col("PARTITION_TYPE") == partition_type.value
    return store.table("RECORDS").filter(wanted)


def select_scores(store: Store, run_ids: Sequence[str]) -> DataFrame:
    """The runs' current results. A result for a record that has changed since it was scored is left out."""
    scores = store.table("SCORES").filter(is_in("RUN_ID", run_ids))
    current: DataFrame = scores.join(select_records(store, run_ids, None).select(SCORE_KEY), SCORE_KEY)
    return current
