"""Overviews for browsing: the apps, a run's distribution of scores, and its metadata columns."""

import json
from collections import defaultdict

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import ScoreStatus
from evalhouse_core.text import json_text
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, aggregate, make_schema, project, round_figure
from evalhouse_procedures.storage.records import select_records, select_scores
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import StoredRun, load_run, select_live_runs
from evalhouse_procedures.storage.store import Store

BINS = 20
METADATA_SAMPLE = 200
_EDGE = 1e-9  # Keeps 0.35 out of the bin below it.


def list_apps(session: Session, home: str) -> DataFrame:
    """List the apps that have runs, the one with the newest run first."""
    runs = select_live_runs(Store(session, home)).group_by("APP_NAME")
    apps = runs.agg(F.count("RUN_ID").alias("RUNS"), F.max("CREATED_AT").alias("LAST_RUN_AT"))
    return apps.sort(F.col("LAST_RUN_AT").desc(), "APP_NAME")


def get_score_distribution(session: Session, app_name: str, run_name: str, home: str) -> DataFrame:
    """Count each metric's scores in 20 equal bins over its range, or over the scores seen where it declares none.

    A bin holds its start, and the last one its end too. Scores that are all equal and have no range make one bin.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    scores = select_scores(store, [run.run_id]).filter(F.col("STATUS") == ScoreStatus.SCORED.value)
    ranges = _find_ranges(store, run, scores)
    place = F.lit(0)
    for metric, (low, high) in ranges.items():
        if low < high:
            share = (F.col("SCORE") - low) / (high - low)
            place = F.when(F.col("METRIC") == metric, F.floor(share * BINS + _EDGE)).otherwise(place)
    binned = project(scores, ["METRIC"], {"BIN": F.least(place, F.lit(BINS - 1))}).group_by("METRIC", "BIN").count()
    counts = {(metric, int(index)): int(count) for metric, index, count in binned.collect()}
    rows = [
        [
            metric,
            *(round_figure(low + (high - low) * edge / BINS) for edge in (at, at + 1)),
            counts.get((metric, at), 0),
        ]
        for metric, (low, high) in ranges.items()
        for at in range(BINS if low < high else 1)
    ]
    columns = make_schema({"metric": TEXT, "bin_start": NUMBER, "bin_end": NUMBER, "scores": COUNT})
    return store.literal_rows(rows, columns).sort("METRIC", "BIN_START")


def _find_ranges(store: Store, run: StoredRun, scores: DataFrame) -> dict[str, tuple[float, float]]:
    (definitions,) = load_bindings(store, [run])
    seen = aggregate(scores, ["METRIC"], {"LOWEST": (F.min, F.col("SCORE")), "HIGHEST": (F.max, F.col("SCORE"))})
    ranges = {}
    for metric, lowest, highest in seen.collect():
        declared = [definitions[metric][end] for end in ("MIN_SCORE", "MAX_SCORE")] if metric in definitions else []
        ends = [lowest, highest, *(end for end in declared if end is not None)]
        ranges[metric] = (min(ends), max(ends))
    return ranges


def list_metadata(session: Session, app_name: str, run_name: str, home: str) -> DataFrame:
    """List the metadata columns in a sample of up to 200 of a run's records, to slice or cluster by.

    `records` is how many of the sample have the column, and `distinct_values` how many values it takes there.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    records = select_records(store, [run.run_id]).filter(F.col("METADATA").is_not_null())
    values = defaultdict(list)
    for row in records.sort("INPUT_KEY", "RECORD_ID").limit(METADATA_SAMPLE).select("METADATA").collect():
        for name, value in json.loads(row[0]).items():
            values[name].append(json_text(value))
    rows = [[name, len(found), len(set(found))] for name, found in values.items()]
    columns = make_schema({"name": TEXT, "records distinct_values": COUNT})
    return store.literal_rows(rows, columns).sort("NAME")
