"""COMPUTE_METRICS: check a request, then score what is missing, here or in a task."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import ForbiddenError, InvalidArgumentError, NotFoundError
from evalhouse_core.scoring_options import Ending, ScoringOptions
from evalhouse_core.statuses import JobKind, JobState
from evalhouse_core.validation import validate_model
from evalhouse_procedures.scoring.job_reports import JobReport
from evalhouse_procedures.scoring.judge_requests import find_judges
from evalhouse_procedures.scoring.judging import Judging, RequestPlan, load_prices_for_cap, plan_requests, probe_models
from evalhouse_procedures.scoring.resolution import resolve_metrics
from evalhouse_procedures.scoring.saving import compute_outcomes, save_results
from evalhouse_procedures.scoring.unscored import prepare_metrics, select_unscored
from evalhouse_procedures.scoring.usage import Price, sum_usage
from evalhouse_procedures.scoring.user_functions import call_user_function
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.jobs import Job, log, select_live_jobs
from evalhouse_procedures.storage.judge_replies import forget_replies
from evalhouse_procedures.storage.run_metrics import bind_metrics, find_unbound, make_binding
from evalhouse_procedures.storage.runs import StoredRun, find_runs, load_run, lock_run
from evalhouse_procedures.storage.store import Store, none_if_sql_null
from evalhouse_procedures.storage.tasks import create_task, drop_task, task_states
from evalhouse_udfs.metrics.definitions import Client, Code, Function, NamedMetric, load_definition

_TASK_PREFIX = "SCORING_"
_JOB_ID = re.compile("[0-9a-fA-F]{32}")


def compute_metrics(
    session: Session, app_name: str, run_name: str, metrics: Any, options: Any, home: str
) -> dict[str, Any]:
    """Score a run's records, and return each metric's counts of results and what the judges cost.

    `metrics` lists names of built-in or registered metrics, or definitions with a `name`. Only missing, failed and
    out-of-date results are computed, so repeating the call resumes it. `options` may hold `replace` (discard the
    results first; needed when a definition has changed), `max_credits`, `use_cache`, `sample` (a share of the
    cases), `batch_size`, and `wait` (FALSE hands the job to a task).
    """
    store = Store(session, home)
    chosen = validate_model(ScoringOptions, none_if_sql_null(options) or {})
    return score_run(store, load_run(store, app_name, run_name), none_if_sql_null(metrics), chosen)


def score_run(store: Store, run: StoredRun, specs: object, options: ScoringOptions) -> dict[str, Any]:
    """COMPUTE_METRICS for a run that is loaded already. Python callables are bound, and left to the client's job."""
    metrics = prepare_metrics(store, run, resolve_metrics(store, specs, run.config.llm_judge_name), options)
    local = [metric for metric in metrics if isinstance(metric.definition, Client)]
    if any(metric.definition.source is None for metric in local):
        raise InvalidArgumentError("A metric of the kind 'client' is computed from Python, with evalhouse.Metric.")
    prices = load_prices_for_cap(store, find_judges(metrics), options)
    report = JobReport(run, [metric for metric in metrics if metric not in local])
    if not report.metrics:
        _bind(store, run, metrics, options)
    elif options.wait:
        with plan_requests(store, run, metrics, options) as plan:
            probe_models(store, plan.called if plan else {}, options, prices)
            report.replaced = _bind(store, run, metrics, options)
            with _closing_job(Job.open(store, run, JobKind.SCORING), run) as job:
                _score_all(job, report, plan, options, prices)
    else:
        find_unbound(store, [make_binding(run, metric) for metric in metrics], options.replace)
        probe_models(store, find_judges(metrics), options, prices)
        _submit(store, run, report.metrics, options)
        report.ending = Ending.SUBMITTED
        if local:
            _bind(store, run, local, options)
    summary = report.summary(store)
    if local and report.ending != Ending.CANCELLED:
        summary["client_job_id"] = Job.open(store, run, JobKind.SCORING).job_id
    return summary


def run_scoring_job(session: Session, job_id: str, home: str) -> dict[str, Any]:
    """Do a job that COMPUTE_METRICS handed to a task, then drop the task. Only that task need call it."""
    store = Store(session, home)
    try:
        jobs = store.table("JOBS").filter((F.col("JOB_ID") == job_id) & F.col("REQUEST").is_not_null()).collect()
        runs = find_runs(store, F.col("RUN_ID") == jobs[0]["RUN_ID"]) if jobs else []
        if not runs or not Job(store, job_id).renew():
            return {"state": Ending.CANCELLED.value}
        with _closing_job(Job(store, job_id), runs[0]) as job:
            request = json.loads(jobs[0]["REQUEST"])
            metrics = [NamedMetric(name, scope, load_definition(text)) for name, scope, text in request["metrics"]]
            options, report = ScoringOptions(**request["options"]), JobReport(runs[0], metrics)
            report.replaced = _bind(store, runs[0], metrics, options)
            with plan_requests(store, runs[0], metrics, options) as plan:
                _score_all(job, report, plan, options, load_prices_for_cap(store, find_judges(metrics), options))
        return report.summary(store)
    finally:
        if _JOB_ID.fullmatch(job_id or ""):
            drop_task(store, _TASK_PREFIX + job_id.upper())


def _bind(store: Store, run: StoredRun, metrics: Sequence[NamedMetric], options: ScoringOptions) -> list[str]:
    with lock_run(store, run):
        return bind_metrics(store, [make_binding(run, metric) for metric in metrics], options.replace)


@contextmanager
def _closing_job(job: Job, run: StoredRun) -> Iterator[Job]:
    """Close the job however its work ends, and keep the cause of a failure."""
    try:
        yield job
    except NotFoundError:
        with job.store.locked():
            forget_replies(job.store)  # The run was purged while a batch's replies were on their way.
        raise
    except BaseException as error:
        job.close(JobState.FAILED)
        log(job.store, run, "ERROR", f"Scoring stopped: {str(error) or type(error).__name__:.2000}")
        raise
    job.close()


def _score_all(
    job: Job, report: JobReport, plan: RequestPlan | None, options: ScoringOptions, prices: dict[str, Price]
) -> None:
    """Score the free metrics first (built-in code in one statement, then each UDF), and then the judges."""
    store, run = job.store, report.run
    code = [metric for metric in report.metrics if isinstance(metric.definition, Code)]
    functions = [[metric] for metric in report.metrics if isinstance(metric.definition, Function)]
    # An upgraded built-in scores the older records again too, or a monitor would lose its history.
    upgraded = [] if options.replace or not options.since else [it for it in code if it.name in report.replaced]
    steps = [(upgraded, options.model_copy(update={"since": None}))]
    steps += [(group, options) for group in ([it for it in code if it not in upgraded], *functions)]
    for step, (group, chosen) in enumerate(step for step in steps if step[0]):
        if step and not job.renew():
            report.ending = Ending.CANCELLED
            return
        try:
            with compute_outcomes(store, _add_replies(store, run, group, chosen)) as results, lock_run(store, run):
                save_results(store, run, results)
        except SnowparkSQLException as error:
            report.errors |= dict.fromkeys((metric.name for metric in group), error.message)
    if plan:
        judging = Judging(job, run, plan, options, prices, report.errors)
        report.ending = judging.work()
        report.cache_hits = plan.cache_hits
        report.usage = sum_usage(store, judging.own) if plan.called else []


def _add_replies(store: Store, run: StoredRun, group: Sequence[NamedMetric], options: ScoringOptions) -> DataFrame:
    rows, definition = select_unscored(store, run, group, options), group[0].definition
    if isinstance(definition, Function):
        return call_user_function(store, definition, rows)
    return rows.select("*", F.lit(None).cast(TEXT).alias("REPLY"))


def _submit(store: Store, run: StoredRun, metrics: Sequence[NamedMetric], options: ScoringOptions) -> None:
    """Hand the job to a new task. One shared task would not do: Snowflake merges requests to run it."""
    _drop_dead_tasks(store)
    listed = [(name, scope, definition.as_json()) for name, scope, definition in metrics]
    job = Job.open(
        store, run, JobKind.SCORING, json.dumps({"metrics": listed, "options": options.model_dump(mode="json")})
    )
    task = _TASK_PREFIX + job.job_id.upper()
    try:
        create_task(store, task, "RUN_SCORING_JOB", [job.job_id])
        store.sql(f"EXECUTE TASK {store.name(task)}").collect()
    except SnowparkSQLException as error:
        job.close(JobState.FAILED)
        drop_task(store, task)
        raise ForbiddenError(
            f"The job could not be handed to a task: {error.message} "
            f"That takes CREATE TASK on {store.home} and EXECUTE TASK on the account. Without them, wait for the job."
        ) from None


def _drop_dead_tasks(store: Store) -> None:
    """Drop the tasks of jobs whose worker was killed. List tasks before jobs, or a new task could look dead."""
    names = task_states(store, _TASK_PREFIX)
    live = {row["JOB_ID"].upper() for row in select_live_jobs(store).select("JOB_ID").collect()} if names else set()
    for name in names:
        job_id = name.removeprefix(_TASK_PREFIX)
        if _JOB_ID.fullmatch(job_id) and job_id not in live:
            with suppress(SnowparkSQLException):  # It may be another role's.
                drop_task(store, name)
