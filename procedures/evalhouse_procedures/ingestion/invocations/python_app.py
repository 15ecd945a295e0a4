"""The procedures through which a client works through a run's plan, calling a Python app."""

from datetime import timedelta
from typing import Any, get_args

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.app_code import AppCode, StartMode
from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.run_config import RunConfig
from evalhouse_core.statuses import JobState
from evalhouse_core.validation import validate_model
from evalhouse_procedures.ingestion.invocations.code_guard import plan_for_code
from evalhouse_procedures.ingestion.invocations.planned_calls import CALL_ORDER, select_remaining
from evalhouse_procedures.ingestion.source_tables import read_source
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.jobs import Job, log
from evalhouse_procedures.storage.runs import load_run_to_fill
from evalhouse_procedures.storage.store import Store, none_if_sql_null

_LEASE = timedelta(minutes=3)
_MODES: dict[str, StartMode] = {mode: mode for mode in get_args(StartMode)}
_TEXTS = ("RECORD_ID", "INPUT", "INPUT_ID", "SESSION_ID", "QUERY_TEXT")
_JSON = ("RETRIEVED_CONTEXTS", "METADATA")


def plan_invocation(
    session: Session,
    app_name: str,
    run_name: str,
    source_table: str | None,
    trials: int | None,
    append: bool | None,
    code: Any,
    mode: str | None,
    home: str,
) -> dict[str, Any]:
    """Plan a call of the app for each row and trial, and return `job_id` and the numbers `remaining` and `reused`.

    The source is read as by START_RUN. `trials` can be raised later, but not lowered. The Python client calls this,
    with the app's `code`. `mode` is 'start', 'restart' or 'resume', as START_RUN, RESTART_RUN and RESUME_RUN are.
    """
    store = Store(session, home)
    run = load_run_to_fill(store, app_name, run_name)
    if trials is not None:
        RunConfig(**run.config.model_dump() | {"trials": trials})
    app_code, start_mode = validate_model(AppCode, none_if_sql_null(code)), _MODES.get(mode or "start")
    if start_mode is None:
        raise InvalidArgumentError(f"mode cannot be {mode!r}: give one of {format_names(_MODES)}.")
    with read_source(store, run, source_table) as source:
        job, reused = plan_for_code(store, run, source, app_code, start_mode, trials, bool(append))
    return {"job_id": job.job_id, "remaining": select_remaining(store, run).count(), "reused": reused}


def get_remaining_calls(session: Session, app_name: str, run_name: str, home: str) -> DataFrame:
    """Return the planned calls that have not succeeded, in order, with what the app may see: no ground truth."""
    store = Store(session, home)
    columns = [*map(F.col, _TEXTS), *(F.col(name).cast(TEXT).alias(name) for name in _JSON)]
    return store.select_sorted(
        select_remaining(store, load_run_to_fill(store, app_name, run_name)), columns, CALL_ORDER
    )


def report_invocation(
    session: Session, app_name: str, run_name: str, job_id: str, state: str | None, warning: str | None, home: str
) -> dict[str, Any]:
    """Renew a client's job (`state` 'running') or end it ('finished', 'failed' or 'cancelled'); NULL only asks.

    Returns `go_on`, which is FALSE once the job was stopped, and whether the run was `cancelled`. A `warning` goes
    to the run's log.
    """
    if state not in (None, *JobState):
        raise InvalidArgumentError(f"state cannot be {state!r}: give one of {format_names(map(str, JobState))}.")
    store = Store(session, home)
    job = Job(store, job_id)
    go_on = job.is_open() if state is None else job.renew(_LEASE)
    run = load_run_to_fill(store, app_name, run_name)
    if warning is not None:
        log(store, run, "WARN", warning)
    if state is not None and state != JobState.RUNNING:
        job.close(JobState(state))
    return {"go_on": go_on, "cancelled": run.cancelled}
