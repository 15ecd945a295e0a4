"""A histogram of clusters: the summary that the warehouse computes and the statistics read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ROUNDING = 1e-14
"""Values closer than this share of the scores behind them are equal: 0.8 - 0.7 is 0.1."""

KEPT_AT_EACH_END = 20
"""This many of the highest and of the lowest distinct values get a cell each. The rest share cells."""


@dataclass(frozen=True)
class Histogram:
    """Independent clusters of inputs, grouped into cells. Each array has one entry a cell.

    A cluster has a total (the sum of its inputs' values) and a size (how many inputs). The clusters in a cell are
    identical, or so alike that their means, variances and covariance describe them.
    """

    count: Floats
    total: Floats
    size: Floats
    total_deviation: Floats
    size_deviation: Floats
    correlation: Floats
    rounding: Floats
    """How far floating-point error may have moved `total`."""

    @cached_property
    def n_clusters(self) -> int:
        return round(float(self.count.sum()))

    @property
    def n_inputs(self) -> int:
        return round(float(self.count @ self.size))

    @property
    def mean(self) -> float:
        """The mean value of an input."""
        total = self.count @ self.total
        return float(total / (self.count @ self.size)) if abs(total) > self.count @ self.rounding else 0.0

    def scale(self, factor: float) -> "Histogram":
        """The histogram of `factor` times as many such clusters."""
        return replace(self, count=self.count * factor)


def make_random(*key: int) -> np.random.RandomState:
    """A fresh random stream, and another for each key. NumPy keeps RandomState's draws the same in every release."""
    return np.random.RandomState(np.random.PCG64(np.random.SeedSequence(20_260_101, spawn_key=key)))


def build_histogram(totals: Floats, sizes: Floats | None = None, unit: float = 1.0) -> Histogram:
    """Group clusters that are in memory into the cells that the warehouse would make of them.

    `unit` is about the size of a score, which decides what is rounding.
    """
    sizes = np.ones_like(totals) if sizes is None else sizes
    distinct, counts = np.unique((totals / unit).round(12) + 1j * sizes, return_counts=True)
    x, y = distinct.real * unit, distinct.imag
    rank = np.arange(1, len(x) + 1)
    depth = np.minimum(rank, rank[::-1])
    ring = np.where(
        depth <= KEPT_AT_EACH_END, depth, KEPT_AT_EACH_END + 1 + np.log2(depth / (KEPT_AT_EACH_END + 0.5)) // 1
    )
    _, cell = np.unique(
        np.where(rank <= rank[::-1], ring, 1000 - ring) + 1j * np.floor(np.log2(y + 0.7)), return_inverse=True
    )
    count, mixed = np.bincount(cell, counts).astype(float), np.bincount(cell) > 1

    def mean(values: Floats) -> Floats:
        return np.asarray(np.bincount(cell, counts * values) / count)

    dx, dy = x - mean(x)[cell], y - mean(y)[cell]
    x_deviation, y_deviation = np.sqrt(mean(dx * dx)) * mixed, np.sqrt(mean(dy * dy)) * mixed
    both = x_deviation * y_deviation
    correlation = np.divide(mean(dx * dy), both, out=np.zeros_like(both), where=both > 0)
    rounding = np.full_like(count, 100 * ROUNDING * unit)
    return Histogram(count, mean(x), mean(y), x_deviation, y_deviation, correlation, rounding)
