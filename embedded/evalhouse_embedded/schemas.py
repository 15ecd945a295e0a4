"""Databases and schemas: CREATE, DROP and USE; and the session's parameters."""

from evalhouse_embedded import stages
from evalhouse_embedded.definitions import Head
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import missing, not_covered
from evalhouse_embedded.names import Name, identifier, schema_identifier
from evalhouse_embedded.results import Result
from evalhouse_embedded.syntax import Statement

_PARAMETERS = {"QUERY_TAG", "TIMEZONE", "LOCK_TIMEOUT"}


def _named(engine: Engine, head: Head) -> tuple[Name, list[tuple[str, str]]]:
    """The schema that a statement names, or a database's first; and those that exist under that name."""
    known = engine.warehouse.schemas
    if head.kind == "DATABASE":
        return Name(head.parts[0], "PUBLIC", ""), [each for each in known if each[0] == head.parts[0]]
    name = schema_name(engine, head.parts)
    return name, [each for each in known if each == name[:2]]


def schema_name(engine: Engine, parts: list[str]) -> Name:
    return engine.qualify([*parts, ""])


def create(engine: Engine, head: Head, statement: Statement) -> Result:
    name, existing = _named(engine, head)
    if statement.peek() == "CLONE" or "." in name.database:
        raise not_covered("cloning a schema or a database, or a dot in a database's name")
    if head.kind == "SCHEMA" and name.database not in dict(engine.warehouse.schemas):
        raise missing("Database", name.database)
    if existing and not head.replace:
        return head.already_there()
    _drop_schemas(engine, existing)
    with engine.duck() as duck:
        duck.execute(f"CREATE SCHEMA {schema_identifier(name)}")
    engine.warehouse.schemas |= {name[:2]}
    engine.database, engine.schema = name[:2]
    return head.created()


def drop(engine: Engine, head: Head, _: Statement) -> Result:
    existing = _named(engine, head)[1]
    if not existing:
        return head.not_there(".".join(head.parts))
    _drop_schemas(engine, existing)
    if (engine.database, engine.schema) in existing:
        engine.database, engine.schema = engine.database if head.kind == "SCHEMA" else None, None
    return head.dropped()


def _drop_schemas(engine: Engine, schemas: list[tuple[str, str]]) -> None:
    for schema in schemas:
        entries = [entry for entry in engine.catalogue.all() if entry.name[:2] == schema]
        engine.catalogue.change(drop=entries)
        for entry in entries:
            stages.remove_files(engine, entry)
        with engine.duck() as duck:
            duck.execute(f"DROP SCHEMA {identifier('.'.join(schema))} CASCADE")
        engine.warehouse.schemas -= {schema}
        engine.warehouse.columns = {}


def use(engine: Engine, statement: Statement) -> Result:
    statement.expect("USE")
    kind = statement.accept("DATABASE", "SCHEMA", "WAREHOUSE", "ROLE")
    parts, known = statement.name(), engine.warehouse.schemas
    if kind in ("WAREHOUSE", "ROLE"):
        engine.parameters[kind] = parts[0]
    elif kind == "SCHEMA" or len(parts) == 2:
        schema = schema_name(engine, parts)[:2]
        if schema not in known and not (schema[1] == "INFORMATION_SCHEMA" and schema[0] in dict(known)):
            raise missing("Schema", ".".join(schema))
        engine.database, engine.schema = schema
    elif parts[0] in dict(known):
        engine.database, engine.schema = parts[0], "PUBLIC" if (parts[0], "PUBLIC") in known else None
    else:
        raise missing("Database", parts[0])
    return Result.status()


def alter_session(engine: Engine, _: Head, statement: Statement) -> Result:
    if statement.expect("SET", "UNSET") == "UNSET":
        for token in statement.until():
            engine.parameters.pop(token.text.upper(), None)
        return Result.status()
    options = statement.options()
    if options.get("AI_SQL_ERROR_HANDLING_USE_FAIL_ON_ERROR") == "FALSE":  # As it always is here.
        del options["AI_SQL_ERROR_HANDLING_USE_FAIL_ON_ERROR"]
    if unknown := options.keys() - _PARAMETERS:
        raise not_covered(f"the session parameter {min(unknown)}")
    engine.parameters |= options
    return Result.status()
