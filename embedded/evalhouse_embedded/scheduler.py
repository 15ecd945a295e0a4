"""Runs tasks in the background: one run of a task at a time, with the requests made meanwhile collapsed into one."""

import concurrent.futures.thread  # noqa: F401  Its exit hook must be registered before ours, so that it runs after.
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from evalhouse_embedded.names import Name

_workers: set[threading.Thread] = set()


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
        """`hold` keeps the warehouse open until what it returns is called."""
        self.history: deque[TaskRun] = deque(maxlen=10_000)
        self._hold = hold
        self._lock = threading.Lock()
        self._running: dict[Name, threading.Thread] = {}
        self._waiting: dict[Name, Callable[[], None]] = {}

    def request(self, task: Name, run: Callable[[], None]) -> threading.Thread:
        """Have `run` called once the task is not running, and return the thread that will call it."""
        with self._lock:
            self._waiting[task] = run
            if task not in self._running:
                worker = threading.Thread(target=self._work, args=(task, self._hold()), name=f"task {task}")
                self._running[task] = worker
                _workers.add(worker)
                worker.start()
            return self._running[task]

    def wait(self) -> None:
        while running := list(self._running.values()):
            running[0].join()

    def _work(self, task: Name, let_go: Callable[[], None]) -> None:
        try:
            while run := self._next(task):
                run()
        finally:
            let_go()
            _workers.discard(threading.current_thread())

    def _next(self, task: Name) -> Callable[[], None] | None:
        with self._lock:
            if task not in self._waiting:
                del self._running[task]
            return self._waiting.pop(task, None)


def _finish_before_exit() -> None:
    while running := list(_workers):
        running[0].join()


# By the time that atexit's hooks run, a task could no longer start the threads that call the judge.
threading._register_atexit(_finish_before_exit)  # type: ignore[attr-defined]
