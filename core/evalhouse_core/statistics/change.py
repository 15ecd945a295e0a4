"""What the paired deltas of one metric say: the estimate, its verdict, and whether a loss is ruled out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

from evalhouse_core.statistics.histogram import Histogram
from evalhouse_core.statistics.interval import DRAWS, Interval, bootstrap
from evalhouse_core.statistics.significance import sign_flip_p
from evalhouse_core.verdicts import GateVerdict, Verdict

POWER = 0.8
MAX_GROWTH = 10_000


@dataclass(frozen=True)
class Change:
    """The change in one metric, from a histogram of at least two clusters' deltas.

    `span` is the distance from the lowest possible score to the highest. With `shared`, the random draws are those
    that many changes share, which is quicker.
    """

    deltas: Histogram
    span: float
    higher_is_better: bool = True
    confidence: float = 0.95
    draws: int = DRAWS
    shared: bool = False

    @property
    def mean(self) -> float:
        return self.deltas.mean

    @cached_property
    def interval(self) -> Interval:
        return bootstrap(self.deltas, -self.span, self.span, self.confidence, self.draws, shared=self.shared)

    @cached_property
    def p_value(self) -> float:
        return sign_flip_p(self.deltas, self.draws, shared=self.shared)

    @property
    def gain(self) -> tuple[float, float]:
        """The interval, turned so that a positive number is an improvement."""
        lower, upper = self.interval.lower, self.interval.upper
        return (lower, upper) if self.higher_is_better else (-upper, -lower)

    @property
    def min_detectable(self) -> float | None:
        """The smallest true change that this much data would show four times in five; None if it can show none."""
        alpha = 1 - self.confidence
        if 0.5 ** (self.deltas.n_clusters - 1) >= alpha:
            return None
        normal = NormalDist()
        return (normal.inv_cdf(1 - alpha / 2) + normal.inv_cdf(POWER)) * self.interval.standard_error

    def verdict(self, p_adjusted: float) -> Verdict:
        """Better or worse only when the test and the interval agree, since skewed deltas can fool the test alone."""
        least, most = self.gain
        if p_adjusted >= 1 - self.confidence or least <= 0 <= most:
            return Verdict.UNCLEAR
        return Verdict.BETTER if least > 0 else Verdict.WORSE

    def check_margin(self, margin: float) -> GateVerdict:
        """Whether the interval rules out a loss larger than `margin`, shows one, or does neither."""
        least, most = self.gain
        if least > -margin:
            return GateVerdict.PASS
        return GateVerdict.FAIL if most < -margin else GateVerdict.INCONCLUSIVE

    def more_inputs_to_settle(self, margin: float) -> int | None:
        """About how many more such inputs would move the interval off `margin`; None if no likely number would."""

        def settles(growth: float) -> bool:
            grown = replace(self, deltas=self.deltas.scale(growth), draws=DRAWS // 4, shared=False)
            return grown.check_margin(margin) != GateVerdict.INCONCLUSIVE

        too_little, enough = 1.0, float(MAX_GROWTH)
        if not settles(enough):
            return None
        while enough > too_little * 1.05:
            middle = math.sqrt(too_little * enough)
            too_little, enough = (too_little, middle) if settles(middle) else (middle, enough)
        return math.ceil(self.deltas.n_inputs * (enough - 1))
