"""Opens and closes a folder's DuckDB file, keeps other processes out, and limits DuckDB's memory."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import filelock

from evalhouse_core.errors import UnavailableError
from evalhouse_embedded.dialect.identifiers import literal

LOCK_WAIT_SECONDS = 5.0
MEMORY_LIMIT = "1500MB"
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "latest",
    # zstd writes large JSON values more than twice as fast as DuckDB's own choice, and in less room.
    "force_compression": "zstd",
    # Left alone, DuckDB buffers five row groups for each writer, and joins slices of wide rows together again.
    "write_buffer_row_group_count": 1,
    "enable_caching_operators": False,
}
# A row group is the unit of parallel work and of buffering, and our rows are far wider than DuckDB's default expects.
_GROUPS = "(ROW_GROUP_SIZE 16384)"
_START = f"""
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL ieee_floating_point_ops = false;
    SET GLOBAL lambda_syntax = 'ENABLE_SINGLE_ARROW';
    SET GLOBAL default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE';
    ATTACH ':memory:' AS scratch {_GROUPS};
"""


class DatabaseFile:
    """An open folder. `duck` is its root connection, and `spill_folder` takes what does not fit in memory."""

    def __init__(self, folder: Path) -> None:
        self.spill_folder = folder / "tmp"
        self.unbounded_for: int | None = None
        self._unbounding = threading.Lock()
        self._file = folder / "warehouse.duckdb"
        self._rewrite_wanted = folder / "rewrite"
        self._lock = filelock.FileLock(folder / "warehouse.lock", thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=LOCK_WAIT_SECONDS)
            shutil.rmtree(self.spill_folder, ignore_errors=True)  # A killed process leaves its files behind.
            self.spill_folder.mkdir(exist_ok=True)
            self.duck = duckdb.connect(config=_SETTINGS | {"temp_directory": str(self.spill_folder)})
            self.duck.execute(f"ATTACH {literal(str(self._file))} AS warehouse {_GROUPS}; USE warehouse; DETACH memory")
        except filelock.Timeout:
            raise UnavailableError(
                f"The embedded warehouse in {folder} is open in another process, and only one can use it at a time. "
                "Close that process or its connection, or use another folder."
            ) from None
        except (duckdb.Error, OSError) as error:
            self._lock.release()
            raise UnavailableError(f"The embedded warehouse in {folder} cannot be opened: {error}") from None
        [(self._all_memory,)] = self.duck.execute("SELECT current_setting('memory_limit')").fetchall()
        self.duck.execute(f"{_START} SET memory_limit = '{MEMORY_LIMIT}'")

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
        self._rewrite_wanted.touch()

    def close(self) -> None:
        copy = self.spill_folder / self._file.name
        try:
            with self.duck:
                if rewrite := self._rewrite_wanted.exists():
                    # After the checkpoint there is no log that could be replayed on the copy.
                    self.duck.execute(f"FORCE CHECKPOINT; ATTACH {literal(str(copy))} AS fresh {_GROUPS}")
                    self.duck.execute("COPY FROM DATABASE warehouse TO fresh; CHECKPOINT fresh; DETACH fresh")
            if rewrite:
                copy.replace(self._file)
                self._rewrite_wanted.unlink()
        finally:
            shutil.rmtree(self.spill_folder, ignore_errors=True)
            self._lock.release()
