"""SHOW and DESCRIBE, with the columns that people and the Snowflake CLI read."""

import json
import re
from collections.abc import Callable
from typing import Any

from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.casts import parse_type
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.sql_errors import missing_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution import introspection
from evalhouse_embedded.execution.cortex_agents import show_agent_versions
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.schema_sql import qualify_schema
from evalhouse_embedded.statements.task_sql import list_predecessors

# The names of a listing's own columns, and each object's name with its values for them.
Listing = tuple[str, list[tuple[Name, list[Any]]]]


def _show_relations(engine: Engine, *kinds: str) -> Listing:
    return "kind", [(name, [kind]) for name, kind in introspection.list_relations(engine) if kind in kinds]


def _show_routines(engine: Engine, kind: str) -> Listing:
    rows = []
    for each in engine.catalogue.all(kind):
        types = ", ".join("DEFAULT " * (place >= each.required) + type_ for place, type_ in enumerate(each.types))
        returned = introspection.format_returns(each) if each.returns == "TABLE" else parse_type(each.returns).name
        arguments = f"{each.name.name}({types}) RETURN {returned}"
        rows.append((each.name, [each.name.database, "N", each.required, len(each.types), arguments, each.language]))
    return "catalog_name is_builtin min_num_arguments max_num_arguments arguments language", rows


def _show_tasks(engine: Engine) -> Listing:
    rows = []
    for task in engine.catalogue.all("TASK"):
        options = [task.options.get(name) for name in ("COMMENT", "WAREHOUSE", "SCHEDULE", "STATE")]
        rows.append((task.name, [*options, json.dumps(list_predecessors(task)), task.body]))
    return "comment warehouse schedule state predecessors definition", rows


_LISTINGS: dict[str, Callable[[Engine], Listing]] = {
    "TABLES": lambda engine: _show_relations(engine, "TABLE", "TEMPORARY"),
    "VIEWS": lambda engine: _show_relations(engine, "VIEW"),
    "OBJECTS": lambda engine: _show_relations(engine, "TABLE", "TEMPORARY", "VIEW"),
    "PROCEDURES": lambda engine: _show_routines(engine, "PROCEDURE"),
    "FUNCTIONS": lambda engine: _show_routines(engine, "FUNCTION"),
    "TASKS": _show_tasks,
    "STAGES": lambda engine: ("type", [(each.name, ["INTERNAL"]) for each in engine.catalogue.all("STAGE")]),
    "SCHEMAS": lambda engine: ("", [(Name(each, name, name), []) for each, name in sorted(engine.warehouse.schemas)]),
    "DATABASES": lambda engine: ("", [(Name(each, "", each), []) for each in sorted(dict(engine.warehouse.schemas))]),
    "INTEGRATIONS": lambda _: ("type", []),
}


def run_show(engine: Engine, statement: Statement) -> Result:
    if statement.accept("VERSIONS IN AGENT"):
        return show_agent_versions(engine, statement.take_name())
    statement.accept("TERSE", "USER", "EXTERNAL ACCESS")
    if (what := statement.take().text.upper()) not in _LISTINGS:
        raise unsupported_error(f"SHOW {what}")
    like = statement.take().text if statement.accept("LIKE") else "%"
    wildcards = {"%": ".*", "_": "."}
    pattern = "".join(wildcards.get(part) or re.escape(part[-1]) for part in re.findall(r"\\?.", like))
    within = _read_scope(engine, statement, {"DATABASES": 0, "SCHEMAS": 1}.get(what, 2))
    if not statement.done:
        raise unsupported_error(f"SHOW ... {statement.peek()}")
    names, listed = _LISTINGS[what](engine)
    rows = [
        [None, name.name, name.database, name.schema, introspection.ACCOUNT, *rest]
        for name, rest in listed
        if name[: len(within)] == within and re.fullmatch(pattern, name.name, re.IGNORECASE)
    ]
    return Result.of(f"created_on name database_name schema_name owner {names}", rows)


def _read_scope(engine: Engine, statement: Statement, depth: int) -> tuple[str, ...]:
    """Read the IN clause, and return the database and the schema, if any, to which the listing is limited."""
    current = tuple(part for part in (engine.database, engine.schema)[:depth] if part)
    if not statement.accept("IN"):
        return current
    kind = statement.accept("ACCOUNT", "DATABASE", "SCHEMA") or ("DATABASE" if depth == 1 else "SCHEMA")
    if kind == "ACCOUNT":
        return ()
    if kind == "DATABASE":
        return current[:1] if statement.done else tuple(statement.take_name())
    schema = current if statement.done else qualify_schema(engine, statement.take_name())[:2]
    if schema not in engine.warehouse.schemas:
        raise missing_error("Schema", ".".join(schema))
    return schema


def run_describe(engine: Engine, statement: Statement) -> Result:
    kind, parts = statement.take().text.upper(), statement.take_name()
    if kind in ("TABLE", "VIEW"):
        columns = engine.columns(engine.qualify(parts))
        rows = [[column.name, column.type_name or column.type, "COLUMN"] for column in columns]
        return Result.of(["name", "type", "kind"], rows)
    if kind not in ("PROCEDURE", "FUNCTION"):
        raise unsupported_error(f"DESCRIBE {kind}")
    if (routine := introspection.find_routine(engine, kind, parts, statement)) is None:
        raise missing_error(kind.capitalize(), engine.qualify(parts))
    signature, returns = introspection.format_signature(routine.arguments), introspection.format_returns(routine)
    properties = {"signature": signature, "returns": returns}
    properties |= {name.lower(): value for name, value in routine.options.items()} | {"body": routine.body}
    properties |= {name: f"[{properties.get(name, '')}]" for name in ("imports", "packages")}
    return Result.of(["property", "value"], list(properties.items()))
