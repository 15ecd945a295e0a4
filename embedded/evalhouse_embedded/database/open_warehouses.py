"""The state that all Sessions of this process share for one folder."""

import ctypes
import os
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from evalhouse_embedded.database.ai_complete import register_ai_complete
from evalhouse_embedded.database.database_file import DatabaseFile
from evalhouse_embedded.database.file_holds import FileHolds
from evalhouse_embedded.database.object_catalogue import Catalogue, Entry
from evalhouse_embedded.database.result_sets import Column
from evalhouse_embedded.database.task_scheduler import Scheduler
from evalhouse_embedded.database.udf_registry import UdfRegistry
from evalhouse_embedded.dialect.identifiers import Name, identifier, split_container
from evalhouse_embedded.dialect.sql_errors import lock_timeout_error

_open: dict[Path, "Warehouse"] = {}
_opening = threading.Lock()
_forking: list["Warehouse"] = []
_SCHEMAS = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = 'warehouse' AND schema_name LIKE '%.%'"


@dataclass(frozen=True)
class WarehousePolicy:
    """Rules that the application which owns a warehouse adds to Snowflake's.

    Attributes:
        must_qualify: Full names that a procedure with an imported handler may not abbreviate.
        erased_tables: Tables whose deleted rows must leave no trace in the file once it is closed.
        override_read: Given a procedure and a table, a query that its SELECTs read in place of the table, or None.
        after_insert: Given a table and this process's number, DuckDB SQL to commit with each INSERT into it, or ''.
        end_orphans: Given the numbers of the live processes, DuckDB SQL that ends the work which others left undone.
        reply_columns: By table, a column that procedures with imported handlers fill with nothing but
            `TO_JSON(AI_COMPLETE(..., return_error_details => TRUE))`. Each such row is committed as its reply arrives,
            and the reply gains a key `server`, which holds `identify_server()`.
        narrow_tables: Tables that hold no long texts, so that their rows need no slicing.
    """

    must_qualify: Collection[str] = ()
    erased_tables: Collection[Name] = ()
    override_read: Callable[[Entry, Name], str | None] = lambda *_: None
    after_insert: Callable[[Name, int], str] = lambda *_: ""
    end_orphans: Callable[[Collection[int]], str] | None = None
    reply_columns: Mapping[Name, str] = field(default_factory=dict)
    narrow_tables: Collection[Name] = ()


class Warehouse:
    """The open database, its catalogue and its locks. Take one with `acquire` and give it back with `release`.

    Attributes:
        columns: A cache of the columns of tables and views, by their DuckDB identifier.
        macros: The definition of each macro that this process has made, by its function's key.
        is_inherited: Whether this is a forked child's copy of its parent's warehouse, which must not be used.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.storage = DatabaseFile(folder)
        self.duck = self.storage.duck
        self.catalogue = Catalogue(self.duck)
        self.file = FileHolds(self.storage, self._reload)
        self.schemas: frozenset[tuple[str, str]] = frozenset()
        self.functions = UdfRegistry(self.duck, self.catalogue)
        register_ai_complete(self.duck)
        self.scheduler = Scheduler(lambda: Warehouse.acquire(folder).release)
        self.columns: dict[str, list[Column]] = {}
        self.macros: dict[str, str] = {}
        self.policy = WarehousePolicy()
        self.write_lock = threading.Lock()
        self.ddl_lock = threading.RLock()
        self.macro_lock = threading.Lock()
        self.setup_lock = threading.Lock()
        self.is_set_up = False
        self.is_inherited = False
        self._users = 0
        self._live_processes: frozenset[int] = frozenset()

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
            raise lock_timeout_error(timeout)

    def _reload(self) -> None:
        """Bring the caches up to date with a file that other processes may have had in the meantime."""
        outdated = [entry for entry in self.catalogue.load() if entry.kind == "FUNCTION"]
        self.functions.follow_catalogue(outdated)
        self.columns, self._live_processes = {}, frozenset()
        with self.duck.cursor() as duck:
            self.schemas = frozenset(split_container(schema) for (schema,) in duck.execute(_SCHEMAS).fetchall())
            for function in outdated:
                self.drop_macro(duck, function, "scratch")
        if outdated:
            self.macros = {}  # One that stays may call one that went.

    def drop_macro(self, duck: duckdb.DuckDBPyConnection, function: Entry, database: str) -> None:
        kind = "MACRO TABLE" if function.returns == "TABLE" else "MACRO"
        duck.execute(f"DROP {kind} IF EXISTS {database}.main.{identifier(function.key)}")

    def end_orphans(self) -> None:
        """Apply the policy's `end_orphans`, if a process may have ended since the last time. Hold the file for it."""
        is_alone = len(self._live_processes) == 1  # Another can start work only after the file was detached.
        if is_alone or self.policy.end_orphans is None or self.storage.read_only:
            return
        if not self.write_lock.acquire(blocking=False):
            return
        try:
            if (live := self.storage.processes.list_live()) != self._live_processes:
                with suppress(duckdb.Error), self.duck.cursor() as duck:  # On a full disk, reading must still work.
                    duck.execute(self.policy.end_orphans(live))
                    self._live_processes = live
        finally:
            self.write_lock.release()

    def release(self) -> None:
        with _opening:
            self._users -= 1
            if self._users:
                return
            del _open[self.folder]
            try:
                if self.storage.needs_tidying():
                    with self.file.hold():
                        self.storage.tidy()
            finally:
                self.file.detach()
                self.storage.close()


def _before_fork() -> None:
    _opening.acquire()
    _forking[:] = _open.values()
    for warehouse in _forking:
        warehouse.file.before_fork()


def _after_fork_in_parent() -> None:
    while _forking:
        _forking.pop().file.after_fork()
    _opening.release()


def _after_fork_in_child() -> None:
    while _forking:
        warehouse = _forking.pop()
        warehouse.is_inherited = True
        # Never free it: DuckDB would wait for threads that the child lacks, and delete the parent's temporary files.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(warehouse))
    _open.clear()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
