"""Read spans in the shape of an event table's rows, from a table or from JSON text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import InvalidDataError, format_names
from evalhouse_core.names import check_identifier
from evalhouse_procedures.ingestion.source_cells import column_types
from evalhouse_procedures.storage.expressions import TEXT, TIME, project
from evalhouse_procedures.storage.span_rows import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, add_span_keys
from evalhouse_procedures.storage.store import Store

EVENT_COLUMNS = [*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS]
_BAD_VALUE_CODES = range(100_000, 100_100)
_ZONED = T.TimestampType(T.TimestampTimeZone.TZ)
_ENDS_IN_OFFSET = ".*:[0-9.]+ ?[+-][0-9:]+"


def read_table(store: Store, name: str) -> tuple[DataFrame, list[str]]:
    """A table's spans with their keys, and the event table's columns that it has."""
    table = store.session.table(check_identifier(name, "spans_table"))
    types = column_types(table, name)
    if absent := [column for column in REQUIRED_COLUMNS if column not in types]:
        raise InvalidDataError(f"{name} has no column {format_names(absent)}. Its columns are {format_names(types)}.")
    events = table.filter(F.col("RECORD_TYPE") == "SPAN") if "RECORD_TYPE" in types else table
    columns = [column for column in EVENT_COLUMNS if column in types]
    return _convert_events(events, {column: types[column] for column in columns}), columns


def read_json(store: Store, text: str) -> tuple[DataFrame, list[str]]:
    """The same for a JSON array with an object for each row."""
    events = project(store.json_items(text), [], {name: F.col("ITEM")[name].cast(TEXT) for name in EVENT_COLUMNS})
    return _convert_events(events, dict.fromkeys(EVENT_COLUMNS, TEXT)), EVENT_COLUMNS


@contextmanager
def refuse_bad_values(source: str) -> Iterator[None]:
    """Name the source in the error, when a statement meets a value in it that cannot be converted."""
    try:
        yield
    except SnowparkSQLException as error:
        if error.sql_error_code not in _BAD_VALUE_CODES:
            raise
        raise InvalidDataError(f"{source} has a time or JSON that cannot be read: {error.message}") from None


def _convert_events(events: DataFrame, types: Mapping[str, T.DataType]) -> DataFrame:
    converted = project(events, [], {name: _convert_column(name, kind) for name, kind in types.items()})
    return add_span_keys(converted, list(types))


def _convert_column(name: str, kind: T.DataType) -> Column:
    column = F.col(name)
    if name.endswith("TIMESTAMP"):
        return _to_utc(column, kind)
    return F.parse_json(column.cast(TEXT)) if isinstance(kind, T.StringType | T.VariantType) else F.to_object(column)


def _to_utc(time: Column, kind: T.DataType) -> Column:
    """Convert a time to UTC. A plain cast would drop a text's offset, and read a VARIANT in the caller's zone."""
    if isinstance(kind, T.TimestampType):
        zoned = kind.tz in (T.TimestampTimeZone.TZ, T.TimestampTimeZone.LTZ)
        return (F.convert_timezone(F.lit("UTC"), time) if zoned else time).cast(TIME)
    text = time.cast(TEXT)
    with_offset = _to_utc(text.cast(_ZONED), _ZONED)
    return F.when(text.rlike(F.lit(_ENDS_IN_OFFSET)), with_offset).otherwise(F.call_function("to_timestamp_ntz", text))
