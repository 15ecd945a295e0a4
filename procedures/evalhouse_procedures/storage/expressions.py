"""Small pieces of the queries that more than one comparison procedure uses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_core.statistics.histogram import ROUNDING

Fold = Callable[[Column], Column]
Measures = Mapping[str, tuple[Fold, Column]]
"""Columns by name, each with the aggregate function that folds a group's values into one."""

TEXT, NUMBER, COUNT, TRUTH = T.StringType(), T.DoubleType(), T.LongType(), T.BooleanType()


def make_schema(columns: Mapping[str, T.DataType]) -> T.StructType:
    """The schema of a returned table."""
    return T.StructType([T.StructField(name.upper(), kind) for name, kind in columns.items()])


def project(rows: DataFrame, keep: Sequence[str], columns: Mapping[str, Column]) -> DataFrame:
    """The columns to keep, and new ones."""
    return rows.select(*keep, *(column.alias(name) for name, column in columns.items()))


def aggregate(rows: DataFrame, keys: Sequence[str], measures: Measures) -> DataFrame:
    """One row for each value of the keys."""
    return rows.group_by(*keys).agg(*(fold(column).alias(name) for name, (fold, column) in measures.items()))


def flag(condition: Column) -> Column:
    """1 where the condition is true, and 0 where it is false or unknown."""
    return F.when(condition, F.lit(1)).otherwise(F.lit(0))


def rounding(a: Column, b: Column) -> Column:
    """How far floating-point error may have moved the difference of two scores."""
    return (F.abs(a) + F.abs(b)) * ROUNDING


def falls(a: Column, b: Column, tolerance: float) -> Column:
    """Whether b is below a by more than the tolerance. 0.8 to 0.7 is not more than 0.1."""
    return a - b > rounding(a, b) + tolerance


def mean_parts(name: str, score: Column) -> Measures:
    """Measures from which `mean_of` gives the same bits whatever the order of the rows.

    Veltkamp's split cuts each score into two halves of 26 bits, and a group's halves add up without rounding.
    """
    spread = score * float(2**27 + 1)
    high = spread - (spread - score)
    return {name: (F.count, score), f"{name}_HIGH": (F.sum, high), f"{name}_LOW": (F.sum, score - high)}


def mean_of(name: str) -> Column:
    """The mean that `mean_parts` prepared, or NULL for no scores. The column `name` holds their count."""
    return (F.col(f"{name}_HIGH") + F.col(f"{name}_LOW")) / F.greatest(F.col(name), F.lit(1))


def round_figure(value: object) -> object:
    """Cut a figure to 12 digits, past which the order of the warehouse's additions would show."""
    return float(f"{value:.12g}") + 0.0 if isinstance(value, float) else value


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """All rows of frames that have the same columns in the same order."""
    return reduce(DataFrame.union_all, frames)


def is_in(column: str, values: Iterable[Any]) -> Column:
    """Whether a column holds one of the values. With no values it is false."""
    listed = list(values)
    return F.col(column).isin(listed) if listed else F.lit(False)
