"""Have the warehouse make records of the live spans that were appended: in our turn, or before a read."""

import logging
import time

from evalhouse.connection import Connection
from evalhouse.tracing.open_record import make_id
from evalhouse.tracing.spool import Spool
from evalhouse_core.errors import EvalhouseError

logger = logging.getLogger("evalhouse")

_RETRY_SECONDS = 60.0


class Derivation:
    """One connection's calls of DERIVE_RECORDS. A failure is logged: the spans stay pending in the warehouse.

    Attributes:
        writer: The name under which this connection appends.
        runs: The apps and runs to which it has appended, and which it has not derived since.
        due: When it is this writer's turn to derive, by the monotonic clock; None if it has no pending spans.
    """

    def __init__(self, house: Connection) -> None:
        self._house = house
        self.writer = make_id(16)
        self.runs: set[tuple[str, str]] = set()
        self.due: float | None = None

    @property
    def is_due(self) -> bool:
        """Whether this writer's turn has come."""
        return (due := self.due) is not None and time.monotonic() >= due

    def note_append(self, app_name: str, run_name: str, derive_in: float | None) -> None:
        """Take note of what APPEND_SPANS answered."""
        if derive_in is not None:
            self.runs.add((app_name, run_name))
        self._set_turn(derive_in)

    def take_turn(self) -> bool:
        """Derive the runs that are due for this writer, if its turn has come. Returns False if that failed."""
        if self.is_due:
            try:
                self._set_turn(self._house.call("DERIVE_RECORDS", writer=self.writer)["derive_in"])
            except EvalhouseError as error:
                return self._postpone(error)
        return True

    def derive_all(self, spool: Spool) -> bool:
        """Derive the runs that this connection appended to, and those that the spool names. False if that failed."""
        notes = spool.read_appended()
        try:
            for app_name, run_name in sorted(self.runs | {(run.app_name, run.run_name) for run in notes.values()}):
                self._house.call("DERIVE_RECORDS", app_name=app_name, run_name=run_name)
        except EvalhouseError as error:
            return self._postpone(error)
        self.runs, self.due = set(), None
        spool.remove(list(notes))
        return True

    def try_for_reader(self, app_name: str, run_name: str) -> None:
        """Derive a run that is about to be read. A role that may only read goes on without the pending spans."""
        try:
            self._house.call("DERIVE_RECORDS", app_name=app_name, run_name=run_name)
        except EvalhouseError as error:
            logger.warning("Run %r may lack its latest live records, which cannot be derived. %s", run_name, error)

    def _set_turn(self, seconds: float | None) -> None:
        self.due = None if seconds is None else time.monotonic() + seconds

    def _postpone(self, error: EvalhouseError) -> bool:
        logger.warning("Live spans are stored, but their records cannot be derived now. %s", error)
        self._set_turn(_RETRY_SECONDS)
        return False
