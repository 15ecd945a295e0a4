"""Carries the current record, and nothing else, into the threads that an app hands work to."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from evalhouse.tracing.open_record import Position, current


@functools.cache
def follow_threads() -> None:
    """Extend `Thread.start` and `ThreadPoolExecutor.submit`, once. Python starts a thread with no context."""
    start = threading.Thread.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_record(self: threading.Thread) -> None:
        if position := current.get():
            vars(self)["run"] = functools.partial(_run_at, position, self.run)
        start(self)

    @functools.wraps(submit)
    def submit_in_record(self: ThreadPoolExecutor, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        position = current.get()
        if position is None:
            return submit(self, fn, *args, **kwargs)
        # A pool's thread outlives the request, so it starts outside the record and each task enters it.
        future: Future[Any] = _run_at(None, submit, self, _run_at, position, fn, *args, **kwargs)
        return future

    threading.Thread.start = start_in_record  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_in_record  # type: ignore[method-assign, assignment]


def _run_at(position: Position | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current.set(position)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)
