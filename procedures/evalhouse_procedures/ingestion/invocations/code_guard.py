"""Plan a run's calls only for the code that gave its answers, unless the user restarts or resumes the run."""

from typing import NamedTuple

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.app_code import AppCode, StartMode
from evalhouse_core.errors import ConflictError, NotFinishedError, format_names
from evalhouse_core.phrases import format_count
from evalhouse_core.statuses import JobState
from evalhouse_procedures.ingestion.invocations.planned_calls import plan_calls
from evalhouse_procedures.ingestion.source_tables import Source
from evalhouse_procedures.storage.code_history import load_code
from evalhouse_procedures.storage.jobs import Job, log, select_live_jobs
from evalhouse_procedures.storage.promotions import IS_RELEASE
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.store import Store, fetch_together, now

_RESULTS = ("RECORDS", "SPANS", "SCORES", "RUN_METRICS", "REPLACED_SCORES", "REPLACED_METRICS")


class CallPlan(NamedTuple):
    """The job that is to make the calls, and how many earlier answers the run keeps."""

    job: Job
    reused: int


def plan_for_code(
    store: Store, run: StoredRun, source: Source, code: AppCode, mode: StartMode, trials: int | None, append: bool
) -> CallPlan:
    """Plan the calls, and store the code. A restart drops the run's results only once the source has been accepted."""
    if mode == "start":
        _check_code(store, run, load_code(store, run), code)
    if mode == "restart":
        _check_restart(store, run)
    job = plan_calls(store, run, source, trials, append)
    try:
        with lock_run(store, run):
            return CallPlan(job, _store_code(store, run, code, mode))
    except BaseException:
        job.close(JobState.FAILED)
        raise


def _check_restart(store: Store, run: StoredRun) -> None:
    """Refuse a run that is busy, or a release: later gates would hold their candidates against today's app."""
    jobs, releases = fetch_together(
        select_live_jobs(store).filter(run.rows).select("JOB_ID"),
        store.table("PROMOTIONS").filter(run.rows & IS_RELEASE).select("ALIAS"),
    )
    if releases:
        raise ConflictError(
            f"Run {run.run_name!r} is a release of {format_names(sorted({row['ALIAS'] for row in releases}))}, and a "
            "restart would drop its answers. Make a new run, and promote that."
        )
    if jobs:
        raise NotFinishedError(f"Run {run.run_name!r} is being worked on. Wait, or cancel it, and then restart it.")


def _store_code(store: Store, run: StoredRun, code: AppCode, mode: StartMode) -> int:
    """Make this the run's code, and return how many answers the run keeps. Call it under the write lock."""
    if mode == "restart":
        for name in _RESULTS:
            store.table(name).delete(run.rows)
    held, reused = load_code(store, run), int(_select_answers(store, run).count())
    if reused and held and held.fingerprint == code.fingerprint:
        return reused
    if mode == "start":
        _check_code(store, run, held, code)  # Another caller may have started it meanwhile.
    if reused:
        origin = "other code" if held else "code that was not stored"
        log(store, run, "WARN", f"The run was resumed with {format_count(reused, 'answer')} from {origin}.")
    elif held:
        store.table("APP_CODE").delete(run.rows)
    store.insert("APP_CODE", RUN_ID=run.run_id, STARTED_AT=now(), CODE=code.model_dump_json(), ANSWERS_KEPT=reused)
    return reused


def _select_answers(store: Store, run: StoredRun) -> DataFrame:
    return select_records(store, [run.run_id]).filter(F.col("ERROR").is_null())


def _check_code(store: Store, run: StoredRun, held: AppCode | None, code: AppCode) -> None:
    if held is None or held.fingerprint == code.fingerprint or not (answers := _select_answers(store, run).count()):
        return
    changed = sorted(name for name in held.parts | code.parts if held.parts.get(name) != code.parts.get(name))
    where = f" It differs in {format_names(changed, 8)}." if changed else ""
    raise ConflictError(
        f"Run {run.run_name!r} has {format_count(answers, 'answer')} from another app than this one.{where} "
        "Make a new run; or pass "
        "restart=True to drop them and call the app again, or resume=True to keep them. In SQL, call RESTART_RUN or "
        "RESUME_RUN, or pass either argument to RUN_AGENT."
    )
