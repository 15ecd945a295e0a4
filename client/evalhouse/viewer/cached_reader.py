"""The viewer's only access to the warehouse. It allows read-only procedures, and caches their answers."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import Any, cast

import pandas as pd

from evalhouse.connection import Connection
from evalhouse_core.errors import ForbiddenError

Opener = Callable[[], AbstractContextManager[Connection]]
Answers = dict[str, tuple[float, Any]]

FRESH_SECONDS = 60
READING = frozenset(
    {
        "COMPARE_CONFIGS",
        "COMPARE_ITEMS",
        "COMPARE_RUNS",
        "COMPARE_SLICES",
        "DESCRIBE_RECORD",
        "DESCRIBE_RUN",
        "DIFF_ROWS",
        "GET_METRICS_OVER_TIME",
        "GET_RECORD_DETAILS",
        "GET_RECORD_SPANS",
        "GET_RECORDS",
        "GET_RUN_LOGS",
        "GET_RUNS",
        "GET_SCORE_DISTRIBUTION",
        "LEADERBOARD",
        "LIST_APPS",
        "LIST_METADATA",
        "LIST_MONITORS",
    }
)


class _CachedReader:
    """Stands in for a `Connection`. Streamlit redraws the page at each click, so answers are cached."""

    def __init__(self, opener: Opener, stack: ExitStack, answers: Answers) -> None:
        self._opener, self._stack, self._answers = opener, stack, answers

    @cached_property
    def _house(self) -> Connection:
        return self._stack.enter_context(self._opener())

    def call(self, procedure: str, **arguments: Any) -> Any:
        return self._fetch_cached(procedure, arguments, lambda: self._house.call(procedure, **arguments))

    def frame(self, procedure: str, **arguments: Any) -> Any:
        return self._fetch_cached(procedure, arguments, lambda: self._house.frame(procedure, **arguments))

    def batches(self, procedure: str, **arguments: Any) -> Iterator[pd.DataFrame]:
        return self._house.batches(_check_reads_only(procedure), **arguments)

    def _fetch_cached(self, procedure: str, arguments: dict[str, Any], fetch: Callable[[], Any]) -> Any:
        key = repr((_check_reads_only(procedure), arguments))
        cached = self._answers.get(key)
        if cached is None:
            answer = fetch()
            cached = self._answers[key] = (time.monotonic(), answer)
        return cached[1]


def _check_reads_only(procedure: str) -> str:
    if procedure not in READING:
        raise ForbiddenError(f"The viewer only reads, so it does not call {procedure}.")
    return procedure


@contextmanager
def open_reader(opener: Opener, answers: Answers) -> Iterator[Connection]:
    """Yield a reader for drawing one page. It connects at the first cache miss, and disconnects with the block."""
    for key, (fetched_at, _) in list(answers.items()):
        if time.monotonic() - fetched_at > FRESH_SECONDS:
            answers.pop(key, None)
    with ExitStack() as stack:
        yield cast(Connection, _CachedReader(opener, stack, answers))
