"""Pair the scores, average each input's repeats, and reduce the deltas: all that the statistics need to know."""

from collections.abc import Sequence
from dataclasses import dataclass

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.interval import score_range
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import RunPair
from evalhouse_procedures.comparison.reduction import Reduced, reduce_inputs
from evalhouse_procedures.comparison.sides import SCORE_KEY, Counts, select_scored
from evalhouse_procedures.storage.expressions import (
    NUMBER,
    Fold,
    aggregate,
    falls,
    flag,
    mean_of,
    mean_parts,
    project,
    rounding_error,
)

_GROUP = ["METRIC", "SLICE"]
_COUNTED = ["SCORED_A", "SCORED_B", "PAIRS", "FELL", "ROSE"]
_TALLIES = [*_COUNTED, "MEAN_A", "MEAN_B", "INPUTS_A", "LOST"]


@dataclass(frozen=True)
class Evidence:
    """What the two runs hold for one metric in one slice. `change` is None with fewer than two clusters."""

    metric: MetricPair
    slice: str
    counts: Counts
    reduced: Reduced | None
    change: Change | None

    def tally(self, name: str) -> float:
        return self.reduced.tallies[name] if self.reduced else 0.0

    @property
    def n_inputs(self) -> int:
        return self.reduced.histogram.n_inputs if self.reduced else 0

    @property
    def n_clusters(self) -> int:
        return self.reduced.histogram.n_clusters if self.reduced else 0

    @property
    def mean_delta(self) -> float | None:
        return self.reduced.histogram.mean if self.reduced and self.n_inputs else None

    @property
    def lost_coverage(self) -> float:
        """The share of the baseline's scored inputs that have no score in the candidate."""
        return round(self.tally("LOST") / max(self.tally("INPUTS_A"), 1), 12)


def gather_evidence(runs: RunPair, metrics: Sequence[MetricPair]) -> list[Evidence]:
    """The evidence for each metric and slice, in one statement."""
    options = runs.sides.options
    clustered = bool(options.cluster_by) or any(metric.partition_type == PartitionType.SPAN for metric in metrics)
    inputs = _average_trials(_pair_scores(runs, metrics, clustered), options.tolerance, runs.repeats, clustered)
    found = reduce_inputs(_compute_deltas(inputs, clustered), _GROUP, _TALLIES, clustered)

    evidence = []
    for metric in metrics:
        seen = [end for (name, _), reduced in found.items() if name == metric.name for end in reduced.seen] or [0.0]
        lowest, highest = score_range(metric.declared_range, (min(seen), max(seen)))
        for (kind, value), counts in sorted(runs.counts.items()):
            if kind == metric.partition_type:
                reduced, change = found.get((metric.name, value)), None
                if reduced and reduced.histogram.n_clusters > 1:
                    change = Change(reduced.histogram, highest - lowest, metric.higher_is_better, options.confidence)
                evidence.append(Evidence(metric, value, counts, reduced, change))
    return evidence


def _pair_scores(runs: RunPair, metrics: Sequence[MetricPair], clustered: bool) -> DataFrame:
    """One row for each metric, input and place among its repeats that either run scored."""
    sides = runs.sides
    columns = {"CLUSTER_KEY": sides.cluster} if clustered else {}
    scores = select_scored(sides.store, sides.run_ids, [metric.name for metric in metrics])
    names = ["SCORE", *columns, *(["TRIALS"] if runs.repeats else [])]
    return aggregate(
        scores.join(sides.number_trials(columns, runs.repeats), SCORE_KEY),
        [*_GROUP, "PAIR_KEY", "PLACE"],
        {f"{name}_{side}": (F.max, sides.of(side, F.col(name))) for name in names for side in "AB"},
    )


def _average_trials(pairs: DataFrame, tolerance: float, repeats: bool, clustered: bool) -> DataFrame:
    """One row for each metric and input, with its counts and its mean score in each run."""
    a, b = F.col("SCORE_A"), F.col("SCORE_B")
    ends = F.coalesce(a, b), F.coalesce(b, a)
    measures: dict[str, tuple[Fold, Column]] = {
        "PAIRS": (F.sum, flag((a - b).is_not_null())),
        "FELL": (F.sum, flag(falls(a, b, tolerance))),
        "ROSE": (F.sum, flag(falls(b, a, tolerance))),
        "LOWEST": (F.min, F.least(*ends)),
        "HIGHEST": (F.max, F.greatest(*ends)),
    }
    if clustered:
        measures |= {f"CLUSTER_KEY_{side}": (F.min, F.col(f"CLUSTER_KEY_{side}")) for side in "AB"}
    keys = [*_GROUP, "PAIR_KEY"]
    if not repeats:
        alone = {"SCORED_A": flag(a.is_not_null()), "SCORED_B": flag(b.is_not_null()), "A": a, "B": b}
        columns = {name: column for name, (_, column) in measures.items()}
        return project(pairs, keys, {**columns, **alone, "KEPT": flag(b.is_not_null())})

    trials = {name: (F.max, F.col(name)) for name in ("TRIALS_A", "TRIALS_B")}
    inputs = aggregate(pairs, keys, {**measures, **trials, **mean_parts("SCORED_A", a), **mean_parts("SCORED_B", b)})
    # An input is lost in part when a smaller share of its repeats was scored: those that survive may be the easy ones.
    due = F.greatest(F.col("SCORED_A") * F.col("TRIALS_B"), F.lit(1))
    kept = F.coalesce((F.col("SCORED_B") * F.col("TRIALS_A")).cast(NUMBER) / due, F.lit(0.0))
    means = {"A": mean_of("SCORED_A"), "B": mean_of("SCORED_B"), "KEPT": kept}
    return project(inputs, [*keys, *measures, "SCORED_A", "SCORED_B"], means)


def _compute_deltas(inputs: DataFrame, clustered: bool) -> DataFrame:
    """The inputs as `reduce_inputs` wants them."""
    a, b = F.col("A"), F.col("B")
    compared = (b - a).is_not_null()
    error = rounding_error(F.col("LOWEST"), F.col("HIGHEST"))
    changed = F.abs(b - a) > error
    columns = {
        "SIZE": flag(compared),
        "TOTAL": _or_zero(changed, b - a),
        "ROUNDING": _or_zero(changed, error),
        "MEAN_A": _or_zero(compared, a),
        "MEAN_B": _or_zero(compared, b),
        "INPUTS_A": flag(a.is_not_null()),
        "LOST": _or_zero(a.is_not_null() & (F.col("KEPT") < 1), 1.0 - F.col("KEPT")),
    }
    if clustered:
        columns["CLUSTER_KEY"] = F.coalesce("CLUSTER_KEY_A", "CLUSTER_KEY_B", F.concat(F.lit("input "), "PAIR_KEY"))
    return project(inputs, [*_GROUP, *_COUNTED, "LOWEST", "HIGHEST"], columns)


def _or_zero(condition: Column, value: Column) -> Column:
    return F.when(condition, value).otherwise(F.lit(0.0))
