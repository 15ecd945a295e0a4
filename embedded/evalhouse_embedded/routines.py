"""CREATE and DROP of procedures and functions."""

from dataclasses import replace

from evalhouse_embedded import macros
from evalhouse_embedded.catalogue import Entry, Field
from evalhouse_embedded.definitions import Head
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import compilation_error, handler_error, not_covered
from evalhouse_embedded.handlers import load_handler
from evalhouse_embedded.listings import find_routine
from evalhouse_embedded.names import Name, identifier
from evalhouse_embedded.results import Result
from evalhouse_embedded.syntax import Statement
from evalhouse_embedded.values import named_type

_AFTER_RETURNS = (
    *("LANGUAGE", "AS", "NOT", "NULL", "CALLED", "RETURNS", "STRICT", "VOLATILE", "IMMUTABLE", "MEMOIZABLE"),
    *("COMMENT", "RUNTIME_VERSION", "PACKAGES", "IMPORTS", "HANDLER", "EXECUTE", "ARTIFACT_REPOSITORY"),
)


def read_fields(statement: Statement) -> tuple[Field, ...]:
    """A bracketed list of names with their types and defaults."""
    statement.expect("(")
    fields = []
    while not statement.accept(")"):
        name, type_ = statement.name()[0], statement.text(statement.until(",", ")", "DEFAULT"))
        default = statement.text(statement.until(",", ")")) if statement.accept("DEFAULT") else None
        named_type(type_)
        fields.append(Field(name, type_.upper(), default))
        statement.accept(",")
    return tuple(fields)


def read_returns(statement: Statement) -> tuple[str, tuple[Field, ...]]:
    """A return type, or TABLE and its columns."""
    if statement.accept("TABLE"):
        return "TABLE", read_fields(statement)
    return statement.text(statement.until(*_AFTER_RETURNS)).upper(), ()


def _read(kind: str, name: Name, statement: Statement) -> Entry:
    arguments = read_fields(statement)
    statement.accept("COPY GRANTS")
    statement.expect("RETURNS")
    returns, columns = read_returns(statement)
    options, body = {"LANGUAGE": "SQL"}, ""
    while not statement.done:
        options |= statement.options("LANGUAGE", "EXECUTE", "AS", "STRICT", "RETURNS")
        if statement.accept("LANGUAGE"):
            options["LANGUAGE"] = statement.take().text.upper()
        elif statement.accept("EXECUTE AS"):
            options["EXECUTE AS"] = statement.take().text.upper()
        elif statement.accept("STRICT", "RETURNS NULL ON NULL INPUT"):
            raise not_covered("STRICT routines")
        elif statement.accept("AS"):
            body = statement.take().text
        elif not statement.done:
            raise statement.unexpected()
    return Entry(kind, name, arguments, returns, columns, body, options)


def create(engine: Engine, head: Head, statement: Statement) -> Result:
    routine = replace(_read(head.kind, head.new_name(engine), statement), temporary=head.temporary)
    if head.keeps(engine, routine):
        return head.already_there()
    _check(engine, routine)
    if routine.kind == "FUNCTION":
        _implement(engine, routine)
    engine.catalogue.change(put=[routine])
    return Result.status(f"Function {routine.name.name} successfully created.")


def _check(engine: Engine, routine: Entry) -> None:
    python = routine.language == "PYTHON" and (routine.kind == "PROCEDURE" or routine.returns != "TABLE")
    if not python and (routine.kind, routine.language) != ("FUNCTION", "SQL"):
        raise not_covered(f"a {routine.kind.lower()} in {routine.language} that returns {routine.returns}")
    optional = [argument.default is not None for argument in routine.arguments]
    if optional != sorted(optional):
        raise compilation_error("Arguments with defaults must come after those without.", 955)
    others = [each for each in engine.catalogue.find(routine.kind, routine.name) if each.key != routine.key]
    if any(_callable_with(routine) & _callable_with(other) for other in others):
        raise compilation_error(f"Cannot overload {routine.kind} '{routine.name.name}' as it would be ambiguous.", 949)
    if python and "HANDLER" not in routine.options:
        raise compilation_error("Property 'handler' must be specified")
    if python:
        try:
            load_handler(routine)
        except Exception as error:
            raise handler_error(error, routine.name.name, routine.options["HANDLER"]) from error


def _callable_with(routine: Entry) -> set[tuple[str, ...]]:
    required = sum(argument.default is None for argument in routine.arguments)
    return {routine.types[:count] for count in range(required, len(routine.arguments) + 1)}


def _implement(engine: Engine, function: Entry) -> None:
    old = [each for each in engine.catalogue.find("FUNCTION", function.name) if each.key == function.key]
    if old and (old[0].language, old[0].returns == "TABLE") != (function.language, function.returns == "TABLE"):
        _forget(engine, old[0])
    if function.language == "PYTHON":
        engine.warehouse.functions.register(function)
    elif old or not engine.installing:
        with engine.duck() as duck:
            macros.create(engine, duck, function)
    engine.warehouse.columns = {}


def _forget(engine: Engine, function: Entry) -> None:
    if function.language == "PYTHON":
        engine.warehouse.functions.remove(function)
        return
    with engine.duck() as duck:
        duck.execute(f"DROP MACRO {'TABLE' * (function.returns == 'TABLE')} IF EXISTS {identifier(function.key)}")
    engine.warehouse.macros.discard(function.key)


def drop(engine: Engine, head: Head, statement: Statement) -> Result:
    if (routine := find_routine(engine, head.kind, head.parts, statement)) is None:
        return head.not_there(engine.qualify(head.parts))
    if routine.kind == "FUNCTION":
        _forget(engine, routine)
    engine.catalogue.change(drop=[routine])
    return head.dropped()
