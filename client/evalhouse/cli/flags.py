"""The flags that several commands share. A dataclass declares a group of flags once, and a command takes it whole."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option, Typer

from evalhouse_core.errors import InvalidArgumentError, NotFoundError
from evalhouse_core.names import DEFAULT_FOLDER, DEFAULT_HOME

if TYPE_CHECKING:
    from evalhouse.app import App
    from evalhouse.house import House
    from evalhouse.sources.source_files import Files

AppName = Annotated[str, Argument(metavar="APP", help="The app's name.")]
RunName = Annotated[str, Argument(metavar="RUN", help="The run's name.")]
AppVersion = Annotated[str, Option("--app-version", help="The app's version.")]
SourceFiles = Annotated[list[Path] | None, Argument(help="Files or folders that `ingest` can read.")]
SourceTable = Annotated[str | None, Option(help="A table or view to read instead of a file.")]
MetricNames = Annotated[
    list[str] | None, Option("--metric", "-m", metavar="NAME", help="Only this metric; repeatable.")
]
Confidence = Annotated[float, Option(help="The level of the intervals.")]
MaxCredits = Annotated[float | None, Option(help="Stop before the judge calls could cost more.")]
UseCache = Annotated[bool, Option("--cache/--no-cache", help="Reuse the judge's stored replies.")]
ConnectionName = Annotated[
    str | None, Option("--connection", "-c", metavar="NAME", help="A connection of the Snowflake CLI.")
]


@dataclass(frozen=True)
class HouseFlags:
    """Which installation a command works on."""

    local: Annotated[
        Path | None,
        Option("--local", metavar="FOLDER", help="The embedded warehouse's folder.", show_default=DEFAULT_FOLDER),
    ] = None
    connection: ConnectionName = None
    home: Annotated[str, Option("--home", metavar="DB.SCHEMA", help="Where Evalhouse is deployed.")] = DEFAULT_HOME

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator["House"]:
        """Open the installation. A folder that does not exist is an error, unless `create` is set."""
        from evalhouse.house import connect

        if self.local is not None and self.connection is not None:
            raise InvalidArgumentError("Give either --local or --connection, not both.")
        folder = None if self.connection else (self.local or Path(DEFAULT_FOLDER)).expanduser()
        if folder is not None and not create and not folder.exists():
            raise NotFoundError(
                f"There is no warehouse in {str(folder)!r}. Name one with --local or --connection, "
                "or make one with `evalhouse ingest` or `evalhouse demo`."
            )
        with connect(folder, connection_name=self.connection, home=self.home) as house:
            yield house

    @contextmanager
    def open_app(self, app_name: str, **options: Any) -> Iterator["App"]:
        """Open the installation, and yield one of its apps. `options` are those of `App`."""
        from evalhouse.app import App

        with self.open() as house:
            yield App(app_name=app_name, connector=house, **options)


@dataclass(frozen=True)
class FileFlags:
    """How files are read."""

    rows: Annotated[str | None, Option(metavar="PATH", help="Where a JSON file has its list of rows.")] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None
    encoding: Annotated[str | None, Option(help="For text that is not UTF-8, UTF-16 or Windows-1252.")] = None

    def choose(self, paths: list[Path] | None) -> "Files | None":
        """The files with these options, or None if there are no paths."""
        from evalhouse.sources.source_files import Files

        if not paths and (self.rows, self.sheet, self.encoding) != (None, None, None):
            raise InvalidArgumentError("--rows, --sheet and --encoding say how a file is read, and none is given.")
        return Files(*paths, rows=self.rows, sheet=self.sheet, encoding=self.encoding) if paths else None


class Without(frozenset[str]):
    """`Annotated[Group, Without({"name"})]` leaves some of a group's flags out of a command."""


def expand_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Adapt a command for Typer: each parameter that is a dataclass becomes one flag for each of its fields."""
    groups: dict[str, tuple[Any, list[str]]] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        kind, omitted = get_args(parameter.annotation) or (parameter.annotation, ())
        if is_dataclass(kind) and isinstance(kind, type):
            fields = [field for field in inspect.signature(kind).parameters.values() if field.name not in omitted]
            groups[name] = kind, [field.name for field in fields]
            flags += fields
        else:
            flags.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {name: kind(**{it: values.pop(it) for it in fields}) for name, (kind, fields) in groups.items()}
        command(**values, **built)

    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    vars(run)["__signature__"] = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags])
    return run


def build_group(purpose: str, *commands: Callable[..., None]) -> Typer:
    """A group of subcommands. Each is named as its function, less any underscore at either end."""
    group = Typer(no_args_is_help=True, rich_markup_mode=None, help=purpose)
    for command in commands:
        group.command(command.__name__.strip("_").replace("_", "-"))(expand_flag_groups(command))
    return group


def parse_pairs(values: list[str] | None, option: str) -> dict[str, str]:
    """Read a repeated NAME=VALUE option."""
    read: dict[str, str] = {}
    for value in values or []:
        name, equals, rest = value.partition("=")
        if not equals or name.strip() in read:
            raise InvalidArgumentError(f"{option} cannot be {value!r}: write NAME=VALUE, once for each name.")
        read[name.strip()] = rest.strip()
    return read


def parse_params(values: list[str] | None) -> dict[str, Any] | None:
    """Read a repeated --param. A value is a number or a boolean if it reads back the same; 1.10 stays text."""
    params: dict[str, Any] = parse_pairs(values, "--param")
    for name, text in params.items():
        with suppress(ValueError):
            if isinstance(value := json.loads(text), int | float) and json.dumps(value, allow_nan=False) == text:
                params[name] = value
    return params or None
