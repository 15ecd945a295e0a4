"""Send a live run's spans in the background. The app never sees a failure: what cannot be sent waits on disk."""

import atexit
import logging
import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache

import tenacity

from evalhouse.connection import Connection
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.open_record import current_position
from evalhouse.tracing.sizes import BATCH_BYTES, fit_size_limit
from evalhouse.tracing.span_upload import send_spans
from evalhouse.tracing.spool import LiveRunTarget, Spool
from evalhouse_core.errors import ConflictError

logger = logging.getLogger("evalhouse")

INTERVAL_SECONDS = 5.0
PATIENCE_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 300.0
_WORK_PER_SPOOL_WRITE = 10  # A forked child spends at most a tenth of its time writing to the spool.
_REFUSALS = (ConflictError, ValueError)

SpanQueue = dict[LiveRunTarget, list[FinishedSpan]]


def get_sender(house: Connection) -> "SpanSender":
    """The connection's one sender."""
    with _making:
        return _make_sender(house)


class SpanSender:
    """A queue in memory, a spool on disk behind it, and a thread that sends both to the warehouse.

    A forked child must not use the connection, so it only writes to the spool, and the parent sends that.
    """

    def __init__(self, house: Connection) -> None:
        self._house = house
        self._spool = Spool(house.address)
        self._described: set[LiveRunTarget] = set()
        self._down = False
        self._reset()
        self._has_forks = False
        os.register_at_fork(after_in_child=self._reset, after_in_parent=self._watch_forks)
        # An upload needs a thread pool, and Python has shut those down by the time that `atexit` functions run.
        threading._register_atexit(self._send_at_exit)  # type: ignore[attr-defined]
        atexit.register(self._spool_at_exit)
        house.pending.append(self.flush)
        if self._spool.list_waiting():
            self._wake()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queue: SpanQueue = defaultdict(list)
        self._in_flight: SpanQueue = {}
        self._size = 0
        self._sending = self._hurry = False
        self._thread: threading.Thread | None = None
        self._is_fork = os.getpid() != self._house.process_id
        self._next_spool_write = 0.0

    def _watch_forks(self) -> None:
        if not (self._has_forks or self._is_fork):
            self._has_forks = True
            self._wake()

    def put(self, destination: LiveRunTarget, spans: list[FinishedSpan]) -> None:
        """Queue a record's spans. When the warehouse falls behind, they go to disk; when that is full, this waits."""
        spans, size = fit_size_limit(spans)
        with self._changed:
            self._queue[destination] += spans
            self._size += size
            overflow = self._take_queue() if self._size > BATCH_BYTES else {}
            if self._thread is None or self._size > BATCH_BYTES / 2:
                self._wake()
        self._write_to_spool(overflow, wait=not self._is_fork)
        if self._is_fork and (began := time.monotonic()) >= self._next_spool_write:
            self._spool_queue()  # A process pool ends its workers without running their exit handlers.
            self._next_spool_write = began + _WORK_PER_SPOOL_WRITE * (time.monotonic() - began)

    def flush(self) -> None:
        """Send the queue and the spool now."""
        if self._is_fork:
            self._spool_queue()
            return
        with self._house.turn:
            if self._sending:  # The connection flushes before every call, including those made here.
                return
            self._sending = True
            token = current_position.set(None)
            try:
                if self._send_queue():
                    self._send_spool()
            finally:
                current_position.reset(token)
                self._sending = False

    def _take_queue(self) -> SpanQueue:
        with self._changed:
            queue, self._queue, self._size = self._queue, defaultdict(list), 0
        return queue

    def _wake(self) -> None:
        with self._changed:
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="evalhouse-sender", daemon=True)
                self._thread.start()
            elif not self._down:
                self._hurry = True
                self._changed.notify_all()

    def _work(self) -> None:
        """Flush at each interval until nothing is left. In an outage, back off."""
        retry = tenacity.Retrying(
            retry=lambda _: self._down and self._has_work(),
            wait=tenacity.wait_exponential(multiplier=2 * INTERVAL_SECONDS, max=_LONGEST_PAUSE_SECONDS),
            sleep=self._wait_out_outage,
        )
        while True:
            with self._changed:
                if not self._has_work():
                    self._thread = None
                    return
                self._changed.wait_for(lambda: self._hurry, INTERVAL_SECONDS)
                self._hurry = False
            retry(self.flush)

    def _wait_out_outage(self, seconds: float) -> None:
        """Sleep, moving the queue to disk at each interval. Stop early if another thread reaches the warehouse."""
        deadline = time.monotonic() + seconds
        while self._down and time.monotonic() < deadline:
            self._spool_queue()
            time.sleep(INTERVAL_SECONDS)

    def _has_work(self) -> bool:
        """True if spans wait to be sent, or a forked child may add some to the spool at any time."""
        return bool(self._queue or (not self._is_fork and (self._has_forks or self._spool.list_waiting())))

    def _send_queue(self) -> bool:
        """Send the queue, and spool whatever was not sent. Returns False if the warehouse is down."""
        with self._changed:
            self._in_flight = self._take_queue()
        try:
            for destination, spans in list(self._in_flight.items()):
                with suppress(*_REFUSALS):  # Such a batch goes through the spool, which sets it aside.
                    self._send(destination, spans)
                    self._in_flight.pop(destination, None)
        except Exception as error:
            self._note_failure(error)
        finally:
            unsent, self._in_flight = self._in_flight, {}
            self._write_to_spool(unsent)
        return not (unsent and self._down)

    def _send_spool(self) -> None:
        for destination, spans, paths in self._spool.read_batches():
            try:
                self._send(destination, spans)
            except _REFUSALS as refusal:
                self._spool.set_aside(paths, refusal)
            except Exception as error:
                self._note_failure(error)
                self._spool.postpone(paths)
                return
            else:
                self._spool.remove(paths)

    def _send(self, destination: LiveRunTarget, spans: list[FinishedSpan]) -> None:
        app_name, app_version, run_name, description, label = destination
        send_spans(self._house, app_name, run_name, spans, app_version)
        self._down = False
        if (description or label) and destination not in self._described:
            self._house.call("UPDATE_RUN", app_name=app_name, run_name=run_name, description=description, label=label)
            self._described.add(destination)

    def _note_failure(self, error: Exception) -> None:
        if not self._down:
            logger.warning("Spans cannot be sent now, and wait in %s. %s", self._spool.folder, error)
        self._down = True

    def _write_to_spool(self, queue: SpanQueue, wait: bool = False) -> None:
        """Write spans to the spool. With `wait`, those that do not fit are sent from the calling thread."""
        for destination, spans in list(queue.items()):
            try:
                self._spool.write(destination, spans)
            except OSError as error:
                if not (wait and self._send_now(destination, spans)):
                    logger.error("%d spans are lost: they could be neither sent nor kept. %s", len(spans), error)

    def _send_now(self, destination: LiveRunTarget, spans: list[FinishedSpan]) -> bool:
        """Send from the app's thread, and return whether it worked. Gives up if the warehouse is down or stays busy."""
        if self._down or not self._house.turn.acquire(timeout=PATIENCE_SECONDS):
            self._down = True
            return False
        try:
            self._send(destination, spans)
        except Exception as error:
            self._note_failure(error)
            return False
        finally:
            self._house.turn.release()
        return True

    def _spool_queue(self) -> None:
        self._write_to_spool(self._take_queue())

    def _send_at_exit(self) -> None:
        if (self._queue or self._in_flight) and not self._down:
            last = threading.Thread(target=self.flush, daemon=True)
            with suppress(RuntimeError):  # Some releases of Python start no thread this late.
                last.start()
                last.join(PATIENCE_SECONDS)
        self._spool_at_exit()

    def _spool_at_exit(self) -> None:
        self._spool_queue()
        unsent, self._in_flight = self._in_flight, {}
        self._write_to_spool(unsent)


_making = threading.Lock()
_make_sender = cache(SpanSender)
