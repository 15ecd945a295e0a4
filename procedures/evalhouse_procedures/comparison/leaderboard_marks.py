"""The leaderboard's marks: the runs that a paired test cannot tell from the best, and those that nothing beats."""

from collections.abc import Mapping, Sequence
from typing import Any

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import LOST_ALLOWANCE
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.significance import holm
from evalhouse_core.verdicts import Verdict
from evalhouse_procedures.comparison.evidence import SLICE_DRAWS
from evalhouse_procedures.comparison.reduction import Reduced, reduce_inputs
from evalhouse_procedures.storage.expressions import aggregate, by_metric, project, round_figure, rounding_error

BoardRow = dict[str, Any]
"""A row of the leaderboard by column, with its `run_id` and the `score_range` of its metric."""


def add_marks(rows: Sequence[BoardRow], cases: DataFrame, clustered: bool, confidence: float) -> None:
    """Fill in the marks, in one statement. `cases` are those of `select_case_means`.

    A run has none unless it shares cases, the metric's version and its judge with the best run.
    """
    ranked: dict[str, list[BoardRow]] = {}
    for row in rows:
        if row.get("shared_mean") is not None:
            ranked.setdefault(row["metric"], []).append(row)
    if not ranked:
        return
    best = {
        name: min(own, key=lambda it: (-_get_quality(it), it["app_name"], it["run_name"]))
        for name, own in ranked.items()
    }
    deltas = _reduce_deltas(cases, {name: row["run_id"] for name, row in best.items()}, clustered)
    for name, leader in best.items():
        peers = [
            (row, reduced)
            for row in rows
            if row is not leader and row.get("metric") == name and _is_scored_alike(row, leader)
            if (reduced := deltas.get((row["run_id"], name))) and reduced.histogram.n_clusters > 1
        ]
        if peers:
            _mark_ties(leader, peers, confidence)
            field = [leader, *(row for row, _ in peers if row["shared_mean"] is not None)]
            for row in field:
                row["on_frontier"] = not any(_beats(other, row) for other in field)


def _is_scored_alike(row: BoardRow, other: BoardRow) -> bool:
    """Whether two runs have one version of the metric, and are not known to have different judges."""
    return len({row["judge"], other["judge"]} - {None}) < 2 and row["metric_version"] == other["metric_version"]


def _reduce_deltas(cases: DataFrame, best: Mapping[str, str], clustered: bool) -> dict[tuple[str, ...], Reduced]:
    """Each other run's deltas from the best run of each metric, on the cases that both scored."""
    is_best = F.col("RUN_ID") == by_metric({name: F.lit(run_id) for name, run_id in best.items()})
    same_case, mean, reference = ["METRIC", "CASE_KEY", "LABEL"], F.col("MEAN"), F.col("REFERENCE")
    references = aggregate(cases.filter(is_best), same_case, {"REFERENCE": (F.avg, mean)})
    rows = cases.filter(~is_best).join(references, same_case)
    error = rounding_error(mean, reference)
    moved = F.abs(mean - reference) > error
    amounts = {"TOTAL": mean - reference, "ROUNDING": error}
    values = {name: F.when(moved, it * F.col("SIZE")).otherwise(F.lit(0.0)) for name, it in amounts.items()}
    keep = ["RUN_ID", "METRIC", "CLUSTER_KEY", "SIZE", "LOWEST", "HIGHEST"]
    return reduce_inputs(project(rows, keep, values), keep[:2], [], clustered)


def _mark_ties(leader: BoardRow, peers: Sequence[tuple[BoardRow, Reduced]], confidence: float) -> None:
    """Test each run against the best as a comparison would, with p-values corrected for the number of runs."""
    ends = [end for row in (leader, *(row for row, _ in peers)) for end in row["score_range"]]
    span, direction = max(ends) - min(ends), leader["higher_is_better"] is not False
    changes = [Change(it.histogram, span, direction, confidence, SLICE_DRAWS, shared=True) for _, it in peers]
    leader |= {"tied_with_best": True}
    for (row, _), change, p in zip(peers, changes, holm([change.p_value for change in changes]), strict=True):
        assert p is not None
        row |= {"tied_with_best": change.verdict(p) is not Verdict.WORSE, "p_against_best": p}


def _get_quality(row: BoardRow) -> Any:
    return round_figure(row["shared_mean"] * (-1 if row["higher_is_better"] is False else 1))


def _beats(row: BoardRow, other: BoardRow) -> bool:
    """Whether a run is at least as good as another on quality, cost and p95 latency, and better on one.

    It is not if only one of them has a figure, their currencies differ, or it scored less of its records: a run that
    crashes on the hard cases is also quick and cheap.
    """
    if row.get("cost_currency") != other.get("cost_currency") or row["coverage"] < other["coverage"] - LOST_ALLOWANCE:
        return False
    gains = [_get_quality(row) - _get_quality(other)]
    for figure in ("mean_cost", "p95_latency"):
        both: list[Any] = [round_figure(it.get(figure)) for it in (row, other)]
        if both.count(None) == 1:
            return False
        gains += [] if None in both else [both[1] - both[0]]
    return bool(min(gains) >= 0 and max(gains) > 0)
