"""The options that commands share, and how they print."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalhouse_core.errors import InvalidArgumentError, NotFoundError
from evalhouse_core.names import DEFAULT_FOLDER, DEFAULT_HOME
from evalhouse_core.text import make_printable

if TYPE_CHECKING:
    import pandas as pd

    from evalhouse.app import App
    from evalhouse.house import House

__all__ = [
    "DEFAULT_HOME",
    "AppName",
    "Connection",
    "Format",
    "FormatOption",
    "Home",
    "Local",
    "make_printable",
    "open_app",
    "open_house",
    "pairs",
    "print_frame",
    "print_json",
]


class Format(StrEnum):
    """How a result is printed."""

    TABLE = "table"
    JSON = "json"


AppName = Annotated[str, typer.Argument(metavar="APP", help="The app's name.")]
Local = Annotated[
    Path | None,
    typer.Option("--local", metavar="FOLDER", help="The embedded warehouse's folder.", show_default=DEFAULT_FOLDER),
]
Connection = Annotated[
    str | None, typer.Option("--connection", "-c", metavar="NAME", help="A connection of the Snowflake CLI.")
]
Home = Annotated[str, typer.Option("--home", metavar="DB.SCHEMA", help="Where Evalhouse is deployed.")]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")]


@contextmanager
def open_house(local: Path | None, connection: str | None, home: str, *, create: bool = False) -> Iterator["House"]:
    """Open what the options name. Only a command that stores something makes a new folder."""
    from evalhouse.house import connect

    if local is not None and connection is not None:
        raise InvalidArgumentError("Give either --local or --connection, not both.")
    folder = None if connection else (local or Path(DEFAULT_FOLDER)).expanduser()
    if folder is not None and not create and not folder.exists():
        raise NotFoundError(
            f"There is no warehouse in {str(folder)!r}. Name one with --local or --connection, "
            "or make one with `evalhouse ingest` or `evalhouse demo`."
        )
    with connect(folder, connection_name=connection, home=home) as house:
        yield house


@contextmanager
def open_app(app_name: str, local: Path | None, connection: str | None, home: str) -> Iterator["App"]:
    """Open an app, to get its runs."""
    from evalhouse.app import App

    with open_house(local, connection, home) as house:
        yield App(app_name=app_name, connector=house)


def pairs(values: list[str] | None, option: str) -> dict[str, str]:
    """Read a repeated NAME=VALUE option."""
    read: dict[str, str] = {}
    for value in values or []:
        name, equals, rest = value.partition("=")
        if not equals or name.strip() in read:
            raise InvalidArgumentError(f"{option} cannot be {value!r}: write NAME=VALUE, once for each name.")
        read[name.strip()] = rest.strip()
    return read


def print_json(value: object) -> None:
    """Print a result as JSON."""
    print(json.dumps(value, indent=2, default=str))


def print_frame(frame: "pd.DataFrame", output: Format) -> None:
    """Print a table for people, or as a JSON list of rows."""
    cells = frame.astype(object).where(frame.notna(), None)
    if output is Format.JSON:
        print_json(cells.to_dict("records"))
        return

    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in frame.columns:
        table.add_column(
            make_printable(name), justify="right" if frame[name].dtype.kind in "iuf" else "left", overflow="fold"
        )
    for values in cells.itertuples(index=False):
        table.add_row(
            *(
                "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else make_printable(cell)
                for cell in values
            )
        )
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000)
    if len(frame.columns) * 10 > console.width:  # Too many columns to fit: one block a row reads better.
        for row in cells.to_dict("records"):
            console.print(*(make_printable(f"{name}: {cell}") for name, cell in row.items()), sep="\n", end="\n\n")
    else:
        console.print(table)
