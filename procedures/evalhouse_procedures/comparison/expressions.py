"""Small pieces of the queries that more than one comparison procedure uses."""

from collections.abc import Callable, Mapping, Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_udfs.statistics.histogram import ROUNDING

Fold = Callable[[str], Column]
Measures = Mapping[str, tuple[Fold, Column]]
"""Columns by name, each with the aggregate function that folds a group's values into one."""

TEXT, NUMBER, COUNT, TRUTH = T.StringType(), T.DoubleType(), T.LongType(), T.BooleanType()


def schema(columns: Mapping[str, T.DataType]) -> T.StructType:
    """The schema of a returned table."""
    return T.StructType([T.StructField(name.upper(), kind) for name, kind in columns.items()])


def projected(rows: DataFrame, keep: Sequence[str], columns: Mapping[str, Column]) -> DataFrame:
    """The columns to keep, and new ones."""
    return rows.select(*keep, *(column.alias(name) for name, column in columns.items()))


def grouped(rows: DataFrame, keys: Sequence[str], measures: Measures, *, distinct: bool = False) -> DataFrame:
    """One row for each value of the keys. Say `distinct` when each already has one row, to save the grouping."""
    rows = projected(rows, keys, {name: column for name, (_, column) in measures.items()})
    if distinct:
        return rows
    return rows.group_by(*keys).agg(*(fold(name).alias(name) for name, (fold, _) in measures.items()))


def carried(measures: Measures) -> Measures:
    """The same measures for a further grouping."""
    return {name: (fold, F.col(name)) for name, (fold, _) in measures.items()}


def flag(condition: Column) -> Column:
    """1 where the condition is true, and 0 where it is false or unknown."""
    return F.when(condition, F.lit(1)).otherwise(F.lit(0))


def ratio(numerator: Column, count: Column) -> Column:
    """A floating-point quotient, or NULL for a count of 0."""
    return numerator / F.when(count > 0, count).cast(NUMBER)


def rounding(a: Column, b: Column) -> Column:
    """How far floating-point error may have moved the difference of two scores."""
    return (F.abs(a) + F.abs(b)) * ROUNDING


def falls(a: Column, b: Column, tolerance: float) -> Column:
    """Whether b is below a by more than the tolerance. 0.8 to 0.7 is not more than 0.1."""
    return a - b > rounding(a, b) + tolerance


def sum_in_any_order(name: str, score: Column) -> Measures:
    """Measures whose sums `summed` puts together, giving the same bits whatever the order of the rows.

    Veltkamp's split cuts each score into two halves of 26 bits, and a group's halves add up without rounding.
    """
    value = F.coalesce(score, F.lit(0.0))
    spread = value * float(2**27 + 1)
    high = spread - (spread - value)
    return {f"{name}_HIGH": (F.sum, high), f"{name}_LOW": (F.sum, value - high)}


def summed(name: str) -> Column:
    """The sum that `sum_in_any_order` prepared."""
    return F.col(f"{name}_HIGH") + F.col(f"{name}_LOW")


def tidy(value: object) -> object:
    """Cut a figure to 12 digits, past which the order of the warehouse's additions would show."""
    return float(f"{value:.12g}") + 0.0 if isinstance(value, float) else value
