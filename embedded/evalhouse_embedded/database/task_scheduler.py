"""Runs tasks in the background. A task runs once at a time, and requests made meanwhile merge into one more run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime

from evalhouse_embedded.dialect.identifiers import Name

_MOST_TASKS_AT_ONCE = 256
_workers: set[Future[None]] = set()


@dataclass
class TaskRun:
    """One row of TASK_HISTORY."""

    task: Name
    query: str
    started: datetime
    state: str = "EXECUTING"
    error: str | None = None
    completed: datetime | None = None


class Scheduler:
    """The running tasks of one warehouse, and the history since it was opened."""

    def __init__(self, hold: Callable[[], Callable[[], None]]) -> None:
        """`hold` keeps the warehouse open, and returns the function that releases it."""
        self.history: deque[TaskRun] = deque(maxlen=10_000)
        self._hold = hold
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(_MOST_TASKS_AT_ONCE, "task")
        self._running: dict[Name, Future[None]] = {}
        self._waiting: dict[Name, Callable[[], None]] = {}

    def request(self, task: Name, run: Callable[[], None]) -> Future[None]:
        """Call `run` as soon as the task is idle. The future is done when the task has no more runs waiting."""
        with self._lock:
            self._waiting[task] = run
            if task not in self._running:
                worker = self._running[task] = self._pool.submit(self._work, task, self._hold())
                _workers.add(worker)
                worker.add_done_callback(_workers.discard)
                worker.add_done_callback(Future.result)  # Logs an unexpected exception, which a future would hide.
            return self._running[task]

    def wait(self) -> None:
        _wait_for_all(self._running.values())

    def _work(self, task: Name, release: Callable[[], None]) -> None:
        try:
            while run := self._next(task):
                run()
        finally:
            release()

    def _next(self, task: Name) -> Callable[[], None] | None:
        with self._lock:
            if task not in self._waiting:
                del self._running[task]
            return self._waiting.pop(task, None)


def _wait_for_all(workers: Iterable[Future[None]]) -> None:
    """Wait for the workers in a live collection, including those that are added meanwhile."""
    while running := [worker for worker in list(workers) if not worker.done()]:
        wait(running)


# Finish tasks at exit, before concurrent.futures shuts down: after that a task could not call the judge.
threading._register_atexit(_wait_for_all, _workers)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)
