"""Which rows are marked as must-pass cases."""

from snowflake.snowpark import Column
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import TEXT

_UNMARKED = ["", "0", "0.0", "f", "false", "n", "nan", "no", "none", "null"]


def is_marked(column: str) -> Column:
    """Whether a row's METADATA has any value under this name but a false, a no, a zero or an empty one."""
    value = F.lower(F.trim(F.get(F.col("METADATA"), F.lit(column)).cast(TEXT)))
    return ~F.coalesce(value, F.lit("")).isin(_UNMARKED)
