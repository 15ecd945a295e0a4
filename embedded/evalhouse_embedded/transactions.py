"""Snowflake's transactions on DuckDB's.

DuckDB fails the second of two writers, where Snowflake makes it wait, and it shows a transaction one snapshot, where
Snowflake shows each statement the latest commits. So a transaction starts in DuckDB only at its first write, and
from then on holds the warehouse's write lock, as does each UPDATE, DELETE and MERGE outside one.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb

from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.failures import sql_error
from evalhouse_embedded.warehouse import Warehouse


def take_write_lock(warehouse: Warehouse, timeout: float) -> None:
    if not warehouse.write_lock.acquire(timeout=timeout):
        raise sql_error(f"The statement was aborted after waiting {timeout:g} seconds for a lock.", 625, "57014")


class Transaction:
    """An explicit transaction. The threads of a session share it and take turns."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._turn = threading.RLock()
        self._failed = False
        self.duck: duckdb.DuckDBPyConnection | None = None

    def start(self, timeout: float) -> None:
        """Wait for other writers, unless this transaction has written already."""
        with self._turn:
            if self.duck is None:
                take_write_lock(self._warehouse, timeout)
                self.duck = self._warehouse.duck.cursor()
                self.duck.execute("BEGIN")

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
            try:
                if commit:
                    # After an error that spoils the transaction, COMMIT alone would roll back in silence.
                    duck.execute(f"{'SELECT 1;' * self._failed} COMMIT; {afterwards}")
            finally:
                duck.close()
                self._warehouse.write_lock.release()


@dataclass
class Scope:
    """A session's top level, or one call of a procedure. Each may have a transaction of its own."""

    caller: "Scope | None" = None
    procedure: Entry | None = None
    reads_only: bool = False
    own: Transaction | None = None

    @property
    def transaction(self) -> Transaction | None:
        """The transaction that a statement here runs in."""
        return self.own or (self.caller.transaction if self.caller else None)
