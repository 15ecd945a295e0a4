"""Build a histogram from clusters that are in memory, with the cells that the warehouse would make of them."""

import numpy as np

from evalhouse_core.statistics.histogram import KEPT_AT_EACH_END, ROUNDING, Floats, Histogram


def build_histogram(totals: Floats, sizes: Floats | None = None, unit: float = 1.0) -> Histogram:
    """Group clusters by their total and size. `unit` is about the size of a score, which decides what is rounding."""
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
