"""The paired sign-flip test, and corrections for many tests."""

import sys
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalhouse_core.statistics.histogram import Floats, Histogram, make_random
from evalhouse_core.statistics.interval import DRAWS
from evalhouse_core.statistics.shared_draws import draw_shared

MAX_ENUMERATED = 2**16
SMALLEST_SAMPLED_P = 1e-6


def sign_flip_p(cells: Histogram, draws: int = DRAWS, *, shared: bool = False) -> float:
    """The chance of a mean at least this far from zero if each cluster's sign were a coin toss.

    Flipping a subset of the clusters leaves the sum as high as it was just when that subset adds up to zero or less.
    Asking that of the subset keeps ties exact beside an outlier of any size. The cells are dealt into two halves, each
    enumerated if it can be and sampled if not, and every outcome of one half is set against every outcome of the other.
    `shared` takes the draws from `draw_shared`.
    """
    if cells.mean == 0:
        return 1.0
    changed = np.flatnonzero((cells.total != 0) | (cells.total_deviation > 0))
    value = np.copysign(1, cells.mean) * cells.total - cells.rounding
    count = np.rint(cells.count).astype(np.int64)
    by_count = changed[np.argsort(-count[changed], kind="stable")]

    random = make_random()
    halves, smallest = [], sys.float_info.min
    for stream, half in enumerate((by_count[0::2], by_count[1::2])):
        deviation = cells.total_deviation[half]
        if not deviation.any() and np.log2(count[half] + 1).sum() <= np.log2(MAX_ENUMERATED):
            halves.append(_enumerate_subset_sums(value[half], count[half]))
        else:
            if shared:
                noise, taken = draw_shared("binomial", count[half].astype(float), draws, stream)
            else:
                taken = random.binomial(count[half, None], 0.5, (len(half), draws)).astype(float)
                noise = random.standard_normal(draws)
            sums = value[half] @ taken + np.hypot.reduce(deviation * np.sqrt(count[half])) / 2 * noise
            halves.append((np.sort(sums), np.full(draws, 1 / draws)))  # Sorted sums are far quicker to look up.
            smallest = SMALLEST_SAMPLED_P

    (first, first_chance), (second, second_chance) = halves
    order = np.argsort(second, kind="stable")
    at_most = np.append(0, np.cumsum(second_chance[order]))
    one_tail = first_chance @ at_most[np.searchsorted(second[order], -first, side="right")]
    return float(np.clip(2 * one_tail, smallest, 1))


def _enumerate_subset_sums(values: Floats, counts: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Each sum that a random subset can have, with its chance."""
    sums, chances = np.zeros(1), np.ones(1)
    for value, count in zip(values, counts, strict=True):
        taken = np.arange(count + 1)
        log_ways = np.append(0, np.cumsum(np.log(taken[:0:-1] / taken[1:])))
        ways = np.exp(log_ways - log_ways.max())
        sums = np.add.outer(sums, value * taken).ravel()
        chances = np.multiply.outer(chances, ways / ways.sum()).ravel()
    return sums, chances


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values so that the chance of any false alarm among them stays at the level. None is not a test."""
    tests = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, place) in enumerate(tests):
        highest = max(highest, min(1.0, p * (len(tests) - rank)))
        adjusted[place] = highest
    return adjusted


def correct_confidence(confidence: float, count: int) -> float:
    """The level at which `count` intervals all hold with at least this confidence (Bonferroni)."""
    return round(1 - (1 - confidence) / count, 12)
