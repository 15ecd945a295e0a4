"""Move live records into the warehouse, and clear purged ones out of the spool. Every connection does this."""

import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path

from evalhouse.connection import Connection
from evalhouse.tracing.derivation import Derivation
from evalhouse.tracing.open_record import current_position
from evalhouse.tracing.span_upload import append_spans
from evalhouse.tracing.spool import (
    ANSWERS,
    APPENDED,
    OPEN,
    REFUSED,
    SEALED,
    LiveRunTarget,
    Spool,
    SpooledRecord,
    decode_records,
    read_target,
)
from evalhouse_core.errors import ConflictError, EvalhouseError, UnavailableError

logger = logging.getLogger("evalhouse")

LONGEST_PAUSE_SECONDS = 300.0
_SHORTEST_PAUSE_SECONDS = 5.0
_WORK_PER_DELIVERY = 5  # Beside a busy server, a reader spends at most a sixth of its time on that server's records.
_TRANSACTION = re.compile(r"\s*(?:(?P<begin>BEGIN|START)(?:\s+(?:WORK|TRANSACTION|NAME)\b|\W*$)|COMMIT|ROLLBACK)", re.I)


class LiveDelivery:
    """Sends what waits in a warehouse's spool, whichever process wrote it.

    Attributes:
        in_memory: Lines of this process that the spool could not take.
        has_own_records: Whether this process has written a record since it last sent and derived them all.
        has_forks: Whether this process has forked since it began to trace, so that a child may write records too.
        is_down: Whether the last attempt to send failed.
        derivation: Has records made of the spans that were sent.
    """

    def __init__(self, house: Connection) -> None:
        self.house = house
        self.derivation = Derivation(house)
        self.in_memory = bytearray()
        self.has_own_records = self.has_forks = self.is_down = self.is_closed = self._is_sending = False
        self._described: set[tuple[str, LiveRunTarget]] = set()
        self._refused: dict[Path, tuple[LiveRunTarget | None, float]] = {}  # Each file's run and its last purge.
        self._next_visit = 0.0
        self._in_transaction = False

    @cached_property
    def spool(self) -> Spool:
        """The warehouse's spool."""
        return Spool(self.house.address, self.house.folder)

    @property
    def is_fork(self) -> bool:
        """Whether this is a forked child, which must not write through its copy of the connection."""
        return os.getpid() != self.house.process_id

    def has_waiting(self) -> bool:
        """Whether any record waits to be sent."""
        return bool(self.in_memory or self.spool.list_files(OPEN, SEALED))

    def send_if_due(self) -> None:
        """Send and derive before a read: this process's records always, and others' unless that was just done."""
        is_visit_due = time.monotonic() >= self._next_visit and not self._in_transaction
        if self.has_own_records or self.has_forks or is_visit_due:
            self.flush()

    def derive_run(self, app_name: str, run_name: str) -> None:
        """Derive a run's pending spans, wherever they came from."""
        if not (self.is_fork or self._in_transaction):
            self.derivation.try_for_reader(app_name, run_name)

    def note_statement(self, statement: str) -> None:
        """Watch the user's SQL. Sending commits, so other processes' records wait while a transaction is open."""
        if found := _TRANSACTION.match(statement):
            self._in_transaction = found["begin"] is not None

    def finish(self, is_closing: bool) -> None:
        """Send what is due and clear the refused files. Send nothing more if the session `is_closing`."""
        if self.is_fork:
            return
        self.send_if_due()
        if self.derivation.due is not None:
            self.flush()
        self.forget_refused()
        with self.house.turn:
            self.is_closed = is_closing

    def clear_purged(self) -> None:
        """Leave no purged record in the spool. Sending is what drops those that wait."""
        self.flush()
        self.forget_refused()

    def send(self) -> None:
        """Send all that waits, and derive if it is our turn. A failure is logged, and nothing is lost."""
        if self.has_waiting() or self.derivation.is_due:
            self._deliver(self.derivation.take_turn)

    def flush(self) -> None:
        """Send all that waits, and derive the records of all that was sent from this process or this spool."""
        if self.has_waiting() or self.derivation.runs or self.spool.list_files(APPENDED):
            self._deliver(lambda: self.derivation.derive_all(self.spool), is_flush=True)

    def _deliver(self, derive: Callable[[], bool], is_flush: bool = False) -> None:
        if self.is_fork:
            return
        with self.house.turn:
            if self._is_sending or self.is_closed:  # The connection sends before every call, including those made here.
                return
            self._is_sending, token = True, current_position.set(None)
            had_own = is_flush and self.has_own_records
            if is_flush:
                self.has_own_records = False
            began, pause = time.monotonic(), _SHORTEST_PAUSE_SECONDS
            try:
                self._send_memory()
                self._send_spool()
                self.is_down = False
                if derive():
                    had_own = False
                else:
                    pause = LONGEST_PAUSE_SECONDS
            except Exception as error:
                if not self.is_down:
                    logger.warning("Live records cannot be stored now, and wait in %s. %s", self.spool.folder, error)
                self.is_down = True
                pause = pause if isinstance(error, UnavailableError) else LONGEST_PAUSE_SECONDS
            finally:
                if had_own:
                    self.has_own_records = True
                self._next_visit = time.monotonic() + max(pause, _WORK_PER_DELIVERY * (time.monotonic() - began))
                current_position.reset(token)
                self._is_sending = False

    def forget_refused(self) -> None:
        """Delete the refused records, and the answers that a killed job left, if their run has been purged since."""
        if self.is_fork or self.is_closed:
            return

        @cache
        def fetch_purge_time(app_name: str, run_name: str) -> float:
            purged = self.house.call("GET_LAST_PURGE", app_name=app_name, run_name=run_name)["purged_at"]
            return datetime.fromisoformat(purged).timestamp() if purged else 0.0

        try:
            for path in self.spool.list_files(REFUSED, ANSWERS):
                target, checked = self._refused.get(path) or (read_target(path), 0.0)
                purged = fetch_purge_time(target.app_name, target.run_name) if target else time.time()
                if purged > checked:
                    self.spool.drop_before(path, purged)
                self._refused[path] = target, purged
        except (EvalhouseError, OSError) as error:
            logger.warning("The refused records in %s could not be checked for purges. %s", self.spool.folder, error)

    def _send_memory(self) -> None:
        text = bytes(self.in_memory)
        by_run = defaultdict(list)
        for record in decode_records(text):
            by_run[record.target].append(record)
        for records in by_run.values():
            if refused := self._store(records):
                logger.error("%s spans are lost: they were refused, and the spool has no room.", count_spans(refused))
        del self.in_memory[: len(text)]

    def _send_spool(self) -> None:
        for records, paths in self.spool.read_batches():
            try:
                refused = self._store(records) if records else []
            except Exception:
                self.spool.postpone(paths)
                raise
            if records and (records[0].target.app_name, records[0].target.run_name) in self.derivation.runs:
                self.spool.note_appended(records[0].target, paths[0].parent)
            self.spool.set_aside(refused, paths[0].parent)
            self.spool.remove(paths)

    def _store(self, records: list[SpooledRecord]) -> list[SpooledRecord]:
        """Store one run's records, and return those that are refused. A batch is halved until a bad record is found."""
        target = records[0].target
        app_name, app_version, run_name, description, label = target
        spans = [span for record in records for span in record.spans]
        names = {"app_name": app_name, "app_version": app_version, "run_name": run_name}
        try:  # An upload commits an open transaction, whose rollback would otherwise take the spans with it.
            stored = append_spans(
                self.house, spans, must_upload=self._in_transaction, writer=self.derivation.writer, **names
            )
        except (ConflictError, ValueError) as refusal:
            if isinstance(refusal, ValueError) and (half := len(records) // 2):
                return self._store(records[:half]) + self._store(records[half:])
            logger.error("Live records were refused; see the .refused files in %s. %s", self.spool.folder, refusal)
            return records
        self.derivation.note_append(app_name, run_name, stored["derive_in"])
        if (description or label) and stored["run_id"] and (stored["run_id"], target) not in self._described:
            self.house.call("UPDATE_RUN", app_name=app_name, run_name=run_name, description=description, label=label)
            self._described.add((stored["run_id"], target))
        return []


def count_spans(records: Iterable[SpooledRecord]) -> int:
    """How many spans the records have."""
    return sum(len(record.spans) for record in records)
