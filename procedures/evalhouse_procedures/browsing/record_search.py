"""FIND_RECORDS: a page of the records that match, with what failed on each and how many match."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field
from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_core.validation import StrictModel
from evalhouse_procedures.browsing import record_filters as filters
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import TEXT, aggregate, is_in, project
from evalhouse_procedures.storage.records import RECORD_ORDER, select_records
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store, fetch_together

_LONGEST_TEXT = 1000
_FAILED = F.col("STATUS") == ScoreStatus.FAILED.value


class RecordSelection(StrictModel):
    """Which records to return, and in which order."""

    search: str = ""
    failed: Literal["any", "app", "tool", "metric"] | None = None
    metric: str | None = None
    status: Literal["scored", "not_applicable", "failed", "missing"] = "scored"
    sort: str | None = None
    limit: int = Field(default=25, ge=1, le=200)
    offset: int = Field(default=0, ge=0)


def find_records(session: Session, app_name: str, run_name: str, selection: Any, home: str) -> dict[str, Any]:
    """Return the `total` of a run's records that match, and a page of them as `records`, with their texts' starts.

    `selection` may hold `search` (words in an input, an output, an error or a metric's error), `failed` ('app', 'tool',
    'metric' or 'any'), a `metric` with a `status` ('scored', 'not_applicable', 'failed' or 'missing'), `sort` (a metric
    or 'latency', and '_asc' or '_desc'), `limit` (25) and `offset`. A result on a span or a session counts for its
    records. Each record has its `failed_tools`, and `results`: for each metric and status a count and the mean score.
    """
    store, asked = Store(session, home), parse_object(RecordSelection, selection)
    run = load_run(store, app_name, run_name)
    (metrics,) = load_bindings(store, [run])
    matching = select_records(store, [run.run_id]).filter(_build_filter(store, run, metrics, asked))
    rows, order = _sort_records(store, run, metrics, matching, asked.sort)
    page = store.select_sorted(rows, [F.col("RECORD_ID"), F.col("SESSION_ID")], order, asked.limit, asked.offset)
    found = page.collect()

    owners = {row[0]: [row[0], *([filters.SESSION_OWNER_PREFIX + row[1]] if row[1] else [])] for row in found}
    (counted,), records, results = fetch_together(
        matching.agg(F.count("RECORD_ID").alias("TOTAL")),
        _select_texts(store, run, list(owners)),
        _select_totals(store, run, [owner for both in owners.values() for owner in both]),
    )
    by_id = {row["RECORD_ID"]: row for row in records}
    listed = [
        _describe(by_id[record_id], [row for row in results if row["OWNER"] in both])
        for record_id, both in owners.items()
        if record_id in by_id
    ]
    return {"total": int(counted["TOTAL"]), "metrics": sorted(metrics), "records": listed}


def _get_level(metrics: Mapping[str, Row], name: str) -> str:
    if name not in metrics:
        raise InvalidArgumentError(f"The run has no metric {name!r}. It has {format_names(sorted(metrics))}.")
    return str(metrics[name]["PARTITION_TYPE"])


def _build_filter(store: Store, run: StoredRun, metrics: Mapping[str, Row], asked: RecordSelection) -> Column:
    wanted = F.lit(True)
    if asked.search.strip():
        errors = filters.select_owned_results(store, run, _FAILED & filters.holds_text(asked.search, "EXPLANATION"))
        wanted &= filters.holds_text(asked.search, "INPUT", "OUTPUT", "ERROR") | filters.owns_any(errors)
    if asked.failed:
        tests = {
            "app": F.col("ERROR").is_not_null(),
            "tool": F.col("RECORD_ID").isin(_select_failed_tools(store, run)),
            "metric": filters.owns_any(filters.select_owned_results(store, run, _FAILED)),
        }
        wanted &= tests.get(asked.failed, tests["app"] | tests["tool"] | tests["metric"])
    if asked.metric:
        results = filters.select_owned_results(store, run, F.col("METRIC") == asked.metric, "left")
        has_status = F.coalesce(F.col("STATUS"), F.lit("missing")) == asked.status
        level = F.col("PARTITION_TYPE") == _get_level(metrics, asked.metric)
        wanted &= filters.owns_any(results.filter(level & has_status))
    return wanted


def _select_failed_tools(store: Store, run: StoredRun) -> DataFrame:
    """The RECORD_ID of each tool call that has an error."""
    records = select_records(store, [run.run_id]).filter(F.col("TOOL_CALLS").is_not_null())
    calls = records.select("RECORD_ID", "TOOL_CALLS").join_table_function("flatten", input=F.col("TOOL_CALLS"))
    return calls.filter(~F.col("VALUE")["error"].cast(TEXT).isin("", "false")).select("RECORD_ID")


def _sort_records(
    store: Store, run: StoredRun, metrics: Mapping[str, Row], rows: DataFrame, sort: str | None
) -> tuple[DataFrame, list[Column]]:
    order = [F.col(name).asc_nulls_last() for name in RECORD_ORDER]
    if sort is None:
        return rows, order
    name, _, direction = sort.rpartition("_")
    if direction not in ("asc", "desc"):
        raise InvalidArgumentError(f"sort cannot be {sort!r}: add _asc or _desc to a metric's name or to 'latency'.")
    value = F.col("LATENCY")
    if name != "latency":
        owner = filters.session_owner() if _get_level(metrics, name) == PartitionType.SESSION else F.col("RECORD_ID")
        results = filters.select_owned_results(store, run, F.col("METRIC") == name)
        means, value = aggregate(results, ["OWNER"], {"MEAN": (F.avg, F.col("SCORE"))}), F.col("MEAN")
        rows = project(rows, [*RECORD_ORDER, "SESSION_ID"], {"OWNER": owner}).join(means, "OWNER", "left")
    return rows, [value.asc_nulls_last() if direction == "asc" else value.desc_nulls_last(), *order]


def _shorten(name: str) -> Column:
    return F.substring(F.col(name), 1, _LONGEST_TEXT)


def _select_texts(store: Store, run: StoredRun, record_ids: list[str]) -> DataFrame:
    texts = {f"{name}_START": _shorten(name) for name in ("INPUT", "OUTPUT", "ERROR")}
    records = select_records(store, [run.run_id]).filter(is_in("RECORD_ID", record_ids))
    return project(records, ["RECORD_ID", "LATENCY"], texts | {"CALLS": F.to_json(F.col("TOOL_CALLS"))})


def _select_totals(store: Store, run: StoredRun, owners: list[str]) -> DataFrame:
    measures = {
        "RESULTS": (F.count, F.col("STATUS")),
        "MEAN": (F.avg, F.col("SCORE")),
        "FAILURE": (F.min, F.when(_FAILED, _shorten("EXPLANATION"))),
    }
    results = filters.select_owned_results(store, run, F.lit(True)).filter(is_in("OWNER", owners))
    return aggregate(results, ["OWNER", "METRIC", "STATUS"], measures)


def _describe(record: Row, results: list[Row]) -> dict[str, Any]:
    calls = [call for call in json.loads(record["CALLS"] or "[]") or [] if isinstance(call, dict) and call.get("error")]
    fields = {"metric": "METRIC", "status": "STATUS", "count": "RESULTS", "score": "MEAN", "error": "FAILURE"}
    return {
        "record_id": record["RECORD_ID"],
        "latency": record["LATENCY"],
        **{name.lower(): record[f"{name}_START"] for name in ("INPUT", "OUTPUT", "ERROR")},
        "failed_tools": [{"name": call.get("name"), "error": str(call["error"])[:_LONGEST_TEXT]} for call in calls],
        "results": [
            {name: row[column] for name, column in fields.items()}
            for row in sorted(results, key=lambda row: (row["METRIC"], row["STATUS"]))
        ],
    }
