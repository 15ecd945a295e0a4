"""The threads that call the app for a dataset's rows. Each call is a record."""

import inspect
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from evalhouse.event_loop import run_async
from evalhouse.tracing.call_journal import CallJournal
from evalhouse.tracing.calls import CallSpan
from evalhouse.tracing.instrument import strip_instrument
from evalhouse.tracing.open_record import OpenRecord, TracePosition
from evalhouse.tracing.row_arguments import PlannedRow, RowArguments
from evalhouse.tracing.streams import open_stream
from evalhouse.tracing.wrapping import run_in_span


class NotAsked(Exception):
    """The error in the record of a row for which the app was not called."""


class AppWorkers:
    """Calls the main method for the rows that are handed to `submit`, and reports the results to the journal.

    These are daemon threads. With a ThreadPoolExecutor, the process could not exit after Ctrl-C while a call hangs.
    """

    def __init__(self, main: Callable[..., Any], arguments: RowArguments, count: int, journal: CallJournal) -> None:
        self.journal = journal
        self.skipping = False
        self._arguments = arguments
        self._work: queue.SimpleQueue[Sequence[PlannedRow] | None] = queue.SimpleQueue()
        self._count = count
        self._main, self._root = strip_instrument(main)
        self._owner = (main.__self__,) if self._main is not main and inspect.ismethod(main) else ()
        for number in range(count):
            threading.Thread(target=self._serve, name=f"evalhouse-worker-{number}", daemon=True).start()

    def submit(self, rows: Sequence[PlannedRow]) -> None:
        """Have one worker take these rows, in order."""
        self._work.put(rows)

    def close(self) -> None:
        """Start no more calls, and let the threads end."""
        self.skipping = True
        for _ in range(self._count):
            self._work.put(None)

    def _serve(self) -> None:
        for rows in iter(self._work.get, None):
            succeeded = True
            for row in rows:
                try:
                    if not self.skipping:
                        succeeded = self._call_for_row(row, self._call_main if succeeded else _refuse_turn)
                except BaseException as reason:
                    self.skipping = True
                    self.journal.reports.put(reason)
                self.journal.reports.put(None)

    def _call_for_row(self, row: PlannedRow, main: Callable[..., Any]) -> bool:
        """Make the row's record, and say whether the call succeeded."""
        args, kwargs = self._arguments.bind(row)
        args = (*self._owner, *args)
        record = OpenRecord(self.journal.put, row["record_id"])
        call = CallSpan(self._root, record, TracePosition(record), args, kwargs)
        try:
            result = run_in_span(call, main, args, kwargs)
            if inspect.isawaitable(result) or inspect.isasyncgen(result):
                result = run_async(_drain(result))
            if inspect.isgenerator(result):
                deque(result, maxlen=0)
        except KeyboardInterrupt:
            raise
        except BaseException:
            if not record.closed:  # The app's own errors are in its record by now.
                raise
            return False
        return True

    def _call_main(self, *args: Any, **kwargs: Any) -> Any:
        """Call the app, and turn any stream that it returns, such as an SDK's, into a generator."""
        result = self._main(*args, **kwargs)
        return _await_stream(result) if inspect.isawaitable(result) else open_stream(result)


async def _await_stream(result: Any) -> Any:
    while inspect.isawaitable(result):
        result = await result
    return open_stream(result)


def _refuse_turn(*_: Any, **__: Any) -> None:
    """Stands in for the app after a failed turn, so that later turns do not reach it before that turn's retry."""
    raise NotAsked("An earlier turn of this conversation failed.")


async def _drain(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    if inspect.isasyncgen(result):
        async for _ in result:
            pass
    return result
