"""How much text a temporary table holds, which decides how much of it a query may work on at once."""

from collections.abc import Sequence
from typing import NamedTuple

import duckdb

from evalhouse_embedded.database.result_sets import Column

SMALL_TABLE_BYTES = 8 << 20
_NARROW_ROW_BYTES = 4096
_SAMPLE_ROWS = 20_000


class TableSize(NamedTuple):
    """The number of a table's first rows that were measured, and the bytes of text in them."""

    rows: int
    text_bytes: int

    @property
    def is_small(self) -> bool:
        """Whether a query can hold many copies of the whole table."""
        return self.rows < _SAMPLE_ROWS and self.text_bytes < SMALL_TABLE_BYTES

    @property
    def is_narrow(self) -> bool:
        """Whether each core can work on a batch of its rows."""
        return self.text_bytes < self.rows * _NARROW_ROW_BYTES

    def is_like(self, other: "TableSize") -> bool:
        """Whether a plan for a table of one size suits the other."""
        return (self.is_small, self.is_narrow) == (other.is_small, other.is_narrow)


UNKNOWN_SIZE = TableSize(_SAMPLE_ROWS, _SAMPLE_ROWS * _NARROW_ROW_BYTES)
"""Neither small nor narrow."""


def measure_table(duck: duckdb.DuckDBPyConnection, place: str, columns: Sequence[Column]) -> TableSize:
    if any(column.name.lower() == "rowid" for column in columns):  # It hides DuckDB's.
        return UNKNOWN_SIZE
    texts = [f"#{at}" for at, column in enumerate(columns, 1) if column.type in ("VARCHAR", "JSON")]
    sizes = "".join(f", sum(strlen({text}))" for text in texts)
    [(rows, *totals)] = duck.execute(f"SELECT count(*){sizes} FROM {place} WHERE rowid < {_SAMPLE_ROWS}").fetchall()
    return TableSize(rows, sum(filter(None, totals)))
