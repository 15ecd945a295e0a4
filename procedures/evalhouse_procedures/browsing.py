"""What someone who browses needs and no other procedure returns: the apps, a run's shape, and one record in full."""

import json
from collections import defaultdict
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F

from evalhouse_procedures.comparison.definitions import definitions_of
from evalhouse_procedures.comparison.expressions import COUNT, NUMBER, TEXT, grouped, projected, schema, tidy
from evalhouse_procedures.records import records_of, scores_of
from evalhouse_procedures.runs import StoredRun, live_runs, load_run
from evalhouse_procedures.store import Store, among
from evalhouse_udfs.errors import NotFoundError
from evalhouse_udfs.record_columns import DETAIL_COLUMNS, JSON_COLUMNS
from evalhouse_udfs.statuses import PartitionType, ScoreStatus
from evalhouse_udfs.text import json_text

BINS = 20
METADATA_SAMPLE = 200
_EDGE = 1e-9  # Keeps 0.35 out of the bin below it.


def list_apps(session: Session, home: str) -> DataFrame:
    """List the apps that have runs, the one with the newest run first."""
    runs = live_runs(Store(session, home)).group_by("APP_NAME")
    apps = runs.agg(F.count("RUN_ID").alias("RUNS"), F.max("CREATED_AT").alias("LAST_RUN_AT"))
    return apps.sort(F.col("LAST_RUN_AT").desc(), "APP_NAME")


def get_score_distribution(session: Session, app_name: str, run_name: str, home: str) -> DataFrame:
    """Count each metric's scores in 20 equal bins over its range, or over the scores seen where it declares none.

    A bin holds its start, and the last one its end too. Scores that are all equal and have no range make one bin.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    scores = scores_of(store, [run.run_id]).filter(F.col("STATUS") == ScoreStatus.SCORED.value)
    ranges = _ranges(store, run, scores)
    place = F.lit(0)
    for metric, (low, high) in ranges.items():
        if low < high:
            share = (F.col("SCORE") - low) / (high - low)
            place = F.when(F.col("METRIC") == metric, F.floor(share * BINS + _EDGE)).otherwise(place)
    binned = projected(scores, ["METRIC"], {"BIN": F.least(place, F.lit(BINS - 1))}).group_by("METRIC", "BIN").count()
    counts = {(metric, int(index)): int(count) for metric, index, count in binned.collect()}
    rows = [
        [metric, *(tidy(low + (high - low) * edge / BINS) for edge in (at, at + 1)), counts.get((metric, at), 0)]
        for metric, (low, high) in ranges.items()
        for at in range(BINS if low < high else 1)
    ]
    columns = schema({"metric": TEXT, "bin_start": NUMBER, "bin_end": NUMBER, "scores": COUNT})
    return store.literal_rows(rows, columns).sort("METRIC", "BIN_START")


def _ranges(store: Store, run: StoredRun, scores: DataFrame) -> dict[str, tuple[float, float]]:
    (definitions,) = definitions_of(store, [run])
    seen = grouped(scores, ["METRIC"], {"LOWEST": (F.min, F.col("SCORE")), "HIGHEST": (F.max, F.col("SCORE"))})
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
    records = records_of(store, [load_run(store, app_name, run_name).run_id]).filter(F.col("METADATA").is_not_null())
    values = defaultdict(list)
    for row in records.sort("INPUT_KEY", "RECORD_ID").limit(METADATA_SAMPLE).select("METADATA").collect():
        for name, value in json.loads(row[0]).items():
            values[name].append(json_text(value))
    rows = [[name, len(found), len(set(found))] for name, found in values.items()]
    return store.literal_rows(rows, schema({"name": TEXT, "records": COUNT, "distinct_values": COUNT})).sort("NAME")


def describe_record(session: Session, app_name: str, run_name: str, record_id: str, home: str) -> dict[str, Any]:
    """Return one record's fields, and in `results` each metric's result on it, on its spans and on its session.

    A result has a `status` of NULL until it is computed. The id of a span's row, as `COMPARE_ITEMS` gives it for a
    span metric, leads to the span's record.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    record = _record(store, run, record_id)
    if record["PARTITION_TYPE"] == PartitionType.SPAN:
        record = _record(store, run, record["BATCH_ID"])
    fields = {name.lower(): record[name] for name in (*DETAIL_COLUMNS, "PARTITION_TYPE")}
    fields |= {name.lower(): json.loads(record[name] or "null") for name in JSON_COLUMNS}
    started_at = record["STARTED_AT"] and record["STARTED_AT"].isoformat()
    return fields | {"started_at": started_at, "results": _results(store, run, record)}


def _record(store: Store, run: StoredRun, record_id: str) -> Row:
    found: list[Row] = records_of(store, [run.run_id], None).filter(F.col("RECORD_ID") == record_id).collect()
    if not found:
        raise NotFoundError(f"Run {run.run_name!r} has no record {record_id!r}.")
    return found[0]


def _parts_of(record: Row) -> Column:
    """Selects the record's spans and its session in RECORDS."""
    spans = among("PARTITION_TYPE", [PartitionType.SPAN.value]) & among("BATCH_ID", [record["RECORD_ID"]])
    session = among("SESSION_ID", filter(None, [record["SESSION_ID"]]))
    return spans | (among("PARTITION_TYPE", [PartitionType.SESSION.value]) & session)


def _results(store: Store, run: StoredRun, record: Row) -> list[dict[str, Any]]:
    (definitions,) = definitions_of(store, [run])
    targets = {record["RECORD_ID"]: record}
    if any(metric["PARTITION_TYPE"] != PartitionType.TRACE for metric in definitions.values()):
        parts = records_of(store, [run.run_id], None).filter(_parts_of(record))
        columns = ["RECORD_ID", "CONTENT_HASH", "PARTITION_TYPE", "SPAN_ID"]
        targets |= {row["RECORD_ID"]: row for row in parts.select(columns).sort("RECORD_ID").collect()}
    stored = {
        (row["METRIC"], row["RECORD_ID"], row["CONTENT_HASH"]): row.as_dict()
        for row in store.table("SCORES").filter(run.rows & among("RECORD_ID", targets)).collect()
    }
    return [
        _result(metric, target, stored.get((name, target["RECORD_ID"], target["CONTENT_HASH"]), {}))
        for name, metric in sorted(definitions.items())
        for target in targets.values()
        if target["PARTITION_TYPE"] == metric["PARTITION_TYPE"]
    ]


def _result(metric: Row, target: Row, score: dict[str, Any]) -> dict[str, Any]:
    of_metric = ("METRIC", "PARTITION_TYPE", "HIGHER_IS_BETTER", "MIN_SCORE", "MAX_SCORE")
    return {
        **{name.lower(): metric[name] for name in of_metric},
        "span_id": target["SPAN_ID"] if target["PARTITION_TYPE"] == PartitionType.SPAN else None,
        **{name.lower(): score.get(name) for name in ("STATUS", "SCORE", "EXPLANATION")},
        "details": json.loads(score.get("DETAILS") or "null", parse_constant=str),
    }
