"""Choose how `evalhouse ingest` reads its source, and store it."""

from evalhouse.app import App
from evalhouse.importing.otlp_files import is_otlp
from evalhouse.run import Run
from evalhouse.sources.source_files import Files
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.run_config import RunConfig


def ingest_source(
    app: App, run_name: str, source: Files | str, spec: dict[str, str], append: bool, expected_from: str | None
) -> list[Run]:
    """Store a table or files by their mapping. Files may also hold traces, or with no mapping, a tool's results."""
    files = source if isinstance(source, Files) else None
    if files and is_otlp(files):
        if expected_from is not None:
            raise InvalidArgumentError("--expected-from is for logs, and this file holds traces.")
        return [app.import_traces(files, run_name, mapping=spec)]
    if files and not spec:
        runs = app.import_results(files, run_name, append=append, expected_from=expected_from)
        return runs if isinstance(runs, list) else [runs]
    config = RunConfig(
        run_name=run_name,
        dataset_name=files.name if files else source,
        source_type="DATAFRAME" if files else "TABLE",
        dataset_spec=spec,
        mode="LOG_INGESTION",
        expected_from=expected_from,
    )
    return [app.ingest_logs(config, files, append=append)]
