"""Runs a procedure's Python handler in this process, on the caller's Session."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from snowflake.snowpark import DataFrame

from evalhouse_embedded.database.object_catalogue import READ_ONLY, Entry
from evalhouse_embedded.database.python_handlers import load_handler, to_sql
from evalhouse_embedded.database.result_sets import Column, Result
from evalhouse_embedded.dialect.casts import parse_type
from evalhouse_embedded.dialect.sql_errors import handler_error, sql_error
from evalhouse_embedded.execution.engine import Engine

# Snowpark makes a span for each action. On Snowflake the caller never sees a procedure's, so here they are dropped.
_UNSAMPLED = trace.NonRecordingSpan(trace.SpanContext(trace_id=1, span_id=1, is_remote=False))
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextmanager
def _collect_garbage_seldom() -> Iterator[None]:
    """Query plans live only as long as the call. At Python's usual pace, the collector takes a fifth of its time."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # Another call, or the application, has seen to it.
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def get_declared_columns(procedure: Entry) -> list[Column]:
    if procedure.returns == "TABLE":
        return [Column.of(column.name, parse_type(column.type).stored_as) for column in procedure.columns]
    return [Column.of(procedure.name.name, parse_type(procedure.returns).stored_as)]


def run_procedure(engine: Engine, procedure: Entry, arguments: list[Any], *, reads_only: bool = False) -> Result:
    """Call the handler with the caller's Session, and return its value or its table."""
    reads_only = reads_only or READ_ONLY in procedure.options
    with (
        engine.enter_procedure(procedure, reads_only=reads_only),
        trace.use_span(_UNSAMPLED),
        _collect_garbage_seldom(),
    ):
        try:
            result = _call_handler(engine, procedure, arguments)
        except Exception as error:
            raise handler_error(error, procedure.name.name, procedure.options["HANDLER"]) from error
    return _apply_declared_columns(procedure, result) if procedure.returns == "TABLE" else result


def _call_handler(engine: Engine, procedure: Entry, arguments: list[Any]) -> Result:
    """No DataFrame outlives this function, so the first collection after the call frees all their plans."""
    returned = load_handler(procedure)(engine.session, *arguments)
    if procedure.returns != "TABLE":
        value = to_sql(returned, parse_type(procedure.returns))
        return Result.of([procedure.name.name], [[value]]).with_columns(get_declared_columns(procedure))
    if not isinstance(returned, DataFrame):
        raise TypeError(f"A procedure that returns a table must return a DataFrame, not {type(returned)}.")
    return engine.result(returned._execute_and_get_query_id())


def _apply_declared_columns(procedure: Entry, result: Result) -> Result:
    """Check that a returned table has the declared columns, and give it their names and types."""
    if not (declared := get_declared_columns(procedure)):
        return result
    if [_name_and_type(column) for column in declared] != [_name_and_type(column) for column in result.columns]:
        expected, got = (json.dumps(dict(columns)) for columns in (declared, result.columns))
        message = f"data type of returned table does not match expected returned table type: {procedure.name.name}"
        raise sql_error(f"Stored procedure execution error: {message} declares {expected} and returned {got}", 90230)
    return result.with_columns(declared)


def _name_and_type(column: Column) -> tuple[str, str]:
    return column.name.upper(), "BIGINT" if column.type.startswith("DECIMAL") else column.type
