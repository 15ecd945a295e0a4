"""What a session can read about itself and the warehouse: context functions and INFORMATION_SCHEMA."""

from collections.abc import Callable
from typing import Any

from evalhouse_embedded.catalogue import Entry, Field
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import missing, not_covered
from evalhouse_embedded.names import Name, split_container, unfold
from evalhouse_embedded.results import Column, Result
from evalhouse_embedded.syntax import Statement
from evalhouse_embedded.values import named_type

ACCOUNT = "EMBEDDED"
_TYPE_NAMES = {"BIGINT": "NUMBER", "DOUBLE": "FLOAT", "VARCHAR": "TEXT", "JSON": "VARIANT", "BLOB": "BINARY"}
_TYPE_NAMES |= {"TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP_TZ", "DECIMAL": "NUMBER"}
_RELATIONS = """
    SELECT schema_name, table_name, 'TABLE' FROM duckdb_tables() WHERE database_name = current_database()
    UNION ALL SELECT schema_name, view_name, 'VIEW' FROM duckdb_views() WHERE database_name = current_database()
"""
_COLUMNS = """
    SELECT schema_name, table_name, column_name, column_index, data_type, is_nullable FROM duckdb_columns()
    WHERE database_name = current_database() AND NOT internal ORDER BY ALL
"""


def context_value(engine: Engine, function: str, arguments: list[Any]) -> str | None:
    """The value of a function such as CURRENT_SCHEMA(), which holds for the whole statement."""
    if function == "LAST_QUERY_ID":
        return engine.query_id(*arguments)
    if function == "GET_DDL":
        return _function_ddl(engine, *arguments[:2])
    values = {"DATABASE": engine.database, "SCHEMA": engine.schema, "SESSION": str(engine.id), "VERSION": "0.0.0"}
    what = function.removeprefix("CURRENT_")
    return (values | engine.parameters).get(what, ACCOUNT)


def _function_ddl(engine: Engine, kind: str, name: str) -> str:
    if kind.upper() not in ("FUNCTION", "PROCEDURE"):
        raise not_covered(f"GET_DDL of a {kind}")
    statement = Statement(name)
    if (routine := find_routine(engine, kind.upper(), statement.name(), statement)) is None:
        raise missing("Object", name)
    handler = f"\nHANDLER = '{routine.options['HANDLER']}'" if "HANDLER" in routine.options else ""
    body = "\nAS '{}'".format(routine.body.replace("'", "''")) if routine.body else ""
    head = f'CREATE OR REPLACE {routine.kind} "{routine.name.name}"{signature(routine.arguments)}'
    return f"{head}\nRETURNS {returns(routine)}\nLANGUAGE {routine.language}{handler}{body};"


def find_routine(engine: Engine, kind: str, parts: list[str], statement: Statement) -> Entry | None:
    """The routine that a name and the bracketed list of types after it refer to."""
    statement.expect("(")
    types = []
    while not statement.accept(")"):
        statement.accept("DEFAULT")
        types.append(named_type(statement.text(statement.until(",", ")"))).name)
        statement.accept(",")
    return next(
        (each for each in engine.catalogue.find(kind, engine.qualify(parts)) if list(each.types) == types), None
    )


def signature(fields: tuple[Field, ...]) -> str:
    return f"({', '.join(f'{field.name} {named_type(field.type).name}' for field in fields)})"


def returns(routine: Entry) -> str:
    if routine.returns == "TABLE":
        return f"TABLE {signature(routine.columns)}"
    name = named_type(routine.returns).name
    return {"VARCHAR": "VARCHAR(16777216)", "NUMBER": "NUMBER(38,0)"}.get(name, name)


def type_name(column: Column) -> str:
    return _TYPE_NAMES.get(column.type.partition("(")[0], column.type)


def relations(engine: Engine) -> list[tuple[Name, str]]:
    """Every table and view, as a TABLE, a VIEW or, for this session's own, TEMPORARY."""
    with engine.duck() as duck:
        rows = duck.execute(_RELATIONS).fetchall()
    stored = [(Name(*split_container(schema), unfold(name)), kind) for schema, name, kind in rows if "." in schema]
    return sorted(stored + [(name, "TEMPORARY") for name in engine.temporary.copy()])


def information_schema(engine: Engine, view: Name) -> Result:
    if view.name not in _VIEWS:
        raise not_covered(f"INFORMATION_SCHEMA.{view.name}")
    names, rows = _VIEWS[view.name](engine)
    return Result.of(names.split(), [row for row in rows if row[0] == view.database])


def _tables(engine: Engine) -> tuple[str, list[list[Any]]]:
    types = {"TABLE": "BASE TABLE", "VIEW": "VIEW", "TEMPORARY": "TEMPORARY TABLE"}
    rows = [[*name, types[kind]] for name, kind in relations(engine)]
    return "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE", rows


def _views(engine: Engine) -> tuple[str, list[list[Any]]]:
    return "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME", [[*name] for name, kind in relations(engine) if kind == "VIEW"]


def _columns(engine: Engine) -> tuple[str, list[list[Any]]]:
    with engine.duck() as duck:
        stored = duck.execute(_COLUMNS).fetchall()
    rows = [
        [
            *split_container(schema),
            unfold(table),
            unfold(name),
            place,
            type_name(Column.of(name, type_)),
            "YES" if null else "NO",
        ]
        for schema, table, name, place, type_, null in stored
    ]
    return "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME COLUMN_NAME ORDINAL_POSITION DATA_TYPE IS_NULLABLE", rows


def _routines(engine: Engine, kind: str) -> tuple[str, list[list[Any]]]:
    names = f"{kind}_CATALOG {kind}_SCHEMA {kind}_NAME ARGUMENT_SIGNATURE DATA_TYPE {kind}_LANGUAGE {kind}_DEFINITION"
    options = ("HANDLER", "IMPORTS", "PACKAGES", "RUNTIME_VERSION", "COMMENT")
    rows = [
        [*each.name, signature(each.arguments), returns(each), each.language, each.body or None]
        + [each.options.get(option) for option in options]
        for each in engine.catalogue.all(kind)
    ]
    return " ".join([names, *options]), rows


_VIEWS: dict[str, Callable[[Engine], tuple[str, list[list[Any]]]]] = {
    "SCHEMATA": lambda engine: ("CATALOG_NAME SCHEMA_NAME", [[*each] for each in sorted(engine.warehouse.schemas)]),
    "TABLES": _tables,
    "VIEWS": _views,
    "COLUMNS": _columns,
    "FUNCTIONS": lambda engine: _routines(engine, "FUNCTION"),
    "PROCEDURES": lambda engine: _routines(engine, "PROCEDURE"),
}


def task_history(engine: Engine, task_name: str | None) -> Result:
    """The runs of tasks since this process opened the warehouse, latest first."""
    names = (
        "DATABASE_NAME SCHEMA_NAME NAME QUERY_TEXT STATE ERROR_MESSAGE SCHEDULED_TIME QUERY_START_TIME COMPLETED_TIME"
    )
    rows = [
        [*run.task, run.query, run.state, run.error, run.started, run.started, run.completed]
        for run in reversed(list(engine.warehouse.scheduler.history))
        if task_name is None or run.task.name == task_name.upper()
    ]
    result = Result.of(names.split(), rows)
    times = [Column.of(name, "TIMESTAMPTZ") for name in names.split()[6:]]
    return result.with_columns([*result.columns[:6], *times])
