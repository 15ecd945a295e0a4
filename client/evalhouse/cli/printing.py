"""How commands print their results."""

import json
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evalhouse_core.phrases import format_count
from evalhouse_core.text import make_printable, replace_surrogates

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


def print_variant(cell: str) -> None:
    """Print what a procedure returned. JSON stays JSON, with a line for each value."""
    with suppress(ValueError):
        cell = json.dumps(json.loads(cell), indent=2, ensure_ascii=False)
    print(make_printable(replace_surrogates(cell)))


def print_result(value: object, text: object, output: Format) -> None:
    """Print a result as JSON, or its text for people."""
    if output is Format.JSON:
        print_json(value)
    else:
        print(make_printable(text))


def describe_run(described: Mapping[str, Any]) -> str:
    """A sentence on a run, from what DESCRIBE_RUN returns."""
    records = format_count(described["records"], "record")
    return f"Run {described['run_name']!r} of {described['app_name']!r} holds {records} ({described['status']})."


def print_warning(message: object, *_: object, **__: object) -> None:
    """Print a warning to standard error. It can stand in for `warnings.showwarning`."""
    print(f"Warning: {make_printable(message)}", file=sys.stderr)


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


def print_means(frame: "pd.DataFrame", output: Format) -> None:
    """`print_frame` for rows with a `metric` and its `scale`. For people, each scale is said once, below the table."""
    print_frame(frame.drop(columns="scale") if output is Format.TABLE else frame, output)
    if output is Format.TABLE:
        for metric, scale in frame[["metric", "scale"]].dropna().drop_duplicates().itertuples(index=False):
            print(make_printable(f"{metric}: {scale}"))


def _format_cell(cell: object) -> str:
    return "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
