"""Reduce any number of clusters to a few cells in the warehouse, and bring only those into the procedure.

Equal clusters are counted together. The distinct ones are then ranked: those at either end keep a cell each, and
the rest share cells that double in width towards the middle, apart for each doubling of the cluster size. Going by
rank, not by value, makes that blind to the scale of the scores and to outliers, and bounds the cells: with up to 2**30
inputs there are at most 40 + 2 * 26 * 32, which is under 2,000.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.statistics.histogram import KEPT_AT_EACH_END, Floats, Histogram
from evalhouse_procedures.storage.expressions import NUMBER, Measures, aggregate, flag, project

_Cell = dict[str, Any]
_STEPS_PER_LOG = 1e9  # Totals within a billionth of each other are equal.
_OFF_ROUND_NUMBERS = 0.382  # Keeps 1, whose logarithm is 0, away from the edge of a step.


@dataclass(frozen=True)
class Reduced:
    """One group's clusters, the ends of its cells' scores, and the sums of its tallies."""

    histogram: Histogram
    seen: tuple[float, ...]
    tallies: dict[str, float]


def reduce_inputs(
    inputs: DataFrame, groups: Sequence[str], tallies: Sequence[str], clustered: bool
) -> dict[tuple[str, ...], Reduced]:
    """Reduce each group's inputs, in one statement.

    `inputs` has the groups' columns; each tally, as SUM_ and its name, where NULL adds nothing; SIZE, which is how
    often a case counts, or 0; TOTAL, its value times SIZE; ROUNDING, that value's possible error; LOWEST and HIGHEST
    scores; and CLUSTER_KEY.
    """
    return read_reduced(select_cells(inputs, groups, tallies, clustered).collect(), groups, tallies)


def select_cells(inputs: DataFrame, groups: Sequence[str], tallies: Sequence[str], clustered: bool) -> DataFrame:
    """The query of `reduce_inputs`, for a caller that sends it along with others."""
    along: Measures = {
        **{name: (F.sum, F.col(name)) for name in ("ROUNDING", *(f"SUM_{tally}" for tally in tallies))},
        "LOWEST": (F.min, F.col("LOWEST")),
        "HIGHEST": (F.max, F.col("HIGHEST")),
    }
    clusters = _sum_clusters(inputs, groups, along) if clustered else inputs
    return _group_into_cells(_count_equal_clusters(clusters, groups, along), groups, along)


def read_reduced(cells: Sequence[Row], groups: Sequence[str], tallies: Sequence[str]) -> dict[tuple[str, ...], Reduced]:
    """Each group's histogram and tallies, from the rows of `select_cells`."""
    names = list(cells[0].as_dict()) if cells else []
    rows: dict[tuple[str, ...], list[_Cell]] = defaultdict(list)
    for values in cells:
        row = dict(zip(names, values, strict=True))  # A Row is far slower to read by name.
        rows[tuple(row[name] for name in groups)].append(row)
    return {group: _read_group(its, tallies) for group, its in rows.items()}


def _sum_clusters(inputs: DataFrame, groups: Sequence[str], along: Measures) -> DataFrame:
    sums = {"SUM": (F.sum, F.col("TOTAL")), "SIZE": (F.sum, F.col("SIZE"))}
    total = F.when(F.abs(F.col("SUM")) > F.col("ROUNDING"), F.col("SUM")).otherwise(F.lit(0.0))
    clusters = aggregate(inputs, [*groups, "CLUSTER_KEY"], {**sums, **along})
    return project(clusters, [*groups, "SIZE", *along], {"TOTAL": total})


def _count_equal_clusters(clusters: DataFrame, groups: Sequence[str], along: Measures) -> DataFrame:
    total = F.col("TOTAL")
    magnitude = F.when(total == 0, F.lit(1.0)).otherwise(F.abs(total))
    step = F.floor(F.ln(magnitude) * _STEPS_PER_LOG + _OFF_ROUND_NUMBERS)
    keys = {"SIGN": F.call_function("sign", total), "STEP": F.call_function("sign", total) * step}
    return aggregate(
        project(clusters, ["*"], keys),
        [*groups, *keys, "SIZE"],
        {"N": (F.count, total), "LEAST": (F.min, total), "MOST": (F.max, total), **along},
    )


def _group_into_cells(distinct: DataFrame, groups: Sequence[str], along: Measures) -> DataFrame:
    group = Window.partition_by(*groups)
    ranked = project(
        distinct,
        ["*"],
        {
            "TOTAL": (F.col("LEAST") + F.col("MOST")) / 2.0,
            "FROM_BOTTOM": F.row_number().over(group.order_by("SIGN", "STEP", "SIZE")),
            "KINDS": F.count("N").over(group),
            "LARGEST": F.max(F.abs(F.col("MOST"))).over(group),
        },
    )
    from_bottom, from_top = F.col("FROM_BOTTOM"), F.col("KINDS") + 1 - F.col("FROM_BOTTOM")
    depth = F.least(from_bottom, from_top)
    doublings = _floor_log2(depth.cast(NUMBER) / (KEPT_AT_EACH_END + 0.5))
    ring = F.when(depth > KEPT_AT_EACH_END, doublings + KEPT_AT_EACH_END + 1).otherwise(depth.cast(NUMBER))
    keys = {
        "UPPER_HALF": flag(from_bottom > from_top),
        "RING": ring,
        "SIZE_CLASS": _floor_log2(F.col("SIZE").cast(NUMBER) + 0.7),
    }
    # Totals are squared as shares of the largest, so that neither 1e-200 nor 1e200 leaves the range of a float.
    unit = F.when(F.col("LARGEST") > 0, F.col("LARGEST")).otherwise(F.lit(1.0))
    shares = {"UNIT": unit, "X": F.col("TOTAL") / unit, "Y": F.col("SIZE").cast(NUMBER)}
    n, x, y = F.col("N"), F.col("X"), F.col("Y")
    moments = {"N": n, "KINDS": F.lit(1), "X": n * x, "Y": n * y, "XX": n * x * x, "XY": n * x * y, "YY": n * y * y}
    return aggregate(
        project(ranked, ["*"], {**keys, **shares}),
        [*groups, *keys],
        {"UNIT": (F.max, F.col("UNIT")), **{name: (F.sum, value) for name, value in moments.items()}, **along},
    )


def _floor_log2(positive: Column) -> Column:
    return F.floor(F.ln(positive) / math.log(2))


def _lowest_first(cell: _Cell) -> tuple[float, ...]:
    return cell["UPPER_HALF"], -cell["RING"] if cell["UPPER_HALF"] else cell["RING"], cell["SIZE_CLASS"]


def _read_group(rows: list[_Cell], tallies: Sequence[str]) -> Reduced:
    cells = sorted((row for row in rows if row["Y"]), key=_lowest_first)

    def column(name: str) -> Floats:
        return np.array([cell[name] for cell in cells], dtype=float)

    count, unit, mixed = column("N"), column("UNIT"), column("KINDS") > 1
    x, y = column("X") / count, column("Y") / count
    x_deviation = np.sqrt(np.maximum(column("XX") / count - x * x, 0)) * mixed
    y_deviation = np.sqrt(np.maximum(column("YY") / count - y * y, 0)) * mixed
    both = x_deviation * y_deviation
    correlation = np.clip(np.divide(column("XY") / count - x * y, both, out=np.zeros_like(x), where=both > 0), -1, 1)
    return Reduced(
        Histogram(count, x * unit, y, x_deviation * unit, y_deviation, correlation, column("ROUNDING") / count),
        tuple(float(row[end]) for row in rows for end in ("LOWEST", "HIGHEST") if row[end] is not None),
        {name: math.fsum(float(row[f"SUM_{name}"] or 0) for row in rows) for name in tallies},
    )
