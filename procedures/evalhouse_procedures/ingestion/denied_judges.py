"""Find the zeros that Snowflake's evaluations give, with no error, when the role may not use a metric's judge.

A metric counts as denied only if none of an evaluation's scores shows a judge's work. A single unexplained zero may be
a real one, and failing it could hide a loss.
"""

from collections.abc import Collection, Iterable

from snowflake.snowpark import Column, Window
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.storage.expressions import aggregate, flag, is_in, project, semi_join
from evalhouse_procedures.storage.record_writes import match_source, rename_source
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.span_rows import attribute
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.spans import conventions

DENIED = "Every score of this metric is 0 and none is explained, as happens when the role may not use the judge."
_KEY = ["RECORD_ID", "METRIC"]


def shows_judging(score: Column, explanation: Column) -> Column:
    """Whether a result is one that a denied judge does not give."""
    return score.is_not_null() & ((score != 0) | (explanation != ""))


def warn_of_denial(names: Iterable[str]) -> list[str]:
    """A warning for each of these metrics."""
    return [f"{name!r}: {DENIED} They count as failed." for name in sorted(names)]


def fail_denied_scores(store: Store, run: StoredRun, names: Collection[str]) -> list[str]:
    """Fail the zeros of denied judges among a run's scores from spans, and return a warning for each such metric.

    A run may hold several evaluations. The zeros of an unfinished one count again once a later score shows judging.
    """
    spans = store.table("SPANS").filter(run.rows & is_in("METRIC", sorted(names)))
    imported = store.table("RUN_METRICS").filter(run.rows & (F.col("KIND") == "imported"))
    spans = semi_join(spans, "METRIC", imported)
    origins = aggregate(spans, _KEY, {"EVALUATION": (F.max, attribute(*conventions.RUN_NAMES))})
    was_denied = flag(F.col("EXPLANATION") == DENIED)
    scores = store.table("SCORES").filter(run.rows & (F.col("SCORE").is_not_null() | (was_denied == 1)))
    judged = F.max(flag(shows_judging(F.col("SCORE"), F.col("EXPLANATION"))))
    states = {"WAS": was_denied, "NOW": 1 - judged.over(Window.partition_by("METRIC", "EVALUATION"))}
    rows = project(scores.join(origins, _KEY), _KEY, states)
    found = rows.select("METRIC", *states).distinct().collect()
    if any(row["WAS"] != row["NOW"] for row in found):
        source, new = rename_source(rows.filter(F.col("WAS") != F.col("NOW")))
        is_denied = new["NOW"] == 1
        result: dict[str, Column] = {
            "STATUS": F.when(is_denied, ScoreStatus.FAILED.value).otherwise(ScoreStatus.SCORED.value),
            "SCORE": F.when(~is_denied, 0.0),
            "EXPLANATION": F.when(is_denied, DENIED),
        }
        with lock_run(store, run):
            store.table("SCORES").merge(source, match_source(run, new, _KEY), [F.when_matched().update(result)])
    return warn_of_denial({row["METRIC"] for row in found if row["NOW"]})
