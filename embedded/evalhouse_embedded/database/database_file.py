"""This process's DuckDB, with its memory limit, and the folder's file that it attaches and detaches."""

import logging
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from evalhouse_core.errors import UnavailableError, WarehouseError
from evalhouse_embedded.database.folder_lock import FolderLock
from evalhouse_embedded.database.process_registry import ProcessRegistry
from evalhouse_embedded.dialect.identifiers import literal
from evalhouse_embedded.dialect.sql_errors import explain_error

MEMORY_LIMIT = "1500MB"
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "latest",
    # zstd writes large JSON values more than twice as fast as DuckDB's own choice, and in less room.
    "force_compression": "zstd",
    # Left alone, DuckDB buffers five row groups for each writer.
    "write_buffer_row_group_count": 1,
    # Below this, compressing the log into the file waits until the file is detached, when no caller does.
    "checkpoint_threshold": "64MB",
}
# A row group is the unit of parallel work and of buffering, and our rows are far wider than DuckDB's default expects.
_GROUPS = "(ROW_GROUP_SIZE 16384)"
_START = """
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL ieee_floating_point_ops = false;
    SET GLOBAL lambda_syntax = 'ENABLE_SINGLE_ARROW';
    SET GLOBAL default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE';
    SET GLOBAL checkpoint_on_detach = 'DISABLED';
    ATTACH ':memory:' AS scratch;
    USE scratch;
    DETACH memory;
"""
# A checkpoint rewrites whole row groups, and a log is replayed at each attach. Up to this size the log costs less.
_MOST_LOG_BYTES = 256 << 10
_log = logging.getLogger(__name__)


class DatabaseFile:
    """An open folder. In DuckDB its file is `warehouse`, while attached, and temporary objects are in `scratch`.

    Attributes:
        duck: The root connection.
        spill_folder: Takes what does not fit in memory.
        read_only: Whether this process cannot write to the folder.
    """

    def __init__(self, folder: Path) -> None:
        self.is_attached = False
        self.unbounded_for: int | None = None
        self._unbounding = threading.Lock()
        self._file = folder / "warehouse.duckdb"
        self._log_file = folder / "warehouse.duckdb.wal"
        self._rewrite_wanted = folder / "rewrite"
        self._has_erased = False
        self.read_only = not self._prepare(folder)
        self._elsewhere = tempfile.TemporaryDirectory() if self.read_only else None
        self.processes = ProcessRegistry(Path(self._elsewhere.name) if self._elsewhere else folder / "tmp")
        self.spill_folder = self.processes.own_folder
        self.lock = FolderLock(folder, folder / "tmp", read_only=self.read_only)
        self.duck = duckdb.connect(config=_SETTINGS | {"temp_directory": str(self.spill_folder)})
        [(self._all_memory,)] = self.duck.execute("SELECT current_setting('memory_limit')").fetchall()
        self.duck.execute(f"{_START} SET memory_limit = '{MEMORY_LIMIT}'")

    def _prepare(self, folder: Path) -> bool:
        """Make the folder if need be, and return whether it can be written. A new one is private, and not for git."""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(folder.iterdir()):
                with suppress(PermissionError):  # It is somebody else's, such as a mounted volume.
                    folder.chmod(0o700)
                (folder / ".gitignore").write_text("*\n")
            (folder / "tmp").mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            if not os.path.isfile(self._file):
                raise self._cannot_open(error) from None
            return False
        return all(os.access(path, os.W_OK) for path in (folder, folder / "tmp", self._file) if path.exists())

    def _cannot_open(self, error: Exception) -> UnavailableError:
        return UnavailableError(
            f"The embedded warehouse in {self._file.parent} cannot be opened: {explain_error(error)}"
        )

    def attach(self, timeout: float) -> None:
        """Wait for this process's turn, and attach the file."""
        try:
            self.lock.acquire(self._try_to_attach, timeout)
            self.processes.join()
        except (duckdb.Error, OSError) as error:
            raise self._cannot_open(error) from None

    def _try_to_attach(self) -> bool:
        options = "(READ_ONLY)" if self.read_only else _GROUPS
        try:
            self._execute(f"ATTACH {literal(str(self._file))} AS warehouse {options}")
        except duckdb.IOException as error:
            if "Conflicting lock" in str(error):
                return False
            raise
        self.is_attached = True
        return True

    def detach(self) -> None:
        """Give up the file, if this process has it. No statement may be using it."""
        try:
            if self.is_attached and self._count_log_bytes() > _MOST_LOG_BYTES:
                self._checkpoint()
        finally:
            self.is_attached = False
            self._execute("DETACH DATABASE IF EXISTS warehouse")
            self.lock.release()

    def _execute(self, sql: str) -> None:
        with self.duck.cursor() as duck:
            duck.execute(sql)

    def _count_log_bytes(self) -> int:
        try:
            return 0 if self.read_only else self._log_file.stat().st_size
        except FileNotFoundError:
            return 0

    def _checkpoint(self) -> None:
        with suppress(duckdb.Error):  # If the disk is full, the log keeps everything.
            self._execute("CHECKPOINT warehouse")

    @contextmanager
    def lift_memory_limit(self) -> Iterator[None]:
        """Lift the memory limit for a while. DuckDB cannot spill parsed JSON or ordered lists to disk."""
        with self._unbounding, self.duck.cursor() as duck:
            self.unbounded_for = threading.get_ident()
            duck.execute(f"SET memory_limit = '{self._all_memory}'")
            try:
                yield
            finally:
                self.unbounded_for = None
                with suppress(duckdb.OutOfMemoryException):  # Another statement is using the room.
                    duck.execute(f"SET memory_limit = '{MEMORY_LIMIT}'")

    def rewrite_on_close(self) -> None:
        """Have the next close, even by another process, copy the file afresh: deleted rows linger in the old one."""
        if not self.read_only:
            self._rewrite_wanted.touch()
            self._has_erased = True

    def needs_tidying(self) -> bool:
        """Whether it is worth waiting for the file in order to `tidy` it. A log can be left to a process that waits."""
        if self.read_only or (self.lock.is_wanted() and not self._has_erased):
            return False
        return self._rewrite_wanted.exists() or (self.is_attached and self._count_log_bytes() > 0)

    def tidy(self) -> None:
        """Before closing, move the log into the attached file, and copy the file afresh if rows were erased."""
        if not self._rewrite_wanted.exists():
            self._checkpoint()
            return
        copy = self.spill_folder / self._file.name
        try:
            # After the checkpoint there is no log that could be replayed on the copy.
            self._execute(f"FORCE CHECKPOINT warehouse; ATTACH {literal(str(copy))} AS fresh {_GROUPS}")
            self._execute("USE fresh; COPY FROM DATABASE warehouse TO fresh; CHECKPOINT fresh")
            self._execute("DETACH fresh; DETACH warehouse")
            copy.replace(self._file)
            self._rewrite_wanted.unlink()
        except (duckdb.Error, OSError) as error:
            problem = (
                f"Purged rows are deleted, but their text is still in {self._file}, which could not be rewritten. "
                f"That is tried again whenever the folder is closed. {explain_error(error)}"
            )
            if self._has_erased:
                raise WarehouseError(problem) from None
            _log.warning("%s", problem)

    def close(self) -> None:
        self.duck.close()
        self.processes.leave()
        if self._elsewhere:
            self._elsewhere.cleanup()
