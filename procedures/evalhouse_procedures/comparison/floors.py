"""Floors: absolute limits on the candidate's mean, so that small losses cannot add up under a baseline that moves."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.compare_results import FloorCheck
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.phrases import choose_form, format_count, format_figure, format_interval, format_level
from evalhouse_core.statistics.interval import score_range
from evalhouse_core.statistics.level import Level, find_worst_figures
from evalhouse_core.verdicts import CaseStatus, GateVerdict
from evalhouse_procedures.comparison.case_rows import has_status, include_cut_trials, select_cases
from evalhouse_procedures.comparison.decisions import SAYS, Decision, combine_verdicts, settle
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.notices import direction_warning
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.reduction import Reduced, read_reduced, select_cells
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.storage.dataset_versions import DatasetVersion
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, flag, make_schema, project, round_figure
from evalhouse_procedures.storage.records import select_records

_GROUPS, _TALLIES = ["METRIC", "WAY"], ["CASES", "UNSCORED", "UNFINISHED"]


class Unanswered(NamedTuple):
    """How many of the rows that are `due` from the candidate have no record, and what to do about them."""

    run_name: str
    rows: int
    due: int
    way_out: str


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
    scored = weight * F.col("SCORED_B") / trials * (1.0 - include_cut_trials(runs, F.lit(0.0)))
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


def select_unlogged(sides: Sides) -> DataFrame:
    """How many of the cases of a logged candidate's dataset neither run has, and how many it has in all.

    Logs that leave out their failures would otherwise clear any floor. The baseline's cases count as missing already.
    """
    run = sides.candidate
    dataset = DatasetVersion(str(run.dataset_id), str(run.config.dataset), run.dataset_version or 0)
    due = sides.store.table("DATASET_CASES").filter(dataset.rows & dataset.is_in_force).select("CASE_ID")
    held = select_records(sides.store, [run.run_id, *([sides.baseline.run_id] if sides.share_dataset else [])])
    logged = project(held, ["CASE_ID"], {"LOGGED": F.lit(1)}).distinct()
    lacking, total = F.sum(flag(F.col("LOGGED").is_null())).alias("LACKING"), F.count("CASE_ID").alias("TOTAL")
    counts: DataFrame = due.join(logged, "CASE_ID", "left").agg(lacking, total)
    return counts


def check_floors(
    metrics: Sequence[MetricPair],
    rows: list[Row],
    unanswered: Unanswered,
    confidences: Mapping[str, float],
    asked: GateOptions,
) -> list[dict[str, Any]]:
    """A `FloorCheck` for each metric, from the rows of `select_floor_cells`."""
    found = read_reduced(rows, _GROUPS, _TALLIES)
    checks = []
    for metric in metrics:
        scored, filled = (found.get((metric.name, way)) for way in ("scored", "filled"))
        check = _check_floor(metric, scored, filled, unanswered, confidences[metric.name], asked)
        checks.append({name: round_figure(value) for name, value in asdict(check).items()})
    return checks


def _check_floor(
    metric: MetricPair,
    scored: Reduced | None,
    filled: Reduced | None,
    unanswered: Unanswered,
    confidence: float,
    asked: GateOptions,
) -> FloorCheck:
    name, floor, run = metric.name, asked.floors[metric.name], unanswered.run_name
    allowance = round(asked.max_lost - unanswered.rows / max(unanswered.due, 1), 12)
    levels: list[Level] = []
    if metric.direction_assumed:
        decision = Decision(GateVerdict.INCONCLUSIVE, [direction_warning(name)])
    elif allowance < 0:
        lacking = f"{unanswered.rows:,} of its {format_count(unanswered.due, 'record')}"
        waiting = f"Run {run!r} has not answered {lacking}, so its floor on {name!r} must wait."
        decision = Decision(GateVerdict.INCONCLUSIVE, [waiting, unanswered.way_out])
    elif scored is None or scored.histogram.n_clusters < 2:
        too_few = f"The floor on {name!r} needs at least two independent cases with a score in run {run!r}."
        decision = Decision(GateVerdict.INCONCLUSIVE, [too_few])
    else:
        lowest, highest = score_range(metric.declared_range, (min(scored.seen), max(scored.seen)))
        scale = highest - lowest, metric.higher_is_better, confidence
        levels = [Level(scored.histogram, *scale, lowest=lowest)]
        # This is also needed within the allowance, where the unscored cases may be so few only by chance.
        if filled and scored.tallies["UNSCORED"]:
            levels.append(Level(filled.histogram, *scale, lowest=lowest, forgiven=allowance))
        decision = _decide(metric, levels, scored, allowance, asked)

    if name in (asked.corrected_by or {}):
        decision.reasons.append("The floor holds for the judge's own scores, with no correction.")
    mean, lower, upper = find_worst_figures(levels) if levels else (None, None, None)
    cases, unscored = (round(scored.tallies[it]) if scored else 0 for it in ("CASES", "UNSCORED"))
    said = name, decision.verdict.value, " ".join(decision.reasons)
    return FloorCheck(
        *said, floor, metric.higher_is_better, mean, lower, upper, cases, unscored, decision.more_inputs, confidence
    )


def _decide(
    metric: MetricPair, levels: Sequence[Level], scored: Reduced, allowance: float, asked: GateOptions
) -> Decision:
    """`levels` has the mean of the scored cases, and then, if some are not, the mean with those given the worst."""
    name, floor, alone = metric.name, asked.floors[metric.name], levels[0]
    cases, unscored, unfinished = (scored.tallies[it] for it in _TALLIES)
    margin, is_short = alone.to_margin(floor), round(unscored / cases, 12) > allowance
    verdict = combine_verdicts(level.check_margin(margin) for level in levels)
    mean, lower, upper = find_worst_figures(levels)
    beyond = "below the floor" if metric.higher_is_better else "above the limit"
    reasons = [
        f"{name!r} averages {format_figure(mean)}, and the {format_level(alone.confidence)} interval, "
        f"{format_interval(lower, upper, sign='')}, {SAYS[verdict]} a mean {beyond} of {floor:g}.",
        f"{cases - unscored:,.0f} of {cases:,.0f} cases {choose_form(cases - unscored, 'has', 'have')} a score.",
    ]
    if is_short and len(levels) > 1:
        reasons.append(
            f"Beyond the allowance of {asked.max_lost * 100:g}%, the others count as {_find_worst(metric):g}. "
            f"The scored ones alone average {format_figure(alone.mean)}."
        )
    if alone.check_margin(margin) is GateVerdict.FAIL:
        return Decision(verdict, reasons)
    if is_short and len(levels) == 1:
        no_worst = f"The floor on {name!r} cannot be checked, as it has no worst score to count for an unscored case."
        return Decision(GateVerdict.INCONCLUSIVE, [no_worst, reasons[1], "Score them all, or raise max_lost."])
    if verdict is not GateVerdict.PASS and round(unfinished / cases, 12) > allowance:
        to_do = f"The candidate has not answered, or is not yet scored on, {format_count(unfinished, 'case')}."
        return Decision(GateVerdict.INCONCLUSIVE, [*reasons, to_do, "Finish it first."])
    if verdict is GateVerdict.FAIL:
        return Decision(verdict, reasons)
    return settle(metric, reasons, levels, margin, "The mean lies so near the floor")
