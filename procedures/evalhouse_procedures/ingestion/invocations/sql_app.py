"""A SQL function as the app: it is applied to the planned rows in the warehouse, a committed batch at a time."""

import time
from contextlib import ExitStack
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session, Window
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.app_code import StartMode
from evalhouse_core.errors import InvalidArgumentError, WarehouseError
from evalhouse_core.names import check_identifier
from evalhouse_core.run_config import check_calls_app
from evalhouse_procedures.ingestion.invocations.answers import MAX_FAILURES_IN_A_ROW, run_calls, store_answers
from evalhouse_procedures.ingestion.invocations.code_guard import plan_for_code
from evalhouse_procedures.ingestion.invocations.planned_calls import CALL_ORDER, select_remaining
from evalhouse_procedures.ingestion.invocations.sql_code import read_sql_code
from evalhouse_procedures.ingestion.source_tables import Source, read_source
from evalhouse_procedures.storage.expressions import COUNT, TEXT
from evalhouse_procedures.storage.jobs import Job
from evalhouse_procedures.storage.runs import StoredRun, load_run_to_fill
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store

_FIRST_BATCH = 200
_QUICK_BATCH_SECONDS = 30
_GROWTH = 5
_NULL_RESULT = "The app function returned NULL."


def start_invocation(
    store: Store, run: StoredRun, source: Source, app_function: str | None, append: bool, mode: StartMode = "start"
) -> dict[str, Any]:
    """Call the function for each planned row that has not succeeded yet."""
    if app_function is None:
        raise InvalidArgumentError(
            f"Run {run.run_name!r} calls an app. Name a SQL function as app_function, or start the run from Python. "
            "For results that were logged already, make a run with mode 'LOG_INGESTION'."
        )
    _check_function(source, check_identifier(app_function, "app_function"))
    plan = plan_for_code(store, run, source, read_sql_code(store, app_function), mode, None, append)
    return run_calls(store, run, plan, app_function, _Caller(store, run, plan.job, app_function).call_remaining)


def restart_run(
    session: Session, app_name: str, run_name: str, app_function: str, source_table: str | None, home: str
) -> dict[str, Any]:
    """START_RUN for a SQL app, after dropping the run's answers and scores. The function may have changed."""
    return _start_again(Store(session, home), app_name, run_name, app_function, source_table, "restart")


def resume_run(
    session: Session, app_name: str, run_name: str, app_function: str, source_table: str | None, home: str
) -> dict[str, Any]:
    """START_RUN for a SQL app whose function has changed, keeping the answers that the earlier one gave."""
    return _start_again(Store(session, home), app_name, run_name, app_function, source_table, "resume")


def _start_again(
    store: Store, app_name: str, run_name: str, app_function: str, source_table: str | None, mode: StartMode
) -> dict[str, Any]:
    run = load_run_to_fill(store, app_name, run_name)
    check_calls_app(run.config)
    with read_source(store, run, source_table) as source:
        return start_invocation(store, run, source, app_function, False, mode)


def _call_app(app_function: str) -> Column:
    return F.to_variant(F.call_function(app_function, F.col("INPUT"))).alias("RESULT")


def _check_function(source: Source, app_function: str) -> None:
    try:
        source.rows.filter(F.lit(False)).select(_call_app(app_function)).collect()
    except SnowparkSQLException as error:
        raise InvalidArgumentError(
            f"app_function {app_function} cannot be called with one VARCHAR. A name with no schema is looked up in "
            f"your current one. {read_failure(error)}"
        ) from None


class _Caller:
    """Applies a SQL function to a run's remaining calls, and stores the answers."""

    def __init__(self, store: Store, run: StoredRun, job: Job, app_function: str) -> None:
        self._store, self._run, self._job, self._function = store, run, job, app_function
        self._stored = 0
        self._failures_in_a_row = 0

    def call_remaining(self) -> int:
        """Batches grow while they are quick, so a cheap function needs few statements and a slow one commits often."""
        place = F.row_number().over(Window.order_by(F.col("TRIED").asc_nulls_first(), *CALL_ORDER)) - 1
        with self._store.scratch(select_remaining(self._store, self._run).select("*", place.alias("PLACE"))) as calls:
            start, size, count = 0, _FIRST_BATCH, calls.count()
            while start < count:
                began = time.monotonic()
                self._call(calls, start, min(start + size, count))
                if self._stored < min(start + size, count):
                    break
                start += size
                size *= _GROWTH if time.monotonic() - began < _QUICK_BATCH_SECONDS else 1
        return self._stored

    def _call(self, calls: DataFrame, start: int, stop: int) -> None:
        """Call the function on a batch. One bad row fails the whole statement, so a failed batch is bisected."""
        if not self._job.renew():
            return
        batch = calls.filter((F.col("PLACE") >= start) & (F.col("PLACE") < stop))
        with ExitStack() as cleanup:
            try:
                results = cleanup.enter_context(self._store.scratch(batch.select("*", _call_app(self._function))))
            except SnowparkSQLException as error:
                failure = read_failure(error)
            else:
                self._failures_in_a_row = 0
                self._keep(results, _read_answers(self._store), stop - start)
                return
        if stop - start == 1:
            self._keep_failure(batch, failure)
        else:
            self._call(calls, start, (start + stop) // 2)
            self._call(calls, (start + stop) // 2, stop)

    def _keep_failure(self, row: DataFrame, failure: str) -> None:
        self._keep(row, {"ERROR": F.lit(failure)}, 1)
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise WarehouseError(
                f"{self._function} failed on {self._failures_in_a_row} cases in a row, so the run was stopped. "
                f"START_RUN goes on from here. The last error: {failure}"
            )

    def _keep(self, rows: DataFrame, outcome: dict[str, Column], count: int) -> None:
        store_answers(self._store, self._run, rows, outcome)
        self._stored += count


def _read_answers(store: Store) -> dict[str, Column]:
    """Read the function's result: the answer itself, or an object with `output` or `error` and optional usage."""
    result = F.col("RESULT")

    def text(key: str) -> Column:
        return result[key].cast(TEXT)

    described = text("output").is_not_null() | text("error").is_not_null()
    output = F.when(described, text("output")).otherwise(result.cast(TEXT))
    contexts = F.to_array(F.parse_json(store.function("CONTEXT_LIST", text("retrieved_contexts"))))
    return {
        "OUTPUT": output,
        "ERROR": F.coalesce(text("error"), F.when(output.is_null(), F.lit(_NULL_RESULT))),
        "RETRIEVED_CONTEXTS": F.coalesce(contexts, F.col("RETRIEVED_CONTEXTS")),
        "PROMPT_TOKENS": text("prompt_tokens").try_cast(COUNT),
        "COMPLETION_TOKENS": text("completion_tokens").try_cast(COUNT),
        "MODEL": text("model"),
    }
