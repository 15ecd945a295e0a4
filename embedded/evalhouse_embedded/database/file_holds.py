"""Decides when this process has the database file: it takes it for a statement, and gives it up when others ask."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from evalhouse_embedded.database.database_file import DatabaseFile

LOCK_TIMEOUT_SECONDS = 43200.0  # Snowflake's default.
_WATCH_SECONDS = 0.02
_TURN_SECONDS = 0.2  # How long a busy process keeps the file while another waits.
_IDLE_SECONDS = 1.0  # How long an idle process keeps a file that nobody wants.
_DRAIN_SECONDS = 0.5  # How long a new statement stands back for those of other threads to end.
_FORK_SECONDS = 10.0


class _ThreadHolds(threading.local):
    def __init__(self) -> None:
        self.tokens: list[object] = []


class FileHolds:
    """The statements and transactions of this process that need the file.

    The file stays attached between them, so a process that is alone pays nothing. A watcher thread detaches it when
    nothing holds it, and either another process waits or this one has been idle for a second.
    """

    def __init__(self, storage: DatabaseFile, on_attach: Callable[[], None]) -> None:
        self._storage, self._on_attach = storage, on_attach
        self._tokens: set[object] = set()
        self._pins: dict[object, int] = {}  # The thread that made each.
        self._thread = _ThreadHolds()
        self._switching = threading.RLock()
        self._watcher: threading.Thread | None = None
        self._must_detach = False
        self._attached_at = self._used_at = 0.0

    @contextmanager
    def hold(self, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
        """Have the file for a block, or until this thread calls `let_go`."""
        token = object()
        try:
            self._take(token, timeout)
            self._thread.tokens.append(token)
            yield
        except Exception as error:
            if "has been invalidated" in str(error):  # A checkpoint failed. Attaching again recovers from the log.
                self._must_detach = True
            raise
        finally:
            self._give_back(token)
            with suppress(ValueError):
                self._thread.tokens.remove(token)

    def pin(self) -> Callable[[], None]:
        """Keep the file, whatever any thread does, until the returned function is called."""
        token = object()
        with self.hold():
            self._tokens.add(token)
            self._pins[token] = threading.get_ident()
        return lambda: self._give_back(token)

    def let_go(self) -> None:
        """End this thread's holds early, before slow work that does not need the file."""
        while self._thread.tokens:
            self._give_back(self._thread.tokens.pop())

    def detach(self) -> None:
        with self._switching:
            self._storage.detach()

    def before_fork(self) -> None:
        """Detach, and stay so until `after_fork`. DuckDB in a child refuses a file that the parent had attached."""
        is_mine = self._is_held_by_this_thread()
        if not is_mine and self._switching.acquire(timeout=_FORK_SECONDS) and self._drain(_FORK_SECONDS):
            self._storage.detach()

    def after_fork(self) -> None:
        with suppress(RuntimeError):  # `before_fork` did not take the lock.
            self._switching.release()

    def _take(self, token: object, timeout: float) -> None:
        self._tokens.add(token)
        if self._is_held_by_this_thread():  # The file cannot go, and to wait would hold up those who want it.
            return
        self._tokens.discard(token)
        with self._switching:
            if self._must_detach and self._drain(_DRAIN_SECONDS):
                self._storage.detach()
            if not self._storage.is_attached:
                self._attach(timeout)
            self._tokens.add(token)

    def _is_held_by_this_thread(self) -> bool:
        return bool(self._thread.tokens) or threading.get_ident() in self._pins.copy().values()

    def _give_back(self, token: object) -> None:
        self._used_at = time.monotonic()
        self._pins.pop(token, None)
        self._tokens.discard(token)

    def _drain(self, seconds: float) -> bool:
        """Wait for the holds to end, and return whether they did."""
        deadline = time.monotonic() + seconds
        while self._tokens and time.monotonic() < deadline:
            time.sleep(0.002)
        return not self._tokens

    def _attach(self, timeout: float) -> None:
        try:
            self._storage.attach(timeout)
            self._on_attach()
            self._must_detach = False
            self._attached_at = self._used_at = time.monotonic()
            if self._watcher is None:
                watcher = threading.Thread(target=self._watch, name="warehouse-file", daemon=True)
                with suppress(RuntimeError):  # Python is exiting, and starts no more threads.
                    watcher.start()
                    self._watcher = watcher
        except BaseException:
            self._storage.detach()
            raise

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            is_wanted = self._storage.lock.is_wanted()
            with self._switching:
                now = time.monotonic()
                self._must_detach |= is_wanted and now - self._attached_at > _TURN_SECONDS
                is_idle = now - self._used_at > (_WATCH_SECONDS if is_wanted else _IDLE_SECONDS)
                if self._storage.is_attached and not self._tokens and (is_idle or self._must_detach):
                    self._storage.detach()
                if not self._storage.is_attached:
                    self._watcher = None
                    return
