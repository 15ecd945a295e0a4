"""Procedures that report runs' statuses and counts."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import types as T

from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs
from evalhouse_procedures.storage.runs import list_stored_runs, load_run
from evalhouse_procedures.storage.store import Store

_LISTING = T.StructType(
    [
        *(T.StructField(name, TEXT) for name in ("APP_NAME", "APP_VERSION", "RUN_NAME", "LABEL", "STATUS", "METRICS")),
        *(T.StructField(name, T.LongType()) for name in ("RECORDS", "ERRORS")),
        T.StructField("CREATED_AT", T.TimestampType(T.TimestampTimeZone.NTZ)),
    ]
)


def describe_run(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Return a run's metadata, its status, its counts of records, and each metric's counts of results."""
    store = Store(session, home)
    (progress,) = count_runs(store, [load_run(store, app_name, run_name)])
    return progress.run.metadata() | {
        "status": progress.status.value,
        "records": progress.records(),
        "errors": progress.errors,
        "pending": progress.pending,
        "metrics": progress.metrics(),
    }


def get_run_status(session: Session, app_name: str, run_name: str, home: str) -> str:
    """Return a run's status."""
    return str(describe_run(session, app_name, run_name, home)["status"])


def list_runs(session: Session, app_name: str | None, label: str | None, home: str) -> DataFrame:
    """List runs, oldest first: all of them, or those of an app or a label."""
    store = Store(session, home)
    rows = [_listed(progress) for progress in count_runs(store, list_stored_runs(store, app_name, label))]
    return store.literal_rows(rows, _LISTING).sort("CREATED_AT", "RUN_NAME")


def _listed(progress: RunCounts) -> list[object]:
    run = progress.run
    names = [
        run.app_name,
        run.app_version,
        run.run_name,
        run.config.label,
        progress.status.value,
        ", ".join(progress.metrics()),
    ]
    return [*names, progress.records(), progress.errors, run.created_at]
