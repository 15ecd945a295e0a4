"""CREATE, DROP and USE of databases and schemas, and ALTER SESSION."""

from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.identifiers import Name, identifier
from evalhouse_embedded.dialect.sql_errors import missing_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.ddl_head import DdlHead
from evalhouse_embedded.statements.stage_sql import remove_files

_PARAMETERS = {"AUTOCOMMIT", "QUERY_TAG", "TIMEZONE", "LOCK_TIMEOUT"}


def _find_schemas(engine: Engine, head: DdlHead) -> tuple[Name, list[tuple[str, str]]]:
    """Return the schema to create (PUBLIC for a database), and the existing schemas that the name covers."""
    known = engine.warehouse.schemas
    if head.kind == "DATABASE":
        return Name(head.parts[0], "PUBLIC", ""), [each for each in known if each[0] == head.parts[0]]
    name = qualify_schema(engine, head.parts)
    return name, [each for each in known if each == name[:2]]


def qualify_schema(engine: Engine, parts: list[str]) -> Name:
    return engine.qualify([*parts, ""])


def create(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    name, existing = _find_schemas(engine, head)
    if statement.peek() == "CLONE" or "." in name.database:
        raise unsupported_error("cloning a schema or a database, or a dot in a database's name")
    if head.kind == "SCHEMA" and name.database not in dict(engine.warehouse.schemas):
        raise missing_error("Database", name.database)
    if existing and not head.replace:
        return head.report_existing()
    _drop_schemas(engine, existing)
    with engine.connect() as duck:
        duck.execute(f"CREATE SCHEMA warehouse.{identifier('.'.join(name[:2]))}")
    engine.warehouse.schemas |= {name[:2]}
    engine.database, engine.schema = name[:2]
    return head.report_created()


def drop(engine: Engine, head: DdlHead, _: Statement) -> Result:
    existing = _find_schemas(engine, head)[1]
    if not existing:
        return head.report_missing(".".join(head.parts))
    _drop_schemas(engine, existing)
    if (engine.database, engine.schema) in existing:
        engine.database, engine.schema = engine.database if head.kind == "SCHEMA" else None, None
    return head.report_dropped()


def _drop_schemas(engine: Engine, schemas: list[tuple[str, str]]) -> None:
    for schema in schemas:
        entries = [entry for entry in engine.catalogue.all() if entry.name[:2] == schema]
        engine.catalogue.change(drop=entries)
        for entry in entries:
            remove_files(engine, entry)
        with engine.connect() as duck:
            duck.execute(f"DROP SCHEMA warehouse.{identifier('.'.join(schema))} CASCADE")
        engine.warehouse.schemas -= {schema}
        engine.warehouse.columns = {}


def use(engine: Engine, statement: Statement) -> Result:
    kind = statement.accept("DATABASE", "SCHEMA", "WAREHOUSE", "ROLE")
    parts, known = statement.take_name(), engine.warehouse.schemas
    if kind in ("WAREHOUSE", "ROLE"):
        engine.parameters[kind] = parts[0]
    elif kind == "SCHEMA" or len(parts) == 2:
        schema = qualify_schema(engine, parts)[:2]
        if schema not in known and not (schema[1] == "INFORMATION_SCHEMA" and schema[0] in dict(known)):
            raise missing_error("Schema", ".".join(schema))
        engine.database, engine.schema = schema
    elif parts[0] in dict(known):
        engine.database, engine.schema = parts[0], "PUBLIC" if (parts[0], "PUBLIC") in known else None
    else:
        raise missing_error("Database", parts[0])
    return Result.status()


def alter_session(engine: Engine, statement: Statement) -> Result:
    if statement.expect("SET", "UNSET") == "UNSET":
        for token in statement.take_until():
            _commit_for(engine, token.text.upper())
            engine.parameters.pop(token.text.upper(), None)
        return Result.status()
    options = statement.take_options()
    if options.get("AI_SQL_ERROR_HANDLING_USE_FAIL_ON_ERROR") == "FALSE":  # Already the case here.
        del options["AI_SQL_ERROR_HANDLING_USE_FAIL_ON_ERROR"]
    if unknown := options.keys() - _PARAMETERS:
        raise unsupported_error(f"the session parameter {min(unknown)}")
    for name in options:
        _commit_for(engine, name)
    engine.parameters |= options
    return Result.status()


def _commit_for(engine: Engine, parameter: str) -> None:
    """Setting AUTOCOMMIT commits, and a procedure may not do it."""
    if parameter == "AUTOCOMMIT":
        if engine.scope.procedure:
            raise unsupported_error("changing AUTOCOMMIT inside a procedure")
        engine.end(commit=True)
