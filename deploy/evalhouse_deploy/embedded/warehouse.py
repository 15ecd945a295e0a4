"""A folder's DuckDB database, shared by every Session that this process has on it."""

import shutil
import threading
import time
from pathlib import Path

import duckdb

from evalhouse_deploy.embedded import cortex, udfs
from evalhouse_deploy.embedded.catalogue import Catalogue
from evalhouse_deploy.embedded.names import split_container
from evalhouse_deploy.embedded.scheduler import Scheduler
from evalhouse_udfs.errors import UnavailableError

FILE = "warehouse.duckdb"
LOCK_WAIT_SECONDS = 5.0
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1.5GB",
    "storage_compatibility_version": "latest",
}
_START = """
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL ieee_floating_point_ops = false;
    SET GLOBAL lambda_syntax = 'ENABLE_SINGLE_ARROW';
    SET GLOBAL default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE';
    ATTACH ':memory:' AS scratch;
"""

_open: dict[Path, "Warehouse"] = {}
_opening = threading.Lock()


class Warehouse:
    """The open database, its locks and its catalogue. Take one with `acquire` and give it back with `release`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spill_folder = folder / "tmp"
        self.duck = _connect(folder)
        shutil.rmtree(self.spill_folder, ignore_errors=True)  # What a killed process left behind.
        self.spill_folder.mkdir(exist_ok=True)
        self.duck.execute(_START)
        self.catalogue = Catalogue(self.duck)
        stored = self.duck.execute("SELECT schema_name FROM duckdb_schemas() WHERE schema_name LIKE '%.%'").fetchall()
        self.schemas = frozenset(split_container(schema) for (schema,) in stored)
        self.scheduler = Scheduler(lambda: Warehouse.acquire(folder).release)
        self.write_lock = threading.Lock()
        self.ddl_lock = threading.RLock()
        self.install_lock = threading.Lock()
        self.ready = False
        self.functions = udfs.Registry(self.duck, self.catalogue)
        cortex.register(self.duck)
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
                self.duck.close()


def _connect(folder: Path) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            return duckdb.connect(folder / FILE, config=_SETTINGS | {"temp_directory": str(folder / "tmp")})
        except (duckdb.Error, OSError) as error:
            if not any(sign in str(error) for sign in ("Could not set lock", "used by another process")):
                raise UnavailableError(f"The embedded warehouse in {folder} cannot be opened: {error}") from None
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"The embedded warehouse in {folder} is open in another process, and only one can use it at a "
                    "time. Close that process or its connection, or use another folder."
                ) from None
            time.sleep(0.05)
