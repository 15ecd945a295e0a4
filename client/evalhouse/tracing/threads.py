"""Carry the current record into the threads that an app hands work to. No other context is carried."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from evalhouse.tracing.open_record import TracePosition, current_position


@functools.cache
def follow_threads() -> None:
    """Patch `Thread.start` and `ThreadPoolExecutor.submit`, once, since a new thread inherits no context variables."""
    start = threading.Thread.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_record(self: threading.Thread) -> None:
        if position := current_position.get():
            vars(self)["run"] = functools.partial(_run_at, position, self.run)
        start(self)

    @functools.wraps(submit)
    def submit_in_record(self: ThreadPoolExecutor, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        position = current_position.get()
        if position is None:
            return submit(self, fn, *args, **kwargs)
        # A pool's thread outlives the request, so it starts outside the record and each task enters it.
        future: Future[Any] = _run_at(None, submit, self, _run_at, position, fn, *args, **kwargs)
        return future

    threading.Thread.start = start_in_record  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_in_record  # type: ignore[method-assign, assignment]


def _run_at(position: TracePosition | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current_position.set(position)
    try:
        return function(*args, **kwargs)
    finally:
        current_position.reset(token)
