"""Threads that call the app, each call a record."""

import asyncio
import inspect
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from evalhouse.tracing.calls import Call
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.instrument import traced_of
from evalhouse.tracing.open_record import Position, Record
from evalhouse.tracing.row_arguments import Arguments, Row
from evalhouse.tracing.streams import stream_in
from evalhouse.tracing.traced_function import Traced
from evalhouse.tracing.wrapping import run

# What a worker reports: a record's spans, None once a row is done, or a reason to stop everything.
Report = list[FinishedSpan] | BaseException | None


class NotAsked(Exception):
    """The error in the record of a row for which the app was not called."""


class Workers:
    """Calls the main method for the rows that are handed to `submit`. The threads never keep a process alive."""

    def __init__(self, main: Callable[..., Any], arguments: Arguments, count: int) -> None:
        self.reports: queue.SimpleQueue[Report] = queue.SimpleQueue()
        self.skipping = False
        self._arguments = arguments
        self._work: queue.SimpleQueue[Sequence[Row] | None] = queue.SimpleQueue()
        self._count = count
        traced = traced_of(main, outermost=True)
        self._owner = (main.__self__,) if traced and inspect.ismethod(main) else ()
        self._main = main.__wrapped__ if traced else main  # type: ignore[attr-defined]
        self._root = traced or Traced(main)
        for number in range(count):
            threading.Thread(target=self._serve, name=f"evalhouse-worker-{number}", daemon=True).start()

    def submit(self, rows: Sequence[Row]) -> None:
        """Have one worker take these rows, in order."""
        self._work.put(rows)

    def close(self) -> None:
        """Start no more calls, and let the threads end."""
        self.skipping = True
        for _ in range(self._count):
            self._work.put(None)

    def _serve(self) -> None:
        for rows in iter(self._work.get, None):
            going_well = True
            for row in rows:
                try:
                    if not self.skipping:
                        going_well = self._answer(row, self._whole if going_well else _wait_for_retry)
                except BaseException as reason:
                    self.skipping = True
                    self.reports.put(reason)
                self.reports.put(None)

    def _answer(self, row: Row, main: Callable[..., Any]) -> bool:
        """Make the row's record, and say whether the call succeeded."""
        args, kwargs = self._arguments.of(row)
        args = (*self._owner, *args)
        record = Record(self.reports.put, row["record_id"])
        call = Call(self._root, record, Position(record), args, kwargs)
        try:
            result = run(call, main, args, kwargs)
            if inspect.isawaitable(result) or inspect.isasyncgen(result):
                result = asyncio.run_coroutine_threadsafe(_finished(result), _loop()).result()
            if inspect.isgenerator(result):
                deque(result, maxlen=0)
        except KeyboardInterrupt:
            raise
        except BaseException:
            if not record.closed:  # The app's own errors are in its record by now.
                raise
            return False
        return True

    def _whole(self, *args: Any, **kwargs: Any) -> Any:
        """Any iterator, such as an SDK's stream, is read to its end as a generator is."""
        result = self._main(*args, **kwargs)
        return _awaited_whole(result) if inspect.isawaitable(result) else stream_in(result)


async def _awaited_whole(result: Any) -> Any:
    while inspect.isawaitable(result):
        result = await result
    return stream_in(result)


def _wait_for_retry(*_: Any, **__: Any) -> None:
    """Asked now, a later turn would reach the app before the retry of the one that failed."""
    raise NotAsked("An earlier turn of this conversation failed.")


async def _finished(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    if inspect.isasyncgen(result):
        async for _ in result:
            pass
    return result


def _loop() -> asyncio.AbstractEventLoop:
    """One loop serves every async call in the process, since an app's clients stay tied to the first that they meet."""
    with _making_loop:
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=_keep_running, args=(loop,), name="evalhouse-loop", daemon=True).start()
    return loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(KeyboardInterrupt, SystemExit):  # A task's own caller gets these too.
            loop.run_forever()


_making_loop = threading.Lock()
