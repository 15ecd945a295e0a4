"""Random draws that many histograms share. Drawing afresh for each of 1,000 slices would take most of their time.

A cell's draws depend only on its count and on how many earlier cells of its histogram have that count. So the cells
of one histogram are independent, and a result does not depend on which other histograms were seen.
"""

from collections import Counter
from functools import lru_cache
from typing import Literal

import numpy as np

from evalhouse_core.statistics.histogram import Floats, make_random

Kind = Literal["gamma", "binomial"]
_KINDS = ("gamma", "binomial")
_MOST_SKEWED = 3
_STEP = 15


def draw_shared(kind: Kind, counts: Floats, draws: int, stream: int = 0) -> tuple[Floats, Floats]:
    """Normal noise, and for each count a row of gamma draws of that shape, or of the heads in so many coin tosses."""
    earlier = Counter[float]()
    rows = np.empty((len(counts), draws))
    for place, count in enumerate(counts.tolist()):
        rows[place] = _draw_row(kind, count, earlier[count], draws, stream)
        earlier[count] += 1
    return _draw_noise(draws, stream), rows


@lru_cache(maxsize=1024)
def _draw_row(kind: Kind, count: float, place: int, draws: int, stream: int) -> Floats:
    random = make_random(stream, _KINDS.index(kind), place, *float(count).as_integer_ratio())
    if kind == "binomial":
        return random.binomial(round(count), 0.5, draws).astype(float)
    if count > _MOST_SKEWED:
        return random.standard_gamma(count, draws)
    # Every histogram has such rows, and their long tails decide its bounds. Even steps through a larger sample keep
    # one unlucky row from narrowing all the intervals.
    return random.permutation(np.sort(random.standard_gamma(count, draws * _STEP))[_STEP // 2 :: _STEP])


@lru_cache(maxsize=4)
def _draw_noise(draws: int, stream: int) -> Floats:
    return make_random(stream).standard_normal(draws)
