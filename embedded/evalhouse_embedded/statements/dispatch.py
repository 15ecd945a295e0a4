"""Sends each statement to the code that runs it."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import IO, Any

from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.sql_errors import unsupported_error
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements import routine_sql, schema_sql, stage_sql, table_sql, task_sql
from evalhouse_embedded.statements.ddl_head import DdlHead
from evalhouse_embedded.statements.plan_runner import PlanSlot, run_plan
from evalhouse_embedded.statements.show_sql import run_describe, run_show
from evalhouse_embedded.statements.unloading import copy_into_stage
from evalhouse_embedded.statements.variable_texts import put_back_texts, take_out_texts
from evalhouse_embedded.translation.dml_planner import PLANNERS, QUERY_WORDS
from evalhouse_embedded.translation.translator import Translation

_Definitions = Mapping[str, Callable[[Engine, DdlHead, Statement], Result]]
_COPY_HEAD = re.compile(r"CREATE TEMPORARY TABLE [\w$.]+(?= AS [\s(]*SELECT\b)")


def _begin_or_end(verb: str, engine: Engine, statement: Statement) -> Result:
    statement.accept("TRANSACTION", "WORK")
    if not statement.done and not statement.accept("NAME"):
        raise unsupported_error("Snowflake Scripting")
    if verb in ("BEGIN", "START"):
        engine.begin()
    else:
        engine.end(commit=verb == "COMMIT")
    return Result.status()


def _drop_entry(engine: Engine, head: DdlHead, _: Statement) -> Result:
    name = engine.qualify(head.parts)
    if not (found := engine.catalogue.find(head.kind, name)):
        return head.report_missing(name)
    engine.catalogue.change(drop=found)
    stage_sql.remove_files(engine, found[0])
    return head.report_dropped()


def _ignore(*_: object) -> Result:
    """Accept a statement about roles or privileges, and do nothing: the folder has no access control."""
    return Result.status()


# By opening words. Each function reads the rest of the statement.
_STATEMENTS: dict[str, Callable[[Engine, Statement], Result]] = {
    "CALL": routine_sql.call,
    **{verb: partial(_begin_or_end, verb) for verb in ("BEGIN", "START", "COMMIT", "ROLLBACK")},
    "USE": schema_sql.use,
    "SHOW": run_show,
    **dict.fromkeys(("DESCRIBE", "DESC"), run_describe),
    "EXECUTE TASK": task_sql.execute,
    "COPY INTO": copy_into_stage,
    "GET": stage_sql.get,
    **{verb: partial(stage_sql.list_or_remove, verb) for verb in ("LIST", "LS", "REMOVE", "RM")},
    **dict.fromkeys(("GRANT", "REVOKE"), _ignore),
}
_DEFINITIONS: _Definitions = {
    "CREATE TABLE": table_sql.create_table,
    "ALTER TABLE": table_sql.alter_table,
    "CREATE VIEW": table_sql.create_view,
    **dict.fromkeys(("DROP TABLE", "DROP VIEW"), table_sql.drop),
    **dict.fromkeys(("CREATE DATABASE", "CREATE SCHEMA"), schema_sql.create),
    **dict.fromkeys(("DROP DATABASE", "DROP SCHEMA"), schema_sql.drop),
    **dict.fromkeys(("CREATE PROCEDURE", "CREATE FUNCTION"), routine_sql.create),
    **dict.fromkeys(("DROP PROCEDURE", "DROP FUNCTION"), routine_sql.drop),
    "CREATE TASK": task_sql.create,
    "ALTER TASK": task_sql.alter,
    "CREATE STAGE": stage_sql.create,
    **dict.fromkeys(("DROP TASK", "DROP STAGE"), _drop_entry),
    **dict.fromkeys(("CREATE ROLE", "DROP ROLE", "CREATE DATABASE ROLE", "DROP DATABASE ROLE"), _ignore),
}


def run_statement(
    engine: Engine,
    sql: str,
    binds: Sequence[Any] = (),
    *,
    describing: bool = False,
    keep_transaction: bool = False,
    stream: IO[bytes] | None = None,
) -> Result:
    """Run a statement, or with `describing` only find the columns that it would return.

    DDL commits the open transaction unless `keep_transaction` is set. `stream` holds the file for a PUT.
    """
    if not (binds or describing) and (head := _COPY_HEAD.match(sql)):
        copy = partial(table_sql.copy_query, query=sql[head.end() :].removeprefix(" AS "))
        return _define(engine, Statement(head[0], ()), keep_transaction, {"CREATE TABLE": copy})
    sql, binds, texts = take_out_texts(sql, binds) if engine.in_imported_procedure else (sql, binds, {})
    cache = PlanSlot(engine, sql, describing=describing)
    if not binds and (plan := cache.recall()):
        return run_plan(engine, put_back_texts(plan, texts))
    statement = Statement(sql, binds)
    word = statement.peek()
    if word in (QUERY_WORDS if describing else PLANNERS):
        translation = Translation(engine, bound=statement.bound, describing=describing)
        plan = PLANNERS[word](translation, statement)
        cache.keep(plan, translation)
        return run_plan(engine, put_back_texts(plan, texts), translation.sources())
    if describing and word not in ("SHOW", "DESCRIBE", "DESC", "LIST", "LS"):
        return _describe(engine, statement)
    if phrase := statement.accept(*_STATEMENTS):
        return _STATEMENTS[phrase](engine, statement)
    if word in ("CREATE", "ALTER", "DROP"):
        return _define(engine, statement, keep_transaction, _DEFINITIONS)
    if statement.accept("PUT"):
        return stage_sql.put(engine, statement, stream)
    if word in ("EXECUTE", "DECLARE", "SET", "UNSET", "COMMENT", "EXPLAIN", "UNDROP"):
        raise unsupported_error(f"{word} {statement.peek(1)} statements")
    raise statement.syntax_error()


def _define(engine: Engine, statement: Statement, keep_transaction: bool, definitions: _Definitions) -> Result:
    head = DdlHead.read(statement)
    if head.kind == "SESSION":
        return schema_sql.alter_session(engine, statement)
    if (what := f"{head.verb} {head.kind}") not in definitions:
        raise unsupported_error(what)
    engine.require_writable(what)
    if not keep_transaction:
        engine.end(commit=True)
    with nullcontext() if head.temporary or keep_transaction else engine.warehouse.ddl_lock:
        return definitions[what](engine, head, statement)


def _describe(engine: Engine, statement: Statement) -> Result:
    """The columns that a CALL, DML or DDL would return."""
    if statement.accept("CALL"):
        return routine_sql.describe_call(engine, statement)
    return Result.counts(affected=0) if statement.peek() in PLANNERS else Result.status()
