"""LEADERBOARD: each run's mean on each metric, beside what the run took and cost."""

from collections.abc import Mapping, Sequence
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import LeaderboardOptions
from evalhouse_core.errors import LimitExceededError, NotFoundError, format_names
from evalhouse_core.record_fields import EXPECTED_COLUMNS
from evalhouse_core.statistics.interval import DRAWS, bootstrap, score_range
from evalhouse_core.statuses import ScoreStatus
from evalhouse_core.validation import validate_model
from evalhouse_procedures.comparison.reduction import Reduced, reduce_inputs
from evalhouse_procedures.comparison.result_table import build_result_table
from evalhouse_procedures.storage.cases import IS_RECORD, case_key, get_expected_hash, given_id, group_key, own_key
from evalhouse_procedures.storage.expressions import (
    COUNT,
    NUMBER,
    TEXT,
    TRUTH,
    Measures,
    aggregate,
    by_metric,
    digest,
    is_in,
    make_schema,
    mean_of,
    mean_parts,
    project,
)
from evalhouse_procedures.storage.records import SCORE_KEY, select_records
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import list_stored_runs, run_not_found_error, select_live_runs
from evalhouse_procedures.storage.store import Store, none_if_sql_null
from evalhouse_udfs.metrics.definitions import load_definition

MAX_ROWS = 2000
_CASE_KEY = F.coalesce(case_key(), own_key())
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
    }
)


def leaderboard(
    session: Session, app_name: str | None, label: str | None, confidence: float | None, run_names: Any, home: str
) -> DataFrame:
    """For the runs of an app, of a label, or all: one row for each run and metric, each metric's best run first.

    Runs rank by `shared_mean`: their mean on the `n_shared` cases that the most runs scored. `mean` is over all of a
    run's own cases.
    `run_names` keeps only those runs. `coverage` is the share of the metric's `n_records` (records, spans or sessions)
    that have a score. Latency (seconds), tokens and cost are means over the records that have one and did not crash;
    a run with costs in several currencies shows none. Means made under different `metric_version`s are not
    comparable, and to tell two runs apart, `COMPARE_RUNS` is far sharper.
    """
    arguments = {"confidence": confidence, "run_names": none_if_sql_null(run_names)}
    asked = validate_model(LeaderboardOptions, {name: value for name, value in arguments.items() if value is not None})
    store = Store(session, home)
    runs = list_stored_runs(store, app_name, label)
    if asked.run_names:
        if unknown := set(asked.run_names) - {run.run_name for run in runs}:
            raise run_not_found_error(store, app_name or "", min(unknown))
        runs = [run for run in runs if run.run_name in asked.run_names]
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
    means = _reduce_scores(store, ids, definitions, is_plain)
    rows = []
    for progress, metrics in zip(count_runs(store, runs), definitions, strict=True):
        run_id = progress.run.run_id
        scores = [
            _describe_metric(progress, metric, means.get((run_id, name)), asked.confidence)
            for name, metric in metrics.items()
        ]
        for row in (_describe_run(progress) | usage.get(run_id, {}) | figures for figures in scores or [{}]):
            rows.append([row.get(name.lower()) for name in _BOARD.names])

    direction = F.coalesce(F.col("HIGHER_IS_BETTER"), F.lit(True))
    best_first = [
        F.when(direction, -mean).otherwise(mean).asc_nulls_last() for mean in map(F.col, ("SHARED_MEAN", "MEAN"))
    ]
    board = build_result_table(store, rows, _BOARD)
    return board.sort(F.col("METRIC").asc_nulls_last(), *best_first, "APP_NAME", "RUN_NAME")


def _no_runs_error(store: Store, app_name: str | None, label: str | None) -> NotFoundError:
    known = select_live_runs(store).select("APP_NAME", "LABEL").collect()
    apps, labels = (sorted({row[place] for row in known} - {None}) for place in (0, 1))
    asked = "".join(f" with the {what} {name!r}" for what, name in (("app", app_name), ("label", label)) if name)
    return NotFoundError(f"{store.home} has no run{asked}. Apps: {format_names(apps)}. Labels: {format_names(labels)}.")


def _describe_run(progress: RunCounts) -> dict[str, Any]:
    counts = {"n_records": progress.records(), "run_records": progress.records(), "n_errors": progress.errors}
    return progress.run.metadata() | counts | {"status": progress.status.value}


def _describe_metric(progress: RunCounts, metric: Row, reduced: Reduced | None, confidence: float) -> dict[str, Any]:
    n_records = progress.records(metric["PARTITION_TYPE"])
    n_scored = round(reduced.tallies["SCORED"]) if reduced else 0
    n_shared = round(reduced.tallies["SHARED"]) if reduced else 0
    row = {
        "metric": metric["METRIC"],
        "higher_is_better": metric["HIGHER_IS_BETTER"],
        "metric_version": metric["VERSION"],
        "mean": reduced.histogram.mean if reduced else None,
        "coverage": n_scored / n_records if n_records else None,
        "n_scored": n_scored,
        "n_records": n_records,
        "n_inputs": reduced.histogram.n_inputs if reduced else 0,
        "shared_mean": reduced.tallies["SHARED_TOTAL"] / n_shared if reduced and n_shared else None,
        "n_shared": n_shared,
    }
    if reduced and reduced.histogram.n_clusters > 1:
        lowest, highest = score_range(
            (metric["MIN_SCORE"], metric["MAX_SCORE"]), (min(reduced.seen), max(reduced.seen))
        )
        interval = bootstrap(reduced.histogram, lowest, highest, confidence, DRAWS // 4)
        row |= {"ci_lower": interval.lower, "ci_upper": interval.upper}
    return row


def _reduce_scores(
    store: Store, run_ids: Sequence[str], definitions: Sequence[Mapping[str, Row]], is_plain: bool
) -> dict[tuple[str, ...], Reduced]:
    """Each case's mean score, reduced for each run and metric, with the total over the cases that runs share.

    `is_plain` says that each record is a case and a cluster of its own, which saves two groupings and a sort.
    """
    if not (labels := _build_label_keys(definitions)):
        return {}
    keys = {"CASE_KEY": _CASE_KEY, "EXPECTED_KEY": F.col("EXPECTED_KEY")}
    keys["CLUSTER_KEY"] = F.coalesce(group_key(), _CASE_KEY)
    ids = {"GIVEN_ID": F.when(F.col("TURN_KEY").is_null() | F.col("CASE_ID").is_not_null(), given_id())}
    records = project(select_records(store, run_ids, None), SCORE_KEY, keys | ids)
    scores = store.table("SCORES").filter(is_in("RUN_ID", run_ids) & (F.col("STATUS") == ScoreStatus.SCORED.value))
    cases = scores.select(*SCORE_KEY, "METRIC", "SCORE").join(records, SCORE_KEY)

    group, score = ["RUN_ID", "METRIC"], F.col("SCORE")
    keep, label = [*group, "CASE_KEY", "CLUSTER_KEY"], {"LABEL": by_metric(labels)}
    same_case = Window.partition_by("METRIC", "CASE_KEY", "LABEL")
    if is_plain:
        values = {"SCORED": F.lit(1), "SIZE": F.lit(1)} | dict.fromkeys(("LOWEST", "HIGHEST", "MEAN"), score)
        cases, runs = project(cases, keep, values | label), F.count("RUN_ID")
    else:
        measures: Measures = {
            "LOWEST": (F.min, score),
            "HIGHEST": (F.max, score),
            "IDS": (F.count_distinct, F.col("GIVEN_ID")),
            **mean_parts("SCORED", score),
        }
        values = {"SIZE": F.greatest(F.col("IDS"), F.lit(1)), "MEAN": mean_of("SCORED")}
        cases = aggregate(cases, [*group, *keys], measures)
        cases = project(cases, [*keep, "SCORED", "LOWEST", "HIGHEST"], values | label)
        cases = project(cases, ["*"], {"RUN_RANK": F.dense_rank().over(same_case.order_by("RUN_ID"))})
        runs = F.max("RUN_RANK")
    cases = project(cases, ["*"], {"RUNS": runs.over(same_case)})
    cases = project(cases, ["*"], {"MOST_RUNS": F.max("RUNS").over(Window.partition_by("METRIC"))})
    shared = F.when((F.col("RUNS") == F.col("MOST_RUNS")) & (F.col("RUNS") > 1), F.col("SIZE")).otherwise(F.lit(0))
    tallies = {"SCORED": F.col("SCORED"), "SHARED": shared, "SHARED_TOTAL": shared * F.col("MEAN")}
    values = {"TOTAL": F.col("MEAN") * F.col("SIZE"), "ROUNDING": F.lit(0.0)}
    values |= {f"SUM_{name}": value for name, value in tallies.items()}
    rows = project(cases, [*group, "CLUSTER_KEY", "SIZE", "LOWEST", "HIGHEST"], values)
    return reduce_inputs(rows, group, list(tallies), clustered=not is_plain)


def _build_label_keys(definitions: Sequence[Mapping[str, Row]]) -> dict[str, Column]:
    """For each metric, a hash of the expected values that it reads. A relabelled case is not shared."""
    read: dict[str, set[str | None]] = {}
    for name, text in {(name, row["DEFINITION"]) for metrics in definitions for name, row in metrics.items()}:
        read.setdefault(name, set()).update(selector.field for selector in load_definition(text).selectors.values())
    return {
        name: digest([get_expected_hash(F.col("EXPECTED_KEY"), it) for it in EXPECTED_COLUMNS if it.lower() in fields])
        for name, fields in sorted(read.items())
    }


def _survey_records(store: Store, run_ids: Sequence[str]) -> tuple[dict[str, dict[str, Any]], bool]:
    """Each run's mean usage, and whether all the runs are free of repeats, conversations and spans."""
    answered = IS_RECORD & F.col("ERROR").is_null()
    currency = F.when(answered & F.col("COST").is_not_null(), F.coalesce(F.col("COST_CURRENCY"), F.lit("")))
    measures: Measures = {
        "MEAN_LATENCY": (F.avg, F.when(answered, F.col("LATENCY"))),
        "MEAN_TOKENS": (F.avg, F.when(answered, F.col("TOTAL_TOKENS").cast(NUMBER))),
        "MEAN_COST": (F.avg, F.when(answered, F.col("COST"))),
        "FIRST_CURRENCY": (F.min, currency),
        "LAST_CURRENCY": (F.max, currency),
        "RECORDS": (F.count, F.col("RECORD_ID")),
        "LONE_CASES": (F.count_distinct, F.when(group_key().is_null(), _CASE_KEY)),
    }
    rows, usage = aggregate(select_records(store, run_ids, None), ["RUN_ID"], measures).collect(), {}
    for row in rows:
        usage[row["RUN_ID"]] = {"mean_latency": row["MEAN_LATENCY"], "mean_tokens": row["MEAN_TOKENS"]}
        if row["FIRST_CURRENCY"] == row["LAST_CURRENCY"]:
            usage[row["RUN_ID"]] |= {"mean_cost": row["MEAN_COST"], "cost_currency": row["FIRST_CURRENCY"] or None}
    return usage, all(row["RECORDS"] == row["LONE_CASES"] for row in rows)
