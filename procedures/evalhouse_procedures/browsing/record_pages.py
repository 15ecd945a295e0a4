"""Read a run's records with their scores beside them, a page at a time."""

from collections.abc import Sequence
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.names import quote_identifier
from evalhouse_core.record_fields import DETAIL_COLUMNS, OVERVIEW_COLUMNS, RESULT_SUFFIXES
from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_procedures.browsing.record_filters import holds_text, owns_any, select_owned_results
from evalhouse_procedures.storage.call_arguments import check_page, parse_ids
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.records import RECORD_ORDER, select_records
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store


def get_records(
    session: Session,
    app_name: str,
    run_name: str,
    record_ids: Any,
    row_offset: int | None,
    row_limit: int | None,
    sort: str | None,
    search: str | None,
    failed_only: bool | None,
    home: str,
) -> DataFrame:
    """Return RECORD_ID, INPUT, OUTPUT, LATENCY and one column a metric, in the source's order.

    `record_ids` is a list of ids to keep. `sort` is a column and a direction, such as `groundedness_asc`. `search`
    keeps records whose input, output or error holds these words, in any letter case and spacing. `failed_only` keeps
    those on which the app failed, or a metric of the record, of one of its spans or of its session.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    records = _keep_records(select_records(store, [run.run_id]), record_ids)
    if search:
        records = records.filter(holds_text(search, "INPUT", "OUTPUT", "ERROR"))
    if failed_only:
        failures = select_owned_results(store, run, F.col("STATUS") == ScoreStatus.FAILED.value)
        records = records.filter(F.col("ERROR").is_not_null() | owns_any(failures))
    rows, columns = _join_scores(store, run, records, OVERVIEW_COLUMNS, {"": "SCORE"})
    return _take_page(store, rows, columns, sort, row_offset, row_limit)


def get_record_details(
    session: Session,
    app_name: str,
    run_name: str,
    record_ids: Any,
    row_offset: int | None,
    row_limit: int | None,
    home: str,
) -> DataFrame:
    """Return all of each record, and for each metric its score, `__status`, `__explanation` and `__details`."""
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    records = _keep_records(select_records(store, [run.run_id]), record_ids)
    rows, columns = _join_scores(store, run, records, DETAIL_COLUMNS, {"": "SCORE"} | RESULT_SUFFIXES)
    return _take_page(store, rows, columns, None, row_offset, row_limit)


def _join_scores(
    store: Store, run: StoredRun, records: DataFrame, fields: Sequence[str], parts: dict[str, str]
) -> tuple[DataFrame, dict[str, str]]:
    """The records joined with their results, and the column of that join for each column to return."""
    bound = store.table("RUN_METRICS").filter(run.rows & (F.col("PARTITION_TYPE") == PartitionType.TRACE.value))
    columns = {name: name for name in fields}
    pivots = [F.count("METRIC").alias("RESULTS")]  # So that there is an aggregate in a run with no metrics.
    for metric in sorted(row["METRIC"] for row in bound.collect()):
        for suffix, part in parts.items():
            if (metric + suffix).upper() not in fields:  # The built-in `latency` is that column already.
                columns[metric + suffix] = f"RESULT_{len(pivots)}"
                pivots.append(F.max(F.when(F.col("METRIC") == metric, F.col(part))).alias(f"RESULT_{len(pivots)}"))
    key = ["RECORD_ID", "CONTENT_HASH"]
    results = store.table("SCORES").filter(run.rows).group_by(key).agg(*pivots)
    return records.join(results, key, "left"), columns


def _keep_records(rows: DataFrame, record_ids: Any) -> DataFrame:
    ids = parse_ids(record_ids, "record_ids")
    return rows if ids is None else rows.filter(is_in("RECORD_ID", ids))


def _take_page(
    store: Store, rows: DataFrame, columns: dict[str, str], sort: str | None, offset: int | None, limit: int | None
) -> DataFrame:
    order = [F.col(name).asc_nulls_last() for name in RECORD_ORDER]
    if sort is not None:
        order.insert(0, _parse_sort(sort, columns))
    shown = [
        F.col(name) if name == source else F.col(source).alias(quote_identifier(name))
        for name, source in columns.items()
    ]
    return store.select_sorted(rows, shown, order, *check_page(offset, limit))


def _parse_sort(sort: str, columns: dict[str, str]) -> Column:
    name, _, direction = sort.rpartition("_")
    source = columns.get(name) or columns.get(name.upper())
    if source is None or direction not in ("asc", "desc"):
        raise InvalidArgumentError(f"sort cannot be {sort!r}: add _asc or _desc to one of {format_names(columns)}.")
    return F.col(source).asc_nulls_last() if direction == "asc" else F.col(source).desc_nulls_last()
