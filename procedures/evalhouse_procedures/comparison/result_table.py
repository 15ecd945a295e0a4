"""Return figures that were computed in the procedure as a table."""

from collections.abc import Sequence

from snowflake.snowpark import DataFrame
from snowflake.snowpark.types import StructType

from evalhouse_procedures.storage.expressions import round_figure
from evalhouse_procedures.storage.store import Store

MOST_SPELT_OUT = 12


def build_result_table(store: Store, rows: Sequence[Sequence[object]], schema: StructType) -> DataFrame:
    """Rows of text, numbers and booleans, with the floats rounded."""
    rows = [[round_figure(cell) for cell in row] for row in rows]
    return store.literal_rows(rows, schema) if len(rows) <= MOST_SPELT_OUT else store.packed_rows(rows, schema)
