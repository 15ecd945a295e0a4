"""The viewer's only access to the warehouse. It caches answers for as long as the rows behind them stay the same."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, cast

import pandas as pd

from evalhouse.connection import Connection
from evalhouse.viewer.host import Host
from evalhouse_core.errors import ForbiddenError

OF_RUNS = frozenset(
    {
        "COMPARE_CANDIDATES",
        "COMPARE_CONFIGS",
        "COMPARE_ITEMS",
        "COMPARE_SLICES",
        "DESCRIBE_RECORD",
        "DESCRIBE_RUN",
        "DRAW_FOR_REVIEW",
        "FIND_RECORDS",
        "GET_CONVERSATIONS",
        "GET_RECORD_SPANS",
        "GET_SCORE_DISTRIBUTION",
        "LEADERBOARD",
        "LIST_METADATA",
    }
)
"""These answers hold until a watched run changes. The others hold until anything is written."""

READING = OF_RUNS | {
    "DIFF_DATASET",
    "GET_ACTIVITY",
    "GET_DATASET_CASES",
    "GET_DATASET_VERSIONS",
    "GET_HISTORY",
    "GET_LAST_GATE",
    "GET_METRICS_OVER_TIME",
    "GET_PROMOTIONS",
    "GET_RUN_LOGS",
    "GET_RUNS",
    "LIST_APPS",
    "LIST_DATASETS",
    "LIST_METRICS",
    "LIST_MONITORS",
}
WRITING = {"ADD_LABEL": "labeller", "ADD_DATASET_RECORDS": "added_by"}
"""The only writes, each with the argument that names the person."""

_NEVER_CACHED = ("GET_LAST_GATE", "GET_RUN_LOGS", "LIST_MONITORS")  # Their rows are written without the lock.
_MOST_ANSWERS = 100


class Reader:
    """Stands in for a `Connection` while one page is drawn. Streamlit draws the whole page again at each click."""

    def __init__(self, host: Host, stack: ExitStack, answers: dict[str, Any]) -> None:
        self.host, self._stack, self._answers = host, stack, answers
        self._watched: dict[str, Any] = {}
        self._has_fetched = self._reads_labels = False

    @property
    def house(self) -> Connection:
        """Itself, for code that takes a connection."""
        return cast(Connection, self)

    @cached_property
    def _connection(self) -> Connection:
        return self._stack.enter_context(self.host.connect())

    @cached_property
    def _activity(self) -> dict[str, Any]:
        return dict(self._connection.call("GET_ACTIVITY"))

    def is_busy(self, run_id: str) -> bool:
        """Whether a job is working on a run."""
        return run_id in self._activity["jobs"]

    def watch(self, run_ids: Sequence[str]) -> dict[str, Any]:
        """Say which runs the page's figures come from, and return what GET_ACTIVITY says of each."""
        self._watched = dict(self.call("GET_ACTIVITY", run_ids=sorted(run_ids))["runs"])
        return self._watched

    @property
    def metrics(self) -> list[str]:
        """The names of the watched runs' metrics."""
        return sorted({name for run in self._watched.values() for name in run["metrics"]})

    @property
    def revision(self) -> str:
        """Changes whenever a watched run does."""
        return repr([(run_id, run["revision"], self.is_busy(run_id)) for run_id, run in self._watched.items()])

    def is_consistent(self) -> bool:
        """Whether all the answers so far are of one moment. A busy run is left out: pages show no means for it."""
        if not (self._has_fetched and self._watched):
            return True
        now = self._connection.call("GET_ACTIVITY")
        if now["written_at"] == self._activity["written_at"]:
            return True
        idle = {run_id: run for run_id, run in self._watched.items() if not self.is_busy(run_id)}
        same_labels = not self._reads_labels or now["labels"] == self._activity["labels"]
        if same_labels and self._connection.call("GET_ACTIVITY", run_ids=list(idle))["runs"] == idle:
            return True
        self._answers.clear()
        return False

    def call(self, procedure: str, **arguments: Any) -> Any:
        return self._fetch("call", procedure, arguments)

    def frame(self, procedure: str, **arguments: Any) -> pd.DataFrame:
        return cast(pd.DataFrame, self._fetch("frame", procedure, arguments).copy())

    def batches(self, procedure: str, **arguments: Any) -> Iterator[pd.DataFrame]:
        self._has_fetched = True
        return self._connection.batches(_check_reads_only(procedure), **arguments)

    def write(self, procedure: str, **arguments: Any) -> Any:
        """Call one of WRITING in the name of the person who is viewing."""
        if procedure not in WRITING or not (writer := self.host.find_writer()):
            raise ForbiddenError(f"This viewer may not call {procedure}.")
        result = self._connection.call(procedure, **arguments, **{WRITING[procedure]: writer})
        vars(self).pop("_activity", None)
        return result

    def _fetch(self, method: str, procedure: str, arguments: dict[str, Any]) -> Any:
        state = self.revision if self._watched and procedure in OF_RUNS else self._activity["written_at"]
        if arguments.get("options", {}).get("corrected_by"):
            self._reads_labels, state = True, (state, self._activity["labels"])
        key = repr((_check_reads_only(procedure), arguments, state))
        answer = None if procedure in _NEVER_CACHED else self._answers.pop(key, None)
        if answer is None:
            answer, self._has_fetched = getattr(self._connection, method)(procedure, **arguments), True
        self._answers[key] = answer
        for unused in list(self._answers)[:-_MOST_ANSWERS]:
            self._answers.pop(unused, None)
        return answer


def _check_reads_only(procedure: str) -> str:
    if procedure not in READING:
        raise ForbiddenError(f"The viewer only reads here, so it does not call {procedure}.")
    return procedure
