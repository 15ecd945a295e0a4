"""Make or extend a run from logs in one step, as `evalhouse ingest` does."""

from pathlib import Path

from evalhouse.app import App
from evalhouse.procedure_results import show_warnings
from evalhouse.run import Run
from evalhouse_core.errors import ConflictError, EvalhouseError, NotFoundError
from evalhouse_core.run_config import RunConfig


def ingest_logs(
    app: App,
    run_name: str,
    file: Path | None,
    table: str | None,
    spec: dict[str, str],
    append: bool,
    expected_from: str | None,
) -> Run:
    """Ingest a file or a table. If the source is refused, a run that this call made is deleted."""
    config = RunConfig(
        run_name=run_name,
        dataset_name=file.name if file else table,
        source_type="DATAFRAME" if file else "TABLE",
        dataset_spec=spec,
        mode="LOG_INGESTION",
        expected_from=expected_from,
    )
    try:
        run, new = app.get_run(run_name), False
    except NotFoundError:
        run, new = app.add_run(config), True
    if (run.app_version, run.config.dataset_spec) != (app.app_version, config.dataset_spec):
        raise ConflictError(
            f"Run {run_name!r} exists, for version {run.app_version!r} and the columns {run.config.dataset_spec}. "
            "Give the same, or choose another name."
        )
    if expected_from not in (None, run.config.expected_from):
        raise ConflictError(
            f"Run {run_name!r} exists, and has no expected answers from {expected_from!r}. Choose another name."
        )
    try:
        if file:
            run.start(file, append=append)
        else:
            show_warnings(run.call("START_RUN", source_table=table, append=append))
    except EvalhouseError:
        if new and not run.describe()["records"]:
            run.delete()
        raise
    return run
