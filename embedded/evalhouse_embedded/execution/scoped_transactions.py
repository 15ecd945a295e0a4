"""Snowflake's transactions, built on DuckDB's.

The two differ. Snowflake makes a second writer wait, and DuckDB fails it. Snowflake shows each statement the latest
commits, and DuckDB shows a transaction one snapshot. So DuckDB's transaction starts only at the first write, and from
then on holds the warehouse's write lock. An UPDATE, DELETE or MERGE outside a transaction takes that lock too.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import duckdb

from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.database.open_warehouses import Warehouse


class Transaction:
    """An explicit transaction. The threads of a session share it and take turns."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._turn = threading.RLock()
        self._failed = False
        self._locks = ExitStack()
        self.duck: duckdb.DuckDBPyConnection | None = None

    def start(self, timeout: float) -> None:
        """Keep the file, take the write lock and begin DuckDB's transaction, unless that has been done."""
        with self._turn:
            if self.duck is None:
                with ExitStack() as locks:
                    locks.callback(self._warehouse.file.pin())
                    self._warehouse.take_write_lock(timeout)
                    locks.callback(self._warehouse.write_lock.release)
                    duck = locks.enter_context(self._warehouse.duck.cursor())
                    duck.execute("BEGIN")
                    self.duck, self._locks = duck, locks.pop_all()

    @contextmanager
    def use(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._turn:
            assert self.duck is not None
            try:
                yield self.duck
            except BaseException:
                self._failed = True
                raise

    def end(self, *, commit: bool, afterwards: str = "") -> None:
        """Commit or roll back. `afterwards` is DuckDB SQL to run once committed."""
        with self._turn:
            duck, self.duck = self.duck, None
            if duck is None:
                return
            with self._locks:
                if commit:
                    # If an error aborted the transaction, COMMIT would silently roll back. The SELECT raises instead.
                    duck.execute(f"{'SELECT 1;' * self._failed} COMMIT; {afterwards}")


@dataclass
class CallScope:
    """A session's top level, or one call of a procedure. Each may have a transaction of its own."""

    caller: "CallScope | None" = None
    procedure: Entry | None = None
    reads_only: bool = False
    own: Transaction | None = None

    @property
    def transaction(self) -> Transaction | None:
        """The transaction that a statement here runs in."""
        return self.own or (self.caller.transaction if self.caller else None)
