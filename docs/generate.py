"""Write the reference pages from snowflake.yml, the handlers' docstrings and the command's options."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from evalhouse.cli.main import app
from evalhouse_deploy.manifest import Routine, load_routines

_NOTICE = "<!-- Written by `make docs`. Change the source, not this page. -->"
_SQL_INTRODUCTION = """\
Each procedure runs with its caller's rights and is deployed to `EVALHOUSE.CORE` by default. Pass arguments all by
name or all by position. Each also takes a last argument, `home`, left out below: deployment fills it in.

A refusal is a SQL error whose text holds a [code](python.md#errors) such as `[EH_NOT_FOUND]`. A procedure that only
reads and declares its columns can stand in a query: `SELECT * FROM TABLE(COMPARE_RUNS('app', 'a', 'b'))`."""


def _describe_routine(routine: Routine) -> str:
    arguments = [
        f"{each.name} {each.type.upper()}" + (f" = {each.default}" if each.default else "")
        for each in routine.signature
        if each.name != "home"
    ]
    signature = f"`{routine.name}({', '.join(arguments)})` returns `{routine.returns}`"
    return f"### {routine.name}\n\n{signature}\n\n{inspect.getdoc(routine.load_handler())}"


def sql_reference() -> str:
    routines = load_routines()
    parts = ["# SQL reference", _NOTICE, _SQL_INTRODUCTION]
    for kind in ("procedure", "function"):
        parts += [f"## {kind.title()}s", *(_describe_routine(routine) for routine in routines if routine.kind == kind)]
    return "\n\n".join(parts) + "\n"


_SHARED = ("--local", "--connection", "--home", "--format")
_COMMAND_INTRODUCTION = """\
| Shared option | Meaning |
|---|---|
| `--local FOLDER` | The embedded warehouse's folder; `.evalhouse` by default. |
| `-c`, `--connection NAME` | A connection of the Snowflake CLI, instead of a folder. |
| `--home DB.SCHEMA` | Where Evalhouse is deployed; `EVALHOUSE.CORE` by default. |
| `--format json` | Print the result as JSON. |

A command exits with 0, or with 2 after an error. `gate` also exits with 1 for `fail` and 3 for `inconclusive`,
and `score` with 1 when some results failed or are missing."""


def _list_commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _list_commands(command, f"{name} ")
        else:
            yield prefix + name, command


def command_line() -> str:
    parts = ["# The command line", _NOTICE, _COMMAND_INTRODUCTION]
    for name, command in _list_commands(typer.main.get_command(app)):
        own = [each for each in command.params if each.opts[0] not in _SHARED]
        labels = [
            ", ".join([*each.opts, *each.secondary_opts])
            if each.param_type_name == "option"
            else (each.metavar or each.name).upper().strip("[]")
            for each in own
        ]
        rows = [
            f"| `{label}` | {(each.help or '').replace('|', chr(92) + '|')} |"
            for label, each in zip(labels, own, strict=True)
        ]
        parts += [f"## evalhouse {name}", inspect.cleandoc(command.help)]
        if rows:
            parts.append("\n".join(["| Argument or option | Meaning |", "|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


PAGES = {"sql-reference.md": sql_reference, "command-line.md": command_line}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
