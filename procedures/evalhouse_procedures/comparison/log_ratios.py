"""Each case's log ratio, for a margin that is a share of the baseline.

A case with a gap, or with a score of 0 in one run, has no ratio. It is left out of the pairs. With the gaps filled, it
counts as a change by the factor that the interval allows for anyway. Where the baseline has no result at all, as
on a new case, it is given the best score that either run has.
"""

from collections.abc import Mapping, Sequence

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.statistics.histogram import ROUNDING
from evalhouse_core.statistics.ratio_change import UNSEEN_LOG_RATIO, RatioChange
from evalhouse_core.verdicts import CaseStatus
from evalhouse_procedures.comparison.case_rows import has_status, select_cases
from evalhouse_procedures.comparison.evidence import Evidence, can_be_filled
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.reduction import read_reduced, select_cells
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, by_metric, make_schema, project

PAIRS = "pairs"
_GROUPS, _TALLIES = ["METRIC", "WAY"], ["FILLED"]


def select_ratio_cells(
    runs: PairedRuns, metrics: Sequence[MetricPair], sample_ends: Mapping[str, str], *, with_new: bool
) -> DataFrame:
    """The cells of the log ratios in three ways: of the `PAIRS`, and with the gaps given the 'worst' and the 'best'."""
    ways = []
    for metric in metrics:
        loss = -UNSEEN_LOG_RATIO if metric.higher_is_better else UNSEEN_LOG_RATIO
        ways += [(metric.name, way, fill, loss) for way, fill in ((PAIRS, 0.0), ("worst", loss), ("best", -loss))]
    fills = runs.sides.store.literal_rows(ways, make_schema({"metric way": TEXT, "fill loss": NUMBER}))
    a, b, is_pairs = F.col("MEAN_A"), F.col("MEAN_B"), F.col("WAY") == PAIRS
    above_zero, same_metric = (F.when(a > 0, a), F.when(b > 0, b)), Window.partition_by("METRIC")
    ends = F.coalesce(*above_zero), F.coalesce(*reversed(above_zero))
    highest, lowest = F.max(F.greatest(*ends)).over(same_metric), F.min(F.least(*ends)).over(same_metric)
    best = by_metric({metric.name: highest if metric.higher_is_better else lowest for metric in metrics})
    cases = project(select_cases(runs, metrics, sample_ends), ["*"], {"BEST": best}).join(fills, "METRIC")

    ratio = F.ln(above_zero[1]) - F.ln(above_zero[0])
    from_zero = F.call_function("sign", b - a) * UNSEEN_LOG_RATIO
    gaps = _share_gaps("B") - _share_gaps("A")
    filled = F.coalesce(ratio, from_zero, F.lit(0.0)) + F.col("FILL") * gaps
    from_best = F.coalesce(F.ln(above_zero[1]) - F.ln(F.col("BEST")), F.least(F.col("LOSS"), F.lit(0.0)))
    value = F.when(is_pairs, ratio).when(F.col("SOUND_A") == 0, from_best).otherwise(filled)

    # Cases that are 0 in both runs would only water the others down.
    can_count = can_be_filled() & ~F.coalesce((a == 0) & (b == 0) & (gaps == 0), F.lit(False))
    can_count = can_count if with_new else can_count & ~has_status(CaseStatus.NEW)
    is_pair = has_status(CaseStatus.MATCHED) & ratio.is_not_null()
    counts = (is_pairs & is_pair) | (~is_pairs & can_count)
    own = {"VALUE": value, "RATIO": ratio, "SUM_FILLED": F.when(~is_pair | (gaps != 0), F.lit(1))}
    keep = [*_GROUPS, *(["CLUSTER_KEY"] if runs.has_clusters else [])]
    rows = project(cases.filter(counts), [*keep, "WEIGHT"], own)
    weight = F.col("WEIGHT")
    columns = {"SIZE": weight, "TOTAL": F.col("VALUE") * weight, "ROUNDING": weight * ROUNDING}
    rows = project(rows, [*keep, "SUM_FILLED"], columns | dict.fromkeys(("LOWEST", "HIGHEST"), F.col("RATIO")))
    return select_cells(rows, _GROUPS, _TALLIES, runs.has_clusters)


def _share_gaps(side: str) -> Column:
    """The share of a side's sound trials that are not applicable."""
    return F.col(f"GAPS_{side}").cast(NUMBER) / F.greatest(F.col(f"SOUND_{side}"), F.lit(1))


def read_ratios(found: Evidence, rows: list[Row]) -> dict[str, RatioChange]:
    """One metric's changes by way, from the rows of `select_ratio_cells`. Ways that add nothing are left out."""
    metric = found.metric
    reduced = {way: it for (name, way), it in read_reduced(rows, _GROUPS, _TALLIES).items() if name == metric.name}
    if found.change is None or PAIRS not in reduced or reduced[PAIRS].histogram.n_clusters < 2:
        return {}
    span = max(UNSEEN_LOG_RATIO, *(abs(end) for it in reduced.values() for end in it.seen))
    return {
        way: RatioChange(it.histogram, span, metric.higher_is_better, found.change.confidence)
        for way, it in reduced.items()
        if way == PAIRS or it.tallies["FILLED"]
    }
