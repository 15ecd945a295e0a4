"""Rows of SPANS: made from an event table's rows, and packed for the functions that read them."""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.records import COLUMNS, TEXT
from evalhouse_udfs.spans import conventions
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.limits import MAX_RECORD_BYTES, MAX_RECORD_SPANS

SPAN_KEY = ["TRACE_ID", "SPAN_ID"]
REQUIRED_COLUMNS = ("TIMESTAMP", "START_TIMESTAMP", "TRACE", "RECORD", "RECORD_ATTRIBUTES")
OPTIONAL_COLUMNS = ("RESOURCE_ATTRIBUTES", "SCOPE")


def attribute(*names: str) -> Column:
    """The first of these attributes that the span has, as text."""
    values = [F.col("RECORD_ATTRIBUTES")[name].cast(TEXT) for name in names]
    return F.coalesce(*values) if len(values) > 1 else values[0]


def is_app_span() -> Column:
    """Selects the spans that name no metric."""
    return F.col("METRIC").is_null()


def keyed(events: DataFrame, columns: Sequence[str], *more: Column) -> DataFrame:
    """Some columns of event rows, and those that group the rows into records."""
    trace_id = F.coalesce(F.col("TRACE")["trace_id"].cast(TEXT), F.lit(""))
    sizes = [F.coalesce(F.octet_length(F.col(name).cast(TEXT)), F.lit(0)) for name in ("RECORD", "RECORD_ATTRIBUTES")]
    return events.select(
        F.coalesce(F.call_function("nullif", attribute(*conventions.RECORD_IDS), F.lit("")), trace_id).alias(
            "RECORD_ID"
        ),
        trace_id.alias("TRACE_ID"),
        F.col("TRACE")["span_id"].cast(TEXT).alias("SPAN_ID"),
        attribute(*conventions.METRIC_NAMES).alias("METRIC"),
        (sizes[0] + sizes[1]).alias("BYTES"),
        *columns,
        *more,
    )


def packed(attributes: Column | None = None) -> Column:
    """A span as the functions take it."""
    parts = {
        "trace": F.col("TRACE"),
        "start": F.date_part("epoch_microsecond", F.col("START_TIMESTAMP")),
        "end": F.date_part("epoch_microsecond", F.col("TIMESTAMP")),
        "record": F.col("RECORD"),
        "attributes": F.col("RECORD_ATTRIBUTES") if attributes is None else attributes,
    }
    return F.object_construct(*(column for name, part in parts.items() for column in (F.lit(name), part)))


def bundles(spans: DataFrame) -> DataFrame:
    """RECORD_ID, and SPANS: the JSON of its packed spans, or of none if they are past the limits.

    Of a judge's span, which can be large, only its place in the tree is kept.
    """
    sizes = spans.select("RECORD_ID", F.when(is_app_span(), F.col("BYTES")).otherwise(F.lit(0)).alias("BYTES"))
    totals = sizes.group_by("RECORD_ID").agg(F.count("BYTES").alias("N"), F.sum("BYTES").alias("TOTAL"))
    too_large = totals.filter((F.col("N") > MAX_RECORD_SPANS) | (F.col("TOTAL") > MAX_RECORD_BYTES))
    judge = F.object_construct(F.lit(SpanAttributes.SPAN_TYPE), F.lit(SpanAttributes.SpanType.EVAL.value))
    span = packed(F.when(is_app_span(), F.col("RECORD_ATTRIBUTES")).otherwise(judge))
    fitting = without(spans, "RECORD_ID", too_large).select("RECORD_ID", span.alias("SPAN"))
    return gathered(fitting, ["RECORD_ID"]).union_all(too_large.select("RECORD_ID", F.lit("[]").alias("SPANS")))


def gathered(spans: DataFrame, key: Sequence[str]) -> DataFrame:
    """The key, and SPANS: the JSON array of its rows' SPAN."""
    groups = spans.group_by(*key).agg(F.array_agg("SPAN").alias("PACKED"))
    return groups.select(*key, F.col("PACKED").cast(TEXT).alias("SPANS"))


def among(rows: DataFrame, column: str, others: DataFrame) -> DataFrame:
    """The rows whose column has a value that the same column of `others` has."""
    return rows.filter(F.col(column).isin(others.select(column)))


def without(rows: DataFrame, column: str, others: DataFrame) -> DataFrame:
    """The opposite of `among`, for a column that is never NULL."""
    return rows.filter(~F.col(column).isin(others.select(column)))


def record_columns(fields: Column, names: Sequence[str]) -> dict[str, Column]:
    """Columns of RECORDS from the object that RECORD_FIELDS or RECORD_SPANS gave."""
    return {name: fields[name.lower()].cast(COLUMNS[name]) for name in names}
