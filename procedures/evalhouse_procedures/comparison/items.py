"""COMPARE_ITEMS: the pairs behind one metric's summary."""

from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import ItemSelection
from evalhouse_core.names import check_name
from evalhouse_core.validation import validate_model
from evalhouse_procedures.comparison.item_rows import (
    ROW_ORDER,
    ROW_STATUS,
    coalesce_sides,
    get_scores,
    is_worse,
    pair_rows,
)
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import pair_runs, parse_options
from evalhouse_procedures.comparison.sides import pair_key
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.store import none_if_sql_null

LARGEST_PAGE = 1000
_OF_RECORDS = ("OUTPUT", "ERROR")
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

    `selection` may hold `only` ('matched' by default; 'regressed', 'improved', 'lost', 'new', 'missing' or 'all'),
    `sort` ('row', 'worst' or 'best'), `limit`, `offset`, and `details`, which fills in both outputs, errors, statuses
    and explanations. 'lost' rows have a score in the baseline and none in the candidate. `options` are those of
    `COMPARE_RUNS`.
    """
    asked = validate_model(ItemSelection, none_if_sql_null(selection) or {})
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options))
    (pair,) = runs.get_named([check_name(metric, "metric")])
    tolerance = runs.sides.options.tolerance
    wanted, order = _build_filter(pair, asked, tolerance), [*_build_order(pair, asked), *ROW_ORDER]

    ids = {"RECORD": F.col("RECORD_ID")}
    texts = ids | {name: F.col(name) for name in ("INPUT_ID", "INPUT", *(_OF_RECORDS if asked.details else ()))}
    of_scores = ["SCORE", *(_OF_SCORES if asked.details else ())]
    store, limit, offset, inputs = runs.sides.store, asked.limit, asked.offset, None
    if limit is not None and limit <= LARGEST_PAGE:
        # Find the page from the scores alone, so that only its own texts are read.
        slim = pair_rows(runs, [pair], ids).filter(wanted)
        page = store.select_sorted(
            slim, [F.col("PAIR_KEY"), coalesce_sides("RECORD").alias("ID")], order, limit, offset
        ).collect()
        inputs = pair_key(runs.sides.options.match_on).isin(sorted({row["PAIR_KEY"] for row in page}) or [""])
        wanted, offset = wanted & coalesce_sides("RECORD").isin([row["ID"] for row in page] or [""]), 0
    rows = pair_rows(runs, [pair], texts, of_scores, inputs).filter(wanted)

    a, b = get_scores(0)
    details = {
        f"{name}_{side}": F.col(f"{name}{place}_{side}") if asked.details else F.lit(None).cast(TEXT)
        for names, place in ((_OF_RECORDS, ""), (_OF_SCORES, "_0"))
        for name in names
        for side in "AB"
    }
    columns = {
        "INPUT": coalesce_sides("INPUT"),
        "SCORE_A": a,
        "SCORE_B": b,
        "DELTA": b - a,
        "REGRESSED": is_worse(pair, a, b, tolerance),
        "ROW_STATUS": ROW_STATUS,
        "INPUT_ID": coalesce_sides("INPUT_ID"),
        "RECORD_ID_A": F.col("RECORD_A"),
        "RECORD_ID_B": F.col("RECORD_B"),
    }
    return store.select_sorted(
        rows, [value.alias(name) for name, value in (columns | details).items()], order, limit, offset
    )


def _build_filter(metric: MetricPair, asked: ItemSelection, tolerance: float) -> Column:
    a, b = get_scores(0)
    return {
        "regressed": is_worse(metric, a, b, tolerance),
        "improved": is_worse(metric, b, a, tolerance),
        "lost": a.is_not_null() & b.is_null(),
        "all": F.col("PAIR_KEY").is_not_null(),
    }.get(asked.only, F.lit(asked.only) == ROW_STATUS)


def _build_order(metric: MetricPair, asked: ItemSelection) -> list[Column]:
    if asked.sort == "row":
        return []
    a, b = get_scores(0)
    return [
        (b - a).asc_nulls_last() if metric.higher_is_better == (asked.sort == "worst") else (b - a).desc_nulls_last()
    ]
