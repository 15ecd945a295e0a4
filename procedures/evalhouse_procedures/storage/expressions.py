"""Column types, and small pieces of queries that several procedures share."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from functools import reduce
from typing import Any, get_args, get_type_hints

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_core.statistics.histogram import ROUNDING

Fold = Callable[[Column], Column]
Measures = Mapping[str, tuple[Fold, Column]]
"""Columns by name, each with the aggregate function that folds a group's values into one."""

TEXT, NUMBER, COUNT, TRUTH = T.StringType(), T.DoubleType(), T.LongType(), T.BooleanType()
TIME = T.TimestampType(T.TimestampTimeZone.NTZ)


def make_schema(columns: Mapping[str, T.DataType]) -> T.StructType:
    """A table's schema. A key may hold several names, with spaces between them."""
    return T.StructType(
        [T.StructField(name.upper(), kind) for names, kind in columns.items() for name in names.split()]
    )


def describe_fields(row_class: type) -> dict[str, T.DataType]:
    """The column types for a dataclass of text, numbers and booleans. Keyword-only fields come last."""
    types: dict[object, T.DataType] = {str: TEXT, float: NUMBER, int: COUNT, bool: TRUTH}
    hints = get_type_hints(row_class)
    names = [field.name for field in sorted(fields(row_class), key=lambda field: bool(field.kw_only))]
    return {name: types[(*get_args(hints[name]), hints[name])[0]] for name in names}


def project(rows: DataFrame, keep: Sequence[str], columns: Mapping[str, Column]) -> DataFrame:
    """The columns to keep, and new ones."""
    return rows.select(*keep, *(column.alias(name) for name, column in columns.items()))


def aggregate(rows: DataFrame, keys: Sequence[str], measures: Measures) -> DataFrame:
    """One row for each value of the keys."""
    return rows.group_by(*keys).agg(*(fold(column).alias(name) for name, (fold, column) in measures.items()))


def flag(condition: Column) -> Column:
    """1 where the condition is true, and 0 where it is false or unknown."""
    return F.when(condition, F.lit(1)).otherwise(F.lit(0))


def any_of(conditions: Iterable[Column]) -> Column:
    """Whether any of one or more conditions is true."""
    return reduce(operator.or_, conditions)


def build_object(values: Mapping[str, Column]) -> Column:
    """An OBJECT of the values that are not NULL."""
    return F.object_construct(*(part for key, value in values.items() for part in (F.lit(key), value)))


def get_value(values: Column, key: str) -> Column:
    """An OBJECT's value under a key that a user chose. Snowpark's `values[key]` would read '' in the key as '."""
    return F.get(values, F.lit(key))


def rounding_error(a: Column, b: Column) -> Column:
    """How far floating-point error may have moved the difference of two scores."""
    return (F.abs(a) + F.abs(b)) * ROUNDING


def falls(a: Column, b: Column, tolerance: float) -> Column:
    """Whether b is below a by more than the tolerance. 0.8 to 0.7 is not more than 0.1."""
    return a - b > rounding_error(a, b) + tolerance


def mean_parts(name: str, score: Column) -> Measures:
    """Aggregates from which `mean_of` computes a mean that does not depend on the order of the rows.

    Veltkamp's split cuts each score into two halves of 26 bits, and a group's halves add up without rounding.
    """
    spread = score * float(2**27 + 1)
    high = spread - (spread - score)
    return {name: (F.count, score), f"{name}_HIGH": (F.sum, high), f"{name}_LOW": (F.sum, score - high)}


def mean_of(name: str) -> Column:
    """The mean that `mean_parts` prepared, or NULL for no scores. The column `name` holds their count."""
    return (F.col(f"{name}_HIGH") + F.col(f"{name}_LOW")) / F.greatest(F.col(name), F.lit(1))


def round_figure(value: object) -> object:
    """Round a float to 12 digits. Later digits depend on the order in which the warehouse added the rows."""
    return float(f"{value:.12g}") + 0.0 if isinstance(value, float) else value


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """All rows of frames that have the same columns in the same order."""
    return reduce(DataFrame.union_all, frames)


def is_in(column: str, values: Iterable[Any]) -> Column:
    """Whether a column holds one of the values. With no values it is false."""
    listed = list(values)
    if len(listed) == 1:
        is_equal: Column = F.col(column) == listed[0]
        return is_equal
    return F.col(column).isin(listed) if listed else F.lit(False)


def digest(parts: Sequence[Column]) -> Column:
    """32 hex digits that depend on each part and its place. NULL differs from an empty text."""
    texts = [F.coalesce(part.cast(TEXT), F.lit("\x1e")) for part in parts]
    return F.md5(F.concat_ws(F.lit("\x1f"), *(texts or [F.lit("")])))


def hash_to_number(text: Column) -> Column:
    """A hash that can be added up."""
    return F.call_function("md5_number_lower64", text)


def sum_hashes(*names: str) -> Column:
    """An aggregate that changes when the rows' values in these columns do, whatever the order of the rows."""
    return F.sum(hash_to_number(digest([F.col(name) for name in names])))


def by_metric(values: dict[str, Column]) -> Column:
    """The value for the row's METRIC."""
    (name, value), *rest = values.items()
    if all(other is value for _, other in rest):
        return value
    choice = F.when(F.col("METRIC") == name, value)
    for name, value in rest:
        choice = choice.when(F.col("METRIC") == name, value)
    return choice


def semi_join(rows: DataFrame, column: str, others: DataFrame) -> DataFrame:
    """Keep the rows whose value in `column` also occurs in that column of `others`."""
    return rows.filter(F.col(column).isin(others.select(column)))
