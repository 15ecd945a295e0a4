"""COMPARE_ITEMS by case: each case's mean scores, with the trial from each run that shows the change best."""

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import ItemSelection
from evalhouse_core.verdicts import CaseStatus
from evalhouse_procedures.comparison.case_rows import add_loss, find_sample_ends, has_status, select_cases, shortfall
from evalhouse_procedures.comparison.item_rows import is_worse
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.pairwise_metrics import select_results
from evalhouse_procedures.comparison.sides import NO_VALUE
from evalhouse_procedures.storage.expressions import TEXT, project
from evalhouse_procedures.storage.records import select_records

DETAILS = {
    **{name: F.col(name) for name in ("OUTPUT", "ERROR", "SESSION_ID", "GROUND_TRUTH_OUTPUT")},
    **{name: F.col(name).cast(TEXT) for name in ("RETRIEVED_CONTEXTS", "TOOL_CALLS", "GROUND_TRUTH_TOOL_CALLS")},
}
"""What the selection `details` adds of each run's record."""

_A, _B = F.col("MEAN_A"), F.col("MEAN_B")


def select_case_items(runs: PairedRuns, metric: MetricPair, asked: ItemSelection, order: list[Column]) -> DataFrame:
    """The page of wanted cases, with the columns that `pair_rows` would give for one metric, and ITEM_STATUS.

    A regression shows the baseline's best trial and the candidate's worst, an improvement the reverse, and a loss a
    trial that has no score.
    """
    best, worst = F.col("SCORE").desc_nulls_last(), F.col("SCORE").asc_nulls_last()
    if metric.higher_is_better == (asked.only == "improved"):
        best, worst = worst, best
    by_score = asked.only in ("matched", "regressed", "improved")
    examples = {"A": [best], "B": [worst] if by_score else [F.col("STATE").desc(), worst]}
    cases = add_loss(runs, select_cases(runs, [metric], find_sample_ends(runs, [metric]), examples))

    columns = {"SCORE_0_A": _A, "SCORE_0_B": _B, "ITEM_STATUS": F.col("STATUS")}
    keep = ["PAIR_KEY", "RECORD_A", "RECORD_B", "ROW_A", "ROW_B"]
    wanted = _build_filter(runs, metric, asked.only) & (F.col("SLICE") == (asked.slice or NO_VALUE))
    rows = project(cases.filter(wanted), keep, columns)
    if asked.limit is not None:  # So that only the page's texts are read.
        rows = rows.sort(order).limit(asked.limit, asked.offset)
    for side, run in (("A", runs.sides.baseline), ("B", runs.sides.candidate)):
        records = select_records(runs.sides.store, [run.run_id], None)
        names = {name: F.col(name) for name in ("INPUT_ID", "INPUT")} | {"RECORD": F.col("RECORD_ID")}
        if asked.details:
            key = ["RECORD_ID", "CONTENT_HASH"]
            scores = select_results(runs.sides, [metric], ["STATUS", "EXPLANATION"]).filter(run.rows)
            records = records.join(scores.select(*key, "STATUS", "EXPLANATION"), key, "left")
            names |= DETAILS | {"STATUS_0": F.col("STATUS"), "EXPLANATION_0": F.col("EXPLANATION")}
        texts = project(records, [], {f"{name}_{side}": source for name, source in names.items()})
        rows = rows.join(texts, f"RECORD_{side}", "left")
    return rows


def _build_filter(runs: PairedRuns, metric: MetricPair, only: str) -> Column:
    compared, tolerance = has_status(CaseStatus.MATCHED), runs.sides.options.tolerance
    uncovered = (F.col("OUTSIDE") == 0) & (shortfall(F.col("SCORED_A"), F.col("SCORED_B")) > 0)
    filters = {
        "regressed": compared & is_worse(metric, _A, _B, tolerance),
        "improved": compared & is_worse(metric, _B, _A, tolerance),
        "lost": (F.col("LOST") > 0) | (uncovered & ~has_status(CaseStatus.RETIRED)),
        "all": F.col("PAIR_KEY").is_not_null(),
    }
    return filters[only] if only in filters else has_status(CaseStatus(only))
