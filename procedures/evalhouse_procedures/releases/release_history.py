"""GET_HISTORY: each metric over the releases of an alias."""

from collections.abc import Mapping, Sequence
from typing import Any

from snowflake.snowpark import DataFrame, Row, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import HistoryOptions
from evalhouse_core.errors import NotFoundError, format_names, suggest_name
from evalhouse_core.names import split_pinned_runs
from evalhouse_core.statuses import PartitionType
from evalhouse_core.validation import validate_arguments
from evalhouse_procedures.comparison.case_means import (
    bound_mean,
    find_range,
    get_judge,
    lone_key,
    reduce_means,
    select_case_means,
)
from evalhouse_procedures.comparison.reduction import Reduced
from evalhouse_procedures.comparison.result_table import build_result_table
from evalhouse_procedures.releases.aliases import alias_not_found_error, check_alias
from evalhouse_procedures.storage.cases import case_or_own_key
from evalhouse_procedures.storage.expressions import (
    COUNT,
    NUMBER,
    TEXT,
    TIME,
    TRUTH,
    aggregate,
    is_in,
    make_schema,
    project,
    sum_hashes,
)
from evalhouse_procedures.storage.promotions import IS_RELEASE, match_alias
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import StoredRun, select_live_runs
from evalhouse_procedures.storage.store import Store, none_if_sql_null

_HISTORY = make_schema(
    {
        "metric": TEXT,
        "promotion": COUNT,
        "run_name app_version promoted_at": TEXT,
        "higher_is_better": TRUTH,
        "mean ci_lower ci_upper": NUMBER,
        "n_shared": COUNT,
        "own_mean": NUMBER,
        "n_inputs": COUNT,
        "coverage": NUMBER,
        "dataset_name": TEXT,
        "dataset_version": COUNT,
        "dataset_changed": TRUTH,
        "metric_version": TEXT,
        "metric_changed": TRUTH,
    }
)

_Bindings = Mapping[str, Mapping[str, Row]]


def get_history(
    session: Session,
    app_name: str,
    alias: str | None,
    metrics: Any,
    releases: int | None,
    confidence: float | None,
    home: str,
) -> DataFrame:
    """Return each metric over the last `releases` (20) of an alias ('released'), by metric and then oldest first.

    `mean` and its interval are over the `n_shared` cases that all these releases scored, with the same expected
    answers. `own_mean` is over all the `n_inputs` cases that the release scored, which are a `coverage` of its records.
    `dataset_changed` and `metric_changed` say that the cases, or the metric's definition or judge, differ from the
    release before. Promotions that were undone are left out.
    """
    given = {"metrics": none_if_sql_null(metrics), "releases": releases, "confidence": confidence}
    store, asked = Store(session, home), validate_arguments(HistoryOptions, **given)
    promotions = _load_releases(store, split_pinned_runs(app_name)[0], check_alias(alias), asked.releases)
    runs = {row["RUN_ID"]: StoredRun.of(row) for row in promotions}
    bindings = _choose_metrics(dict(zip(runs, load_bindings(store, list(runs.values())), strict=True)), asked.metrics)
    held, is_plain = _survey_cases(store, list(runs))
    means = _reduce_shared(store, bindings, is_plain)

    rows = []
    for name in sorted({name for own in bindings.values() for name in own}):
        seen = [end for (_, metric), reduced in means.items() if metric == name for end in reduced.seen]
        before: tuple[object, str] | None = None
        for promotion in (it for it in promotions if name in bindings[it["RUN_ID"]]):
            run, metric = runs[promotion["RUN_ID"]], bindings[promotion["RUN_ID"]][name]
            cases = (run.dataset_id, run.dataset_version, held.get((run.run_id, PartitionType.TRACE), (0, ""))[1])
            version = f"{metric['VERSION']} {get_judge(metric)}"
            n_records = held.get((run.run_id, metric["PARTITION_TYPE"]), (0, ""))[0]
            row = {
                **run.metadata(),
                "metric": name,
                "promotion": int(promotion["PROMOTION"]),
                "promoted_at": promotion["PROMOTED_AT"].isoformat(" "),
                "higher_is_better": metric["HIGHER_IS_BETTER"],
                "dataset_name": run.config.dataset,
                "dataset_changed": before is not None and before[0] != cases,
                "metric_version": metric["VERSION"],
                "metric_changed": before is not None and before[1] != version,
                **_describe(means.get((run.run_id, name)), n_records, find_range(metric, seen), asked.confidence),
            }
            rows.append([row.get(column.lower()) for column in _HISTORY.names])
            before = cases, version
    columns = [F.col(it).cast(TIME).alias(it) if it == "PROMOTED_AT" else F.col(it) for it in _HISTORY.names]
    return store.select_sorted(
        build_result_table(store, rows, _HISTORY), columns, [F.col("METRIC"), F.col("PROMOTION")]
    )


def _load_releases(store: Store, app_name: str, alias: str, most: int) -> list[Row]:
    """The last releases' rows of RUNS, oldest first, with PROMOTION and PROMOTED_AT."""
    promotions = store.table("PROMOTIONS").filter(match_alias(app_name, alias) & IS_RELEASE)
    releases = select_live_runs(store).join(promotions.select("RUN_ID", "PROMOTION", "PROMOTED_AT"), "RUN_ID")
    if not (rows := releases.sort(F.col("PROMOTION").desc()).limit(most).collect()):
        raise alias_not_found_error(store, app_name, alias)
    return list(reversed(rows))


def _choose_metrics(bindings: _Bindings, names: Sequence[str] | None) -> _Bindings:
    known = sorted({name for own in bindings.values() for name in own})
    for name in names or ():
        if name not in known:
            raise NotFoundError(
                f"No release has a metric {name!r}.{suggest_name(name, known)} They have {format_names(known)}."
            )
    return {run_id: {name: own[name] for name in names or own if name in own} for run_id, own in bindings.items()}


def _survey_cases(store: Store, run_ids: Sequence[str]) -> tuple[dict[tuple[str, str], tuple[int, str]], bool]:
    """By run and level, the count of rows and a hash of their cases and expected answers; and if all are plain."""
    level = ["RUN_ID", "PARTITION_TYPE"]
    rows = project(
        select_records(store, run_ids, None),
        [*level, "EXPECTED_KEY"],
        {"CASE_KEY": case_or_own_key(), "LONE_KEY": lone_key()},
    )
    cases = aggregate(
        rows,
        [*level, "CASE_KEY", "EXPECTED_KEY"],
        {"TRIALS": (F.count, F.col("RUN_ID")), "LONE_KEY": (F.min, F.col("LONE_KEY"))},
    )
    digest, lone = sum_hashes("CASE_KEY", "EXPECTED_KEY").alias("HASH"), F.count_distinct("LONE_KEY").alias("LONE")
    totals = cases.group_by(level).agg(F.sum("TRIALS").alias("N"), digest, lone).collect()
    held = {(row["RUN_ID"], row["PARTITION_TYPE"]): (int(row["N"]), str(row["HASH"])) for row in totals}
    return held, all(row["N"] == row["LONE"] for row in totals)


def _reduce_shared(store: Store, bindings: _Bindings, is_plain: bool) -> dict[tuple[str, ...], Reduced]:
    """Each run's and metric's histogram of the shared cases."""
    group, run_ids = ["RUN_ID", "METRIC"], list(bindings)
    if not any(bindings.values()):
        return {}
    cases = select_case_means(store, run_ids, list(bindings.values()), is_plain)
    cases = cases.filter(is_in("METRIC", sorted({name for own in bindings.values() for name in own})))

    releases = F.count_distinct("RUN_ID")
    of_case = (F.count("RUN_ID") if is_plain else releases).over(Window.partition_by("METRIC", "CASE_KEY", "LABEL"))
    is_shared = of_case == releases.over(Window.partition_by("METRIC"))
    keep = [*group, "CLUSTER_KEY", "MEAN", "SCORED", "LOWEST", "HIGHEST"]
    sizes = {"OWN_SIZE": F.col("SIZE"), "SHARED_SIZE": F.when(is_shared, F.col("SIZE")).otherwise(F.lit(0))}
    cases = project(project(cases, keep, sizes), [*keep, "OWN_SIZE"], {"SIZE": F.col("SHARED_SIZE")})
    tallies = {"OWN_SIZE": F.col("OWN_SIZE"), "OWN_TOTAL": F.col("OWN_SIZE") * F.col("MEAN")}
    return reduce_means(cases, group, tallies, clustered=not is_plain)


def _describe(reduced: Reduced | None, n_records: int, ends: tuple[float, float], confidence: float) -> dict[str, Any]:
    if reduced is None:
        return {"n_shared": 0, "n_inputs": 0, "coverage": 0.0}
    shared, own = reduced.histogram, reduced.tallies
    return {
        "mean": shared.mean if shared.n_inputs else None,
        "n_shared": shared.n_inputs,
        "own_mean": own["OWN_TOTAL"] / own["OWN_SIZE"],
        "n_inputs": round(own["OWN_SIZE"]),
        "coverage": own["SCORED"] / max(n_records, 1),
        **bound_mean(shared, ends, confidence),
    }
