"""Sends each statement to the code that runs it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import IO, Any

from evalhouse_embedded import (
    plans,
    procedures,
    queries,
    routines,
    schemas,
    show,
    stages,
    tables,
    tasks,
    unloading,
)
from evalhouse_embedded.definitions import Head
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import not_covered
from evalhouse_embedded.results import Result
from evalhouse_embedded.syntax import Statement
from evalhouse_embedded.translation import Translation


def _transaction(engine: Engine, statement: Statement) -> Result:
    verb = statement.expect("BEGIN", "START", "COMMIT", "ROLLBACK")
    statement.accept("TRANSACTION", "WORK")
    if not statement.done and not statement.accept("NAME"):
        raise not_covered("Snowflake Scripting")
    if verb in ("BEGIN", "START"):
        engine.begin()
    else:
        engine.end(commit=verb == "COMMIT")
    return Result.status()


def _no_effect(*_: object) -> Result:
    """Roles and privileges: whoever can open the folder can do anything."""
    return Result.status()


_STATEMENTS: dict[str, Callable[[Engine, Statement], Result]] = {
    "CALL": procedures.call,
    **dict.fromkeys(("BEGIN", "START", "COMMIT", "ROLLBACK"), _transaction),
    "USE": schemas.use,
    "SHOW": show.show,
    **dict.fromkeys(("DESCRIBE", "DESC"), show.describe),
    "COPY": unloading.copy_into_stage,
    "GET": stages.get,
    **dict.fromkeys(("LIST", "LS", "REMOVE", "RM"), stages.list_or_remove),
    **dict.fromkeys(("GRANT", "REVOKE"), _no_effect),
}
_DEFINITIONS: dict[str, Callable[[Engine, Head, Statement], Result]] = {
    "CREATE TABLE": tables.create_table,
    "ALTER TABLE": tables.alter_table,
    "CREATE VIEW": tables.create_view,
    **dict.fromkeys(("DROP TABLE", "DROP VIEW"), tables.drop),
    **dict.fromkeys(("CREATE DATABASE", "CREATE SCHEMA"), schemas.create),
    **dict.fromkeys(("DROP DATABASE", "DROP SCHEMA"), schemas.drop),
    **dict.fromkeys(("CREATE PROCEDURE", "CREATE FUNCTION"), routines.create),
    **dict.fromkeys(("DROP PROCEDURE", "DROP FUNCTION"), routines.drop),
    "CREATE TASK": tasks.create,
    "ALTER TASK": tasks.alter,
    "DROP TASK": tasks.drop,
    "CREATE STAGE": stages.create,
    "DROP STAGE": stages.drop,
    **dict.fromkeys(("CREATE ROLE", "DROP ROLE", "CREATE DATABASE ROLE", "DROP DATABASE ROLE"), _no_effect),
}


def run(
    engine: Engine, sql: str, binds: Sequence[Any], *, keep_transaction: bool = False, stream: IO[bytes] | None = None
) -> Result:
    """Run a statement. `keep_transaction` is how Snowpark stops its own DDL from committing; `stream` is for PUT."""
    shape = plans.Shape(engine, sql, describing=False)
    if not binds and (plan := shape.recall()):
        return plans.run(engine, plan)
    statement = Statement(sql, binds)
    word = statement.peek()
    if word in queries.PLANNERS:
        return _plan_and_run(Translation(engine, bound=statement.bound), statement, shape)
    if word in _STATEMENTS:
        return _STATEMENTS[word](engine, statement)
    if word in ("CREATE", "ALTER", "DROP"):
        return _define(engine, statement, keep_transaction)
    if word == "PUT":
        return stages.put(engine, statement, stream)
    if (word, statement.peek(1)) == ("EXECUTE", "TASK"):
        return tasks.execute(engine, statement)
    if word in ("EXECUTE", "DECLARE", "SET", "UNSET", "COMMENT", "EXPLAIN", "UNDROP"):
        raise not_covered(f"{word} {statement.peek(1)} statements")
    raise statement.unexpected()


def _plan_and_run(translation: Translation, statement: Statement, shape: plans.Shape) -> Result:
    plan = queries.PLANNERS[statement.peek()](translation, statement)
    shape.keep(plan, translation)
    return plans.run(translation.engine, plan, translation.sources())


def _define(engine: Engine, statement: Statement, keep_transaction: bool) -> Result:
    head = Head.read(statement)
    if head.kind == "SESSION":
        return schemas.alter_session(engine, head, statement)
    if (what := f"{head.verb} {head.kind}") not in _DEFINITIONS:
        raise not_covered(what)
    engine.require_writable(what)
    if not keep_transaction:
        engine.end(commit=True)
    with nullcontext() if head.temporary or keep_transaction else engine.warehouse.ddl_lock:
        return _DEFINITIONS[what](engine, head, statement)


def describe(engine: Engine, sql: str, binds: Sequence[Any]) -> Result:
    """The columns that a statement would give."""
    shape = plans.Shape(engine, sql, describing=True)
    if not binds and (plan := shape.recall()):
        return plans.run(engine, plan)
    statement = Statement(sql, binds)
    word = statement.peek()
    if word in queries.QUERY_WORDS:
        return _plan_and_run(Translation(engine, bound=statement.bound, describing=True), statement, shape)
    if word == "CALL":
        return procedures.describe(engine, statement)
    if word in ("SHOW", "DESCRIBE", "DESC", "LIST", "LS"):
        return _STATEMENTS[word](engine, statement)
    if word in queries.PLANNERS:
        return plans.counted(affected=0)
    return Result.status()
