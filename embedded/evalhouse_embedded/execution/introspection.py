"""Answers questions about the session and the warehouse: context functions and INFORMATION_SCHEMA."""

from typing import Any

from evalhouse_embedded.database.object_catalogue import Entry, RoutineField
from evalhouse_embedded.database.result_sets import Column, Result
from evalhouse_embedded.dialect.casts import parse_type
from evalhouse_embedded.dialect.identifiers import Name, decode_case, split_container
from evalhouse_embedded.dialect.sql_errors import missing_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution.engine import Engine

ACCOUNT = "EMBEDDED"
_TABLE_NAME = "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME"
_RELATIONS = """
    SELECT schema_name, table_name, 'TABLE' FROM duckdb_tables() WHERE database_name = 'warehouse'
    UNION ALL SELECT schema_name, view_name, 'VIEW' FROM duckdb_views() WHERE database_name = 'warehouse'
"""
_COLUMNS = """
    SELECT schema_name, table_name, column_name, column_index, data_type, is_nullable FROM duckdb_columns()
    WHERE database_name = 'warehouse' AND NOT internal ORDER BY ALL
"""


def read_context_value(engine: Engine, function: str, arguments: list[Any]) -> str | None:
    """The value of a function such as CURRENT_SCHEMA(), which holds for the whole statement."""
    if function == "LAST_QUERY_ID":
        return engine.query_id(*arguments)
    if function == "CURRENT_TRANSACTION":
        return None if engine.scope.transaction is None else str(id(engine.scope.transaction))
    if function == "GET_DDL":
        return _write_routine_ddl(engine, *arguments[:2])
    values = {"DATABASE": engine.database, "SCHEMA": engine.schema, "SESSION": str(engine.id), "VERSION": "0.0.0"}
    what = function.removeprefix("CURRENT_")
    return (values | engine.parameters).get(what, ACCOUNT)


def _write_routine_ddl(engine: Engine, kind: str, name: str) -> str:
    if kind.upper() not in ("FUNCTION", "PROCEDURE"):
        raise unsupported_error(f"GET_DDL of a {kind}")
    statement = Statement(name)
    if (routine := find_routine(engine, kind.upper(), statement.take_name(), statement)) is None:
        raise missing_error("Object", name)
    handler = f"\nHANDLER = '{routine.options['HANDLER']}'" if "HANDLER" in routine.options else ""
    body = "\nAS '{}'".format(routine.body.replace("'", "''")) if routine.body else ""
    head = f'CREATE OR REPLACE {routine.kind} "{routine.name.name}"{format_signature(routine.arguments)}'
    return f"{head}\nRETURNS {format_returns(routine)}\nLANGUAGE {routine.language}{handler}{body};"


def find_routine(engine: Engine, kind: str, parts: list[str], statement: Statement) -> Entry | None:
    """Find the overload with this name and the bracketed list of types that comes next in the statement."""
    statement.expect("(")
    types = []
    while not statement.accept(")"):
        statement.accept("DEFAULT")
        types.append(parse_type(statement.take_text(",", ")")).name)
        statement.accept(",")
    overloads = engine.catalogue.find(kind, engine.qualify(parts))
    return next((each for each in overloads if list(each.types) == types), None)


def format_signature(fields: tuple[RoutineField, ...]) -> str:
    return f"({', '.join(f'{field.name} {parse_type(field.type).name}' for field in fields)})"


def format_returns(routine: Entry) -> str:
    if routine.returns == "TABLE":
        return f"TABLE {format_signature(routine.columns)}"
    name = parse_type(routine.returns).name
    return {"VARCHAR": "VARCHAR(16777216)", "NUMBER": "NUMBER(38,0)"}.get(name, name)


def list_relations(engine: Engine) -> list[tuple[Name, str]]:
    """List every table and view with its kind: TABLE, VIEW, or TEMPORARY for this session's own."""
    with engine.connect() as duck:
        rows = duck.execute(_RELATIONS).fetchall()
    stored = [(Name(*split_container(schema), decode_case(name)), kind) for schema, name, kind in rows if "." in schema]
    return sorted(stored + [(name, "TEMPORARY") for name in engine.temporary.copy()])


def read_information_schema(engine: Engine, view: Name) -> Result:
    """Return the rows of a view such as INFORMATION_SCHEMA.TABLES, for the database in its name."""
    if view.name == "SCHEMATA":
        names, rows = "CATALOG_NAME SCHEMA_NAME", [[*each] for each in sorted(engine.warehouse.schemas)]
    elif view.name == "TABLES":
        types = {"TABLE": "BASE TABLE", "VIEW": "VIEW", "TEMPORARY": "TEMPORARY TABLE"}
        names, rows = f"{_TABLE_NAME} TABLE_TYPE", [[*name, types[kind]] for name, kind in list_relations(engine)]
    elif view.name == "VIEWS":
        names, rows = _TABLE_NAME, [[*name] for name, kind in list_relations(engine) if kind == "VIEW"]
    elif view.name == "COLUMNS":
        names, rows = _list_columns(engine)
    elif view.name in ("FUNCTIONS", "PROCEDURES"):
        names, rows = _list_routines(engine, view.name.removesuffix("S"))
    else:
        raise unsupported_error(f"INFORMATION_SCHEMA.{view.name}")
    return Result.of(names, [row for row in rows if row[0] == view.database])


def _list_columns(engine: Engine) -> tuple[str, list[list[Any]]]:
    with engine.connect() as duck:
        stored = duck.execute(_COLUMNS).fetchall()
    rows = []
    for schema, table, name, place, type_, nullable in stored:
        column = Column.of(name, type_)
        described = [column.name, place, column.type_name or column.type, "YES" if nullable else "NO"]
        rows.append([*split_container(schema), decode_case(table), *described])
    return f"{_TABLE_NAME} COLUMN_NAME ORDINAL_POSITION DATA_TYPE IS_NULLABLE", rows


def _list_routines(engine: Engine, kind: str) -> tuple[str, list[list[Any]]]:
    names = f"{kind}_CATALOG {kind}_SCHEMA {kind}_NAME ARGUMENT_SIGNATURE DATA_TYPE {kind}_LANGUAGE {kind}_DEFINITION"
    options = ("HANDLER", "IMPORTS", "PACKAGES", "RUNTIME_VERSION", "COMMENT")
    rows = [
        [*each.name, format_signature(each.arguments), format_returns(each), each.language, each.body or None]
        + [each.options.get(option) for option in options]
        for each in engine.catalogue.all(kind)
    ]
    return " ".join([names, *options]), rows


def read_task_history(engine: Engine, task_name: str | None) -> Result:
    """The runs of tasks since this process opened the warehouse, latest first."""
    names = ["DATABASE_NAME", "SCHEMA_NAME", "NAME", "QUERY_TEXT", "STATE", "ERROR_MESSAGE"]
    times = [Column.of(f"{name}_TIME", "TIMESTAMPTZ") for name in ("SCHEDULED", "QUERY_START", "COMPLETED")]
    rows = [
        [*run.task, run.query, run.state, run.error, run.started, run.started, run.completed]
        for run in reversed(list(engine.warehouse.scheduler.history))
        if task_name is None or run.task.name == task_name.upper()
    ]
    result = Result.of([*names, *(column.name for column in times)], rows)
    return result.with_columns([*result.columns[: len(names)], *times])
