"""The warehouse's half of scoring by a Python callable: it hands out the arguments, and takes in the results."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.names import check_identifier
from evalhouse_core.scoring_options import Ending, ScoringOptions
from evalhouse_core.validation import validate_model
from evalhouse_procedures.scoring.job_reports import JobReport
from evalhouse_procedures.scoring.resolution import resolve_metrics
from evalhouse_procedures.scoring.saving import RESULT_COLUMNS, save_outcomes
from evalhouse_procedures.scoring.unscored import RESULT_KEY, select_unscored
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.jobs import Job
from evalhouse_procedures.storage.run_metrics import note_results, select_shared_calls
from evalhouse_procedures.storage.runs import load_run, lock_run
from evalhouse_procedures.storage.store import Store, none_if_sql_null


def get_unscored(session: Session, app_name: str, run_name: str, metrics: Any, options: Any, home: str) -> DataFrame:
    """Return what a Python client needs to compute its metrics: the selected values of each record that lacks one."""
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    asked = resolve_metrics(store, none_if_sql_null(metrics), run.config.llm_judge_name)
    return select_unscored(store, run, asked, parse_object(ScoringOptions, options)).select(*RESULT_KEY, "SELECTED")


def save_scores(
    session: Session,
    app_name: str,
    run_name: str,
    job_id: str,
    results_table: str | None,
    finished: Any,
    call_id: str | None,
    results_rows: Any,
    home: str,
) -> dict[str, Any]:
    """Store a batch of a Python client's results, and say whether its job should go on.

    With the last batch, `finished` lists the job's metrics: the job is closed, and their counts are returned.
    `call_id` is what SCORE_RUNS returned, if that opened the job. A small batch comes as `results_rows`.
    """
    store = Store(session, home)
    run, job = load_run(store, app_name, run_name), Job(store, job_id)
    sent = none_if_sql_null(results_rows)
    if results_table is not None or sent is not None:
        table = (
            session.table(check_identifier(results_table, "results_table"))
            if results_table is not None
            else store.inline_rows(validate_model(InlineRows, sent))
        )
        results = table.select([F.col(name).cast(kind).alias(name) for name, kind in RESULT_COLUMNS.items()])
        with lock_run(store, run, select_shared_calls(store, run)) as (calls,):
            save_outcomes(store, run, results)
            if any(row["CALL_ID"] != call_id for row in calls):
                note_results(store, run, results, call_id)
    if none_if_sql_null(finished) is None:
        return {"go_on": job.renew()}
    job.close()
    ending = Ending.CANCELLED if run.cancelled else Ending.FINISHED
    return JobReport(run, resolve_metrics(store, finished, None), ending, call_id=call_id).summary(store)
