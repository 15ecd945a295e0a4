"""Which rows are marked as must-pass cases."""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.cases import sample_key
from evalhouse_procedures.storage.expressions import TEXT, get_value
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.store import Store

_UNMARKED = ["", "0", "0.0", "f", "false", "n", "nan", "no", "none", "null"]


def is_marked(column: str) -> Column:
    """Whether a row's METADATA has any value under this name but a false, a no, a zero or an empty one."""
    value = F.lower(F.trim(get_value(F.col("METADATA"), column).cast(TEXT)))
    return ~F.coalesce(value, F.lit("")).isin(_UNMARKED)


def select_marked_keys(store: Store, run_ids: Sequence[str], column: str) -> DataFrame:
    """MARKED_KEY, the `sample_key` of each case or conversation that any of these runs marks."""
    marked = select_records(store, run_ids, None).filter(is_marked(column))
    keys: DataFrame = marked.select(sample_key().alias("MARKED_KEY")).distinct()
    return keys
