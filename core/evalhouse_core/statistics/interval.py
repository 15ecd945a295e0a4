"""The one interval method: a Bayesian bootstrap (Rubin, 1981) with pseudo-observations at the possible extremes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from evalhouse_core.statistics.histogram import Floats, Histogram, make_random
from evalhouse_core.statistics.shared_draws import draw_shared

DRAWS = 10_000

# With a weight of 1, a loss so rare that the sample misses it falls outside a 95% interval 5.0% of the time.
# A quarter more keeps that under 4%, and still fades as the data grows.
PSEUDO_WEIGHT = 1.25
SMALL_SAMPLE = 50


@dataclass(frozen=True)
class Interval:
    """Bounds on a mean, and the standard error of the resampled means."""

    lower: float
    upper: float
    standard_error: float


def bootstrap(
    cells: Histogram, lowest: float, highest: float, confidence: float, draws: int = DRAWS, *, shared: bool = False
) -> Interval:
    """Bound the mean of inputs whose values can lie anywhere from `lowest` to `highest`.

    Each draw gives every cluster an exponential weight, so a whole cell takes one gamma draw. Two pseudo-clusters at
    the extremes stand for what a small or quiet sample has not shown yet. `shared` takes the draws from
    `draw_shared`.
    """
    mean, unit = cells.mean, highest - lowest
    # The pseudo-clusters are as large as the cluster of a random input, so that a few giants cannot outweigh them.
    pseudo_size = cells.count @ (cells.size**2 + cells.size_deviation**2) / (cells.count @ cells.size)
    count = np.append(cells.count, [PSEUDO_WEIGHT, PSEUDO_WEIGHT])
    size = np.append(cells.size, [pseudo_size, pseudo_size])
    residual = (np.append(cells.total, [lowest * pseudo_size, highest * pseudo_size]) - mean * size) / unit

    of_total, of_size = cells.total_deviation / unit, cells.size_deviation * mean / unit
    variance_in_cell = np.maximum(of_total**2 + of_size**2 - 2 * cells.correlation * of_total * of_size, 0)

    noise, weights = draw_shared("gamma", count, draws) if shared else _draw_weights(tuple(count), draws)
    mixed = np.flatnonzero(variance_in_cell)
    within_cells = np.sqrt((variance_in_cell / (cells.count + 1))[mixed] @ weights[mixed] ** 2) * noise
    shifts = (residual @ weights + within_cells) / (size @ weights)
    # In a small sample the pseudo-clusters also dilute the real ones, which would let a rare loss through.
    shifts *= 1 + 2 * PSEUDO_WEIGHT * max(0, 1 / cells.n_clusters - 1 / SMALL_SAMPLE)

    below, above = np.quantile(shifts, [(1 - confidence) / 2, (1 + confidence) / 2])
    # The pseudo-clusters pull every draw towards the middle of the range. That may widen the interval, never cut it.
    pull = float(shifts.mean())
    below, above = below - max(pull, 0), above - min(pull, 0)
    return Interval(
        lower=float(max(mean + min(below, 0) * unit, lowest)),
        upper=float(min(mean + max(above, 0) * unit, highest)),
        standard_error=float(shifts.std() * unit),
    )


@lru_cache(maxsize=4)
def _draw_weights(counts: tuple[float, ...], draws: int) -> tuple[Floats, Floats]:
    """Draw normal noise and each cell's weights. Cached, since metrics over the same rows often have equal counts."""
    random = make_random()
    return random.standard_normal(draws), random.standard_gamma(np.array(counts)[:, None], (len(counts), draws))


def score_range(declared: tuple[float | None, float | None], seen: tuple[float, float]) -> tuple[float, float]:
    """The lowest and highest possible scores: as declared, or failing that as seen.

    Scores that are all the same show no scale, so they are taken to run from 0 to that score, or to 1 if it is 0.
    """
    ends = [end for end in (*declared, *seen) if end is not None]
    if min(ends) == max(ends):
        ends.append(0.0 if ends[0] else 1.0)
    return min(ends), max(ends)
