"""Floors: absolute limits on the candidate's mean, so that small losses cannot add up under a baseline that moves."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.compare_results import FloorCheck
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.statistics.interval import score_range
from evalhouse_core.statistics.level import Level
from evalhouse_core.verdicts import CaseStatus, GateVerdict
from evalhouse_procedures.comparison.case_rows import has_status, select_cases
from evalhouse_procedures.comparison.decisions import SAYS, Decision, settle
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.notices import direction_warning
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.reduction import Reduced, read_cells, select_cells
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, make_schema, project, round_figure
from evalhouse_procedures.storage.run_counts import RunCounts

_GROUPS, _TALLIES = ["METRIC", "WAY"], ["CASES", "UNSCORED", "UNFINISHED"]


def check_limit(metric: MetricPair, limit: float, what: str, *, may_be_best: bool = False) -> None:
    """Refuse a floor or a pass score that every run would meet, or that none could."""
    lowest, highest = metric.declared_range
    sign, worst, best = (1, lowest, highest) if metric.higher_is_better else (-1, highest, lowest)
    if worst is not None and sign * (limit - worst) <= 0:
        raise InvalidArgumentError(
            f"A {what} of {limit:g} would let anything pass, as the worst score of {metric.name!r} is {worst:g}."
        )
    if best is not None and (sign * (limit - best) > 0 or (limit == best and not may_be_best)):
        way = (
            "Mark the cases that may never fail, for must_pass." if limit == best else "Give it in the metric's units."
        )
        raise InvalidArgumentError(
            f"No run can clear a {what} of {limit:g}, as the best score of {metric.name!r} is {best:g}. {way}"
        )


def _find_worst(metric: MetricPair) -> float | None:
    return metric.declared_range[0 if metric.higher_is_better else 1]


def select_floor_cells(runs: PairedRuns, metrics: Sequence[MetricPair], sample_ends: Mapping[str, str]) -> DataFrame:
    """The cells of the candidate's scores, in two ways: as 'scored', and 'filled' up with the worst score."""
    ways: list[list[object]] = [[it.name, "scored", 0.0, 0.0] for it in metrics]
    ways += [[it.name, "filled", 1.0, worst] for it in metrics if (worst := _find_worst(it)) is not None]
    fills = runs.sides.store.literal_rows(ways, make_schema({"metric way": TEXT, "fills worst": NUMBER}))
    counted = (F.col("OUTSIDE") == 0) & ~has_status(CaseStatus.RETIRED)
    cases = select_cases(runs, metrics, sample_ends).filter(counted).join(fills, "METRIC")

    weight, mean, trials = F.col("WEIGHT").cast(NUMBER), F.col("MEAN_B"), F.greatest(F.col("TRIALS_B"), F.lit(1))
    scored = weight * F.col("SCORED_B") / trials
    filled = (weight - scored) * F.col("FILLS")
    columns = {
        "SIZE": scored + filled,
        "TOTAL": scored * F.coalesce(mean, F.lit(0.0)) + filled * F.col("WORST"),
        "ROUNDING": F.lit(0.0),
        "LOWEST": mean,
        "HIGHEST": mean,
        "SUM_CASES": weight,
        "SUM_UNSCORED": weight - scored,
        "SUM_UNFINISHED": F.when(F.col("TRIALS_B") == 0, weight).otherwise(weight * F.col("UNCOMPUTED_B") / trials),
    }
    keep = [*_GROUPS, *(["CLUSTER_KEY"] if runs.has_clusters else [])]
    rows = project(cases, keep, {f"OWN_{name}": value for name, value in columns.items()})
    rows = project(rows, keep, {name: F.col(f"OWN_{name}") for name in columns})
    return select_cells(rows, _GROUPS, _TALLIES, runs.has_clusters)


def check_floors(
    metrics: Sequence[MetricPair],
    rows: list[Row],
    progress: RunCounts,
    confidences: Mapping[str, float],
    asked: GateOptions,
) -> list[dict[str, Any]]:
    """A `FloorCheck` for each metric, from the rows of `select_floor_cells`. `progress` is the candidate's."""
    found = read_cells(rows, _GROUPS, _TALLIES)
    checks = []
    for metric in metrics:
        scored, filled = (found.get((metric.name, way)) for way in ("scored", "filled"))
        check = _check_floor(metric, scored, filled, progress, confidences[metric.name], asked)
        checks.append({name: round_figure(value) for name, value in asdict(check).items()})
    return checks


def _check_floor(
    metric: MetricPair,
    scored: Reduced | None,
    filled: Reduced | None,
    progress: RunCounts,
    confidence: float,
    asked: GateOptions,
) -> FloorCheck:
    name, floor, run = metric.name, asked.floors[metric.name], progress.run.run_name
    cases, unscored, unfinished = (scored.tallies[it] if scored else 0.0 for it in _TALLIES)
    allowance = round(asked.max_lost - progress.pending / max(progress.records() + progress.pending, 1), 12)
    is_short = round(unscored / max(cases, 1), 12) > allowance
    lacks = f"{unscored:,.0f} of {cases:,.0f} cases have no score, and the allowance is {asked.max_lost * 100:g}%."
    level = None

    if metric.direction_assumed:
        decision = Decision(GateVerdict.INCONCLUSIVE, [direction_warning(name)])
    elif allowance < 0:
        waiting = f"Run {run!r} has not answered {progress.pending:,} of its rows, so its floor on {name!r} must wait."
        decision = Decision(GateVerdict.INCONCLUSIVE, [waiting, "Start it again."])
    elif scored is None or scored.histogram.n_clusters < 2:
        too_few = f"The floor on {name!r} needs at least two independent cases with a score in run {run!r}."
        decision = Decision(GateVerdict.INCONCLUSIVE, [too_few])
    else:
        lowest, highest = score_range(metric.declared_range, (min(scored.seen), max(scored.seen)))
        scale = highest - lowest, metric.higher_is_better, confidence
        level = alone = Level(scored.histogram, *scale, lowest=lowest)
        reasons = [f"{cases - unscored:,.0f} of {cases:,.0f} cases have a score."]
        if is_short and filled:
            level = Level(filled.histogram, *scale, lowest=lowest, forgiven=allowance)
            reasons = [
                lacks,
                f"The rest count as {_find_worst(metric):g}; the scored ones alone average {alone.mean:.3g}.",
            ]
        margin = level.to_margin(floor)
        verdict, reasons = level.check_margin(margin), [_describe_level(name, level, floor), *reasons]
        if verdict is GateVerdict.FAIL and alone.check_margin(margin) is GateVerdict.FAIL:
            decision = Decision(verdict, reasons)
        elif is_short and not filled:
            no_worst = f"The floor on {name!r} cannot be checked, as it has no worst score to count for a lacking one."
            decision = Decision(GateVerdict.INCONCLUSIVE, [no_worst, lacks])
        elif is_short and verdict is not GateVerdict.PASS and unfinished > allowance * cases:
            to_do = f"Run {run!r} has not answered, or is not scored on, {unfinished:,.0f} of them. Finish it first."
            decision = Decision(GateVerdict.INCONCLUSIVE, [*reasons, to_do])
        elif verdict is GateVerdict.FAIL:
            decision = Decision(verdict, reasons)
        else:
            decision = settle(metric, reasons, [level], margin, "The mean lies so near the floor")

    if name in (asked.corrected_by or {}):
        decision.reasons.append("The floor holds for the judge's own scores, with no correction.")
    return FloorCheck(
        metric=name,
        verdict=decision.verdict.value,
        reason=" ".join(decision.reasons),
        floor=floor,
        higher_is_better=metric.higher_is_better,
        mean=level and level.mean,
        ci_lower=level and level.interval.lower,
        ci_upper=level and level.interval.upper,
        n_cases=round(cases),
        n_unscored=round(unscored),
        more_inputs=decision.more_inputs,
        confidence=confidence,
    )


def _describe_level(name: str, level: Level, floor: float) -> str:
    says = SAYS[level.check_margin(level.to_margin(floor))]
    interval = f"{level.confidence * 100:g}% interval, {level.interval.lower:.3g} to {level.interval.upper:.3g}"
    beyond = "below the floor" if level.higher_is_better else "above the limit"
    return f"{name!r} averages {level.mean:.3g}, and the {interval}, {says} a mean {beyond} of {floor:g}."
