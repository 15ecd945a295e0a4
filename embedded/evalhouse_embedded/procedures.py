"""CALL: runs a procedure's Python handler in this process, on the caller's Session."""

import json
from typing import Any

from opentelemetry import trace
from snowflake.snowpark import DataFrame
from sqlglot import Expr

from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import compilation_error, handler_error, not_covered, sql_error
from evalhouse_embedded.functions import cast_arguments, choose, dotted_call
from evalhouse_embedded.handlers import from_sql, load_handler, to_sql
from evalhouse_embedded.results import Column, Result
from evalhouse_embedded.syntax import OWN, Statement, parse
from evalhouse_embedded.translation import Translation
from evalhouse_embedded.values import named_type

# Snowpark makes a span for each action. A procedure's stay on the server, so here they stay out of the caller's traces.
_UNSAMPLED = trace.NonRecordingSpan(trace.SpanContext(trace_id=1, span_id=1, is_remote=False))


def call(engine: Engine, statement: Statement) -> Result:
    procedure, bound = _resolve(engine, statement)
    return engine.attempt(
        lambda: _run(Translation(engine), procedure, [each.copy() for each in bound], reads_only=False),
        repeatable="PROJECT" in procedure.options,
    )


def describe(engine: Engine, statement: Statement) -> Result:
    """The columns that a CALL is declared to give."""
    return Result(_declared(_resolve(engine, statement)[0]))


def select_from(translation: Translation, procedure: Entry, bound: list[Expr]) -> Result:
    """The rows of `FROM TABLE(procedure(...))`, under Snowflake's conditions."""
    if not procedure.columns:
        raise compilation_error(f"{procedure.name} can be called in a FROM clause only if it declares its columns.")
    if translation.bound or translation.inside:
        raise compilation_error("A procedure in a FROM clause cannot be used with bind variables, or in a view.")
    if translation.describing:
        return Result(_declared(procedure))
    return _run(Translation(translation.engine), procedure, bound, reads_only=True)


def _resolve(engine: Engine, statement: Statement) -> tuple[Entry, list[Expr]]:
    statement.expect("CALL")
    parts = statement.name()
    statement.place -= 1
    statement.tokens[statement.place].text += OWN  # Not one of sqlglot's functions, whatever its name.
    if (called := dotted_call(parse(statement.tokens[statement.place :]))) is None:
        raise statement.unexpected()
    if not (overloads := engine.catalogue.find("PROCEDURE", engine.qualify(parts))):
        raise compilation_error(f"Unknown user-defined function {'.'.join(parts)}", 2141)
    return choose(overloads, called[1])


def _declared(procedure: Entry) -> list[Column]:
    if procedure.returns == "TABLE":
        return [Column.of(column.name, named_type(column.type).stored_as) for column in procedure.columns]
    return [Column.of(procedure.name.name, named_type(procedure.returns).stored_as)]


def _run(translation: Translation, procedure: Entry, bound: list[Expr], *, reads_only: bool) -> Result:
    engine = translation.engine
    if procedure.language != "PYTHON":
        raise not_covered(f"procedures in {procedure.language}")
    arguments = _evaluate(translation, procedure, bound)
    reads_only = reads_only or "READS_ONLY" in procedure.options
    with engine.calling(procedure, reads_only=reads_only), trace.use_span(_UNSAMPLED):
        try:
            returned = load_handler(procedure)(engine.session, *arguments)
            if procedure.returns != "TABLE":
                value = to_sql(returned, named_type(procedure.returns))
                return Result.of([procedure.name.name], [[value]]).with_columns(_declared(procedure))
            if not isinstance(returned, DataFrame):
                raise TypeError(f"A procedure that returns a table must return a DataFrame, not {type(returned)}.")
            result = engine.result(returned._execute_and_get_query_id())
        except Exception as error:
            raise handler_error(error, procedure.name.name, procedure.options["HANDLER"]) from error
    return _as_declared(procedure, result)


def _evaluate(translation: Translation, procedure: Entry, bound: list[Expr]) -> list[Any]:
    selected = ", ".join([*cast_arguments(translation, procedure, bound), "1"])
    with translation.engine.duck("read", translation.sources()) as duck:
        [row] = duck.execute(f"SELECT {selected}").fetchall()
    return [
        from_sql(value, named_type(each.type), decimals_as_text="PROJECT" in procedure.options)
        for value, each in zip(row, procedure.arguments, strict=False)
    ]


def _as_declared(procedure: Entry, result: Result) -> Result:
    if not (declared := _declared(procedure)):
        return result
    if [_family(column) for column in declared] != [_family(column) for column in result.columns]:
        expected, got = (json.dumps(dict(columns)) for columns in (declared, result.columns))
        message = f"data type of returned table does not match expected returned table type: {procedure.name.name}"
        raise sql_error(f"Stored procedure execution error: {message} declares {expected} and returned {got}", 90230)
    return result.with_columns(declared)


def _family(column: Column) -> tuple[str, str]:
    return column.name.upper(), "BIGINT" if column.type.startswith("DECIMAL") else column.type
