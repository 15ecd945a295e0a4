"""A query or a DML statement once it is translated: running it, and keeping it for the next one like it."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import duckdb

from evalhouse_embedded.cortex import interruptible
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import sql_error
from evalhouse_embedded.names import Name
from evalhouse_embedded.results import Column, Result
from evalhouse_embedded.translation import Translation

_PAST = {"INSERT": "inserted", "UPDATE": "updated", "DELETE": "deleted"}
# What sets apart statements that are otherwise the same, and passes through translation untouched: ids, times,
# the names of temporary tables and the prefixes that Snowpark gives to the columns of a join.
_IDS = re.compile(
    r"(?<=')(?:[0-9a-f]{16,64}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6})(?=')|(?<=_)[0-9A-F]{32}\b|(?<=\")[lr]_\d{4}_"
)
_SLOT = "\ufdd0"  # Unicode keeps this one for a program's own use.
_MOST_KEPT = 500
_LONGEST_KEPT = 20_000


class Plan(NamedTuple):
    """What DuckDB is to do.

    Attributes:
        counts: Which of INSERT, UPDATE and DELETE the result has a count for.
        duplicates: A query that gives a row if a MERGE would update a row twice.
        columns: The answer to a describe.
    """

    verb: Literal["DESCRIBE", "SELECT", "INSERT", "OVERWRITE", "UPDATE", "DELETE", "MERGE"]
    sql: str = ""
    counts: Sequence[str] = ()
    duplicates: str = ""
    columns: Sequence[Column] = ()
    purges: bool = False


def counted(**counts: int) -> Result:
    return Result.of([f"number of rows {what}" for what in counts], [list(counts.values())])


def count(duck: duckdb.DuckDBPyConnection, sql: str) -> int:
    """Run DuckDB statements, and return how many rows the last one wrote."""
    [(rows,)] = duck.execute(sql).fetchall()
    return int(rows)


def run(engine: Engine, plan: Plan, sources: Mapping[str, Any] | None = None) -> Result:
    if plan.verb == "DESCRIBE":
        return Result([Column(*column) for column in plan.columns])
    if plan.verb == "SELECT":
        with engine.duck("read", sources) as duck, interruptible(plan.sql):
            return Result.fetch(duck, plan.sql, engine.warehouse.storage.spill_folder)
    engine.require_writable(plan.verb)
    if plan.purges:
        engine.warehouse.storage.rewrite_on_close()
    with engine.duck("append" if plan.verb == "INSERT" else "change", sources) as duck, interruptible(plan.sql):
        counts = _write(duck, plan, own_transaction=plan.verb == "OVERWRITE" and not engine.writing)
    if plan.verb == "UPDATE":
        return Result.of(["number of rows updated", "number of multi-joined rows updated"], [[counts["UPDATE"], 0]])
    return counted(**{past: counts[action] for action, past in _PAST.items() if action in plan.counts})


def _write(duck: duckdb.DuckDBPyConnection, plan: Plan, *, own_transaction: bool) -> Mapping[str, int]:
    if plan.duplicates and duck.execute(plan.duplicates).fetchall():
        raise sql_error("Duplicate row detected during DML action", 100090, "42P18")
    if len(plan.counts) > 1:
        actions = duck.execute(f"{plan.sql} RETURNING merge_action")
        return Counter(action for rows in iter(lambda: actions.fetchmany(10_000), []) for (action,) in rows)
    rows = count(duck, f"BEGIN; {plan.sql}" if own_transaction else plan.sql)
    if own_transaction:
        duck.execute("COMMIT")
    return {plan.counts[0]: rows}


class Shape:
    """A statement's text with its ids taken out, under which a session keeps the plan."""

    def __init__(self, engine: Engine, sql: str, *, describing: bool) -> None:
        self._engine = engine
        self._usable = len(sql) <= _LONGEST_KEPT and _SLOT not in sql
        self._ids = list(dict.fromkeys(_IDS.findall(sql))) if self._usable else []
        context = engine.database, engine.schema, engine.in_project_procedure, engine.catalogue.version
        self._key = self._without_ids(sql), describing, context

    def recall(self) -> Plan | None:
        """The plan of an earlier statement of this shape, if the tables that it read are as they were."""
        if (kept := self._engine.plans.get(self._key)) is None or not self._usable:
            return None
        plan, tables = json.loads(self._with_ids(kept))
        same = all(self._state(Name(*name)) == state for name, state in tables)
        return Plan(*plan) if same else None

    def keep(self, plan: Plan, translation: Translation) -> None:
        if not (self._usable and translation.reusable):
            return
        tables = [(name, self._state(name, columns)) for name, columns in translation.tables.items()]
        kept = self._without_ids(json.dumps([plan, tables], ensure_ascii=False))
        if len(self._engine.plans) >= _MOST_KEPT:
            self._engine.plans = {}
        if not any(id_.upper() in kept for id_ in self._ids):  # An id that became part of a name.
            self._engine.plans[self._key] = kept

    def _state(self, table: Name, columns: Sequence[Column] = ()) -> list[str]:
        return [
            self._engine.table(table),
            *(part for column in columns or self._engine.columns(table) for part in column),
        ]

    def _without_ids(self, text: str) -> str:
        ids = {id_: f"{_SLOT}{place}{_SLOT}" for place, id_ in enumerate(self._ids)}
        for id_ in sorted(ids, key=len, reverse=True):
            text = text.replace(id_, ids[id_])
        return text

    def _with_ids(self, text: str) -> str:
        parts = text.split(_SLOT)
        parts[1::2] = [self._ids[int(place)] for place in parts[1::2]]
        return "".join(parts)
