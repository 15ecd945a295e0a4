"""Write a live run's records to the spool, and have them sent in the background. The app never sees a failure."""

import atexit
import logging
import os
import threading
import time
from contextlib import ExitStack, suppress
from functools import cache

import tenacity
from filelock import FileLock

from evalhouse.tracing.delivery import LONGEST_PAUSE_SECONDS, LiveDelivery, count_spans
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.sizes import BATCH_BYTES
from evalhouse.tracing.spool import LiveRunTarget, decode_records, encode_record

logger = logging.getLogger("evalhouse")

INTERVAL_SECONDS = 5.0
PATIENCE_SECONDS = 30.0


def get_sender(delivery: LiveDelivery) -> "SpanSender":
    """The connection's one sender."""
    with _making:
        return _make_sender(delivery)


class SpanSender:
    """Writes each record to the spool, or to memory if the spool cannot take it, and runs the thread that sends them.

    A forked child must not use the connection, so it only writes to the spool, and the parent sends that.
    """

    def __init__(self, delivery: LiveDelivery) -> None:
        self._delivery, self._spool = delivery, delivery.spool
        self._has_warned = self._spool.limit == 0  # Whoever turned the spool off needs no warning.
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset, after_in_parent=self._watch_forks)
        # An upload needs a thread pool, and Python has shut those down by the time that `atexit` functions run.
        threading._register_atexit(self._send_at_exit)  # type: ignore[attr-defined]
        atexit.register(self._save_memory)
        if delivery.has_waiting():
            self._wake()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._hurry = False
        self._thread: threading.Thread | None = None
        self._is_fork = self._delivery.is_fork
        self._delivery.in_memory = bytearray()

    def _watch_forks(self) -> None:
        if not self._delivery.has_forks:
            self._delivery.has_forks = True
            self._wake()

    def put(self, target: LiveRunTarget, spans: list[FinishedSpan]) -> None:
        """Keep a record's spans. Once this returns they outlive the process, unless the spool could not take them."""
        line = encode_record(target, spans)
        try:
            with self._changed:
                is_batch_full = self._spool.append(target, line)
        except OSError as error:
            is_batch_full = self._hold_in_memory(line, error)
        self._delivery.has_own_records = True
        with self._changed:
            if self._thread is None or is_batch_full:
                self._wake()

    def _hold_in_memory(self, line: bytes, error: OSError) -> bool:
        """Keep a line in memory, and return whether a batch is ready. With no room, first wait for the warehouse."""
        if self._is_fork or (len(self._delivery.in_memory) > BATCH_BYTES and not self._send_now()):
            _report_loss(line, error)
            return False
        if not self._has_warned:
            self._has_warned = True
            logger.warning("Live records wait in memory, where a kill would lose them. %s", error)
        self._delivery.in_memory.extend(line)
        return len(self._delivery.in_memory) > BATCH_BYTES // 2

    def _send_now(self) -> bool:
        """Send from the app's thread, and return whether it worked. Gives up if the warehouse is down or stays busy."""
        delivery = self._delivery
        if delivery.is_down or delivery.is_closed or not delivery.house.turn.acquire(timeout=PATIENCE_SECONDS):
            delivery.is_down = True
            return False
        try:
            delivery.send()
        finally:
            delivery.house.turn.release()
        return not delivery.is_down

    def _wake(self) -> None:
        if self._is_fork or self._delivery.is_closed:
            return
        with self._changed:
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="evalhouse-sender", daemon=True)
                with suppress(RuntimeError):  # Python is shutting down. The records stay in the spool.
                    self._thread.start()
            elif not self._delivery.is_down:
                self._hurry = True
                self._changed.notify_all()

    def _work(self) -> None:
        """Send at each interval until nothing is left. In an outage, back off."""
        retry = tenacity.Retrying(
            retry=lambda _: self._delivery.is_down and self._has_work(),
            wait=tenacity.wait_exponential(multiplier=2 * INTERVAL_SECONDS, max=LONGEST_PAUSE_SECONDS),
            sleep=self._wait_out_outage,
        )
        self._delivery.forget_refused()
        while True:
            with self._changed:
                if not self._has_work():
                    self._thread = None
                    return
                self._changed.wait_for(lambda: self._hurry, INTERVAL_SECONDS)
                self._hurry = False
            retry(self._send_in_turn)

    def _send_in_turn(self) -> None:
        """Send, after other processes have. The lock only saves them all sending the same files, so it may fail."""
        if self._delivery.is_closed or not (self._delivery.has_waiting() or self._delivery.derivation.is_due):
            return
        with ExitStack() as stack:
            if self._spool.folder.is_dir():
                with suppress(OSError):
                    stack.enter_context(FileLock(self._spool.folder / "sending.lock", PATIENCE_SECONDS, mode=0o600))
            self._delivery.send()
        if not self._delivery.is_down:
            self._delivery.forget_refused()

    def _wait_out_outage(self, seconds: float) -> None:
        """Sleep. Stop early if another thread reaches the warehouse."""
        deadline = time.monotonic() + seconds
        while self._delivery.is_down and time.monotonic() < deadline:
            time.sleep(INTERVAL_SECONDS)

    def _has_work(self) -> bool:
        """True if records wait to be sent or derived, or a forked child may add some to the spool at any time."""
        delivery = self._delivery
        waits = delivery.has_forks or delivery.derivation.due is not None or delivery.has_waiting()
        return waits and not delivery.is_closed

    def _send_at_exit(self) -> None:
        if self._thread is not None and not self._delivery.is_down:
            last = threading.Thread(target=self._delivery.flush, daemon=True)
            with suppress(RuntimeError):  # Some releases of Python start no thread this late.
                last.start()
                last.join(PATIENCE_SECONDS)

    def _save_memory(self) -> None:
        for target, spans in decode_records(bytes(self._delivery.in_memory)):
            line = encode_record(target, spans)
            try:
                self._spool.append(target, line)
            except OSError as error:
                _report_loss(line, error)


def _report_loss(line: bytes, error: OSError) -> None:
    lost = count_spans(decode_records(line))
    logger.error("%d spans are lost: they could be neither sent nor kept. %s", lost, error)


_making = threading.Lock()
_make_sender = cache(SpanSender)
