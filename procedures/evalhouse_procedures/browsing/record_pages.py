"""Read a run's records with their scores beside them, a page at a time."""

from collections.abc import Sequence
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.names import quote_identifier
from evalhouse_core.record_fields import DETAIL_COLUMNS, OVERVIEW_COLUMNS, RESULT_SUFFIXES
from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.records import RECORD_ORDER, select_records
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store, none_if_sql_null

_ALL_ROWS = 2**31 - 1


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
    keeps records whose input or output holds a text, in any letter case. `failed_only` keeps those on which the app
    or a metric failed.
    """
    store = Store(session, home)
    rows, columns = _join_scores(store, load_run(store, app_name, run_name), OVERVIEW_COLUMNS, {"": "SCORE"})
    return _take_page(
        store,
        _filter_records(rows, none_if_sql_null(record_ids), search, failed_only),
        columns,
        sort,
        row_offset,
        row_limit,
    )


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
    rows, columns = _join_scores(
        store, load_run(store, app_name, run_name), DETAIL_COLUMNS, {"": "SCORE"} | RESULT_SUFFIXES
    )
    return _take_page(
        store, _filter_records(rows, none_if_sql_null(record_ids), None, False), columns, None, row_offset, row_limit
    )


def _join_scores(
    store: Store, run: StoredRun, fields: Sequence[str], parts: dict[str, str]
) -> tuple[DataFrame, dict[str, str]]:
    """The records joined with their results, and the column of that join for each column to return."""
    bound = store.table("RUN_METRICS").filter(run.rows & (F.col("PARTITION_TYPE") == PartitionType.TRACE.value))
    columns = {name: name for name in fields}
    pivots = [F.max(F.when(F.col("STATUS") == ScoreStatus.FAILED.value, F.col("METRIC"))).alias("FAILED_METRIC")]
    for metric in sorted(row["METRIC"] for row in bound.collect()):
        for suffix, part in parts.items():
            if (metric + suffix).upper() not in fields:  # The built-in `latency` is that column already.
                columns[metric + suffix] = f"RESULT_{len(pivots)}"
                pivots.append(F.max(F.when(F.col("METRIC") == metric, F.col(part))).alias(f"RESULT_{len(pivots)}"))
    key = ["RECORD_ID", "CONTENT_HASH"]
    results = store.table("SCORES").filter(run.rows).group_by(key).agg(*pivots)
    return select_records(store, [run.run_id]).join(results, key, "left"), columns


def _filter_records(rows: DataFrame, record_ids: Any, search: str | None, failed_only: bool | None) -> DataFrame:
    if record_ids is not None:
        if not isinstance(record_ids, list) or not all(isinstance(item, str) for item in record_ids):
            raise InvalidArgumentError(f"record_ids cannot be {record_ids!r:.200}: give a list of record ids.")
        rows = rows.filter(is_in("RECORD_ID", record_ids))
    if search:
        in_input, in_output = (_contains(F.col(name), search) for name in ("INPUT", "OUTPUT"))
        rows = rows.filter(in_input | in_output)
    if failed_only:
        rows = rows.filter(F.col("ERROR").is_not_null() | F.col("FAILED_METRIC").is_not_null())
    return rows


def _contains(text: Column, wanted: str) -> Column:
    return F.contains(F.lower(F.coalesce(text, F.lit(""))), F.lower(F.lit(wanted)))


def _take_page(
    store: Store, rows: DataFrame, columns: dict[str, str], sort: str | None, offset: int | None, limit: int | None
) -> DataFrame:
    for name, value in (("offset", offset), ("limit", limit)):
        if value is not None and value < 0:
            raise InvalidArgumentError(f"The {name} cannot be {value}: give 0 or more.")
    order = [F.col(name).asc_nulls_last() for name in RECORD_ORDER]
    if sort is not None:
        order.insert(0, _parse_sort(sort, columns))
    shown = [
        F.col(name) if name == source else F.col(source).alias(quote_identifier(name))
        for name, source in columns.items()
    ]
    return store.select_sorted(rows, shown, order, _ALL_ROWS if offset and limit is None else limit, offset or 0)


def _parse_sort(sort: str, columns: dict[str, str]) -> Column:
    name, _, direction = sort.rpartition("_")
    source = columns.get(name) or columns.get(name.upper())
    if source is None or direction not in ("asc", "desc"):
        raise InvalidArgumentError(f"sort cannot be {sort!r}: add _asc or _desc to one of {format_names(columns)}.")
    return F.col(source).asc_nulls_last() if direction == "asc" else F.col(source).desc_nulls_last()
