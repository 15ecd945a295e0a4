"""Sends live spans in the background. The app never sees a failure: what cannot be sent waits on disk."""

import atexit
import logging
import os
import threading
import time
from collections import defaultdict
from contextlib import suppress

from evalhouse.connection import Connection
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.open_record import current
from evalhouse.tracing.sizes import BATCH_BYTES, fitted
from evalhouse.tracing.span_upload import send_spans
from evalhouse.tracing.spool import Destination, Spool
from evalhouse_core.errors import ConflictError

logger = logging.getLogger("evalhouse")

INTERVAL_SECONDS = 5.0
PATIENCE_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 300.0
_WORK_PER_HAND_OVER = 10  # A fork spends a tenth of its time on the spool at most.
_REFUSALS = (ConflictError, ValueError)

Queue = dict[Destination, list[FinishedSpan]]


def sender_for(house: Connection) -> "Sender":
    """The connection's one sender."""
    with _making:
        sender = next((send for send in house.pending if isinstance(send, Sender)), None)
        if sender is None:
            house.pending.append(sender := Sender(house))
        return sender


class Sender:
    """A queue in memory, a spool behind it, and a thread that empties both. Calling it empties them now.

    In a fork of the process that connected, it only fills the spool, which that process empties.
    """

    def __init__(self, house: Connection) -> None:
        self._house = house
        self._spool = Spool(house.address)
        self._described: set[Destination] = set()
        self._down = False
        self._start_afresh()
        self._has_forks = False
        os.register_at_fork(after_in_child=self._start_afresh, after_in_parent=self._watch_forks)
        # An upload needs a thread pool, and Python has shut those down by the time that `atexit` functions run.
        threading._register_atexit(self._send_at_exit)  # type: ignore[attr-defined]
        atexit.register(self._keep_at_exit)
        if self._spool.waiting():
            self._wake()

    def _start_afresh(self) -> None:
        self._changed = threading.Condition()
        self._queue: Queue = defaultdict(list)
        self._in_flight: Queue = {}
        self._size = 0
        self._sending = self._hurry = False
        self._thread: threading.Thread | None = None
        self._is_fork = os.getpid() != self._house.process_id
        self._next_hand_over = 0.0

    def _watch_forks(self) -> None:
        if not (self._has_forks or self._is_fork):
            self._has_forks = True
            self._wake()

    def put(self, destination: Destination, spans: list[FinishedSpan]) -> None:
        """Queue a record's spans. When the warehouse falls behind, they go to disk; when that is full, this waits."""
        spans, size = fitted(spans)
        with self._changed:
            self._queue[destination] += spans
            self._size += size
            overflow = self._take() if self._size > BATCH_BYTES else {}
            if self._thread is None or self._size > BATCH_BYTES / 2:
                self._wake()
        for place, batch in overflow.items():
            self._keep(place, batch, wait=not self._is_fork)
        if self._is_fork and (began := time.monotonic()) >= self._next_hand_over:
            self._keep_queue()  # A pool ends its workers without notice.
            self._next_hand_over = began + _WORK_PER_HAND_OVER * (time.monotonic() - began)

    def __call__(self) -> None:
        if self._is_fork:
            self._keep_queue()
            return
        with self._house.turn:
            if self._sending:  # Our own calls come through here too.
                return
            self._sending = True
            token = current.set(None)
            try:
                if self._send_queue():
                    self._send_spool()
            finally:
                current.reset(token)
                self._sending = False

    def _take(self) -> Queue:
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
        """Send at each interval. In an outage, try ever less often, and move the queue to disk in between."""
        pause, waited = 0.0, 0.0
        while True:
            with self._changed:
                if not (self._queue or self._spool_needs_watching()):
                    self._thread = None
                    return
                hurried = self._changed.wait_for(lambda: self._hurry, INTERVAL_SECONDS)
                self._hurry = False
            waited += INTERVAL_SECONDS
            if hurried or waited > pause:
                self()
                pause = min(2 * pause + INTERVAL_SECONDS, _LONGEST_PAUSE_SECONDS) if self._down else 0.0
                waited = 0.0
            else:
                self._keep_queue()

    def _spool_needs_watching(self) -> bool:
        """Forks may add to the spool at any time, and never empty it."""
        return not self._is_fork and (self._has_forks or bool(self._spool.waiting()))

    def _send_queue(self) -> bool:
        """Send the queue, or keep it. False means that the warehouse is down."""
        with self._changed:
            self._in_flight = self._take()
        try:
            for destination, spans in list(self._in_flight.items()):
                with suppress(*_REFUSALS):  # Such a batch goes through the spool, which sets it aside.
                    self._send(destination, spans)
                    self._in_flight.pop(destination, None)
        except Exception as error:
            self._note_failure(error)
        finally:
            unsent, self._in_flight = self._in_flight, {}
            for destination, spans in unsent.items():
                self._keep(destination, spans)
        return not (unsent and self._down)

    def _send_spool(self) -> None:
        for destination, spans, paths in self._spool.batches():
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

    def _send(self, destination: Destination, spans: list[FinishedSpan]) -> None:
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

    def _keep(self, destination: Destination, spans: list[FinishedSpan], wait: bool = False) -> None:
        try:
            self._spool.keep(destination, spans)
        except OSError as error:
            if not (wait and self._sent_in_turn(destination, spans)):
                logger.error("%d spans are lost: they could be neither sent nor kept. %s", len(spans), error)

    def _sent_in_turn(self, destination: Destination, spans: list[FinishedSpan]) -> bool:
        """Have the app wait for a warehouse that is slow, though not for one that is down or silent."""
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

    def _keep_queue(self) -> None:
        with self._changed:
            queue = self._take()
        for destination, spans in queue.items():
            self._keep(destination, spans)

    def _send_at_exit(self) -> None:
        if (self._queue or self._in_flight) and not self._down:
            last = threading.Thread(target=self, daemon=True)
            with suppress(RuntimeError):  # Some releases of Python start no thread this late.
                last.start()
                last.join(PATIENCE_SECONDS)
        self._keep_at_exit()

    def _keep_at_exit(self) -> None:
        self._keep_queue()
        unsent, self._in_flight = self._in_flight, {}
        for destination, spans in list(unsent.items()):
            self._keep(destination, spans)


_making = threading.Lock()
