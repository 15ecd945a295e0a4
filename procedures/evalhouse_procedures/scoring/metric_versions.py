"""GET_METRIC_VERSIONS and RESTORE_METRIC: the results that a run had before they were replaced."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFoundError, format_names
from evalhouse_procedures.storage.expressions import TIME, union
from evalhouse_procedures.storage.replaced_results import restore_results
from evalhouse_procedures.storage.runs import StoredRun, load_run, lock_run
from evalhouse_procedures.storage.store import Store


def get_metric_versions(session: Session, app_name: str, run_name: str, home: str) -> DataFrame:
    """Return each version of each metric for which a run has results: the one in use, then the replaced, newest first.

    REPLACED_AT is NULL for the one in use. SCORE_SET tells apart results of one version that were replaced twice.
    """
    store = Store(session, home)
    versions = _select_versions(store, load_run(store, app_name, run_name))
    return versions.sort(F.col("METRIC"), F.col("REPLACED_AT").desc_nulls_first())


def restore_metric(
    session: Session, app_name: str, run_name: str, metric: str, version: str, home: str
) -> dict[str, Any]:
    """Put replaced results back in use, so that an earlier comparison can be shown again. Nothing is computed.

    `version` is a VERSION or a SCORE_SET from GET_METRIC_VERSIONS. The results that were in use are kept in turn.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    with lock_run(store, run):
        held = _select_versions(store, run).collect()
        own = [row for row in held if row["METRIC"] == metric]
        if not own:
            names = format_names(sorted({row["METRIC"] for row in held}))
            raise NotFoundError(f"Run {run_name!r} has no metric {metric!r:.200}. It has {names}.")
        found = [row for row in own if version and version in (row["VERSION"], row["SCORE_SET"])]
        if not found:
            versions = format_names(sorted({row["VERSION"] for row in own}))
            raise NotFoundError(f"Run {run_name!r} has no version {version!r:.200} of {metric!r}. It has {versions}.")
        if all(row["REPLACED_AT"] is not None for row in found):
            restore_results(store, run.run_id, metric, max(found, key=lambda row: row["REPLACED_AT"])["SCORE_SET"])
    return {"run_name": run.run_name, "metric": metric, "version": found[0]["VERSION"]}


def _select_versions(store: Store, run: StoredRun) -> DataFrame:
    ends = {"RUN_METRICS": F.lit(None).cast(TIME), "REPLACED_METRICS": F.col("REPLACED_AT")}
    return union(
        [
            store.table(name)
            .filter(run.rows)
            .select("METRIC", "VERSION", "SCORE_SET", end.alias("REPLACED_AT"), "DEFINITION")
            for name, end in ends.items()
        ]
    )
