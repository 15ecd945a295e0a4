"""Reduce the cases to what the statistics need: a histogram of their deltas, and counts of what was left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.interval import score_range
from evalhouse_core.verdicts import CaseStatus
from evalhouse_procedures.comparison.case_changes import CaseChanges
from evalhouse_procedures.comparison.case_rows import (
    GROUP,
    add_loss,
    count_owed,
    find_sample_ends,
    has_status,
    include_cut_trials,
    is_owed,
    select_cases,
    shortfall,
)
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.reduction import Reduced, reduce_inputs
from evalhouse_procedures.comparison.sides import Counts
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, falls, make_schema, project, rounding_error
from evalhouse_procedures.storage.pair_results import OrderCounts, count_orders

SLICE_DRAWS = 4000

_A, _B, _WEIGHT = F.col("MEAN_A"), F.col("MEAN_B"), F.col("WEIGHT")
_INSIDE, _IS_NEW = F.col("OUTSIDE") == 0, has_status(CaseStatus.NEW)
_CHANGED = has_status(CaseStatus.RELABELLED, CaseStatus.REWORDED)


@dataclass(frozen=True)
class Evidence:
    """What the two runs hold for one metric in one slice.

    Attributes:
        change: None with fewer than two clusters.
        score_range: The lowest and highest possible score.
        sample_end: Where the sample ends, if a run scored only a prefix of the cases.
        orders: For a pairwise metric, how its judge's two orders compare, over all slices.
    """

    metric: MetricPair
    slice: str
    counts: Counts
    reduced: Reduced | None
    change: Change | None
    score_range: tuple[float, float]
    sample_end: str | None
    orders: OrderCounts | None = field(default=None, kw_only=True)

    def tally(self, name: str) -> float:
        """The sum of one of the columns of `_build_tallies` or `_build_gate_tallies`."""
        return self.reduced.tallies[name] if self.reduced else 0.0

    def count(self, *statuses: CaseStatus) -> int:
        """How many cases have one of these statuses."""
        return round(sum(self.tally(f"N_{status.name}") for status in statuses))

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
        """The share of the baseline's scored cases that have no score in the candidate, for any reason."""
        return round(self.tally("UNCOVERED") / max(self.tally("COVERED_A"), 1), 12)

    def measure_loss(self, *, with_new: bool, of_all: bool = False) -> tuple[float, int]:
        """The share that counts against the allowance, and the number of cases that it is a share of.

        It is taken of the baseline's cases in the sample, and of all cases. The larger counts, so that neither new
        nor unsampled cases can water a loss down. `of_all` gives the second, which a larger sample cannot lower.
        """
        parts = ["INSIDE", "OUTSIDE", *(["NEW"] if with_new else [])]
        totals = [
            [sum(self.tally(f"{what}_{part}") for part in some) for what in ("LOST", "DUE")]
            for some in ([parts] if of_all else [parts[:1], parts])
        ]
        return max((round(lost / max(due, 1), 12), round(due)) for lost, due in totals)


def gather_evidence(
    runs: PairedRuns, metrics: Sequence[MetricPair], sample_confidence: float = 0.0, *, for_gate: bool = True
) -> list[Evidence]:
    """The evidence for each metric and slice, in one statement; or in three, if a run was scored in part.

    A metric that was scored on a sample gets intervals of at least `sample_confidence`. Without `for_gate` the query is
    smaller, and the evidence lacks the tallies that `measure_loss` and `fill_gaps` read.
    """
    known = find_sample_ends(runs, [metric for metric in metrics if metric.name in runs.sample_ends])
    found = _reduce_cases(runs, metrics, known, for_gate)
    unfinished = {name for (name, _), reduced in found.items() if reduced.tallies["UNCOMPUTED"]}
    sample_ends = known | find_sample_ends(runs, [it for it in metrics if it.shared and it.name in unfinished])
    if sample_ends != known:
        found = _reduce_cases(runs, metrics, sample_ends, for_gate)

    orders = count_orders(runs.sides.store, runs.sides.run_ids, [it.name for it in metrics if it.is_pairwise])
    evidence = []
    for metric in metrics:
        seen = [end for (name, _), reduced in found.items() if name == metric.name for end in reduced.seen] or [0.0]
        lowest, highest = score_range(metric.declared_range, (min(seen), max(seen)))
        end = sample_ends.get(metric.name)
        confidence = max(runs.sides.options.confidence, sample_confidence if end else 0)
        for (kind, value), counts in sorted(runs.counts.items()):
            if kind == metric.partition_type:
                reduced, change = found.get((metric.name, value)), None
                if reduced and reduced.histogram.n_clusters > 1:
                    change = Change(reduced.histogram, highest - lowest, metric.higher_is_better, confidence)
                    change = replace(change, draws=SLICE_DRAWS, shared=True) if runs.sides.slice_by else change
                figures = reduced, change, (lowest, highest), end
                evidence.append(Evidence(metric, value, counts, *figures, orders=orders.get(metric.name)))
    return evidence


def _reduce_cases(
    runs: PairedRuns, metrics: Sequence[MetricPair], sample_ends: Mapping[str, str], for_gate: bool
) -> dict[tuple[str, ...], Reduced]:
    tallies = _build_tallies(runs) | (_build_gate_tallies() if for_gate else {})
    implied = {name: it for name, it in _find_implied_tallies(runs, metrics, sample_ends).items() if name in tallies}
    summed = {name: column for name, column in tallies.items() if name not in implied}
    cases = select_cases(runs, metrics, sample_ends)
    cases = add_loss(runs, cases) if for_gate else cases
    found = _reduce_deltas(runs, cases, GROUP, has_status(CaseStatus.MATCHED), _B - _A, summed)
    for reduced in found.values():
        reduced.tallies.update({name: reduced.tallies[same] if same else 0.0 for name, same in implied.items()})
    return found


def _find_implied_tallies(
    runs: PairedRuns, metrics: Sequence[MetricPair], sample_ends: Mapping[str, str]
) -> dict[str, str | None]:
    """The tallies that need no sum of their own, each with the one that it equals, or None if it can only be 0."""
    implied: dict[str, str | None] = {}
    if not runs.repeats:
        implied |= {"N_MATCHED": "PAIRS", "CASES_FELL": "FELL", "CASES_ROSE": "ROSE", "PARTLY_SCORED": None}
    if not sample_ends:
        implied |= dict.fromkeys(["N_UNSAMPLED", "DUE_OUTSIDE", "LOST_OUTSIDE"])
    if not runs.sides.share_dataset:
        implied["N_RETIRED"] = None
    if not (runs.repeats or sample_ends or runs.sides.share_dataset or any(it.is_pairwise for it in metrics)):
        implied["COVERED_A"] = "SCORED_A"
    if runs.total("matched") == runs.total("rows_a") == runs.total("rows_b"):
        implied |= dict.fromkeys(["N_MISSING", "N_NEW", "DUE_NEW", "LOST_NEW"])
    if not CaseChanges(runs, metrics).columns:
        implied |= dict.fromkeys(["N_RELABELLED", "N_REWORDED"])
    return implied


def _reduce_deltas(
    runs: PairedRuns, cases: DataFrame, groups: list[str], counts: Column, delta: Column, tallies: Mapping[str, Column]
) -> dict[tuple[str, ...], Reduced]:
    """Reduce the deltas of the cases where `counts` is true, and sum the tallies over all of them."""
    error = rounding_error(F.col("LOWEST"), F.col("HIGHEST"))
    moved = counts & (F.abs(delta) > error)
    amounts = {"TOTAL": delta, "ROUNDING": error}
    values = {name: F.when(moved, it * _WEIGHT).otherwise(F.lit(0.0)) for name, it in amounts.items()}
    values["SIZE"] = F.when(counts, _WEIGHT).otherwise(F.lit(0))
    keep = [*groups, "LOWEST", "HIGHEST", *(["CLUSTER_KEY"] if runs.has_clusters else [])]
    rows = project(cases, keep, values | {f"SUM_{name}": value for name, value in tallies.items()})
    return reduce_inputs(rows, groups, list(tallies), runs.has_clusters)


def _weigh(condition: Column, value: Column | None = None) -> Column:
    return F.when(condition, _WEIGHT if value is None else value * _WEIGHT)


def _build_tallies(runs: PairedRuns) -> dict[str, Column]:
    compared, tolerance = has_status(CaseStatus.MATCHED), runs.sides.options.tolerance
    scored_a, scored_b = F.col("SCORED_A"), F.col("SCORED_B")
    covered = _INSIDE & is_owed() & ~has_status(CaseStatus.RETIRED)
    return {
        **{name: F.when(compared, F.col(name)) for name in ("PAIRS", "FELL", "ROSE")},
        "SCORED_A": scored_a,
        "SCORED_B": scored_b,
        "UNCOMPUTED": F.col("UNCOMPUTED_A") + F.col("UNCOMPUTED_B"),
        "MEAN_A": _weigh(compared, _A),
        "MEAN_B": _weigh(compared, _B),
        "CASES_FELL": _weigh(compared & falls(_A, _B, tolerance)),
        "CASES_ROSE": _weigh(compared & falls(_B, _A, tolerance)),
        "PARTLY_SCORED": _weigh(compared & (scored_a + scored_b < F.col("TRIALS_A") + F.col("TRIALS_B"))),
        "COVERED_A": _weigh(covered),
        "UNCOVERED": _weigh(covered, include_cut_trials(runs, shortfall(count_owed(), scored_b))),
        "GAINED": _weigh(_INSIDE & ~_IS_NEW & (scored_a == 0) & (scored_b > 0)),
        **{f"N_{status.name}": _weigh(has_status(status)) for status in CaseStatus},
    }


def _build_gate_tallies() -> dict[str, Column]:
    lost = F.col("LOST")
    due = ~has_status(CaseStatus.RETIRED) & (is_owed() | (lost > 0))
    parts = {
        "INSIDE": due & _INSIDE & ~_IS_NEW,
        "OUTSIDE": due & ~_INSIDE & ~_IS_NEW,
        "NEW": _IS_NEW & (F.col("GAPS_B") < F.col("TRIALS_B")),
    }
    return {
        "FILLED": _weigh(can_be_filled() & ((F.col("GAPS_A") + F.col("GAPS_B") > 0) | (F.col("SOUND_A") == 0))),
        **{f"DUE_{name}": _weigh(part) for name, part in parts.items()},
        **{f"LOST_{name}": _weigh(part, lost) for name, part in parts.items()},
    }


def can_be_filled() -> Column:
    """Whether a case has a delta once its gaps are filled: the candidate answered it, and some trial has a score."""
    return _INSIDE & ~_CHANGED & (F.col("SOUND_B") > 0) & (F.col("SCORED_A") + F.col("SCORED_B") > 0)


def fill_gaps(runs: PairedRuns, evidence: Sequence[Evidence], *, with_new: bool) -> dict[tuple[str, str], Change]:
    """The change in each metric that has gaps, by metric and by the score that they are given: 'worst' or 'best'.

    Where the baseline has no result at all, as on a new case, it is given the best score both times. With the worst,
    new cases would count as gains, and could hide the cases that the candidate declined.
    """
    with_gaps = {it.metric.name: (it, it.change) for it in evidence if it.change and it.tally("FILLED")}
    if not with_gaps:
        return {}
    fills = []
    for name, (found, change) in with_gaps.items():
        worst, best = found.score_range if change.higher_is_better else found.score_range[::-1]
        fills += [(name, "worst", worst, best), (name, "best", best, best)]
    ways = runs.sides.store.literal_rows(fills, make_schema({"metric way": TEXT, "fill best": NUMBER}))

    def fill(side: str) -> Column:
        scores = F.coalesce(F.col(f"MEAN_{side}"), F.lit(0.0)) * F.col(f"SCORED_{side}")
        sound = F.col(f"SOUND_{side}")
        filled = (scores + F.col("FILL") * F.col(f"GAPS_{side}")) / F.greatest(sound, F.lit(1))
        return F.when(sound > 0, filled).otherwise(F.col("BEST"))

    ends = {name: found.sample_end for name, (found, _) in with_gaps.items() if found.sample_end}
    cases = select_cases(runs, [found.metric for found, _ in with_gaps.values()], ends).join(ways, "METRIC")
    counts = can_be_filled() if with_new else can_be_filled() & ~_IS_NEW
    changes = {}
    for (name, way), reduced in _reduce_deltas(
        runs, cases, ["METRIC", "WAY"], counts, fill("B") - fill("A"), {}
    ).items():
        change = with_gaps[name][1]
        changes[name, way] = Change(reduced.histogram, change.span, change.higher_is_better, change.confidence)
    return changes
