"""COMPARE_ITEMS: the pairs behind one metric's summary."""

from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import ItemSelection
from evalhouse_core.names import check_name
from evalhouse_core.verdicts import CaseStatus
from evalhouse_procedures.comparison.case_items import DETAILS, select_case_items
from evalhouse_procedures.comparison.item_rows import (
    ROW_ORDER,
    ROW_STATUS,
    coalesce_sides,
    get_deltas,
    get_scores,
    is_worse,
    pair_rows,
)
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns, pair_runs, parse_options
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import TEXT

LARGEST_PAGE = 1000
MOST_READ_WHOLE = 2000  # Up to so many records, reading all their texts costs less than one more round trip.
_OF_SCORES = ("STATUS", "EXPLANATION")


def compare_items(
    session: Session,
    app_name: str,
    baseline: str,
    candidate: str,
    metric: str,
    selection: Any,
    options: Any,
    home: str,
) -> DataFrame:
    """Return one metric's item rows: each input with both scores, their delta, and whether it regressed.

    `selection` may hold `by`, `only`, `sort` ('row', 'worst' or 'best'), `limit`, `offset`, and `details`, which fills
    in both records' texts, statuses and explanations; lists are JSON text. `by` is 'record' (the default), which pairs
    trials by position, or 'case', which averages them as the verdict does. `only` is 'matched' (the default),
    'regressed', 'improved', 'lost', 'new', 'missing' or 'all'; or, by case, 'retired', 'relabelled', 'reworded',
    'crashed', 'unscored', 'gap', 'not_applicable' or 'unsampled'. 'lost' rows have a score in the baseline and none to
    compare it with. `slice_by` and `slice` keep the cases of one row of `COMPARE_SLICES`. `options` are those of
    `COMPARE_RUNS`.
    """
    asked = parse_object(ItemSelection, selection)
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options), asked.slice_by)
    return select_items(runs, check_name(metric, "metric"), asked)


def select_items(runs: PairedRuns, metric: str, asked: ItemSelection) -> DataFrame:
    """COMPARE_ITEMS for runs that are paired already."""
    (pair,) = runs.get_named([metric])
    a, b = get_scores(0)
    # With one trial of each case, both ways list the same changes, and that by record is cheaper.
    by_case = asked.by_case or (pair.is_pairwise and asked.only == "lost")  # Neither record of such a pair has a score.
    if by_case and (runs.repeats or asked.slice_by or asked.only not in ("regressed", "improved")):
        status = F.col("ITEM_STATUS")
        delta: Column = F.when(status == CaseStatus.MATCHED.value, b - a)
        order = _build_order(pair, asked, delta) + [F.col(it).asc_nulls_last() for it in ("ROW_A", "ROW_B", "PAIR_KEY")]
        rows, offset = select_case_items(runs, pair, asked, order), 0
    else:
        status, (delta,) = ROW_STATUS, get_deltas(runs, [pair])
        order = _build_order(pair, asked, delta) + ROW_ORDER
        rows, offset = _select_record_items(runs, pair, asked, _build_filter(runs, pair, asked.only, delta), order)

    details = {
        f"{name}_{side}": F.col(f"{name}{place}_{side}") if asked.details else F.lit(None).cast(TEXT)
        for names, place in ((list(DETAILS)[:2], ""), (_OF_SCORES, "_0"), (list(DETAILS)[2:], ""))
        for name in names
        for side in "AB"
    }
    columns = {
        "INPUT": coalesce_sides("INPUT"),
        "SCORE_A": a,
        "SCORE_B": b,
        "DELTA": delta,
        "REGRESSED": _build_filter(runs, pair, "regressed", delta),
        "ROW_STATUS": status,
        "INPUT_ID": coalesce_sides("INPUT_ID"),
        "RECORD_ID_A": F.col("RECORD_A"),
        "RECORD_ID_B": F.col("RECORD_B"),
    }
    named = [value.alias(name) for name, value in (columns | details).items()]
    return runs.sides.store.select_sorted(rows, named, order, asked.limit, offset)


def _select_record_items(
    runs: PairedRuns, metric: MetricPair, asked: ItemSelection, wanted: Column, order: list[Column]
) -> tuple[DataFrame, int]:
    """The wanted rows of `pair_rows`, and how many of them come before the page."""
    ids = {"RECORD": F.col("RECORD_ID")}
    texts = ids | {name: F.col(name) for name in ("INPUT_ID", "INPUT")} | (DETAILS if asked.details else {})
    offset, on_page = asked.offset, None
    is_large = runs.total("rows_a") + runs.total("rows_b") > MOST_READ_WHOLE
    if is_large and asked.limit is not None and asked.limit <= LARGEST_PAGE:
        # Find the page from the scores alone, so that only its own texts are read.
        slim = pair_rows(runs, [metric], ids | {"KEY": runs.sides.key}).filter(wanted)
        found = [coalesce_sides("KEY").alias("BASE_KEY"), coalesce_sides("RECORD").alias("ID")]
        page = runs.sides.store.select_sorted(slim, found, order, asked.limit, offset).collect()
        on_page = runs.sides.key.isin(sorted({row["BASE_KEY"] for row in page}) or [""])
        wanted, offset = wanted & coalesce_sides("RECORD").isin([row["ID"] for row in page] or [""]), 0
    rows = pair_rows(runs, [metric], texts, ["SCORE", *(_OF_SCORES if asked.details else ())], on_page)
    return rows.filter(wanted), offset


def _build_filter(runs: PairedRuns, metric: MetricPair, only: str, delta: Column) -> Column:
    (a, b), tolerance = get_scores(0), runs.sides.options.tolerance
    return {
        "regressed": delta.is_not_null() & is_worse(metric, a, b, tolerance),
        "improved": delta.is_not_null() & is_worse(metric, b, a, tolerance),
        "lost": a.is_not_null() & b.is_null(),
        "all": F.col("PAIR_KEY").is_not_null(),
    }.get(only, F.lit(only) == ROW_STATUS)


def _build_order(metric: MetricPair, asked: ItemSelection, delta: Column) -> list[Column]:
    if asked.sort == "row":
        return []
    return [delta.asc_nulls_last() if metric.higher_is_better == (asked.sort == "worst") else delta.desc_nulls_last()]
