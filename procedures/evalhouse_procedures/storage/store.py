"""Access to one Evalhouse schema: its tables and functions, temporary tables, and the write lock."""

import json
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Session, Table
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import StructType

from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.names import check_identifier, unquote_identifier
from evalhouse_core.text import json_text
from evalhouse_procedures.storage import known_columns
from evalhouse_procedures.storage.expressions import (
    COUNT,
    NUMBER,
    TEXT,
    TRUTH,
    build_object,
    make_schema,
    project,
    union,
)
from evalhouse_procedures.storage.table_columns import TABLE_COLUMNS
from evalhouse_procedures.storage.transactions import Transactions

# From 512 cells up, Snowpark would put literal rows in a temporary table, which a reading procedure may not make.
_MAX_LITERAL_CELLS = 511
INLINE_TYPES = {"text": TEXT, "integer": COUNT, "float": NUMBER, "boolean": TRUTH}


def none_if_sql_null(argument: Any) -> Any:
    """An argument, or None for SQL NULL, which Snowflake hands to a VARIANT parameter as a truthy object."""
    return None if getattr(argument, "is_sql_null", False) else argument


def now() -> datetime:
    """The time as it is stored: UTC with no zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def new_id() -> str:
    """32 hex digits for a run, a job or a temporary table.

    They start with the time, so rows that are stored together have ids close together, and a reader of one run can
    skip the other runs' partitions.
    """
    return f"{int(time.time()):08x}{secrets.token_hex(12)}"


def fetch_together(*queries: DataFrame) -> list[list[Row]]:
    """Each query's rows, in one round trip. They travel as JSON, so select only texts, numbers and booleans."""
    if len(queries) == 1:
        return [queries[0].collect()]
    names = [[unquote_identifier(name) for name in query.columns] for query in queries]
    packed = []
    for place, query in enumerate(queries):
        cells = build_object({name: F.col(name) for name in names[place]})
        packed.append(project(query, [], {"QUERY_PLACE": F.lit(place), "CELLS": F.to_json(cells)}))
    found: list[list[Row]] = [[] for _ in queries]
    for place, text in union(packed).collect():
        found[place].append(Row(**dict.fromkeys(names[place]) | json.loads(text)))
    return found


def _pack(row: Sequence[object]) -> dict[int, object]:
    """The cells that are not NULL, by place. Floats go as text, which also holds those that JSON has no number for."""
    return {at: str(cell) if isinstance(cell, float) else cell for at, cell in enumerate(row) if cell is not None}


class Store:
    """The tables and functions under `home`. The caller's current schema plays no part."""

    def __init__(self, session: Session, home: str) -> None:
        self.session = session
        self.home = check_identifier(home, "home")
        self._tables: dict[str, Table] = {}
        self._transactions = Transactions(session)

    def name(self, name: str) -> str:
        """The qualified name of one of our objects."""
        return f"{self.home}.{name}"

    def table(self, name: str) -> Table:
        """One of our tables. Queries over it need no describe, and a change outside `locked` is committed at once."""
        if name not in self._tables:
            table = self._tables[name] = self.session.table(self.name(name))
            known_columns.seed(table, TABLE_COLUMNS.get(name, "").split())
            for verb in ("update", "delete", "merge"):
                setattr(table, verb, partial(self._write, getattr(table, verb)))
        return self._tables[name]

    def _write(self, statement: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return self._transactions.write(partial(statement, *arguments, **options))

    def function(self, name: str, *arguments: Column) -> Column:
        """A call of one of the functions in snowflake.yml."""
        return F.call_function(self.name(name), *arguments)

    def sql(self, text: str, params: Sequence[object] | None = None) -> DataFrame:
        """SQL text, for what the DataFrame API cannot say. Never bind None: it can arrive as the text 'None'."""
        return self.session.sql(text, params)

    def literal_rows(self, rows: Sequence[Sequence[object]], schema: StructType) -> DataFrame:
        """Python rows as a DataFrame, with no temporary table. The union keeps no order: sort the result."""
        step = _MAX_LITERAL_CELLS // len(schema.fields)
        chunks = [[list(row) for row in rows[start : start + step]] for start in range(0, len(rows), step)]
        return union([known_columns.create_literal_rows(self.session, chunk, schema) for chunk in chunks or [[]]])

    def json_items(self, array: str) -> DataFrame:
        """An ITEM for each item of a JSON array. The array is bound, so that it is in no statement's text."""
        items = self.sql("SELECT VALUE AS ITEM FROM TABLE(FLATTEN(INPUT => PARSE_JSON(?)))", [array])
        known_columns.seed(items, ["ITEM"])
        return items

    def packed_rows(self, rows: Sequence[Sequence[object]], schema: StructType) -> DataFrame:
        """`literal_rows` for many rows or for users' text: they are bound as JSON, and not spelt out."""
        columns = {}
        for at, field in enumerate(schema.fields):
            cell = F.get(F.col("ITEM"), F.lit(str(at)))
            columns[field.name] = (cell.cast(TEXT) if field.datatype == NUMBER else cell).cast(field.datatype)
        return project(self.json_items(json_text(list(map(_pack, rows)))), [], columns)

    def inline_rows(self, sent: InlineRows) -> DataFrame:
        """The rows that came in a CALL."""
        return self.packed_rows(sent.rows, make_schema({name: INLINE_TYPES[kind] for name, kind in sent.columns}))

    def select_sorted(
        self,
        rows: DataFrame,
        columns: Sequence[Column],
        order: Sequence[Column],
        limit: int | None = None,
        offset: int = 0,
    ) -> DataFrame:
        """Select and sort in the outermost query, the only place where Snowflake keeps an order.

        `order` may name columns that are left out, but none that `columns` makes or changes.
        """
        rows = rows.select(columns).sort(order)
        return rows if limit is None else rows.limit(limit, offset)

    def append(self, name: str, rows: DataFrame, columns: Sequence[str] = ()) -> None:
        """Insert rows by column name, in one statement. `columns` defaults to all of theirs."""
        save = known_columns.prepare_insert(rows, columns).write.save_as_table
        self._write(save, self.name(name), mode="append", column_order="name", table_exists=True)

    def insert(self, name: str, **values: object) -> None:
        """Insert one row. Columns that are None or not named are NULL."""
        row = [F.lit(value).alias(column) for column, value in values.items() if value is not None]
        self.append(name, self.literal_rows([[0]], make_schema({"one": COUNT})).select(row))

    @contextmanager
    def scratch(self, rows: DataFrame) -> Iterator[Table]:
        """Evaluate rows once, into a temporary table. That is DDL, so open it outside `locked`."""
        name = f"SCRATCH_{new_id().upper()}"
        known_columns.save_temporary(rows, self.name(name))
        table = self.table(name)
        known_columns.seed(table, known_columns.get_names(rows) or [])
        try:
            yield table
        finally:
            table.drop_table()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A transaction that other writers wait for. It rolls back on any error. DDL would commit it: run none."""
        with self._transactions.open():
            self.table("WRITE_LOCK").update({"TAKEN_AT": F.lit(now())})
            yield
