"""How commands print their results."""

import json
import shutil
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evalhouse_core.text import make_printable

if TYPE_CHECKING:
    import pandas as pd


class Format(StrEnum):
    """How a result is printed."""

    TABLE = "table"
    JSON = "json"


FormatOption = Annotated[Format, Option("--format", case_sensitive=False, help="How to print the result.")]


def print_json(value: object) -> None:
    """Print a result as JSON."""
    print(json.dumps(value, indent=2, default=str))


def print_frame(frame: "pd.DataFrame", output: Format) -> None:
    """Print a table for people, or as a JSON list of rows."""
    from evalhouse.text_table import format_table

    cells = frame.astype(object).where(frame.notna(), None)
    if output is Format.JSON:
        print_json(cells.to_dict("records"))
    elif sys.stdout.isatty() and len(frame.columns) * 10 > shutil.get_terminal_size().columns:
        for row in cells.to_dict("records"):  # Too many columns to fit: one block a row reads better.
            print(*(make_printable(f"{name}: {cell}") for name, cell in row.items()), sep="\n", end="\n\n")
    else:
        rows = (map(_format_cell, row) for row in cells.itertuples(index=False))
        texts = [str(name) for name, kind in frame.dtypes.items() if kind.kind not in "iuf"]
        print(format_table(frame.columns, rows, left_aligned=texts, styled=True))


def _format_cell(cell: object) -> str:
    return "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
