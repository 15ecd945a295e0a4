"""Rows of PAIR_METRICS and PAIR_SCORES: what a pairwise judge found, as a metric of two runs.

A pair is two answers to one case. It has a row for each order, under the run whose answer the judge saw first.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFoundError
from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_procedures.storage.expressions import TEXT, aggregate, flag, is_in, project
from evalhouse_procedures.storage.records import SCORE_KEY, select_records
from evalhouse_procedures.storage.store import Store

PAIRWISE = "pairwise"
_TIE = 0.5


class OrderCounts(NamedTuple):
    """Counts of one metric's pairs.

    Attributes:
        judged: The judge gave a verdict in both orders. Identical answers are not judged.
        agreed: Both orders named the same answer, or both a tie.
        unequal: One answer won, and the two differ in length.
        longer_won: Of those, the longer answer won.
        failed: The judge gave no verdict in some order.
    """

    judged: int = 0
    agreed: int = 0
    unequal: int = 0
    longer_won: int = 0
    failed: int = 0


def of_pair(run_ids: Sequence[str]) -> Column:
    """Selects the rows of two runs' pairs, whichever is the baseline."""
    return is_in("RUN_ID", run_ids) & is_in("OTHER_RUN_ID", run_ids)


def select_pair_bindings(store: Store, run_ids: Sequence[str]) -> DataFrame:
    """The two runs' rows of PAIR_METRICS, with the columns of RUN_METRICS."""
    fixed = {"SCOPE": "pair", "KIND": PAIRWISE, "PARTITION_TYPE": PartitionType.TRACE.value}
    values = {"HIGHER_IS_BETTER": True, "IDENTIFIED": True, "MIN_SCORE": 0.0, "MAX_SCORE": 1.0, **fixed}
    bindings = store.table("PAIR_METRICS")
    columns = {
        name: F.col(name) if name in bindings.columns else F.lit(values.get(name))
        for name in store.table("RUN_METRICS").columns
    }
    return project(bindings.filter(of_pair(run_ids)), [], columns)


def refuse_pairwise(store: Store, names: Iterable[str], runs: str) -> None:
    """For names that were not found: if one is a pairwise metric of any runs, say how `runs` can get it."""
    for row in store.table("PAIR_METRICS").filter(is_in("METRIC", names)).select("METRIC").limit(1).collect():
        raise NotFoundError(
            f"{row['METRIC']!r} is a pairwise metric, which only judge_pairs computes, for two runs at a time. "
            f"Call that for {runs} first, and then give the metric a margin."
        )


def _select_orders(store: Store, run_ids: Sequence[str], names: Iterable[str]) -> DataFrame:
    """The rows of the pairs that are complete and whose records are unchanged, each with what both orders found."""
    stored = store.table("PAIR_SCORES").filter(of_pair(run_ids) & is_in("METRIC", names))
    history = {"JUDGED_HISTORY": F.coalesce("HISTORY_KEY", F.lit(""))}
    rows = stored.join(project(select_records(store, run_ids), SCORE_KEY, history), [*SCORE_KEY, *history], "semi")
    pair = Window.partition_by("METRIC", "PAIR_ID")
    both = {
        "ORDERS": F.count("STATUS").over(pair),
        "VERDICTS": F.count("SCORE").over(pair),
        "FIRSTS_TOTAL": F.sum("SCORE").over(pair),
        **{
            f"REASON_{side}": F.max(F.when(F.col("RUN_ID") == run_id, F.col("EXPLANATION"))).over(pair)
            for side, run_id in zip("AB", run_ids, strict=True)
        },
    }
    keep = [*SCORE_KEY, "METRIC", "STATUS", "SCORE", "EXPLANATION", "DETAILS", "REPLY_KEY"]
    return project(rows, keep, both).filter((F.col("ORDERS") == 2) | _has_no_partner())


def _has_no_partner() -> Column:
    return F.col("STATUS") == ScoreStatus.NOT_APPLICABLE.value


def _orders_agree() -> Column:
    """True if one answer won in both orders, or both were ties. Only then do the two scores add up to 1."""
    return (F.col("VERDICTS") == 2) & (F.col("FIRSTS_TOTAL") == 1)


def select_pair_scores(store: Store, run_ids: Sequence[str], names: Iterable[str]) -> DataFrame:
    """SCORE_KEY, METRIC, STATUS, SCORE and EXPLANATION for the records of a baseline and a candidate.

    A record scores 1 for a win, 0.5 for a tie and 0 for a loss; or their mean, if it met several trials.
    """
    score = F.when(_orders_agree(), F.col("SCORE")).when(F.col("VERDICTS") == 2, F.lit(_TIE))
    reasons = F.concat(
        F.lit("With the baseline first: "), F.col("REASON_A"), F.lit("\nWith the candidate first: "), F.col("REASON_B")
    )
    records = aggregate(
        _select_orders(store, run_ids, names),
        [*SCORE_KEY, "METRIC"],
        {
            "MEAN": (F.avg, score),
            "FAILURES": (F.sum, flag(score.is_null() & ~_has_no_partner())),
            "REASONS": (F.max, F.when(F.col("REPLY_KEY").is_null(), F.col("EXPLANATION")).otherwise(reasons)),
        },
    )
    sound = F.col("FAILURES") == 0
    status = F.when(~sound, F.lit(ScoreStatus.FAILED.value))
    status = status.when(F.col("MEAN").is_null(), F.lit(ScoreStatus.NOT_APPLICABLE.value))
    columns = {"STATUS": status.otherwise(F.lit(ScoreStatus.SCORED.value)), "SCORE": F.when(sound, F.col("MEAN"))}
    return project(records, [*SCORE_KEY, "METRIC"], columns | {"EXPLANATION": F.col("REASONS")})


def count_orders(store: Store, run_ids: Sequence[str], names: Sequence[str]) -> dict[str, OrderCounts]:
    """Each named metric's counts, in one statement."""
    if not names:
        return {}
    pairs = _select_orders(store, run_ids, names).filter((F.col("RUN_ID") == run_ids[0]) & ~_has_no_partner())
    judged = (F.col("VERDICTS") == 2) & F.col("REPLY_KEY").is_not_null()
    details = F.parse_json(F.col("DETAILS"))
    longer = details["longer"].cast(TEXT)
    unequal = _orders_agree() & (F.col("SCORE") != _TIE) & longer.is_not_null()
    tests = {
        "JUDGED": judged,
        "AGREED": judged & _orders_agree(),
        "UNEQUAL": unequal,
        "LONGER_WON": unequal & (longer == details["winner"].cast(TEXT)),
        "FAILED": F.col("VERDICTS") < 2,
    }
    rows = aggregate(pairs, ["METRIC"], {name: (F.sum, flag(test)) for name, test in tests.items()}).collect()
    return dict.fromkeys(names, OrderCounts()) | {name: OrderCounts(*map(int, counts)) for name, *counts in rows}
