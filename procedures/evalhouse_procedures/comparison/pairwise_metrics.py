"""What a comparison needs to treat a pairwise judge's verdicts as one more metric of its two runs."""

from collections.abc import Iterator, Sequence

from snowflake.snowpark import DataFrame

from evalhouse_core.verdicts import CaseStatus
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.storage.expressions import is_in, union
from evalhouse_procedures.storage.histories import leave_out_outdated
from evalhouse_procedures.storage.pair_results import OrderCounts, select_pair_scores
from evalhouse_procedures.storage.records import SCORE_KEY
from evalhouse_procedures.storage.run_counts import RunCounts

PAIRWISE_WAYS_BACK = {
    CaseStatus.CRASHED: "Start the run that crashed again, and repeat judge_pairs.",
    CaseStatus.UNSCORED: "Repeat judge_pairs to judge what failed or has changed.",
    CaseStatus.NEW: "Run the baseline on the new cases, or pass new_cases='ignore'.",
}


def select_results(sides: Sides, metrics: Sequence[MetricPair], columns: Sequence[str]) -> DataFrame:
    """SCORE_KEY, METRIC and some of STATUS, SCORE and EXPLANATION, for both runs' results on these metrics."""
    own, pairwise = ([it.name for it in metrics if it.is_pairwise == wanted] for wanted in (False, True))
    columns = [*SCORE_KEY, "METRIC", *columns]
    scores = sides.store.table("SCORES").filter(is_in("RUN_ID", sides.run_ids) & is_in("METRIC", own))
    judges = [metric.name for metric in metrics if metric.is_judge]
    scores = leave_out_outdated(sides.store, sides.run_ids, scores, judges).select(columns)
    if not pairwise:
        return scores
    return union([select_pair_scores(sides.store, sides.run_ids, pairwise).select(columns), scores])


def count_answers(run: RunCounts) -> dict[str, int]:
    """A run's records as a metric's counts of results, by whether the app answered. Verdicts are counted by case."""
    return {"scored": run.records() - run.errors, "not_applicable": run.errors, "failed": 0, "missing": 0}


def find_order_problems(name: str, orders: OrderCounts | None) -> Iterator[str]:
    """Say if the orders disagree on more than a third of the judged pairs. The ties that this makes can hide a loss."""
    if orders and 3 * (orders.judged - orders.agreed) > orders.judged:
        yield (
            f"The judge of {name!r} changed its verdict with the order of the answers on "
            f"{orders.judged - orders.agreed:,} of {orders.judged:,} judged pairs, and no gate passes above a third. "
            "Use a stronger model, or sharper criteria."
        )
