"""The calls that a run is to make: one for each row of its dataset and each trial."""

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError
from evalhouse_core.record_fields import CASE_COLUMNS, PLANNED_COLUMNS
from evalhouse_core.run_config import check_calls_app
from evalhouse_core.statuses import JobKind, PartitionType
from evalhouse_procedures.ingestion.source_tables import Source, find_new_rows
from evalhouse_procedures.storage.cases import turn_order
from evalhouse_procedures.storage.expressions import COUNT, TEXT, digest, make_schema, project
from evalhouse_procedures.storage.jobs import Job, stop_jobs
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.store import Store

CALL_ORDER = (F.col("TRIAL"), F.col("SESSION_ID"), *turn_order(timed=False))


def plan_calls(store: Store, run: StoredRun, source: Source, trials: int | None, append: bool) -> Job:
    """Add the calls that the plan lacks, and open the job that makes them. An earlier caller's job is stopped."""
    check_calls_app(run.config)
    with lock_run(store, run):
        planned = select_planned(store, run)
        trials = _count_trials(planned, run, trials)
        if run.config.source_type == "DATASET":
            wanted = _repeat_rows(store, source.rows, trials)
            _drop_calls(store, run, _subtract(planned, wanted))
            store.append("PLANNED_RECORDS", _subtract(wanted, planned))
        else:
            rows, _, added = find_new_rows(planned.filter(F.col("TRIAL") == 1), run, source, append)
            if added:
                store.append("PLANNED_RECORDS", _repeat_rows(store, rows, 1))
            if trials > 1:
                store.append("PLANNED_RECORDS", _subtract(_build_later_trials(store, planned, trials), planned))
        stop_jobs(store, run.rows & (F.col("KIND") == JobKind.INVOCATION.value))
        return Job.open(store, run, JobKind.INVOCATION)


def build_revised_plan(store: Store, run: StoredRun, rows: DataFrame) -> DataFrame | None:
    """The calls for another version of the run's dataset, with the trials that it has; None if it was never started."""
    trials = _count_held_trials(select_planned(store, run))
    return _repeat_rows(store, rows, trials) if trials else None


def revise_plan(store: Store, run: StoredRun, wanted: DataFrame) -> int:
    """Store a revised plan, and return how many calls of retired cases were dropped. Call it under the write lock.

    A reworded case keeps its record beside the new call, until `plan_calls` drops it.
    """
    stop_jobs(store, run.rows)  # What a killed caller has left may be for calls that are dropped here.
    retired = _drop_calls(store, run, _subtract(select_planned(store, run), wanted, "CASE_ID"))
    made, record_id = select_records(store, [run.run_id]).select("RECORD_ID"), F.col("RECORD_ID")
    replaced = record_id.isin(wanted.select("RECORD_ID")) | ~record_id.isin(made)
    store.table("PLANNED_RECORDS").delete(run.rows & replaced)
    store.append("PLANNED_RECORDS", wanted)
    return retired


def _subtract(calls: DataFrame, others: DataFrame, key: str = "RECORD_ID") -> DataFrame:
    return calls.filter(~F.col(key).isin(others.select(key)))


def _drop_calls(store: Store, run: StoredRun, calls: DataFrame) -> int:
    """Delete planned calls with all that they stored, and return their count."""
    if count := int(calls.count()):
        ids, level = calls.select("RECORD_ID"), F.col("PARTITION_TYPE")
        spans = (level == PartitionType.SPAN.value) & F.col("BATCH_ID").isin(ids)
        sessions = (level == PartitionType.SESSION.value) & F.col("SESSION_ID").isin(calls.select("SESSION_ID"))
        store.table("RECORDS").delete(run.rows & (F.col("RECORD_ID").isin(ids) | spans | sessions))
        for name in ("SCORES", "REPLACED_SCORES", "SPANS", "PLANNED_RECORDS"):
            store.table(name).delete(run.rows & F.col("RECORD_ID").isin(ids))
    return count


def select_planned(store: Store, run: StoredRun) -> DataFrame:
    """The run's plan."""
    return store.table("PLANNED_RECORDS").filter(run.rows)


def select_remaining(store: Store, run: StoredRun) -> DataFrame:
    """The calls that have not succeeded. TRIED is NULL for those that were never made."""
    made = select_records(store, [run.run_id]).select("RECORD_ID", F.lit(True).alias("TRIED"), "ERROR")
    calls: DataFrame = select_planned(store, run).join(made, "RECORD_ID", "left")
    return calls.filter(F.col("TRIED").is_null() | F.col("ERROR").is_not_null()).drop("ERROR")


def join_planned(store: Store, run: StoredRun, records: DataFrame) -> DataFrame:
    """Complete records that were derived from spans with what the dataset says of them."""
    theirs = select_planned(store, run).select(
        "RECORD_ID", *(F.col(name).alias(f"PLANNED_{name}") for name in PLANNED_COLUMNS)
    )
    present = records.columns
    columns = {name: F.col(name) for name in present}
    for name in PLANNED_COLUMNS:
        sources = [F.col(f"PLANNED_{name}"), *([F.col(name)] if name in present else [])]
        ordered = sources if name in CASE_COLUMNS else sources[::-1]
        columns[name] = F.coalesce(*ordered) if len(ordered) > 1 else ordered[0]
    return project(records.join(theirs, "RECORD_ID", "left"), [], columns)


def _count_held_trials(planned: DataFrame) -> int:
    return int(planned.agg(F.max("TRIAL").alias("TRIALS")).collect()[0][0] or 0)


def _count_trials(planned: DataFrame, run: StoredRun, asked: int | None) -> int:
    held = _count_held_trials(planned)
    if asked is None:
        return max(held, run.config.trials)
    if asked < held:
        raise ConflictError(f"Run {run.run_name!r} has {held} trials a case, not {asked}. For fewer, make a new run.")
    return asked


def _repeat_rows(store: Store, rows: DataFrame, trials: int) -> DataFrame:
    """Rows of PLANNED_RECORDS for a source's rows, one for each trial."""
    first = rows.select("RUN_ID", "RECORD_ID", F.lit(1).alias("TRIAL"), *PLANNED_COLUMNS)
    return first if trials == 1 else first.union_all(_build_later_trials(store, first, trials))


def _build_later_trials(store: Store, planned: DataFrame, trials: int) -> DataFrame:
    """Copy each planned row for trials 2 and up. Each trial of a conversation gets its own SESSION_ID."""
    numbers = store.literal_rows([[trial] for trial in range(2, trials + 1)], make_schema({"trial": COUNT}))
    first = planned.filter(F.col("TRIAL") == 1).select("RUN_ID", "RECORD_ID", *PLANNED_COLUMNS)
    columns = {name: F.col(name) for name in ("RUN_ID", "RECORD_ID", "TRIAL", *PLANNED_COLUMNS)} | {
        "RECORD_ID": digest([F.col("RECORD_ID"), F.col("TRIAL")]),
        "SESSION_ID": F.concat(F.col("SESSION_ID"), F.lit("#"), F.col("TRIAL").cast(TEXT)),
    }
    return project(first.cross_join(numbers), [], columns)
