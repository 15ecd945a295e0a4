"""Return figures that were computed in the procedure as a table."""

import json
from collections.abc import Sequence

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import StructType

from evalhouse_procedures.storage.expressions import NUMBER, TEXT, make_schema, project, round_figure
from evalhouse_procedures.storage.store import Store

MOST_SPELT_OUT = 12


def build_result_table(store: Store, rows: Sequence[Sequence[object]], schema: StructType) -> DataFrame:
    """Rows of text, numbers and booleans, with the floats rounded.

    A long table travels as one JSON text a row, since a literal for each cell makes a statement slow to compile.
    """
    rows = [[round_figure(cell) for cell in row] for row in rows]
    if len(rows) <= MOST_SPELT_OUT:
        return store.literal_rows(rows, schema)
    packed = [[_pack(row)] for row in rows]
    cells = store.literal_rows(packed, make_schema({"packed": TEXT})).select(F.parse_json("PACKED").alias("CELLS"))
    columns = {}
    for at, field in enumerate(schema.fields):
        cell = F.get(F.col("CELLS"), F.lit(str(at)))
        columns[field.name] = (cell.cast(TEXT) if field.datatype == NUMBER else cell).cast(field.datatype)
    return project(cells, [], columns)


def _pack(row: Sequence[object]) -> str:
    """The cells that are not NULL, by place. Floats go as text, which also holds those that JSON has no number for."""
    cells = {at: str(cell) if isinstance(cell, float) else cell for at, cell in enumerate(row) if cell is not None}
    return json.dumps(cells, separators=(",", ":"))
