"""The viewer's only way to the warehouse: reading procedures, on a connection that is held for one page at most."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import Any, cast

import pandas as pd

from evalhouse.house import House
from evalhouse_core.errors import ForbiddenError

Opener = Callable[[], AbstractContextManager[House]]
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


class _Reader:
    """`House`'s three ways to call a procedure. Streamlit redraws a page at each click, so answers are kept."""

    def __init__(self, opener: Opener, stack: ExitStack, answers: Answers) -> None:
        self._opener, self._stack, self._answers = opener, stack, answers

    @cached_property
    def _house(self) -> House:
        return self._stack.enter_context(self._opener())

    def call(self, procedure: str, **arguments: Any) -> Any:
        return self._kept(procedure, arguments, lambda: self._house.call(procedure, **arguments))

    def frame(self, procedure: str, **arguments: Any) -> Any:
        return self._kept(procedure, arguments, lambda: self._house.frame(procedure, **arguments))

    def batches(self, procedure: str, **arguments: Any) -> Iterator[pd.DataFrame]:
        return self._house.batches(_reading(procedure), **arguments)

    def _kept(self, procedure: str, arguments: dict[str, Any], fetch: Callable[[], Any]) -> Any:
        key = repr((_reading(procedure), arguments))
        kept = self._answers.get(key)
        if kept is None:
            answer = fetch()
            kept = self._answers[key] = (time.monotonic(), answer)
        return kept[1]


def _reading(procedure: str) -> str:
    if procedure not in READING:
        raise ForbiddenError(f"The viewer only reads, so it does not call {procedure}.")
    return procedure


@contextmanager
def reading(opener: Opener, answers: Answers) -> Iterator[House]:
    """A house for drawing one page. It opens at the first read that `answers` lacks, and closes with the block."""
    for key, (fetched_at, _) in list(answers.items()):
        if time.monotonic() - fetched_at > FRESH_SECONDS:
            answers.pop(key, None)
    with ExitStack() as stack:
        yield cast(House, _Reader(opener, stack, answers))
