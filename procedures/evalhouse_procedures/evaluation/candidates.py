"""Make the run that EVALUATE judges, and fill it with answers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from evalhouse_core.default_columns import infer_dataset_spec
from evalhouse_core.errors import InvalidArgumentError, InvalidDataError, NotFoundError, format_names
from evalhouse_core.evaluation_request import EvaluationSource, make_run_name
from evalhouse_core.names import check_identifier, split_pinned_runs
from evalhouse_core.run_config import RunConfig, check_calls_app
from evalhouse_core.statuses import Mode
from evalhouse_procedures.ingestion.invocations.cortex_agent import run_agent
from evalhouse_procedures.ingestion.logs import ingest_logs
from evalhouse_procedures.ingestion.source_cells import column_types
from evalhouse_procedures.ingestion.start import start_run, warn_of_unordered_turns
from evalhouse_procedures.runs.deletion import remove_run
from evalhouse_procedures.runs.lifecycle import make_run
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store


def open_candidate(
    store: Store, app_name: str, app_version: str, source: EvaluationSource, options: Mapping[str, Any]
) -> tuple[StoredRun, bool]:
    """The run to evaluate, and whether this call made it."""
    if source.run is None:
        config = _build_config(store, source, options)
        return make_run(store, split_pinned_runs(app_name)[0], app_version, config, is_fresh="run_name" not in options)
    if options:
        raise InvalidArgumentError(f"Run {source.run!r} is made already, so leave out {format_names(options)}.")
    return load_run(store, app_name, source.run), False


def _build_config(store: Store, source: EvaluationSource, options: Mapping[str, Any]) -> RunConfig:
    """The run's configuration. `options` are those of its fields that do not follow from the source."""
    fields: dict[str, Any] = {"mode": Mode.APP_INVOCATION}
    if not source.calls_app:
        fields = {"mode": Mode.LOG_INGESTION, "expected_from": source.dataset}
    if source.dataset_spec is not None:
        fields |= {"source_type": "DATAFRAME", "dataset_name": "rows", "dataset_spec": source.dataset_spec}
    elif source.table is not None:
        columns = list(column_types(store.session.table(check_identifier(source.table, "table")), source.table))
        spec = infer_dataset_spec(columns, source.columns, has_results=not source.calls_app)
        fields |= {"source_type": "TABLE", "dataset_name": source.table, "dataset_spec": spec}
    else:
        fields |= {"source_type": "DATASET", "dataset_name": source.dataset}
    config = RunConfig(**{"run_name": make_run_name(), **options, **fields})
    if source.calls_app and config.source_type != "DATASET":
        check_calls_app(config)
    if not source.calls_app and config.trials > 1:
        raise InvalidArgumentError("trials repeats calls of the app. In logs, rows with the same input are trials.")
    return config


@contextmanager
def discard_if_refused(store: Store, run: StoredRun, is_new: bool) -> Iterator[None]:
    """Delete a new run if the block refuses the request before the run has any answers."""
    try:
        yield
    except (InvalidArgumentError, InvalidDataError, NotFoundError):
        if is_new and not select_records(store, [run.run_id]).count():
            with store.locked():
                remove_run(store, run.app_name, run.run_name, False)
        raise


def fill_run(store: Store, run: StoredRun, source: EvaluationSource) -> list[str]:
    """Ingest the logs or call the app, unless that is done or is the client's to do. Returns the warnings."""
    names, session = (run.app_name, run.run_name), store.session
    if source.run is not None or source.client:
        return []
    if source.agent is not None:
        result = run_agent(
            session, *names, source.agent, str(source.agent_version), source.table, None, None, store.home
        )
    elif source.function is not None:
        result = start_run(session, *names, source.table, None, source.function, None, store.home)
    else:
        result = warn_of_unordered_turns(run, ingest_logs(store, run, source.rows or source.table, False))
    return list(result.get("warnings", ()))
