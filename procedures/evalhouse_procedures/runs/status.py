"""Procedures that report runs' statuses, counts and logs."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import JobState
from evalhouse_procedures.storage.code_history import describe_code
from evalhouse_procedures.storage.expressions import COUNT, TEXT, TIME, make_schema, union
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs
from evalhouse_procedures.storage.runs import list_stored_runs, load_run
from evalhouse_procedures.storage.store import Store, now

_LISTING = make_schema(
    {"app_name app_version run_name label status metrics": TEXT, "records errors": COUNT, "created_at": TIME}
)


def describe_run(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Return a run's metadata, its status, its counts of records and of each metric's results, and its app's code."""
    store = Store(session, home)
    (progress,) = count_runs(store, [load_run(store, app_name, run_name)])
    return progress.run.metadata() | {
        "status": progress.status.value,
        "records": progress.records(),
        "errors": progress.errors,
        "pending": progress.pending,
        "metrics": progress.metrics(),
        "code": describe_code(store, progress.run),
    }


def get_run_status(session: Session, app_name: str, run_name: str, home: str) -> str:
    """Return a run's status."""
    store = Store(session, home)
    return count_runs(store, [load_run(store, app_name, run_name)])[0].status.value


def list_runs(session: Session, app_name: str | None, label: str | None, home: str) -> DataFrame:
    """List runs, oldest first: all of them, or those of an app or a label."""
    store = Store(session, home)
    rows = [_to_row(progress) for progress in count_runs(store, list_stored_runs(store, app_name, label))]
    return store.literal_rows(rows, _LISTING).sort("CREATED_AT", "RUN_NAME")


def _to_row(progress: RunCounts) -> list[object]:
    run = progress.run
    names = [run.app_name, run.app_version, run.run_name, run.config.label]
    state = [progress.status.value, ", ".join(progress.metrics())]
    return [*names, *state, progress.records(), progress.errors, run.created_at]


def get_run_logs(session: Session, app_name: str, run_name: str, home: str) -> DataFrame:
    """Return a run's warnings and errors, oldest first, with one for each job whose worker died."""
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    logs = store.table("LOGS").filter(run.rows).select("LOGGED_AT", "SEVERITY", "MESSAGE")
    expired = (F.col("STATE") == JobState.RUNNING.value) & (F.col("LEASE_UNTIL") <= F.lit(now()))
    message = F.concat(F.lit("The worker of the "), F.col("KIND"), F.lit(" job died. Repeat the call to resume it."))
    dead = store.table("JOBS").filter(run.rows & expired)
    deaths = dead.select("LEASE_UNTIL", F.lit("ERROR").alias("SEVERITY"), message.alias("MESSAGE"))
    return union([logs, deaths]).sort("LOGGED_AT")
