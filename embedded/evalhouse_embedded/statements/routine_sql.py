"""CREATE, DROP and CALL of procedures and functions."""

from dataclasses import replace

from sqlglot import Expr

from evalhouse_embedded.database.object_catalogue import REPEATABLE, Entry, RoutineField
from evalhouse_embedded.database.python_handlers import load_handler
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.casts import parse_type
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.sql_errors import compilation_error, handler_error, unsupported_error
from evalhouse_embedded.dialect.syntax import OWN_MARK, Statement, parse
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.execution.introspection import find_routine
from evalhouse_embedded.execution.procedure_runner import get_declared_columns, run_procedure
from evalhouse_embedded.statements.ddl_head import DdlHead
from evalhouse_embedded.translation.call_rules import choose_overload, evaluate_arguments, split_call
from evalhouse_embedded.translation.macros import create_macro

_AFTER_RETURNS = (
    *("LANGUAGE", "AS", "NOT", "NULL", "CALLED", "RETURNS", "STRICT", "VOLATILE", "IMMUTABLE", "MEMOIZABLE"),
    *("COMMENT", "RUNTIME_VERSION", "PACKAGES", "IMPORTS", "HANDLER", "EXECUTE", "ARTIFACT_REPOSITORY"),
)


def _read_fields(statement: Statement) -> tuple[RoutineField, ...]:
    """Read a bracketed list of names with their types and defaults."""
    statement.expect("(")
    fields = []
    while not statement.accept(")"):
        name, type_ = statement.take_name()[0], statement.take_text(",", ")", "DEFAULT")
        default = statement.take_text(",", ")") if statement.accept("DEFAULT") else None
        parse_type(type_)
        fields.append(RoutineField(name, type_.upper(), default))
        statement.accept(",")
    return tuple(fields)


def read_returns(statement: Statement) -> tuple[str, tuple[RoutineField, ...]]:
    """Read a return type, or TABLE and its columns."""
    if statement.accept("TABLE"):
        return "TABLE", _read_fields(statement)
    return statement.take_text(*_AFTER_RETURNS).upper(), ()


def _read_routine(kind: str, name: Name, statement: Statement) -> Entry:
    arguments = _read_fields(statement)
    statement.accept("COPY GRANTS")
    statement.expect("RETURNS")
    returns, columns = read_returns(statement)
    options, body = {"LANGUAGE": "SQL"}, ""
    while not statement.done:
        options |= statement.take_options("LANGUAGE", "EXECUTE", "AS", "STRICT", "RETURNS")
        if option := statement.accept("LANGUAGE", "EXECUTE AS"):
            options[option] = statement.take().text.upper()
        elif statement.accept("STRICT", "RETURNS NULL ON NULL INPUT"):
            raise unsupported_error("STRICT routines")
        elif statement.accept("AS"):
            body = statement.take().text
        elif not statement.done:
            raise statement.syntax_error()
    return Entry(kind, name, arguments, returns, columns, body, options)


def create(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    routine = replace(_read_routine(head.kind, engine.qualify_new(head.parts), statement), temporary=head.temporary)
    if head.keeps(engine, routine):
        return head.report_existing()
    _check_routine(engine, routine)
    if routine.kind == "FUNCTION":
        _implement(engine, routine)
    engine.catalogue.change(put=[routine])
    return Result.status(f"Function {routine.name.name} successfully created.")


def _check_routine(engine: Engine, routine: Entry) -> None:
    python = routine.language == "PYTHON" and (routine.kind == "PROCEDURE" or routine.returns != "TABLE")
    if not python and (routine.kind, routine.language) != ("FUNCTION", "SQL"):
        raise unsupported_error(f"a {routine.kind.lower()} in {routine.language} that returns {routine.returns}")
    if any(argument.default is None for argument in routine.arguments[routine.required :]):
        raise compilation_error("Arguments with defaults must come after those without.", 955)
    others = [each for each in engine.catalogue.find(routine.kind, routine.name) if each.key != routine.key]
    if any(_list_signatures(routine) & _list_signatures(other) for other in others):
        raise compilation_error(f"Cannot overload {routine.kind} '{routine.name.name}' as it would be ambiguous.", 949)
    if python and "HANDLER" not in routine.options:
        raise compilation_error("Property 'handler' must be specified")
    if python:
        try:
            load_handler(routine)
        except Exception as error:
            raise handler_error(error, routine.name.name, routine.options["HANDLER"]) from error


def _list_signatures(routine: Entry) -> set[tuple[str, ...]]:
    """The lists of argument types with which a routine can be called, given its defaults."""
    return {routine.types[:count] for count in range(routine.required, len(routine.arguments) + 1)}


def _implement(engine: Engine, function: Entry) -> None:
    """Make a function callable in DuckDB, in place of any earlier version."""
    old = engine.catalogue.get(function.key)
    if old and (old.language, old.returns == "TABLE") != (function.language, function.returns == "TABLE"):
        _forget(engine, old)
    if function.language == "PYTHON":
        engine.warehouse.functions.register(function)
    elif old or not engine.defers_macros:
        with engine.connect() as duck:
            create_macro(engine, duck, function, is_new=True)
    engine.warehouse.columns = {}


def _forget(engine: Engine, function: Entry) -> None:
    if function.language == "PYTHON":
        engine.warehouse.functions.remove(function)
        return
    with engine.connect() as duck:
        for database in ("warehouse", "scratch"):
            engine.warehouse.drop_macro(duck, function, database)
    engine.warehouse.macros.pop(function.key, None)


def drop(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    if (routine := find_routine(engine, head.kind, head.parts, statement)) is None:
        return head.report_missing(engine.qualify(head.parts))
    if routine.kind == "FUNCTION":
        _forget(engine, routine)
    engine.catalogue.change(drop=[routine])
    return head.report_dropped()


def call(engine: Engine, statement: Statement) -> Result:
    procedure, bound = _resolve(engine, statement)
    return engine.run_with_fallback(
        lambda: run_procedure(engine, procedure, evaluate_arguments(engine, procedure, [it.copy() for it in bound])),
        repeatable=REPEATABLE in procedure.options,
    )


def describe_call(engine: Engine, statement: Statement) -> Result:
    """The columns that a CALL is declared to give."""
    return Result(get_declared_columns(_resolve(engine, statement)[0]))


def _resolve(engine: Engine, statement: Statement) -> tuple[Entry, list[Expr]]:
    parts = statement.take_name()
    statement.place -= 1
    statement.tokens[statement.place].text += OWN_MARK  # Stops sqlglot from taking it for a built-in function.
    if (called := split_call(parse(statement.tokens[statement.place :]))) is None:
        raise statement.syntax_error()
    if not (overloads := engine.catalogue.find("PROCEDURE", engine.qualify(parts))):
        raise compilation_error(f"Unknown user-defined function {'.'.join(parts)}", 2141)
    return choose_overload(overloads, called[1])
