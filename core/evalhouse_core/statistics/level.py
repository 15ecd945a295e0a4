"""One run's mean score, held against a floor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.interval import Interval, bootstrap


@dataclass(frozen=True, kw_only=True)
class Level(Change):
    """A mean score, as its `Change` from zero. The scores can lie from `lowest` to `lowest + span`.

    `forgiven` is a share of the cases that may have the worst score without counting. It is taken out after the
    resampling, since chance also decides how many cases lack a score.
    """

    lowest: float
    forgiven: float = 0.0

    @property
    def mean(self) -> float:
        return self._forgive(self.deltas.mean)

    @cached_property
    def interval(self) -> Interval:
        found = bootstrap(self.deltas, self.lowest, self.lowest + self.span, self.confidence, self.draws)
        error = found.standard_error / (1 - self.forgiven)
        return Interval(self._forgive(found.lower), self._forgive(found.upper), error)

    def to_margin(self, floor: float) -> float:
        """The margin from zero that stands for a floor, which is an upper limit if lower is better."""
        return -floor if self.higher_is_better else floor

    def _forgive(self, mean: float) -> float:
        highest = self.lowest + self.span
        worst = self.lowest if self.higher_is_better else highest
        return min(max((mean - self.forgiven * worst) / (1 - self.forgiven), self.lowest), highest)


def find_worst_figures(levels: Sequence[Level]) -> tuple[float, float, float]:
    """The worst of the levels' means, of their lower bounds and of their upper bounds."""
    worst = min if levels[0].higher_is_better else max
    means, lowers, uppers = zip(*((it.mean, it.interval.lower, it.interval.upper) for it in levels), strict=True)
    return worst(means), worst(lowers), worst(uppers)
