"""`Run.start` for a run that calls the app: feed rows to the workers, and store their records in batches."""

import logging
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import tenacity

from evalhouse.connection import to_rows
from evalhouse.progress import progress_bar
from evalhouse.run_ref import RunRef
from evalhouse.tracing.app_fingerprint import read_app_code
from evalhouse.tracing.call_journal import CallJournal, list_journals, store_left_answers
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.otel_capture import watch_global_provider
from evalhouse.tracing.row_arguments import PlannedRow, RowArguments
from evalhouse.tracing.sizes import BATCH_BYTES, fit_size_limit
from evalhouse.tracing.span_upload import send_spans
from evalhouse.tracing.threads import follow_threads
from evalhouse.tracing.workers import AppWorkers
from evalhouse_core.app_code import StartMode
from evalhouse_core.dataset_spec import find_column
from evalhouse_core.errors import ConflictError, EvalhouseError, UnavailableError
from evalhouse_core.phrases import format_count
from evalhouse_core.statuses import JobState
from evalhouse_udfs.spans.attributes import SpanAttributes

logger = logging.getLogger("evalhouse")

DEFAULT_WORKERS = 4
INTERVAL_SECONDS = 2.0
_LONGEST_INTERVAL_SECONDS = 30.0
_WORK_PER_WRITE = 5  # Writing takes about a sixth of the time at most.
_MAX_OUTSTANDING_ROWS = 5_000  # Past this, the app waits for the warehouse.

_retry_in_outage = tenacity.retry(
    retry=tenacity.retry_if_exception_type(UnavailableError),
    wait=tenacity.wait_exponential(max=30),
    stop=tenacity.stop_after_delay(600),
    reraise=True,
)
_send_with_retries = _retry_in_outage(send_spans)


class CallCounts(NamedTuple):
    """What `start` did: how many calls of the app it made, how many of those failed, and how many answers it reused."""

    called: int
    failed: int
    reused: int


def invoke(
    run: RunRef,
    main: Callable[..., Any],
    source_table: str | None,
    trials: int | None,
    append: bool,
    input_df: object,
    mode: StartMode,
) -> CallCounts:
    """Call the app for each planned row that has not succeeded. What has finished is stored, however this ends."""
    spec = run.config.dataset_spec
    arguments = RowArguments(main, spec, _is_text_input(input_df, spec))
    follow_threads()
    watch_global_provider()
    code = read_app_code(main).model_dump(exclude_none=True)
    if mode != "restart":
        store_left_answers(run)
    outdated = list_journals(run)
    plan = run.call("PLAN_INVOCATION", source_table=source_table, trials=trials, append=append, code=code, mode=mode)
    _delete_files(outdated)
    journal = CallJournal(run, plan["job_id"])
    count = min(run.config.invocation_max_workers or DEFAULT_WORKERS, plan["remaining"])
    with (
        closing(AppWorkers(main, arguments, count, journal)) as workers,
        progress_bar(f"Running {run.run_name}") as show,
    ):
        show(0, plan["remaining"])
        called, failed = _Invocation(run, plan["job_id"], workers, lambda done: show(done, plan["remaining"])).work()
    calls, reused = format_count(called, "time"), format_count(plan["reused"], "earlier answer")
    message = f"Run {run.run_name!r}: called the app {calls}, and reused {reused}."
    logger.log(logging.WARNING if plan["reused"] else logging.INFO, message)
    return CallCounts(called, failed, plan["reused"])


def _is_text_input(input_df: object, spec: dict[str, str]) -> bool:
    """False if the input is a DataFrame's numeric column, whose cells must reach the app as numbers."""
    if not isinstance(input_df, pd.DataFrame):
        return True
    dtypes = {str(name): dtype for name, dtype in input_df.dtypes.items()}
    columns = find_column(spec["record_root.input"], dtypes)  # There is none if the input is a path.
    return not any(pd.api.types.is_numeric_dtype(dtypes[name]) for name in columns)


def _delete_files(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # It may never have been written.
            path.unlink()


class _Invocation:
    def __init__(self, run: RunRef, job_id: str, workers: AppWorkers, show: Callable[[int], None]) -> None:
        self._run, self._job_id, self._workers, self._show = run, job_id, workers, show
        self._reports = workers.journal.reports
        self._spans: list[FinishedSpan] = []
        self._files: list[Path] = []  # The journal's files that hold only those spans, or stored ones.
        self._size = self._outstanding = self._calls = self._failures = 0
        self._first_error = ""
        self._taken_over = False
        self._due = time.monotonic() + INTERVAL_SECONDS

    def work(self) -> tuple[int, int]:
        """Make the calls, and return how many there were and how many failed."""
        try:
            for rows in self._read_conversations():
                if self._workers.skipping:
                    break
                self._workers.submit(rows)
                self._outstanding += len(rows)
                self._collect(until=_MAX_OUTSTANDING_ROWS)
            self._collect(until=0)
            self._store_last(_send_with_retries)
        except BaseException:
            self._workers.skipping = True
            with suppress(EvalhouseError):  # Keep the original error, not one from the clean-up.
                self._salvage()
            raise
        self._report(JobState.FINISHED, self._warn_of_failures())
        if self._taken_over:
            raise ConflictError(f"Another caller started run {self._run.run_name!r}, and has taken the rest over.")
        return self._calls, self._failures

    def _read_conversations(self) -> Iterator[Sequence[PlannedRow]]:
        """Yield the remaining rows in groups for one worker each: a conversation's turns in order, or a single row."""
        rows = (row for frame in self._run.batches("GET_REMAINING_CALLS") for row in to_rows(frame))
        for _, turns in groupby(rows, lambda row: (row["session_id"], None if row["session_id"] else row["record_id"])):
            yield list(turns)

    def _collect(self, until: int) -> None:
        """Take the workers' reports, storing them now and then, until at most `until` rows are outstanding."""
        while self._outstanding > until:
            with suppress(queue.Empty):
                report = self._reports.get(timeout=max(0.0, self._due - time.monotonic()))
                if isinstance(report, BaseException):
                    raise report
                self._take(report)
            if self._size > BATCH_BYTES or time.monotonic() >= self._due:
                began = time.monotonic()
                self._workers.journal.end_file()
                self._store(_send_with_retries)
                self._report(JobState.RUNNING)
                interval = max(INTERVAL_SECONDS, _WORK_PER_WRITE * (time.monotonic() - began))
                self._due = time.monotonic() + min(interval, _LONGEST_INTERVAL_SECONDS)

    def _take(self, report: list[FinishedSpan] | Path | None) -> None:
        if report is None:
            self._outstanding -= 1
        elif isinstance(report, Path):
            self._files.append(report)
        else:
            self._take_record(report)

    def _take_record(self, report: list[FinishedSpan]) -> None:
        spans, size = fit_size_limit(report)
        if (root := spans[-1]).parent_span_id is None:
            error = root.attributes.get(SpanAttributes.RECORD_ROOT.ERROR)
            self._calls += 1
            self._failures += bool(error)
            self._first_error = self._first_error or error or ""
            self._show(self._calls)
        self._spans += spans
        self._size += size

    def _store(self, send: Callable[..., dict[str, Any]]) -> None:
        if self._spans:
            stored = send(self._run.house, self._run.pinned_app, self._run.run_name, self._spans)
            for warning in stored["warnings"]:
                logger.warning(warning)
        _delete_files(self._files)
        self._spans, self._files, self._size = [], [], 0

    def _store_last(self, send: Callable[..., dict[str, Any]]) -> None:
        """Store the calls that have finished, without waiting for the others."""
        self._workers.journal.end_file(is_last=True)
        while not self._reports.empty():
            if not isinstance(report := self._reports.get(), BaseException):
                self._take(report)
        self._store(send)

    def _salvage(self) -> None:
        """Store what there is, and end the job. In an outage it stays open, and the next start takes its journal."""
        try:
            self._store_last(send_spans)
        except UnavailableError:
            return
        except EvalhouseError:  # The records are refused, or the run is gone.
            _delete_files(self._files)
        self._report(JobState.FAILED)

    def _report(self, state: JobState, warning: str | None = None) -> None:
        """Update the job's state, and stop calling the app if it was cancelled or another caller has taken it over."""
        call = self._run.call if state is JobState.FAILED else _retry_in_outage(self._run.call)
        answer = call("REPORT_INVOCATION", job_id=self._job_id, state=state.value, warning=warning)
        if not answer["go_on"] and state is JobState.RUNNING and not self._workers.skipping:
            self._workers.skipping = True
            self._taken_over = not answer["cancelled"]

    def _warn_of_failures(self) -> str | None:
        if not self._failures:
            return None
        warning = (
            f"The app failed on {self._failures} of {format_count(self._calls, 'call')} in run {self._run.run_name!r}; "
            f"starting it again retries them. The first error: {self._first_error[:500]}"
        )
        logger.warning(warning)
        return warning
