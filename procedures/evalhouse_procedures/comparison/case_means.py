"""A run's own mean on a metric, with no baseline: each case counts once, and clusters are resampled together."""

from collections.abc import Mapping, Sequence
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import EXPECTED_COLUMNS
from evalhouse_core.statistics.histogram import Histogram
from evalhouse_core.statistics.interval import DRAWS, bootstrap, score_range
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.comparison.case_rows import read_sample_ends
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.reduction import Reduced, reduce_inputs
from evalhouse_procedures.storage.cases import case_or_own_key, get_expected_hash, given_id, group_key, sample_key
from evalhouse_procedures.storage.expressions import (
    TEXT,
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
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import load_definition


def lone_key() -> Column:
    """The key of a row in no conversation or trace. Runs are plain if each of their rows has one of its own."""
    return F.when(group_key().is_null(), case_or_own_key())


def select_case_means(
    store: Store,
    run_ids: Sequence[str],
    definitions: Sequence[Mapping[str, Row]],
    is_plain: bool,
    slices: Column | None = None,
    *,
    is_finished: bool = False,
) -> DataFrame:
    """A row for each run, metric and scored case, and for each SLICE if `slices` gives a record one.

    It has CASE_KEY, LABEL and CLUSTER_KEY; the MEAN, LOWEST and HIGHEST of its SCORED trials; and SIZE, how often it
    counts. `is_plain` says that each record is a case and a cluster of its own, which saves a grouping.

    Results beyond a run's sample are left out. Finding its end takes a statement, unless every result `is_finished`.
    """
    keys = {"CASE_KEY": case_or_own_key(), "CLUSTER_KEY": F.coalesce(group_key(), case_or_own_key())}
    keys |= {} if slices is None else {"SLICE": slices}
    ids = {"GIVEN_ID": F.when(F.col("TURN_KEY").is_null() | F.col("CASE_ID").is_not_null(), given_id())}
    records = project(select_records(store, run_ids, None), [*SCORE_KEY, "EXPECTED_KEY"], keys | ids)
    scores = store.table("SCORES").filter(is_in("RUN_ID", run_ids) & (F.col("STATUS") == ScoreStatus.SCORED.value))
    trials = scores.select(*SCORE_KEY, "METRIC", "SCORE").join(records, SCORE_KEY)
    if not is_finished and (ends := _find_sample_ends(store, run_ids, definitions)):
        samples = store.packed_rows(ends, make_schema({"run_id metric end_key": TEXT}))
        beyond = F.coalesce(F.md5("CLUSTER_KEY") >= F.col("END_KEY"), F.lit(False))
        trials = trials.join(samples, ["RUN_ID", "METRIC"], "left").filter(~beyond)

    keep, score = ["RUN_ID", "METRIC", *keys], F.col("SCORE")
    label = {"LABEL": by_metric(_build_label_keys(definitions))}
    if is_plain:
        values = {"SCORED": F.lit(1), "SIZE": F.lit(1)} | dict.fromkeys(("LOWEST", "HIGHEST", "MEAN"), score)
        return project(trials, keep, values | label)
    measures: Measures = {
        "LOWEST": (F.min, score),
        "HIGHEST": (F.max, score),
        "IDS": (F.count_distinct, F.col("GIVEN_ID")),
        **mean_parts("SCORED", score),
    }
    values = {"SIZE": F.greatest(F.col("IDS"), F.lit(1)), "MEAN": mean_of("SCORED")}
    cases = aggregate(trials, [*keep, "EXPECTED_KEY"], measures)
    return project(cases, [*keep, "SCORED", "LOWEST", "HIGHEST"], values | label)


def _find_sample_ends(
    store: Store, run_ids: Sequence[str], definitions: Sequence[Mapping[str, Row]]
) -> list[tuple[str, str, str]]:
    """A run's id, a metric and the `sample_key` at which its sample ends, for each that was scored on one."""
    if all(row["KIND"] == "imported" for metrics in definitions for row in metrics.values()):
        return []
    records = project(select_records(store, run_ids, None), [*SCORE_KEY, "PARTITION_TYPE"], {"ORDER_KEY": sample_key()})
    theirs, level, key = is_in("RUN_ID", run_ids), ["RUN_ID", "PARTITION_TYPE"], [*SCORE_KEY, "METRIC"]
    computed = store.table("RUN_METRICS").filter(theirs & (F.col("KIND") != "imported")).select(*level, "METRIC")
    scores = store.table("SCORES").filter(theirs).select(*key, "STATUS")
    ends = read_sample_ends(records.join(computed, level).join(scores, key, "left"))
    return [(*group, end) for group, end in ends.items()]


def _build_label_keys(definitions: Sequence[Mapping[str, Row]]) -> dict[str, Column]:
    """For each metric, a hash of the expected values that it reads. A relabelled case is not shared."""
    read: dict[str, set[str | None]] = {}
    for name, text in {(name, row["DEFINITION"]) for metrics in definitions for name, row in metrics.items()}:
        read.setdefault(name, set()).update(selector.field for selector in load_definition(text).selectors.values())
    return {
        name: digest([get_expected_hash(F.col("EXPECTED_KEY"), it) for it in EXPECTED_COLUMNS if it.lower() in fields])
        for name, fields in sorted(read.items())
    }


def reduce_means(
    cases: DataFrame, groups: Sequence[str], tallies: Mapping[str, Column], clustered: bool
) -> dict[tuple[str, ...], Reduced]:
    """Reduce the rows of `select_case_means` in one statement, and sum SCORED and the given tallies."""
    tallies = {"SCORED": F.col("SCORED"), **tallies}
    values = {"TOTAL": F.col("MEAN") * F.col("SIZE"), "ROUNDING": F.lit(0.0)}
    values |= {f"SUM_{name}": value for name, value in tallies.items()}
    rows = project(cases, [*groups, "CLUSTER_KEY", "SIZE", "LOWEST", "HIGHEST"], values)
    return reduce_inputs(rows, groups, list(tallies), clustered)


def get_judge(metric: Row) -> str | None:
    """What a row of RUN_METRICS knows of its judge beyond its version: an import's model, or a hash of the server."""
    judge: str | None = metric["JUDGE"] or metric["JUDGE_SERVER"]
    return judge


def find_range(metric: Row, seen: Sequence[float]) -> tuple[float, float]:
    """The lowest and highest possible score of a row of RUN_METRICS, given the scores that were seen."""
    return score_range((metric["MIN_SCORE"], metric["MAX_SCORE"]), (min(seen, default=0), max(seen, default=0)))


def describe_mean(
    metric: Row, reduced: Reduced | None, n_records: int, ends: tuple[float, float], confidence: float
) -> dict[str, Any]:
    """A metric's mean, its interval and its denominators, by column. `ends` is the result of `find_range`."""
    n_scored = round(reduced.tallies["SCORED"]) if reduced else 0
    row = {
        "metric": metric["METRIC"],
        "higher_is_better": metric["HIGHER_IS_BETTER"],
        "scale": MetricPair(metric["METRIC"], metric, None, None).describe_scale(),
        "mean": reduced.histogram.mean if reduced else None,
        "coverage": n_scored / n_records if n_records else None,
        "n_scored": n_scored,
        "n_records": n_records,
        "n_inputs": reduced.histogram.n_inputs if reduced else 0,
    }
    return row | (bound_mean(reduced.histogram, ends, confidence) if reduced else {})


def bound_mean(cases: Histogram, ends: tuple[float, float], confidence: float) -> dict[str, float]:
    """The `ci_lower` and `ci_upper` of the cases' mean. With under two clusters there are none."""
    if cases.n_clusters < 2:
        return {}
    interval = bootstrap(cases, *ends, confidence, DRAWS // 4)
    return {"ci_lower": interval.lower, "ci_upper": interval.upper}
