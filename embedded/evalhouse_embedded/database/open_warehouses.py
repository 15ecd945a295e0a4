"""The state that all Sessions of this process share for one folder."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from evalhouse_embedded.database.ai_complete import register_ai_complete
from evalhouse_embedded.database.database_file import DatabaseFile
from evalhouse_embedded.database.object_catalogue import Catalogue, Entry
from evalhouse_embedded.database.result_sets import Column
from evalhouse_embedded.database.task_scheduler import Scheduler
from evalhouse_embedded.database.udf_registry import UdfRegistry
from evalhouse_embedded.dialect.identifiers import Name, split_container
from evalhouse_embedded.dialect.sql_errors import sql_error

_open: dict[Path, "Warehouse"] = {}
_opening = threading.Lock()


@dataclass(frozen=True)
class WarehousePolicy:
    """Rules that the application which owns a warehouse adds to Snowflake's.

    Attributes:
        must_qualify: Full names that a procedure with an imported handler may not abbreviate.
        erased_tables: Tables whose deleted rows must leave no trace in the file once it is closed.
        override_read: Given a procedure and a table, a query that its SELECTs read in place of the table, or None.
    """

    must_qualify: Collection[str] = ()
    erased_tables: Collection[Name] = ()
    override_read: Callable[[Entry, Name], str | None] = lambda *_: None


class Warehouse:
    """The open database, its catalogue and its locks. Take one with `acquire` and give it back with `release`.

    Attributes:
        columns: A cache of the columns of tables and views, by their DuckDB identifier.
        macros: The SQL functions whose macros this process has made.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.storage = DatabaseFile(folder)
        self.duck = self.storage.duck
        self.catalogue = Catalogue(self.duck)
        stored = self.duck.execute("SELECT schema_name FROM duckdb_schemas() WHERE schema_name LIKE '%.%'").fetchall()
        self.schemas = frozenset(split_container(schema) for (schema,) in stored)
        self.functions = UdfRegistry(self.duck, self.catalogue)
        register_ai_complete(self.duck)
        self.scheduler = Scheduler(lambda: Warehouse.acquire(folder).release)
        self.columns: dict[str, list[Column]] = {}
        self.macros: set[str] = set()
        self.policy = WarehousePolicy()
        self.write_lock = threading.Lock()
        self.ddl_lock = threading.RLock()
        self.macro_lock = threading.Lock()
        self.setup_lock = threading.Lock()
        self.is_set_up = False
        self._users = 0

    @classmethod
    def acquire(cls, folder: Path) -> "Warehouse":
        folder = folder.expanduser().resolve()
        with _opening:
            if folder not in _open:
                _open[folder] = cls(folder)
            _open[folder]._users += 1
            return _open[folder]

    def take_write_lock(self, timeout: float) -> None:
        if not self.write_lock.acquire(timeout=timeout):
            raise sql_error(f"The statement was aborted after waiting {timeout:g} seconds for a lock.", 625, "57014")

    def release(self) -> None:
        with _opening:
            self._users -= 1
            if not self._users:
                del _open[self.folder]
                self.storage.close()
