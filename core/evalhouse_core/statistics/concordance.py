"""How far two raters agree, with intervals. A table holds the shares in which each says low (0) or high (1)."""

import math
from statistics import NormalDist

import numpy as np

from evalhouse_core.statistics.histogram import Floats, make_random
from evalhouse_core.statistics.interval import DRAWS

_CONFIDENCE = 0.95
_PRIOR = 2.0  # Jeffreys's half for each of four cells.

Figures = dict[str, float | list[float] | None]


def measure_agreement(counts: Floats, independent: float) -> Figures:
    """The share that agrees and Cohen's kappa, with their intervals, from a 2 by 2 table of counts.

    `independent` is how many independent records the counts are worth.
    """
    return _summarize(_compute_figures(counts / counts.sum()), _compute_figures(_draw_tables(counts, independent)))


def measure_difference(counts: Floats, independent: float) -> Figures:
    """How much more a first rater agrees with a third than a second does, from their 2 by 2 by 2 table of counts."""

    def subtract(shares: Floats) -> dict[str, Floats]:
        first, second = _compute_figures(shares.sum(axis=-2)), _compute_figures(shares.sum(axis=-3))
        return {f"{name}_difference": first[name] - second[name] for name in first}

    return _summarize(subtract(counts / counts.sum()), subtract(_draw_tables(counts, independent)))


def bound_rank_correlation(correlation: float | None, independent: float) -> list[float] | None:
    """An interval for Spearman's correlation, by Fisher's transformation with Bonett and Wright's (2000) variance."""
    if correlation is None or independent <= 3:
        return None
    # A perfect order of n records does not show a correlation beyond what one swap of neighbours would leave.
    limit = 1 - 12 / (independent * (independent**2 - 1))
    middle = math.atanh(max(-limit, min(correlation, limit)))
    half = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2) * math.sqrt((1 + correlation**2 / 2) / (independent - 3))
    return [min(math.tanh(middle - half), correlation), max(math.tanh(middle + half), correlation)]


def _draw_tables(counts: Floats, independent: float) -> Floats:
    weights = counts.ravel() * independent / counts.sum() + _PRIOR / counts.size
    return make_random().dirichlet(weights, DRAWS).reshape(DRAWS, *counts.shape)


def _compute_figures(shares: Floats) -> dict[str, Floats]:
    agreement = shares[..., 0, 0] + shares[..., 1, 1]
    chance = (shares.sum(axis=-1) * shares.sum(axis=-2)).sum(axis=-1)
    return {"agreement": agreement, "kappa": (agreement - chance) / np.where(chance < 1, 1 - chance, np.nan)}


def _summarize(seen: dict[str, Floats], drawn: dict[str, Floats]) -> Figures:
    figures: Figures = {}
    for name, values in drawn.items():
        value = float(seen[name])
        lower, upper = np.nanquantile(values, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2]).tolist()
        figures[name] = None if math.isnan(value) else value
        figures[f"{name}_interval"] = None if math.isnan(value) else [min(lower, value), max(upper, value)]
    return figures
