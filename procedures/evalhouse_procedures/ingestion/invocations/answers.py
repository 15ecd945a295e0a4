"""What the apps that run in the warehouse share: storing their answers, and ending their job."""

from collections.abc import Callable, Mapping
from typing import Any

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.phrases import format_count
from evalhouse_core.record_fields import PLANNED_COLUMNS
from evalhouse_core.statuses import JobState, PartitionType
from evalhouse_procedures.ingestion.invocations.code_guard import CallPlan
from evalhouse_procedures.storage.jobs import log
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.record_writes import join_conversations, save_records, save_results
from evalhouse_procedures.storage.records import build_records
from evalhouse_procedures.storage.run_counts import count_runs
from evalhouse_procedures.storage.run_metrics import select_bindings
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.store import Store, now

MAX_FAILURES_IN_A_ROW = 20


def run_calls(store: Store, run: StoredRun, plan: CallPlan, app: str, call: Callable[[], int]) -> dict[str, Any]:
    """Run `call`, which returns how many records it stored. Then close the job, and return the run's counts."""
    try:
        added = call()
    except BaseException:
        plan.job.close(JobState.FAILED)
        raise
    plan.job.close()
    (progress,) = count_runs(store, [run])
    if progress.records(PartitionType.SESSION):
        refresh_levels(store, run, select_bindings(store, run.run_id).collect())
    if progress.errors:
        log(store, run, "WARN", f"{app} failed on {progress.errors} of {format_count(progress.records(), 'record')}.")
    counts = {"records_added": added, "reused": plan.reused, "records": progress.records(), "errors": progress.errors}
    return {"run_name": run.run_name, **counts}


def store_answers(store: Store, run: StoredRun, rows: DataFrame, outcome: Mapping[str, Column]) -> None:
    """Store planned rows as records, in place of earlier attempts. `outcome` is what the app gave for each."""
    planned = {name: F.col(name) for name in ("RECORD_ID", *PLANNED_COLUMNS)}
    built = build_records(store, run, {**planned, "STARTED_AT": F.lit(now()), **outcome}, rows)
    with store.scratch(built) as records, lock_run(store, run, select_bindings(store, run.run_id)) as (bound,):
        turns = join_conversations(store, run, records, with_stored=True) if run.may_have_turns else None
        save_results(store, run, None, turns, bound)
        save_records(store, run, records if turns is None else turns, replaces=True)
