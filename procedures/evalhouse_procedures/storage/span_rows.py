"""Rows of SPANS: made from an event table's rows, and packed for the functions that read them."""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.text import json_text
from evalhouse_procedures.storage import known_columns
from evalhouse_procedures.storage.expressions import COUNT, TEXT
from evalhouse_procedures.storage.records import COLUMNS
from evalhouse_udfs.spans import conventions
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.limits import MAX_RECORD_BYTES, MAX_RECORD_SPANS

SPAN_KEY = ["TRACE_ID", "SPAN_ID"]
SESSION_PREFIX = "session:"
REQUIRED_COLUMNS = ("TIMESTAMP", "START_TIMESTAMP", "TRACE", "RECORD", "RECORD_ATTRIBUTES")
OPTIONAL_COLUMNS = ("RESOURCE_ATTRIBUTES", "SCOPE")


def attribute(*names: str) -> Column:
    """The first of these attributes that the span has, as text."""
    values = [F.col("RECORD_ATTRIBUTES")[name].cast(TEXT) for name in names]
    return F.coalesce(*values) if len(values) > 1 else values[0]


def is_app_span() -> Column:
    """Selects the spans that name no metric."""
    return F.col("METRIC").is_null()


def is_placed() -> Column:
    """Selects the spans that have their ids and their end time."""
    return (F.col("SPAN_ID") != "") & (F.col("RECORD_ID") != "") & F.col("TIMESTAMP").is_not_null()


def has_no_record_id() -> Column:
    """Selects the rows whose trace id stands in for a record id."""
    return F.col("RECORD_ID") == F.col("TRACE_ID")


def span_key() -> Column:
    """A span's two ids as one text."""
    return F.concat(F.col("TRACE_ID"), F.lit(":"), F.col("SPAN_ID"))


def span_record_id() -> Column:
    """The RECORD_ID of a span's row."""
    return F.concat(F.lit("span:"), span_key())


def session_record_id(session_id: Column) -> Column:
    """The RECORD_ID of a session's row."""
    return F.concat(F.lit(SESSION_PREFIX), session_id)


def dropped_attributes() -> Column:
    """How many attributes the span's tracer left out; NULL if it does not say."""
    return F.col("RECORD")["dropped_attributes_count"].cast(TEXT).try_cast(COUNT)


def add_span_keys(events: DataFrame, columns: Sequence[str], labels: Sequence[str] = ()) -> DataFrame:
    """Select `columns` of event rows, and add RECORD_ID, METRIC, TRACE_ID, SPAN_ID and BYTES.

    `labels` are more names from `conventions.GROUPING`, each of which becomes a column.
    """
    wanted = {name: conventions.GROUPING[name] for name in ("record_id", "metric", *labels)}
    aliases = {key: f"{name}_{place}".upper() for name, keys in wanted.items() for place, key in enumerate(keys)}
    read = events.select(
        *(F.coalesce(F.col("TRACE")[name.lower()].cast(TEXT), F.lit("")).alias(name) for name in SPAN_KEY),
        *(attribute(key).alias(alias) for key, alias in aliases.items()),
        *columns,
    )
    found = {name: F.coalesce(*(aliases[key] for key in keys)) for name, keys in wanted.items()}
    found["record_id"] = F.when(found["record_id"] != "", found["record_id"]).otherwise(F.col("TRACE_ID"))
    sizes = [F.coalesce(F.octet_length(F.to_json(name)), F.lit(0)) for name in ("RECORD", "RECORD_ATTRIBUTES")]
    named = [value.alias(name.upper()) for name, value in found.items()]
    keyed = read.select(*named, *SPAN_KEY, (sizes[0] + sizes[1]).alias("BYTES"), *columns)
    known_columns.seed(keyed, [*SPAN_KEY, *aliases.values(), *columns])  # Whatever the events came from.
    return keyed


def pack_span(attributes: Column | None = None) -> Column:
    """A span as the JSON text that the span functions take. Concatenating it avoids parsing the attributes again."""
    parts = {
        "trace": F.to_json("TRACE"),
        "start": F.date_part("epoch_microsecond", F.col("START_TIMESTAMP")).cast(TEXT),
        "end": F.date_part("epoch_microsecond", F.col("TIMESTAMP")).cast(TEXT),
        "record": F.to_json("RECORD"),
        "attributes": F.to_json("RECORD_ATTRIBUTES") if attributes is None else attributes,
    }
    pieces: list[Column] = []
    for name, part in parts.items():
        pieces += [F.lit(f'{"," if pieces else "{"}"{name}":'), F.coalesce(part, F.lit("null"))]
    return F.concat(*pieces, F.lit("}"))


def pack_records(spans: DataFrame) -> DataFrame:
    """RECORD_ID, and SPANS: the JSON of its packed spans, or of none if they are past the limits.

    Of a judge's span, which can be large, only its place in the tree is kept.
    """
    sizes = spans.select("RECORD_ID", F.when(is_app_span(), F.col("BYTES")).otherwise(F.lit(0)).alias("BYTES"))
    totals = sizes.group_by("RECORD_ID").agg(F.count("BYTES").alias("N"), F.sum("BYTES").alias("TOTAL"))
    too_large = totals.filter((F.col("N") > MAX_RECORD_SPANS) | (F.col("TOTAL") > MAX_RECORD_BYTES))
    judge = F.lit(json_text({SpanAttributes.SPAN_TYPE: SpanAttributes.SpanType.EVAL}))
    span = pack_span(F.when(is_app_span(), F.to_json("RECORD_ATTRIBUTES")).otherwise(judge))
    marked = spans.join(too_large.select("RECORD_ID", "TOTAL"), "RECORD_ID", "left")
    return pack_groups(marked.select("RECORD_ID", F.when(F.col("TOTAL").is_null(), span).alias("SPAN")), ["RECORD_ID"])


def pack_groups(spans: DataFrame, key: Sequence[str]) -> DataFrame:
    """Group by the key, and join each group's SPAN texts into a JSON array named SPANS."""
    groups = spans.group_by(*key).agg(F.listagg("SPAN", ",").alias("PACKED"))
    return groups.select(*key, F.concat(F.lit("["), F.coalesce("PACKED", F.lit("")), F.lit("]")).alias("SPANS"))


def record_columns(fields: Column, names: Sequence[str]) -> dict[str, Column]:
    """Columns of RECORDS from the object that RECORD_FIELDS or SPAN_FIELDS gave."""
    return {name: fields[name.lower()].cast(COLUMNS[name]) for name in names}
