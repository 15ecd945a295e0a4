"""Move a run's metrics and their results to REPLACED_METRICS and REPLACED_SCORES, and back. Hold the write lock."""

from collections.abc import Sequence

from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.store import Store, new_id, now
from evalhouse_procedures.storage.table_columns import TABLE_COLUMNS

_SCORE = TABLE_COLUMNS["SCORES"].split()
_METRIC = [name for name in TABLE_COLUMNS["RUN_METRICS"].split() if name != "SCORE_SET"]


def set_results_aside(store: Store, run_id: str, names: Sequence[str]) -> None:
    """Take the named metrics out of the run, and keep them with their results."""
    theirs = (F.col("RUN_ID") == run_id) & is_in("METRIC", names)
    score_set = F.coalesce(F.col("SCORE_SET"), F.lit(new_id())).alias("SCORE_SET")
    metrics, scores = store.table("RUN_METRICS"), store.table("SCORES")
    store.append(
        "REPLACED_METRICS", metrics.filter(theirs).select(*_METRIC, score_set, F.lit(now()).alias("REPLACED_AT"))
    )
    kept = scores.filter(theirs).join(metrics.filter(theirs).select("METRIC", score_set), "METRIC")
    store.append("REPLACED_SCORES", kept.select(*_SCORE, "SCORE_SET"))
    scores.delete(theirs)
    metrics.delete(theirs)


def restore_results(store: Store, run_id: str, name: str, score_set: str) -> None:
    """Put one set of results back in the run, and set aside those that it has."""
    set_results_aside(store, run_id, [name])
    chosen = (F.col("RUN_ID") == run_id) & (F.col("METRIC") == name) & (F.col("SCORE_SET") == score_set)
    for target, source, columns in (
        ("RUN_METRICS", "REPLACED_METRICS", (*_METRIC, "SCORE_SET")),
        ("SCORES", "REPLACED_SCORES", _SCORE),
    ):
        store.append(target, store.table(source).filter(chosen).select(*columns))
        store.table(source).delete(chosen)
