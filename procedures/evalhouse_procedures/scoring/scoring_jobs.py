"""COMPUTE_METRICS: check a request, then score what is missing, here or in a task."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import ConflictError, ForbiddenError, InvalidArgumentError, NotFoundError
from evalhouse_core.inline_rows import MAX_INLINE_ROWS
from evalhouse_core.scoring_options import Ending, ScoringOptions
from evalhouse_core.statuses import JobKind, JobState
from evalhouse_procedures.scoring.job_reports import JobReport
from evalhouse_procedures.scoring.judge_checks import load_prices_for_cap, name_request, probe_models
from evalhouse_procedures.scoring.judge_requests import find_judges
from evalhouse_procedures.scoring.judging import Judging
from evalhouse_procedures.scoring.request_plans import RequestPlan, plan_requests
from evalhouse_procedures.scoring.resolution import resolve_metrics
from evalhouse_procedures.scoring.saving import compute_outcomes, fetch_outcomes, save_outcomes
from evalhouse_procedures.scoring.unscored import Prepared, prepare_metrics, select_unscored
from evalhouse_procedures.scoring.usage import Price
from evalhouse_procedures.scoring.user_functions import FailureSearch, call_user_function, inspect_function
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.jobs import Job, log, resume, select_live_jobs
from evalhouse_procedures.storage.judge_replies import forget_replies
from evalhouse_procedures.storage.run_metrics import (
    bind_metrics,
    find_unbound,
    make_binding,
    note_results,
    select_bindings,
)
from evalhouse_procedures.storage.runs import StoredRun, find_runs, load_run, lock_run
from evalhouse_procedures.storage.settings import select_judge_server
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store, none_if_sql_null
from evalhouse_procedures.storage.tasks import create_task, drop_task, task_states
from evalhouse_udfs.metrics.definitions import Client, Code, Definition, Function, NamedMetric, load_definition

_TASK_PREFIX = "SCORING_"
_JOB_ID = re.compile("[0-9a-fA-F]{32}")


def compute_metrics(
    session: Session, app_name: str, run_name: str, metrics: Any, options: Any, home: str
) -> dict[str, Any]:
    """Score a run's records, and return each metric's counts of results and what the judges cost.

    `metrics` lists names of built-in or registered metrics, or definitions with a `name`. Only missing, failed and
    out-of-date results are computed, so repeating the call resumes it. `options` may hold `replace` (set the
    results aside first; needed when a definition has changed), `max_credits`, `use_cache`, `sample` (a share of the
    cases), `must_pass` (the metadata column that marks cases to score first, whatever the sample), `batch_size`, and
    `wait` (FALSE hands the job to a task).
    """
    store = Store(session, home)
    chosen = parse_object(ScoringOptions, options)
    return score_run(store, load_run(store, app_name, run_name), none_if_sql_null(metrics), chosen)


def score_run(store: Store, run: StoredRun, specs: object, options: ScoringOptions) -> dict[str, Any]:
    """COMPUTE_METRICS for a run that is loaded already."""
    prepared = prepare_metrics(store, run, resolve_metrics(store, specs, run.config.llm_judge_name), options)
    summary = score_prepared(store, run, prepared, options).summary(store)
    return summary | open_client_job(store, run, prepared.metrics, options, summary["state"])


def score_prepared(
    store: Store, run: StoredRun, prepared: Prepared, options: ScoringOptions, call_id: str | None = None
) -> JobReport:
    """Score with metrics that were checked against the run. Python callables are bound, and left to the client's job.

    `call_id` names a call that scores several runs.
    """
    metrics, is_named, options = prepared.metrics, options.request_id is not None, name_request(options)
    local = [metric for metric in metrics if isinstance(metric.definition, Client)]
    if any(metric.definition.source is None for metric in local):
        raise InvalidArgumentError("A metric of the kind 'client' is computed from Python, with evalhouse.Metric.")
    prices = load_prices_for_cap(store, find_judges(metrics), options)
    report = JobReport(run, [metric for metric in metrics if metric not in local], call_id=call_id)
    report.batch_size = prepared.batch_size
    if not report.metrics:
        _bind(store, report, metrics, options)
    elif options.wait:
        if _score_at_once(store, report, prepared, options):
            return report
        with plan_requests(store, run, metrics, options) as plan:
            probe_models(store, plan.called if plan and not prepared.is_probed else {}, options, prices, run)
            with _lock_and_bind(store, report, metrics, options):
                job = Job.open(store, run, JobKind.SCORING)
            with closing_job(job, run):
                _score_all(job, report, plan, options, prices)
    else:
        request = _write_request(report.metrics, options)
        if not (is_named and _find_job(store.table("JOBS"), run, request)):
            find_unbound(store, [make_binding(run, metric) for metric in metrics], options.replace)
            probe_models(store, find_judges(metrics), options, prices, run)
            _submit(store, run, request, once=is_named)
            if local:
                _bind(store, report, local, options)
        report.ending = Ending.SUBMITTED
    return report


def open_client_job(
    store: Store, run: StoredRun, metrics: Sequence[NamedMetric], options: ScoringOptions, ending: str
) -> dict[str, str]:
    """The `client_job_id` under which a client is to compute its callables, if any. A call sent again gets the same."""
    if ending == Ending.CANCELLED or not any(isinstance(metric.definition, Client) for metric in metrics):
        return {}
    request = options.request_id and json.dumps({"client": options.request_id})
    job_id = request and _find_job(select_live_jobs(store), run, request)
    return {"client_job_id": job_id or Job.open(store, run, JobKind.SCORING, request).job_id}


def run_scoring_job(session: Session, job_id: str, home: str) -> dict[str, Any]:
    """Do a job that COMPUTE_METRICS handed to a task, then drop the task. Only that task need call it."""
    store = Store(session, home)
    try:
        jobs = store.table("JOBS").filter((F.col("JOB_ID") == job_id) & F.col("REQUEST").is_not_null()).collect()
        runs = find_runs(store, F.col("RUN_ID") == jobs[0]["RUN_ID"]) if jobs else []
        if not runs or not Job(store, job_id).renew():
            return {"state": Ending.CANCELLED.value}
        with closing_job(Job(store, job_id), runs[0]) as job:
            request = json.loads(jobs[0]["REQUEST"])
            metrics = [NamedMetric(name, scope, load_definition(text)) for name, scope, text in request["metrics"]]
            options, report = ScoringOptions(**request["options"]), JobReport(runs[0], metrics)
            _check_functions(store, metrics)
            _bind(store, report, metrics, options)
            with plan_requests(store, runs[0], metrics, options) as plan:
                _score_all(job, report, plan, options, load_prices_for_cap(store, find_judges(metrics), options))
        return report.summary(store)
    finally:
        if _JOB_ID.fullmatch(job_id or ""):
            drop_task(store, _TASK_PREFIX + job_id.upper())


def _score_at_once(store: Store, report: JobReport, prepared: Prepared, options: ScoringOptions) -> bool:
    """Score a few records with built-in code, and store the metrics with their results in one transaction.

    One transaction needs no job. Returns False, having stored nothing, if the work does need one.
    """
    is_code = all(isinstance(it.definition, Code) and it.definition.identified for it in report.metrics)
    if not is_code or options.since or prepared.records * len(report.metrics) > MAX_INLINE_ROWS:
        return False
    try:
        results = fetch_outcomes(store, _add_no_reply(select_unscored(store, report.run, report.metrics, options)))
    except SnowparkSQLException as error:
        read_failure(error)
        return False
    if results is None:
        return False
    with _lock_and_bind(store, report, prepared.metrics, options):
        resume(store, report.run)
        save_outcomes(store, report.run, results)
    return True


def _add_no_reply(rows: DataFrame) -> DataFrame:
    return rows.select("*", F.lit(None).cast(TEXT).alias("REPLY"))


@contextmanager
def _lock_and_bind(
    store: Store, report: JobReport, metrics: Sequence[NamedMetric], options: ScoringOptions
) -> Iterator[None]:
    rows = [make_binding(report.run, metric, report.call_id) for metric in metrics]
    judged = [row for row in rows if row["KIND"] == "judge"]
    queries = [select_bindings(store, report.run.run_id), *([select_judge_server(store)] if judged else [])]
    with lock_run(store, report.run, *queries) as (bound, *settings):
        for row in judged:
            row["JUDGE_SERVER"] = next((setting["VALUE"] for setting in settings[0]), None)
        report.replaced = bind_metrics(store, rows, options.replace, bound)
        yield


def _bind(store: Store, report: JobReport, metrics: Sequence[NamedMetric], options: ScoringOptions) -> None:
    with _lock_and_bind(store, report, metrics, options):
        pass


@contextmanager
def closing_job(job: Job, run: StoredRun) -> Iterator[Job]:
    """Close the job however its work ends, and keep the cause of a failure."""
    try:
        yield job
    except NotFoundError:
        with job.store.locked():
            forget_replies(job.store)  # The run was purged while a batch's replies were on their way.
        job.close(JobState.FAILED)  # It may be the other run of a pair that is gone.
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
    run = report.run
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
            _score_group(job, report, group, chosen)
        except SnowparkSQLException as error:
            report.errors |= dict.fromkeys((metric.name for metric in group), read_failure(error))
    if plan:
        judging = Judging(job, run, plan, options, prices, report.errors, batch_size=report.batch_size)
        report.ending = judging.work(is_lease_new=options.wait and len(plan.judges) == len(report.metrics))
        report.cache_hits, report.called, report.batch_size = plan.cache_hits, list(plan.called), judging.batch_size
        report.paid_for = judging.own & run.rows if plan.called else None


def _score_group(job: Job, report: JobReport, group: Sequence[NamedMetric], options: ScoringOptions) -> None:
    """Score built-in code metrics, or one UDF. If the UDF raises, find the records on which it does."""
    store, (name, _, definition) = job.store, group[0]
    rows = select_unscored(store, report.run, group, options)
    if not isinstance(definition, Function):
        _save(store, report, _add_no_reply(rows), definition)
        return
    try:
        _save(store, report, call_user_function(store, definition, rows), definition)
    except SnowparkSQLException as error:
        read_failure(error)
        search = FailureSearch(job, definition)
        with search.call(rows) as answered:
            _save(store, report, answered, definition)
        if search.stopped:
            report.errors[name] = search.stopped
            report.ending = report.ending if job.renew() else Ending.CANCELLED


def _save(store: Store, report: JobReport, rows: DataFrame, definition: Definition) -> None:
    with compute_outcomes(store, rows) as results, lock_run(store, report.run):
        save_outcomes(store, report.run, results)
        if not definition.identified:
            note_results(store, report.run, results, report.call_id)


def _check_functions(store: Store, metrics: Sequence[NamedMetric]) -> None:
    """Refuse a UDF that was redefined while its job waited: its results would carry the old version."""
    for name, _, definition in metrics:
        if isinstance(definition, Function) and inspect_function(store, definition) != definition:
            raise ConflictError(f"The function of metric {name!r} has changed since the job was submitted.")


def _write_request(metrics: Sequence[NamedMetric], options: ScoringOptions) -> str:
    listed = [(name, scope, definition.as_json()) for name, scope, definition in metrics]
    return json.dumps({"metrics": listed, "options": options.model_dump(mode="json")})


def _find_job(jobs: DataFrame, run: StoredRun, request: str) -> str | None:
    """The id of the run's job for this very request, which a client sends again when the answer was lost."""
    found = jobs.filter(run.rows & (F.col("REQUEST") == request)).select("JOB_ID").collect()
    return found[0][0] if found else None


def _submit(store: Store, run: StoredRun, request: str, once: bool) -> None:
    """Hand the job to a new task. One shared task would not do: Snowflake merges requests to run it."""
    _drop_dead_tasks(store)
    with lock_run(store, run):
        if once and _find_job(store.table("JOBS"), run, request):  # The first call was still at work.
            return
        job = Job.open(store, run, JobKind.SCORING, request)
    task = _TASK_PREFIX + job.job_id.upper()
    try:
        create_task(store, task, "RUN_SCORING_JOB", [job.job_id])
        store.sql(f"EXECUTE TASK {store.name(task)}").collect()
    except SnowparkSQLException as error:
        job.close(JobState.FAILED)
        store.table("JOBS").update({"REQUEST": F.lit(None)}, F.col("JOB_ID") == job.job_id)  # It may be sent again.
        drop_task(store, task)
        raise ForbiddenError(
            f"The job could not be handed to a task: {read_failure(error)} "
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
