"""Write a diff's rows as CSV that is safe to open in a spreadsheet. The client and the stage export share it."""

import csv
import io
from collections.abc import Iterable
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[-=+@－＝＋＠])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_csv(batches: Iterable[pd.DataFrame], target: IO[bytes]) -> int:
    """Write the batches one by one, under the first one's column names, and return how many rows they held."""
    rows = 0
    for place, batch in enumerate(batches):
        if place == 0:
            header = io.StringIO()
            csv.writer(header, lineterminator="\n").writerow(
                _escape_formulas(pa.array(list(batch.columns))).to_pylist()
            )
            target.write(header.getvalue().encode())
        columns = [_escape_formulas(pa.array(column)) for _, column in batch.items()]
        table = pa.table(columns, names=list(batch.columns))
        pyarrow.csv.write_csv(table, target, pyarrow.csv.WriteOptions(include_header=False))
        rows += len(batch)
    return rows


def _escape_formulas(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    runs = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
