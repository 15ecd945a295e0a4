"""The lock that lets one process at a time use a folder's database file, and the queue for it."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock

from evalhouse_embedded.dialect.sql_errors import lock_timeout_error

QUIET_SECONDS = 2.0  # A longer wait is logged.
_POLL_SECONDS = 0.005
_STALE_SECONDS = 1.0
_log = logging.getLogger(__name__)


class FolderLock:
    """A file lock that is granted in order of arrival.

    A waiter keeps a ticket, a file named for the time of its arrival, and touches it while it waits. So a killed or
    suspended waiter holds up nobody. Tickets give only the order: the lock alone keeps others out.
    """

    def __init__(self, folder: Path, tickets: Path, *, read_only: bool) -> None:
        self._folder, self._tickets, self._read_only = folder, tickets, read_only
        self._lock = filelock.FileLock(folder / "warehouse.lock", thread_local=False)

    def acquire(self, attach: Callable[[], bool], timeout: float) -> None:
        """Wait until it is this process's turn and `attach` returns True.

        A process that cannot write to the folder takes no lock. DuckDB's own then makes one side's `attach` fail.
        """
        ticket = self._tickets / f"{time.time_ns():020}-{os.getpid()}.ticket"
        began, has_warned = time.monotonic(), False
        try:
            while not (all(ticket.name <= name for name in self._list_tickets()) and self._try(attach)):
                with suppress(OSError):
                    ticket.touch()
                if (waited := time.monotonic() - began) > timeout:
                    raise lock_timeout_error(timeout)
                if waited > QUIET_SECONDS and not has_warned:
                    _log.warning("Waiting for another process to finish a statement in %s.", self._folder)
                    has_warned = True
                time.sleep(_POLL_SECONDS)
        finally:
            with suppress(OSError):
                ticket.unlink()

    def release(self) -> None:
        self._lock.release(force=True)

    def is_wanted(self) -> bool:
        """Whether another process is waiting."""
        return bool(self._list_tickets())

    def _try(self, attach: Callable[[], bool]) -> bool:
        is_attached = False
        try:
            if not self._read_only:
                self._lock.acquire(blocking=False)
            is_attached = attach()
        except filelock.Timeout:
            pass
        finally:
            if not is_attached:
                self.release()
        return is_attached

    def _list_tickets(self) -> list[str]:
        """The names of the live tickets. Stale ones are removed."""
        try:
            tickets = [self._tickets / name for name in os.listdir(self._tickets) if name.endswith(".ticket")]
        except OSError:  # A read-only folder may lack the place for them.
            return []
        names = []
        for ticket in tickets:
            with suppress(OSError):
                if abs(time.time() - ticket.stat().st_mtime) < _STALE_SECONDS:
                    names.append(ticket.name)
                else:
                    ticket.unlink()
        return names
