"""Runs the plan of a query or of DML, and caches it for later statements that differ only in their ids."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import duckdb

from evalhouse_embedded.database.ai_complete import allow_interrupt
from evalhouse_embedded.database.result_sets import Column, Result, run_and_count
from evalhouse_embedded.database.table_sizes import TableSize
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.sql_errors import sql_error
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.reply_streaming import insert_replies
from evalhouse_embedded.translation.dml_planner import DuckPlan
from evalhouse_embedded.translation.translator import Translation

_ACCESS: dict[str, Literal["read", "append", "change"]] = {"SELECT": "read", "INSERT": "append"}
_PAST = {"INSERT": "inserted", "UPDATE": "updated", "DELETE": "deleted"}
# Text that varies between similar statements, and that translation copies unchanged: hexadecimal ids, timestamps,
# the names of temporary tables, and the prefixes that Snowpark gives to the columns of a join.
_IDS = re.compile(
    r"(?<=')(?:[0-9a-f]{16,64}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6})(?=')|(?<=_)[0-9A-F]{32}\b|(?<=\")[lr]_\d{4}_"
)
_SLOT = "\ufdd0"  # Marks where an id was. It is a Unicode noncharacter, so ordinary text does not hold it.
_MOST_KEPT = 500
_LONGEST_KEPT = 20_000


def run_plan(engine: Engine, plan: DuckPlan, sources: Mapping[str, Any] | None = None) -> Result:
    if plan.verb == "DESCRIBE":
        return Result([Column(*column) for column in plan.columns])
    if plan.verb == "SELECT":
        with connect_for(engine, plan, sources) as duck:
            return Result.fetch(duck, plan.sql, engine.warehouse.storage.spill_folder)
    engine.require_writable(plan.verb)
    engine.begin_implicitly()
    if plan.reply_insert:
        return insert_replies(engine, plan, sources)
    if plan.erases:
        engine.warehouse.storage.rewrite_on_close()
    with connect_for(engine, plan, sources) as duck:
        has_steps = plan.verb == "OVERWRITE" or bool(plan.afterwards)
        counts = _write(duck, plan, own_transaction=has_steps and not engine.holds_write_lock)
    if plan.verb == "UPDATE":
        return Result.of(["number of rows updated", "number of multi-joined rows updated"], [[counts["UPDATE"], 0]])
    return Result.counts(**{past: counts[action] for action, past in _PAST.items() if action in plan.counts})


@contextmanager
def connect_for(
    engine: Engine, plan: DuckPlan, sources: Mapping[str, Any] | None
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection to run a plan on. It may have all cores share the reading of temporary tables.

    In memory, DuckDB would give each 122,880 rows to one thread. That is kept for wide rows, to save memory.
    """
    access = _ACCESS.get(plan.verb, "change")
    is_shared = engine.in_imported_procedure and _reads_narrow_temporary_tables(engine, plan)
    with engine.connect(access, sources, plan.sql if access == "read" else None) as duck, allow_interrupt(plan.sql):
        if is_shared:
            duck.execute("PRAGMA verify_parallelism")
        yield duck
        if is_shared and engine.holds_write_lock:  # The transaction keeps the connection.
            duck.execute("PRAGMA disable_verify_parallelism")


def _reads_narrow_temporary_tables(engine: Engine, plan: DuckPlan) -> bool:
    if plan.sql.count("warehouse.") != (plan.verb == "INSERT"):
        return False
    sizes = [engine.measure(name) for name, place in engine.temporary.copy().items() if place in plan.sql]
    return bool(sizes) and all(size.is_narrow for size in sizes)


def _write(duck: duckdb.DuckDBPyConnection, plan: DuckPlan, *, own_transaction: bool) -> Mapping[str, int]:
    if plan.duplicates and duck.execute(plan.duplicates).fetchall():
        raise sql_error("Duplicate row detected during DML action", 100090, "42P18")
    if len(plan.counts) > 1:
        actions = duck.execute(f"{plan.sql} RETURNING merge_action")
        return Counter(action for rows in iter(lambda: actions.fetchmany(10_000), []) for (action,) in rows)
    rows = run_and_count(duck, f"BEGIN; {plan.sql}" if own_transaction else plan.sql)
    if plan.afterwards:
        duck.execute(plan.afterwards)
    if own_transaction:
        duck.execute("COMMIT")
    return {plan.counts[0]: rows}


class PlanSlot:
    """One statement's slot in the session's cache of plans. The key is the statement's text with the ids taken out."""

    def __init__(self, engine: Engine, sql: str, *, describing: bool) -> None:
        self._engine = engine
        self._usable = len(sql) <= _LONGEST_KEPT and _SLOT not in sql
        self._ids = list(dict.fromkeys(_IDS.findall(sql))) if self._usable else []
        context = engine.database, engine.schema, engine.in_imported_procedure, engine.catalogue.version
        self._key = self._without_ids(sql), describing, context

    def recall(self) -> DuckPlan | None:
        """Return the cached plan with this statement's ids put in, unless a table that it reads has changed."""
        if (kept := self._engine.plans.get(self._key)) is None or not self._usable:
            return None
        plan, tables, measured = json.loads(self._with_ids(kept))
        same = all(self._state(Name(*name)) == state for name, state in tables)
        same = same and all(self._engine.measure(Name(*name)).is_like(TableSize(*was)) for name, was in measured)
        return DuckPlan(*plan) if same else None

    def keep(self, plan: DuckPlan, translation: Translation) -> None:
        if not (self._usable and translation.reusable):
            return
        tables = [(name, self._state(name, columns)) for name, columns in translation.tables.items()]
        kept = self._without_ids(json.dumps([plan, tables, [*translation.measured.items()]], ensure_ascii=False))
        if len(self._engine.plans) >= _MOST_KEPT:
            self._engine.plans = {}
        if not any(id_.upper() in kept for id_ in self._ids):  # An upper-cased id could not be swapped later.
            self._engine.plans[self._key] = kept

    def _state(self, table: Name, columns: Sequence[Column] = ()) -> list[str]:
        """What a plan assumes of a table: where it is read from, and its columns."""
        described = [part for column in columns or self._engine.columns(table) for part in column]
        return [self._engine.table(table), self._engine.find_override(table) or "", *described]

    def _without_ids(self, text: str) -> str:
        for place, id_ in sorted(enumerate(self._ids), key=lambda each: -len(each[1])):
            text = text.replace(id_, f"{_SLOT}{place}{_SLOT}")
        return text

    def _with_ids(self, text: str) -> str:
        parts = text.split(_SLOT)
        parts[1::2] = [self._ids[int(place)] for place in parts[1::2]]
        return "".join(parts)
