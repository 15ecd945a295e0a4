"""Writing a pairwise metric's definition and results."""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, NotFoundError, format_names
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.pairwise.answer_pairs import make_order_id
from evalhouse_procedures.scoring.saving import OUTCOME_COLUMNS
from evalhouse_procedures.storage.expressions import TEXT, make_schema, project
from evalhouse_procedures.storage.pair_results import of_pair
from evalhouse_procedures.storage.record_writes import rename_source
from evalhouse_procedures.storage.records import SCORE_KEY
from evalhouse_procedures.storage.runs import lock_run, select_live_runs
from evalhouse_udfs.metrics.definitions import NamedMetric, load_definition

_BINDING = make_schema({"run_id other_run_id metric version definition": TEXT})


def check_pair_binding(runs: PairedRuns, metric: NamedMetric, replace: bool) -> None:
    """Refuse a name that one of the runs has for a metric of its own; or, without `replace`, another definition."""
    if held := runs.metrics.get(metric.name):
        if not held.is_pairwise:
            raise ConflictError(f"One of the runs has a metric {metric.name!r} already. Give this one another name.")
        _check_definition([row for row in (held.a, held.b) if row is not None], metric, replace)


def _check_definition(bound: Sequence[Row], metric: NamedMetric, replace: bool) -> None:
    if bound and not replace and bound[0]["VERSION"] != metric.definition.version:
        before, after = load_definition(bound[0]["DEFINITION"]).model_dump(), metric.definition.model_dump()
        changed = ["wording" if key == "source" else key for key in after if before[key] != after[key]]
        raise ConflictError(
            f"These runs were judged on {metric.name!r} with other settings: {format_names(changed)}. "
            "Pass replace to drop those results, or give this metric another name."
        )


def bind_pair_metric(sides: Sides, metric: NamedMetric, pairs: DataFrame, replace: bool) -> None:
    """Store the definition, and drop the results that are replaced or that are not of these pairs."""
    store, theirs = sides.store, _of_metric(sides, metric)
    bindings = store.table("PAIR_METRICS")
    queries = bindings.filter(theirs).select("VERSION", "DEFINITION"), _select_baseline(sides)
    with lock_run(store, sides.candidate, *queries) as (bound, baseline):
        _check_baseline(sides, baseline)
        _check_definition(bound, metric, replace)
        if bound and replace:
            bindings.delete(theirs)
            store.table("PAIR_SCORES").delete(theirs)
        elif bound:
            store.table("PAIR_SCORES").delete(theirs & ~F.col("PAIR_ID").isin(pairs.select("PAIR_ID")))
        if replace or not bound:
            named = [metric.name, metric.definition.version, metric.definition.as_json()]
            rows = [[*ids, *named] for ids in (sides.run_ids, sides.run_ids[::-1])]
            store.append("PAIR_METRICS", store.literal_rows(rows, _BINDING))


def save_pair_results(sides: Sides, metric: NamedMetric, pairs: DataFrame, results: DataFrame) -> None:
    """Store results where the one held is missing or failed. Call it under the write lock.

    Results of a definition that was replaced in the meantime are dropped.
    """
    store, outcome = sides.store, [*OUTCOME_COLUMNS, "REPLY_KEY", "JUDGED_HISTORY"]
    _check_baseline(sides, _select_baseline(sides).collect())
    current = _of_metric(sides, metric) & (F.col("VERSION") == metric.definition.version)
    bound = store.table("PAIR_METRICS").filter(current).select("RUN_ID", "OTHER_RUN_ID", "METRIC")
    orders = project(pairs, [*SCORE_KEY, "PAIR_ID"], {"ORDER_ID": make_order_id()})
    rows = project(results, outcome, {"ORDER_ID": F.col("RECORD_ID")}).join(orders, "ORDER_ID").join(bound, "RUN_ID")
    source, new = rename_source(rows, [*SCORE_KEY, "OTHER_RUN_ID", "METRIC", "PAIR_ID", *outcome])
    same = _of_metric(sides, metric) & (F.col("RUN_ID") == new["RUN_ID"]) & (F.col("PAIR_ID") == new["PAIR_ID"])
    store.table("PAIR_SCORES").merge(
        source,
        same,
        [F.when_matched(F.col("STATUS") == ScoreStatus.FAILED.value).update(new), F.when_not_matched().insert(new)],
    )


def _of_metric(sides: Sides, metric: NamedMetric) -> Column:
    return of_pair(sides.run_ids) & (F.col("METRIC") == metric.name)


def _select_baseline(sides: Sides) -> DataFrame:
    return select_live_runs(sides.store).filter(sides.baseline.rows).select("RUN_ID")


def _check_baseline(sides: Sides, found: Sequence[Row]) -> None:
    if not found:
        raise NotFoundError(f"Run {sides.baseline.run_name!r} was deleted while this call worked on it.")
