"""A change as a share of the baseline, from each case's log ratio. It needs no declared range."""

import math
from dataclasses import dataclass

from evalhouse_core.statistics.change import Change
from evalhouse_core.verdicts import GateVerdict

UNSEEN_FACTOR = 1000
"""The interval allows for rare cases that changed by this factor, or by the largest that was seen.

A call of 60 ms that now times out after a minute is such a case.
"""
UNSEEN_LOG_RATIO = math.log(UNSEEN_FACTOR)


@dataclass(frozen=True)
class RatioChange(Change):
    """A `Change` whose deltas are log ratios. Its margin is a share: 0.1 is 10% more, or 10% less if more is better."""

    def check_margin(self, margin: float) -> GateVerdict:
        return super().check_margin(-math.log1p(-margin) if self.higher_is_better else math.log1p(margin))

    @property
    def shares(self) -> tuple[float, float, float]:
        """The change in the geometric mean, and the ends of its interval, as shares of the baseline."""
        return math.expm1(self.mean), math.expm1(self.interval.lower), math.expm1(self.interval.upper)
