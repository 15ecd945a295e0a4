"""The sides whose agreement is measured: a metric's scores, an earlier version's, or people's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFoundError, format_names, suggest_name
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.storage.expressions import aggregate, project
from evalhouse_procedures.storage.label_rows import LabelScale, find_scale, select_labels
from evalhouse_procedures.storage.records import SCORE_KEY, select_records, select_scores
from evalhouse_procedures.storage.run_metrics import load_registered
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Definition, Imported, NamedMetric, load_definition


@dataclass(frozen=True)
class Rater:
    """One side's scores.

    Attributes:
        ratings: RECORD_ID, SCORE and NOTE. For labels there is a row for each labeller.
        declared: The range as declared, with None for an end that is not.
        label_scale: Set if all the scores are labels.
        bounds: The range, once `with_range` has found it.
        flipped: Whether `scale` turns the scores round.
    """

    name: str
    ratings: DataFrame
    declared: tuple[float | None, float | None]
    higher_is_better: bool | None
    label_scale: LabelScale | None = None
    bounds: tuple[float, float] | None = None
    flipped: bool = False

    def select_means(self) -> DataFrame:
        """One row a record, with its mean SCORE and one NOTE."""
        return aggregate(
            self.ratings, ["RECORD_ID"], {"SCORE": (F.avg, F.col("SCORE")), "NOTE": (F.min, F.col("NOTE"))}
        )

    def with_range(self, least: float, most: float) -> Self:
        """Set `bounds` to the declared range, or else to 0..1 if the values lie there. All 1s may be from 1 to 5."""
        if self.label_scale:
            self.label_scale.check_seen(least, most)
        low, high = self.declared
        if low is not None and high is not None:
            return replace(self, bounds=(low, high))
        is_share = low in (None, 0) and high in (None, 1) and 0 <= least < 1 and most <= 1
        return replace(self, bounds=(0.0, 1.0) if is_share else None)

    def align_with(self, raters: Sequence["Rater"]) -> Self:
        """Set `flipped` if its declared direction is the opposite of the first one declared among `raters`."""
        first = next((rater.higher_is_better for rater in raters if rater.higher_is_better is not None), None)
        return replace(self, flipped={first, self.higher_is_better} == {True, False})

    def scale(self, score: Column) -> Column:
        """Scale a score to 0..1. With no range it stays as it is, which still gives its ranks."""
        low, high = self.bounds or (0.0, 1.0)
        share = (score - low) / (high - low)
        return 1 - share if self.flipped else share


def load_judges(
    store: Store, run: StoredRun, bound: Mapping[str, NamedMetric], metric: str, versus: str | None
) -> list[Rater]:
    """The metric and, if `versus` is given, the other metric or the replaced version that it names."""
    if metric not in bound:
        raise NotFoundError(
            f"Run {run.run_name!r} has no metric {metric!r}.{suggest_name(str(metric), bound)} "
            f"It has {format_names(bound)}."
        )
    scores = select_scores(store, [run.run_id])
    return [
        _from_scores(name, bound[name].definition, scores, name)
        if name in bound
        else _load_replaced(store, run, bound, metric, name)
        for name in ([metric] if versus is None else [metric, versus])
    ]


def _load_replaced(store: Store, run: StoredRun, bound: Mapping[str, NamedMetric], metric: str, version: str) -> Rater:
    held = store.table("REPLACED_METRICS").filter(run.rows & (F.col("METRIC") == metric)).collect()
    if not (found := [row for row in held if version in (row["VERSION"], row["SCORE_SET"])]):
        raise NotFoundError(
            f"versus cannot be {version!r:.200}. Run {run.run_name!r} has the metrics {format_names(bound)}, and of "
            f"{metric!r} the replaced versions {format_names(sorted({row['VERSION'] for row in held}))}."
        )
    newest = max(found, key=lambda row: row["REPLACED_AT"])
    scores = store.table("REPLACED_SCORES").filter(run.rows & (F.col("SCORE_SET") == newest["SCORE_SET"]))
    current = scores.join(select_records(store, [run.run_id], None).select(SCORE_KEY), SCORE_KEY)
    return _from_scores(f"{metric}@{newest['VERSION']}", load_definition(newest["DEFINITION"]), current, metric)


def _from_scores(name: str, definition: Definition, scores: DataFrame, metric: str) -> Rater:
    own = scores.filter((F.col("METRIC") == metric) & (F.col("STATUS") == ScoreStatus.SCORED.value))
    ratings = project(own, ["RECORD_ID", "SCORE"], {"NOTE": F.col("EXPLANATION")})
    return Rater(name, ratings, (definition.min_score, definition.max_score), definition.higher_is_better)


def load_people(store: Store, run: StoredRun, bound: Mapping[str, NamedMetric], name: str) -> Rater:
    """The labels of that name, or the run's score. An imported score stands for the records that have no label."""
    labels = project(select_labels(store, [run.run_id], name), ["RECORD_ID", "SCORE"], {"NOTE": F.col("COMMENT")})
    if name not in bound:
        scale = find_scale(load_registered(store), name)
        return Rater(name, labels, (scale.lowest, scale.highest), scale.higher_is_better, scale)
    rater = _from_scores(name, bound[name].definition, select_scores(store, [run.run_id]), name)
    if not isinstance(bound[name].definition, Imported):
        return rater
    unlabelled = rater.ratings.filter(~F.col("RECORD_ID").isin(labels.select("RECORD_ID")))
    return replace(rater, ratings=labels.union_all(unlabelled))
