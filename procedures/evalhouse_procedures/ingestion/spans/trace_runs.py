"""Runs that take traces and no dataset, and COPY_TRACES, which makes one over another run's traces."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, NotFinishedError
from evalhouse_core.names import DEFAULT_APP_VERSION
from evalhouse_core.run_config import RunConfig
from evalhouse_core.statuses import Mode
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun, find_run_to_fill, insert_run, load_run, lock_run, new_run
from evalhouse_procedures.storage.store import Store


def new_trace_run(
    store: Store, app_name: str, run_name: str, app_version: str, origin: str = "traces", **settings: Any
) -> StoredRun:
    """A run for traces, not stored yet."""
    config = RunConfig(run_name=run_name, dataset_name=origin, dataset_spec={}, mode=Mode.LOG_INGESTION, **settings)
    return new_run(store, app_name, app_version, config)


def find_trace_run(store: Store, app_name: str, run_name: str, app_version: str | None) -> StoredRun | None:
    """The run of that name, if there is one. It is refused if it has a dataset, or is another version's."""
    if run := find_run_to_fill(store, app_name, run_name):
        if run.config.dataset_spec:
            raise ConflictError(
                f"Run {run_name!r} has a dataset, so traces cannot be added to it. Choose another name."
            )
        if app_version not in (None, run.app_version):
            raise ConflictError(
                f"Run {run_name!r} belongs to version {run.app_version!r}, not {app_version!r}. Choose another name."
            )
    return run


def open_trace_run(store: Store, app_name: str, run_name: str, app_version: str | None) -> StoredRun:
    """The run of that name, made if it does not exist."""
    with store.locked():
        if (run := find_trace_run(store, app_name, run_name, app_version)) is None:
            run = new_trace_run(store, app_name, run_name, app_version or DEFAULT_APP_VERSION)
            insert_run(store, run)
    return run


def copy_traces(
    session: Session, app_name: str, source_run: str, run_name: str, llm_judge_name: str | None, home: str
) -> dict[str, Any]:
    """Make a run over the records and spans of `source_run`, with no scores, to try another judge or rubric.

    The two runs then compare occurrence by occurrence. Repeating the call brings over what the source has gained.
    """
    store = Store(session, home)
    source = load_run(store, app_name, source_run)
    origin = f"run {source.run_id}"
    judge = llm_judge_name or source.config.llm_judge_name
    run = new_trace_run(
        store,
        app_name,
        run_name,
        source.app_version,
        origin,
        llm_judge_name=judge,
        label=source.config.label,
        params=source.config.params,
    )
    records = select_records(store, [source.run_id])
    with lock_run(store, source):
        if not (count := int(records.count())):
            raise NotFinishedError(f"Run {source_run!r} has no records to copy yet.")
        if existing := find_run_to_fill(store, app_name, run_name):
            run = existing
            if run.config.dataset_name != origin or llm_judge_name not in (None, run.config.llm_judge_name):
                raise ConflictError(
                    f"App {app_name!r} already has a run {run_name!r}, over other traces or with another judge. "
                    "Choose another name."
                )
        else:
            insert_run(store, run)
        _copy(store, "RECORDS", records, run)
        _copy(store, "SPANS", store.table("SPANS").filter(source.rows), run)
    if existing:
        refresh_levels(store, run, store.table("RUN_METRICS").filter(run.rows).collect())
    return {"run_name": run_name, "records": count}


def _copy(store: Store, table: str, rows: DataFrame, run: StoredRun) -> None:
    store.table(table).delete(run.rows)
    store.append(table, rows.with_column("RUN_ID", F.lit(run.run_id)))
