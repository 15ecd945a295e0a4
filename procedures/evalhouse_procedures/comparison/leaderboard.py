"""LEADERBOARD: each run's mean on each metric, beside what the run took and cost."""

from collections.abc import Sequence
from typing import Any

from snowflake.snowpark import DataFrame, Row, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import LeaderboardOptions
from evalhouse_core.errors import LimitExceededError, NotFoundError, format_names
from evalhouse_core.run_params import encode_params
from evalhouse_core.validation import validate_arguments
from evalhouse_procedures.comparison.case_means import (
    describe_mean,
    find_range,
    get_judge,
    lone_key,
    reduce_means,
    select_case_means,
)
from evalhouse_procedures.comparison.leaderboard_marks import add_marks
from evalhouse_procedures.comparison.reduction import Reduced
from evalhouse_procedures.comparison.result_table import build_result_table
from evalhouse_procedures.storage.cases import IS_RECORD
from evalhouse_procedures.storage.expressions import (
    COUNT,
    NUMBER,
    TEXT,
    TRUTH,
    Measures,
    aggregate,
    make_schema,
    project,
)
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import list_stored_runs, run_not_found_error, select_live_runs
from evalhouse_procedures.storage.store import Store, none_if_sql_null

MAX_ROWS = 2000
_BOARD = make_schema(
    {
        "app_name app_version run_name label status metric": TEXT,
        "higher_is_better": TRUTH,
        "mean ci_lower ci_upper coverage": NUMBER,
        "n_scored n_records n_inputs n_errors": COUNT,
        "mean_latency mean_tokens mean_cost": NUMBER,
        "cost_currency metric_version": TEXT,
        "run_records": COUNT,
        "shared_mean": NUMBER,
        "n_shared": COUNT,
        "params": TEXT,
        "p95_latency p_against_best": NUMBER,
        "tied_with_best on_frontier": TRUTH,
        "judge scale": TEXT,
    }
)


def leaderboard(
    session: Session, app_name: str | None, label: str | None, confidence: float | None, run_names: Any, home: str
) -> DataFrame:
    """For the runs of an app, of a label, or all: one row for each run and metric, each metric's best run first.

    Runs rank by `shared_mean`: their mean on the `n_shared` cases that the most runs scored. `mean` is over all of a
    run's own cases. Neither counts results beyond a run's sample. `scale` says how a judge's answers become scores.
    `run_names` keeps only those runs. `coverage` is the share of the metric's `n_records` (records, spans or sessions)
    that have a score. Latency (seconds), tokens and cost are means over the records that have one and did not crash;
    a run with costs in several currencies shows none. `params` is JSON, with long values shortened.
    `tied_with_best` is true unless a paired test, corrected for the number of runs, finds a run worse than the first.
    `on_frontier` is true unless another run is at least as good on `shared_mean`, `mean_cost` and `p95_latency`, and
    better on one. Both are NULL for a run that shares no cases with the first, or has another `metric_version`
    or `judge`: the model of imported scores, or on the embedded warehouse a hash of the judge's server.
    """
    asked = validate_arguments(LeaderboardOptions, confidence=confidence, run_names=none_if_sql_null(run_names))
    store = Store(session, home)
    runs = list_stored_runs(store, app_name, label)
    if asked.run_names:
        if unknown := set(asked.run_names) - {name for run in runs for name in run.names}:
            raise run_not_found_error(store, app_name or "", min(unknown))
        runs = [run for run in runs if not set(run.names).isdisjoint(asked.run_names)]
    if not runs:
        raise _no_runs_error(store, app_name, label)

    ids = [run.run_id for run in runs]
    definitions = load_bindings(store, runs)
    if (count := sum(len(metrics) or 1 for metrics in definitions)) > MAX_ROWS:
        raise LimitExceededError(
            f"These {len(runs):,} runs and their metrics give {count:,} rows, and the limit is {MAX_ROWS:,}. "
            "Name an app, a label or runs."
        )
    usage, is_plain = _survey_records(store, ids)
    counts = count_runs(store, runs)
    is_finished = not any(results["missing"] for it in counts for results in it.metrics("computed").values())
    cases = select_case_means(store, ids, definitions, is_plain, is_finished=is_finished) if any(definitions) else None
    means = {} if cases is None else _reduce_shared(cases, is_plain)
    rows = []
    for progress, metrics in zip(counts, definitions, strict=True):
        run_id = progress.run.run_id
        scores = [
            _describe_metric(progress, metric, means.get((run_id, name)), asked.confidence)
            for name, metric in metrics.items()
        ]
        rows += [_describe_run(progress) | usage.get(run_id, {}) | figures for figures in scores or [{}]]
    if cases is not None:
        add_marks(rows, cases, not is_plain, asked.confidence)

    direction = F.coalesce(F.col("HIGHER_IS_BETTER"), F.lit(True))
    best_first = [
        F.when(direction, -mean).otherwise(mean).asc_nulls_last() for mean in map(F.col, ("SHARED_MEAN", "MEAN"))
    ]
    board = build_result_table(store, [[row.get(name.lower()) for name in _BOARD.names] for row in rows], _BOARD)
    return board.sort(F.col("METRIC").asc_nulls_last(), *best_first, "APP_NAME", "RUN_NAME")


def _no_runs_error(store: Store, app_name: str | None, label: str | None) -> NotFoundError:
    known = select_live_runs(store).select("APP_NAME", "LABEL").collect()
    apps, labels = (sorted({row[place] for row in known} - {None}) for place in (0, 1))
    asked = "".join(f" with the {what} {name!r}" for what, name in (("app", app_name), ("label", label)) if name)
    return NotFoundError(f"{store.home} has no run{asked}. Apps: {format_names(apps)}. Labels: {format_names(labels)}.")


def _describe_run(progress: RunCounts) -> dict[str, Any]:
    counts = {"n_records": progress.records(), "run_records": progress.records(), "n_errors": progress.errors}
    return (
        progress.run.metadata()
        | counts
        | {"status": progress.status.value, "params": encode_params(progress.run.config.params)}
    )


def _describe_metric(progress: RunCounts, metric: Row, reduced: Reduced | None, confidence: float) -> dict[str, Any]:
    ends = find_range(metric, reduced.seen if reduced else ())
    n_shared = round(reduced.tallies["SHARED"]) if reduced else 0
    return describe_mean(metric, reduced, progress.records(metric["PARTITION_TYPE"]), ends, confidence) | {
        "metric_version": metric["VERSION"],
        "judge": get_judge(metric),
        "score_range": ends,
        "shared_mean": reduced.tallies["SHARED_TOTAL"] / n_shared if reduced and n_shared else None,
        "n_shared": n_shared,
    }


def _reduce_shared(cases: DataFrame, is_plain: bool) -> dict[tuple[str, ...], Reduced]:
    """`reduce_means` for each run and metric, with the total over the cases that the most runs share."""
    same_case, runs = Window.partition_by("METRIC", "CASE_KEY", "LABEL"), F.count("RUN_ID")
    if not is_plain:
        cases = project(cases, ["*"], {"RUN_RANK": F.dense_rank().over(same_case.order_by("RUN_ID"))})
        runs = F.max("RUN_RANK")
    cases = project(cases, ["*"], {"RUNS": runs.over(same_case)})
    cases = project(cases, ["*"], {"MOST_RUNS": F.max("RUNS").over(Window.partition_by("METRIC"))})
    shared = F.when((F.col("RUNS") == F.col("MOST_RUNS")) & (F.col("RUNS") > 1), F.col("SIZE")).otherwise(F.lit(0))
    tallies = {"SHARED": shared, "SHARED_TOTAL": shared * F.col("MEAN")}
    return reduce_means(cases, ["RUN_ID", "METRIC"], tallies, clustered=not is_plain)


def _survey_records(store: Store, run_ids: Sequence[str]) -> tuple[dict[str, dict[str, Any]], bool]:
    """Each run's mean usage, and whether all the runs are free of repeats, conversations and spans."""
    answered = IS_RECORD & F.col("ERROR").is_null()
    currency = F.when(answered & F.col("COST").is_not_null(), F.coalesce(F.col("COST_CURRENCY"), F.lit("")))
    latency, same_run = F.when(answered, F.col("LATENCY")), Window.partition_by("RUN_ID")
    ranks = {
        "LATENCY_RANK": F.row_number().over(same_run.order_by(latency.asc_nulls_last())),
        "TIMED": F.count(latency).over(same_run),
    }
    measures: Measures = {
        "P95_LATENCY": (F.min, F.when(F.col("LATENCY_RANK") * 100 >= F.col("TIMED") * 95, latency)),
        "MEAN_LATENCY": (F.avg, latency),
        "MEAN_TOKENS": (F.avg, F.when(answered, F.col("TOTAL_TOKENS").cast(NUMBER))),
        "MEAN_COST": (F.avg, F.when(answered, F.col("COST"))),
        "FIRST_CURRENCY": (F.min, currency),
        "LAST_CURRENCY": (F.max, currency),
        "RECORDS": (F.count, F.col("RECORD_ID")),
        "LONE_CASES": (F.count_distinct, lone_key()),
    }
    records = project(select_records(store, run_ids, None), ["*"], ranks)
    rows, usage = aggregate(records, ["RUN_ID"], measures).collect(), {}
    for row in rows:
        usage[row["RUN_ID"]] = {name: row[name.upper()] for name in ("mean_latency", "p95_latency", "mean_tokens")}
        if row["FIRST_CURRENCY"] == row["LAST_CURRENCY"]:
            usage[row["RUN_ID"]] |= {"mean_cost": row["MEAN_COST"], "cost_currency": row["FIRST_CURRENCY"] or None}
    return usage, all(row["RECORDS"] == row["LONE_CASES"] for row in rows)
