"""What every Session that this process has on one folder shares."""

import threading
from pathlib import Path

from evalhouse_embedded import cortex, udfs
from evalhouse_embedded.catalogue import Catalogue
from evalhouse_embedded.names import Name, split_container
from evalhouse_embedded.results import Column
from evalhouse_embedded.scheduler import Scheduler
from evalhouse_embedded.storage import Storage

_open: dict[Path, "Warehouse"] = {}
_opening = threading.Lock()


class Warehouse:
    """The open database, its catalogue and its locks. Take one with `acquire` and give it back with `release`.

    Attributes:
        columns: What is known of tables' and views' columns, by their place in DuckDB.
        macros: The SQL functions whose macros this process has made.
        purging: Tables from which a DELETE means that the deleted text must not linger in the file.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.storage = Storage(folder)
        self.duck = self.storage.duck
        self.catalogue = Catalogue(self.duck)
        stored = self.duck.execute("SELECT schema_name FROM duckdb_schemas() WHERE schema_name LIKE '%.%'").fetchall()
        self.schemas = frozenset(split_container(schema) for (schema,) in stored)
        self.functions = udfs.Registry(self.duck, self.catalogue)
        cortex.register(self.duck)
        self.scheduler = Scheduler(lambda: Warehouse.acquire(folder).release)
        self.columns: dict[str, list[Column]] = {}
        self.macros: set[str] = set()
        self.purging: set[Name] = set()
        self.write_lock = threading.Lock()
        self.ddl_lock = threading.RLock()
        self.macro_lock = threading.Lock()
        self.install_lock = threading.Lock()
        self.ready = False
        self._users = 0

    @classmethod
    def acquire(cls, folder: Path) -> "Warehouse":
        folder = folder.expanduser().resolve()
        with _opening:
            if folder not in _open:
                _open[folder] = cls(folder)
            _open[folder]._users += 1
            return _open[folder]

    def release(self) -> None:
        with _opening:
            self._users -= 1
            if not self._users:
                del _open[self.folder]
                self.storage.close()
