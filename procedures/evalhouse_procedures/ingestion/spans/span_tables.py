"""INGEST_SPANS and GET_RECORD_SPANS: spans in from a table, and out for one record."""

from contextlib import ExitStack
from datetime import datetime
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import InvalidDataError, format_names
from evalhouse_core.names import check_identifier
from evalhouse_procedures.ingestion.source_tables import column_types
from evalhouse_procedures.ingestion.spans.batches import add_spans, check_spans
from evalhouse_procedures.ingestion.spans.trace_runs import find_trace_run, new_trace_run
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.purges import find_last_purge
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.span_rows import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, add_span_keys
from evalhouse_procedures.storage.store import Store

_BAD_VALUE_CODES = range(100_000, 100_100)
_ZONED = T.TimestampType(T.TimestampTimeZone.TZ)
_ENDS_IN_OFFSET = ".*:[0-9.]+ ?[+-][0-9:]+"


def ingest_spans(
    session: Session,
    app_name: str,
    run_name: str,
    spans_table: str,
    app_version: str | None,
    live: bool | None,
    home: str,
) -> dict[str, Any]:
    """Add the spans in a table or view to a run, and return how many were new and how many records they touched.

    `spans_table` has an event table's columns TIMESTAMP, START_TIMESTAMP, TRACE, RECORD and RECORD_ATTRIBUTES, and may
    have RESOURCE_ATTRIBUTES, SCOPE and RECORD_TYPE. Objects may be JSON text. Times may be ISO 8601 text, UTC unless
    it has an offset, or whole numbers of seconds to nanoseconds since 1970. A span that the run has already is skipped.
    With `app_version`, a run that does not exist is made. `live` is for a tracer's batches: traces that began before
    a run of this name was last purged are left out, and the result has the `run_id`, or null if no span was left.
    """
    store = Store(session, home)
    if app_version is None:
        stored: StoredRun | None = load_run(store, app_name, run_name)
    else:
        stored = find_trace_run(store, app_name, run_name, app_version)
    run = stored or new_trace_run(store, app_name, run_name, str(app_version))
    events, columns = _read_events(store, check_identifier(spans_table, "spans_table"))
    with ExitStack() as stack:
        try:
            rows = stack.enter_context(store.scratch(add_span_keys(events, columns)))
        except SnowparkSQLException as error:
            if error.sql_error_code not in _BAD_VALUE_CODES:
                raise
            raise InvalidDataError(f"{spans_table} has a time or JSON that cannot be read: {error.message}") from None
        # This is read after the run: a purge that comes later than both is noticed under the lock.
        purged = find_last_purge(store, app_name, run_name) if live else None
        batch = check_spans(_drop_traces_before(rows, purged) if purged else rows, columns)
        if purged and not batch.count:
            return {"run_name": run_name, "run_id": None, "spans": 0, "records": 0, "warnings": []}
        if stored is None and not batch.count:
            raise InvalidDataError(f"{spans_table} holds no spans, so run {run_name!r} was not made.")
        return add_spans(store, run, batch, is_new=stored is None) | ({"run_id": run.run_id} if live else {})


def _drop_traces_before(rows: DataFrame, time: datetime) -> DataFrame:
    earlier = rows.filter(F.col("START_TIMESTAMP") <= F.lit(time)).select("TRACE_ID")
    return rows.filter(~F.col("TRACE_ID").isin(earlier))


def _read_events(store: Store, name: str) -> tuple[DataFrame, list[str]]:
    table = store.session.table(name)
    types = column_types(table, name)
    if absent := [column for column in REQUIRED_COLUMNS if column not in types]:
        raise InvalidDataError(f"{name} has no column {format_names(absent)}. Its columns are {format_names(types)}.")
    events = table.filter(F.col("RECORD_TYPE") == "SPAN") if "RECORD_TYPE" in types else table
    columns = [column for column in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS) if column in types]
    return events.select([_convert_column(column, types[column]).alias(column) for column in columns]), columns


def _convert_column(name: str, kind: T.DataType) -> Column:
    column = F.col(name)
    if name.endswith("TIMESTAMP"):
        return _to_utc(column, kind)
    return F.parse_json(column.cast(TEXT)) if isinstance(kind, T.StringType | T.VariantType) else F.to_object(column)


def _to_utc(time: Column, kind: T.DataType) -> Column:
    """Convert a time to UTC. A plain cast would drop a text's offset, and read a VARIANT in the caller's zone."""
    plain = T.TimestampType(T.TimestampTimeZone.NTZ)
    if isinstance(kind, T.TimestampType):
        zoned = kind.tz in (T.TimestampTimeZone.TZ, T.TimestampTimeZone.LTZ)
        return (F.convert_timezone(F.lit("UTC"), time) if zoned else time).cast(plain)
    text = time.cast(TEXT)
    with_offset = _to_utc(text.cast(_ZONED), _ZONED)
    return F.when(text.rlike(F.lit(_ENDS_IN_OFFSET)), with_offset).otherwise(F.call_function("to_timestamp_ntz", text))
