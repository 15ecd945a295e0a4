"""The item rows: each record of the baseline beside its partner in the candidate, with both runs' scores."""

from collections.abc import Mapping, Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.comparison.case_changes import CaseChanges
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.pairwise_metrics import select_results
from evalhouse_procedures.storage.expressions import aggregate, falls, is_in
from evalhouse_procedures.storage.records import SCORE_KEY

ROW_KEY = ["PARTITION_TYPE", "PAIR_KEY", "PLACE"]
_IN_A, _IN_B = F.col("ROW_A").is_not_null(), F.col("ROW_B").is_not_null()
ROW_STATUS = F.when(_IN_A & _IN_B, F.lit("matched")).when(_IN_A, F.lit("missing")).otherwise(F.lit("new"))
ROW_ORDER = [
    F.col("PARTITION_TYPE").desc(),
    *(F.col(name).asc_nulls_last() for name in ("ROW_A", "ROW_B", "PAIR_KEY", "PLACE")),
]
"""Records, then spans, then sessions; each in the baseline's order, with new rows last."""


def pair_rows(
    runs: PairedRuns,
    metrics: Sequence[MetricPair],
    of_records: Mapping[str, Column],
    of_scores: Sequence[str] = ("SCORE",),
    where: Column | None = None,
) -> DataFrame:
    """One row for each pair, and for each record with no partner, of the levels that the metrics score.

    Beside ROW_KEY, each value comes twice, with the endings _A and _B: ROW (the record's place in the source),
    the expressions `of_records`, and the columns `of_scores`, which `get_scores` finds.
    """
    sides = runs.sides
    columns = {"ROW": F.coalesce(F.col("ROW_INDEX"), F.lit(0)), **CaseChanges(runs, metrics).columns, **of_records}
    levels = is_in("PARTITION_TYPE", sorted({str(metric.partition_type) for metric in metrics}))
    records = sides.number_trials(
        {f"OWN_{name}": column for name, column in columns.items()},
        repeats=runs.repeats,
        where=levels if where is None else levels & where,
    )
    scores = select_results(sides, metrics, of_scores)

    values = {name: F.col(f"OWN_{name}") for name in columns}
    for place, metric in enumerate(metrics):
        values |= {f"{name}_{place}": F.when(F.col("METRIC") == metric.name, F.col(name)) for name in of_scores}
    measures = {f"{name}_{side}": (F.max, sides.of(side, value)) for name, value in values.items() for side in "AB"}
    return aggregate(records.join(scores, SCORE_KEY, "left"), ROW_KEY, measures)


def coalesce_sides(name: str) -> Column:
    """A value of the baseline's record, or of the candidate's where the baseline has none."""
    return F.coalesce(F.col(f"{name}_A"), F.col(f"{name}_B"))


def get_scores(place: int, name: str = "SCORE") -> tuple[Column, Column]:
    """A column of SCORES in both runs, for the metric at this place in the list given to `pair_rows`."""
    return F.col(f"{name}_{place}_A"), F.col(f"{name}_{place}_B")


def get_deltas(runs: PairedRuns, metrics: Sequence[MetricPair]) -> list[Column]:
    """Each metric's delta in the rows of `pair_rows`. A case that was relabelled or reworded has none."""
    changes, deltas = CaseChanges(runs, metrics), list[Column]()
    for place, metric in enumerate(metrics):
        a, b = get_scores(place)
        deltas.append(F.when(~(changes.is_reworded() | changes.is_relabelled(metric)), b - a))
    return deltas


def is_worse(metric: MetricPair, before: Column, after: Column, tolerance: float) -> Column:
    """Whether both scores exist, and the second is worse by more than the tolerance."""
    worse = falls(before, after, tolerance) if metric.higher_is_better else falls(after, before, tolerance)
    return before.is_not_null() & after.is_not_null() & worse
