"""START_RUN: store a source's rows as records, all or none."""

from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.statuses import Mode
from evalhouse_procedures.ingestion.invocations.sql_app import start_invocation
from evalhouse_procedures.ingestion.logs import _scores
from evalhouse_procedures.ingestion.source_tables import find_new_rows, read_source, score_names
from evalhouse_procedures.storage.expressions import union
from evalhouse_procedures.storage.jobs import resume
from evalhouse_procedures.storage.records import COLUMNS, select_records
from evalhouse_procedures.storage.run_metrics import bind_metrics, imported_metrics
from evalhouse_procedures.storage.runs import load_run, lock_run
from evalhouse_procedures.storage.store import Store


def start_run(
    session: Session,
    app_name: str,
    run_name: str,
    source_table: str | None,
    append: bool | None,
    app_function: str | None,
    home: str,
) -> dict[str, Any]:
    """Store a run's records, and return how many were added. They can be read when the call returns.

    The rows come from the run's dataset, or from `source_table`. Repeating the call adds nothing, and a source that
    has grown adds its new rows. Any other source is refused, unless `append` is TRUE: then all its rows are added.
    For an `APP_INVOCATION` run, `app_function` names a SQL function that is applied to each row as the app.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    if run.config.mode is Mode.APP_INVOCATION:
        with read_source(store, run, source_table) as source:
            return start_invocation(store, run, source, app_function, bool(append))
    if app_function is not None:
        raise InvalidArgumentError(f"Run {run_name!r} ingests logs, so it calls no app: leave out app_function.")

    names = score_names(run)
    metrics = imported_metrics(store, run, names) if names else []
    ranges = {metric["METRIC"]: (metric["MIN_SCORE"], metric["MAX_SCORE"]) for metric in metrics}
    with read_source(store, run, source_table, ranges) as source, lock_run(store, run):
        resume(store, run)
        rows, held, added = find_new_rows(select_records(store, [run.run_id]), run, source, bool(append))
        if added:
            if metrics:
                bind_metrics(store, metrics)
                store.append("SCORES", union([_scores(rows, source, metric) for metric in metrics]))
            store.append("RECORDS", rows.select(list(COLUMNS)))
    return {"run_name": run_name, "records_added": added, "records": held + added}
