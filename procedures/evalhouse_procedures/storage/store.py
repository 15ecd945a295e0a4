"""Access to one Evalhouse schema: its tables and functions, temporary tables, and the write lock."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session, Table
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import StructType

from evalhouse_core.names import check_identifier
from evalhouse_procedures.storage import known_columns
from evalhouse_procedures.storage.expressions import COUNT, make_schema, union
from evalhouse_procedures.storage.table_columns import TABLE_COLUMNS

# From 512 cells up, Snowpark would put literal rows in a temporary table, which a reading procedure may not make.
_MAX_LITERAL_CELLS = 511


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


class Store:
    """The tables and functions under `home`. The caller's current schema plays no part."""

    def __init__(self, session: Session, home: str) -> None:
        self.session = session
        self.home = check_identifier(home, "home")
        self._tables: dict[str, Table] = {}

    def name(self, name: str) -> str:
        """The qualified name of one of our objects."""
        return f"{self.home}.{name}"

    def table(self, name: str) -> Table:
        """One of our tables. Snowpark is told its columns, so that queries over it need no describe."""
        if name not in self._tables:
            self._tables[name] = self.session.table(self.name(name))
            known_columns.seed(self._tables[name], TABLE_COLUMNS.get(name, "").split())
        return self._tables[name]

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

    def append(self, name: str, rows: DataFrame) -> None:
        """Insert rows by column name, in one statement."""
        rows = known_columns.prepare_insert(rows)
        # Snowpark documents table_exists, which saves a round trip, but leaves it out of its type hints.
        rows.write.save_as_table(self.name(name), mode="append", column_order="name", table_exists=True)  # type: ignore[call-overload]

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
        self.sql("BEGIN").collect()
        try:
            self.table("WRITE_LOCK").update({"TAKEN_AT": F.lit(now())})
            yield
        except BaseException:
            self.sql("ROLLBACK").collect()
            raise
        self.sql("COMMIT").collect()
