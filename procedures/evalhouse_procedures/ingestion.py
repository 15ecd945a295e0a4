"""START_RUN: store a source's rows as records, all or none."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_procedures.invocation.start import start_invocation
from evalhouse_procedures.jobs import resume
from evalhouse_procedures.records import COLUMNS, imported_result, records_of
from evalhouse_procedures.runs import load_run, writing
from evalhouse_procedures.scoring.definitions import bind, imported_metrics
from evalhouse_procedures.sources import Source, new_rows, read_source, score_names
from evalhouse_procedures.store import Store, union
from evalhouse_udfs.errors import InvalidArgumentError
from evalhouse_udfs.statuses import Mode, ScoreStatus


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
    with read_source(store, run, source_table, ranges) as source, writing(store, run):
        resume(store, run)
        rows, held, added = new_rows(records_of(store, [run.run_id]), run, source, bool(append))
        if added:
            if metrics:
                bind(store, metrics)
                store.append("SCORES", union([_scores(rows, source, metric) for metric in metrics]))
            store.append("RECORDS", rows.select(list(COLUMNS)))
    return {"run_name": run_name, "records_added": added, "records": held + added}


def _scores(rows: DataFrame, source: Source, metric: dict[str, Any]) -> DataFrame:
    score = F.col(source.scores[metric["METRIC"]])
    absent = F.when(score.is_null(), F.lit("The source has no score for this row."))
    return rows.select(
        "RUN_ID",
        "RECORD_ID",
        "CONTENT_HASH",
        F.lit(metric["METRIC"]).alias("METRIC"),
        F.lit(metric["VERSION"]).alias("VERSION"),
        *imported_result(score, ScoreStatus.NOT_APPLICABLE, absent),
    )
