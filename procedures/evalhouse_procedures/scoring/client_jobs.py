"""The warehouse's half of scoring by a Python callable: it hands out the arguments, and takes in the results."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_procedures.jobs import Job
from evalhouse_procedures.records import TEXT
from evalhouse_procedures.runs import load_run, writing
from evalhouse_procedures.scoring.definitions import resolve
from evalhouse_procedures.scoring.reports import Report
from evalhouse_procedures.scoring.results import OUTCOME_COLUMNS, save
from evalhouse_procedures.scoring.targets import RESULT_KEY, unscored
from evalhouse_procedures.store import Store, given
from evalhouse_udfs.metrics.options import Ending, ScoringOptions
from evalhouse_udfs.names import checked_identifier
from evalhouse_udfs.validation import validated


def get_unscored(session: Session, app_name: str, run_name: str, metrics: Any, options: Any, home: str) -> DataFrame:
    """Return what a Python client needs to compute its metrics: the selected values of each record that lacks one."""
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    asked = resolve(store, given(metrics), run.config.llm_judge_name)
    return unscored(store, run, asked, validated(ScoringOptions, given(options) or {})).select(*RESULT_KEY, "SELECTED")


def save_scores(
    session: Session, app_name: str, run_name: str, job_id: str, results_table: str | None, finished: Any, home: str
) -> dict[str, Any]:
    """Store a batch of a Python client's results, and say whether its job should go on.

    With the last batch, `finished` lists the job's metrics: the job is closed, and their counts are returned.
    """
    store = Store(session, home)
    run, job = load_run(store, app_name, run_name), Job(store, job_id)
    if results_table is not None:
        table = session.table(checked_identifier(results_table, "results_table"))
        columns = dict.fromkeys(RESULT_KEY, TEXT) | OUTCOME_COLUMNS
        with writing(store, run):
            save(store, run, table.select([F.col(name).cast(kind).alias(name) for name, kind in columns.items()]))
    if given(finished) is None:
        return {"go_on": job.renew()}
    job.close()
    ending = Ending.CANCELLED if run.cancelled else Ending.FINISHED
    return Report(run, resolve(store, finished, None), ending).summary(store)
