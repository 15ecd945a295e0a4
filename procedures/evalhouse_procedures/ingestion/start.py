"""START_RUN: ingest a run's logs, or call a SQL function as its app."""

from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.statuses import Mode
from evalhouse_core.validation import validate_model
from evalhouse_procedures.ingestion.invocations.sql_app import start_invocation
from evalhouse_procedures.ingestion.logs import ingest_logs
from evalhouse_procedures.ingestion.source_tables import read_source
from evalhouse_procedures.storage.runs import StoredRun, load_run_to_fill
from evalhouse_procedures.storage.store import Store, none_if_sql_null


def start_run(
    session: Session,
    app_name: str,
    run_name: str,
    source_table: str | None,
    append: bool | None,
    app_function: str | None,
    source_rows: Any,
    home: str,
) -> dict[str, Any]:
    """Store a run's records, and return how many were added. They can be read when the call returns.

    The rows come from the run's own source, or from `source_table`. Repeating the call adds nothing, and a source that
    has grown adds its new rows. Any other source is refused, unless `append` is TRUE: then all its rows are added.
    For an `APP_INVOCATION` run, `app_function` names a SQL function that is applied to each row as the app.
    With `expected_from`, the result also counts the records that are `unmatched`, and has `warnings`.
    `source_rows` is how the Python client sends a small frame of logs, in place of a table.
    """
    store = Store(session, home)
    run = load_run_to_fill(store, app_name, run_name)
    sent = none_if_sql_null(source_rows)
    if sent is not None and (source_table is not None or run.config.mode is Mode.APP_INVOCATION):
        raise InvalidArgumentError("source_rows is for a run that ingests logs, and takes the place of source_table.")
    if run.config.mode is Mode.APP_INVOCATION:
        with read_source(store, run, source_table) as source:
            return warn_of_unordered_turns(run, start_invocation(store, run, source, app_function, bool(append)))
    if app_function is not None:
        raise InvalidArgumentError(f"Run {run_name!r} ingests logs, so it calls no app: leave out app_function.")

    origin = source_table if sent is None else validate_model(InlineRows, sent)
    return warn_of_unordered_turns(run, ingest_logs(store, run, origin, bool(append)))


def warn_of_unordered_turns(run: StoredRun, result: dict[str, Any]) -> dict[str, Any]:
    """The result, with a warning if the run's table has conversations and nothing says which turn comes first."""
    keys = {key.removeprefix("record_root.") for key in run.config.dataset_spec}
    if run.config.source_type != "TABLE" or "conversation_id" not in keys or keys & {"turn", "input_id"}:
        return result
    warning = (
        f"{run.config.dataset_name} has conversations, but a table's rows have no order, so judges and conversation "
        "metrics would read the turns shuffled. Make the run with TURN mapped."
    )
    return result | {"warnings": [*result.get("warnings", ()), warning]}
