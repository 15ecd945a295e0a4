"""Correct a judge's change with people's labels on a random draw (PPI++: Angelopoulos, Duchi and Zrnic, 2023)."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist

import numpy as np

from evalhouse_core.statistics.change import POWER, Change
from evalhouse_core.statistics.histogram import Floats, build_histogram
from evalhouse_core.statistics.interval import DRAWS, PSEUDO_WEIGHT, Interval, bootstrap

MIN_LABELLED = 20
ASSUMED_FLIPS = 0.2
"""Before there are labels, plans assume that this share of the cases moves from one end of the range to the other."""

# A 95% interval reaches this many standard errors; and with no change among n cases, this many spans over n.
_NORMAL_REACH, _UNSEEN_REACH = 1.96, 3.4


@dataclass(frozen=True)
class JudgedChange:
    """The judge's change over all the clusters that it scored, signed as the labels are.

    Attributes:
        variance: That of `mean`.
        span: The distance from the judge's lowest possible score to its highest.
    """

    mean: float
    variance: float
    n_clusters: int
    span: float


@dataclass(frozen=True)
class LabelledDraw:
    """The labelled clusters. Each array has one entry a cluster.

    Attributes:
        size: How many cases it has.
        labelled: The sum of their labels' changes.
        judged: The sum of the judge's changes, over the `judged_size` cases that it scored in both runs.
        open_size: The cases of the next cluster, if its answers may be why the labels end there; otherwise 0.
    """

    size: Floats
    labelled: Floats
    judged: Floats
    judged_size: Floats
    open_size: float = 0.0


@dataclass(frozen=True)
class CorrectedChange(Change):
    """The change that people would have found. `deltas` holds the labels' changes, less the judge's weighted errors.

    Attributes:
        weight: How much of the judge's change counts, in the labels' units for one of the judge's.
        judge_span: The judge's span times that weight.
        judge_variance: What the judge's own mean adds to the variance.
        n_judged: The clusters that the judge scored.
        open_size: As in `LabelledDraw`.
    """

    weight: float = field(default=0.0, kw_only=True)
    judge_span: float = field(default=0.0, kw_only=True)
    judge_variance: float = field(default=0.0, kw_only=True)
    n_judged: int = field(default=0, kw_only=True)
    open_size: float = field(default=0.0, kw_only=True)

    @property
    def mean(self) -> float:
        return float(np.clip(self.deltas.mean, -self.span, self.span))

    @cached_property
    def interval(self) -> Interval:
        cells, mean = self.deltas, self.mean
        usual = bootstrap(cells, -self.span, self.span, self.confidence, self.draws, shared=self.shared)
        added = NormalDist().inv_cdf((1 + self.confidence) / 2) * math.sqrt(self.judge_variance)
        below, above = (math.hypot(end - mean, added) for end in (usual.lower, usual.upper))
        if self.weight:
            # A judge that is right throughout the draw may still call a rare loss a gain, which is an error of more
            # than the span. The interval is never narrower than a draw with no errors at all would allow for that.
            quiet = build_histogram(np.zeros(1), np.array([cells.n_inputs / cells.n_clusters])).scale(cells.n_clusters)
            reach = self.span + self.judge_span
            least = bootstrap(quiet, -reach, reach, self.confidence, self.draws, shared=self.shared).upper
            below, above = max(below, least), max(above, least)
        # Inherited labels run on to the next changed answer, so the draw would always stop just short of a change.
        unseen = self.span * self.open_size / (cells.n_inputs + self.open_size)
        error = math.sqrt(usual.standard_error**2 + self.judge_variance)
        return Interval(max(mean - below - unseen, -self.span), min(mean + above + unseen, self.span), error)

    @cached_property
    def p_value(self) -> float:
        """From the standard error. Sign flips do not apply, since the judge's mean is part of every delta."""
        return math.erfc(abs(self.mean) / self.interval.standard_error / math.sqrt(2))

    def more_labels_to_settle(self, margin: float, n_cases: int) -> int | None:
        """About how many more labelled cases would move the interval off `margin`; None if `n_cases` would not."""
        more = self.more_inputs_to_settle(margin)
        return more if more is not None and self.deltas.n_inputs + more <= n_cases else None


def correct_change(
    draw: LabelledDraw,
    judge: JudgedChange,
    span: float,
    higher_is_better: bool = True,
    confidence: float = 0.95,
    draws: int = DRAWS,
) -> CorrectedChange:
    """The labels' mean change on the draw, plus the weighted gap between the judge's mean on all cases and on the draw.

    `span` is that of the labels. A case that the judge did not score counts as the judge's mean, so it is neither left
    out nor corrected.
    """
    n_cases = draw.size.sum()
    judged = draw.judged - judge.mean * draw.judged_size
    x, y = (totals - draw.size * totals.sum() / n_cases for totals in (judged, draw.labelled))
    informative = len(draw.size) < judge.n_clusters and x @ x > (1e-9 * judge.span) ** 2
    # The interval's least width grows with the weight. `room` is the share that keeps it within the labels' own.
    room = math.sqrt(1 + (y @ y) * (_NORMAL_REACH / _UNSEEN_REACH / span / draw.size.mean()) ** 2) - 1
    weight = float(np.clip(x @ y / (x @ x), 0, min(room, 1) * span / judge.span)) if informative else 0.0

    # The draw is among the judged cases, so what a clipped weight leaves unexplained moves with the judge's mean.
    unexplained = max(float(x @ (y - weight * x)), 0) * len(draw.size) / n_cases**2 / max(judge.n_clusters, 1)
    return CorrectedChange(
        build_histogram(draw.labelled - weight * judged, draw.size, span),
        span,
        higher_is_better,
        confidence,
        draws,
        weight=weight,
        judge_span=weight * judge.span,
        judge_variance=weight**2 * judge.variance + 2 * weight * unexplained,
        n_judged=judge.n_clusters,
        open_size=draw.open_size,
    )


def plan_labels(margin: float, span: float, confidence: float, so_far: CorrectedChange | None) -> int:
    """About how many labelled cases let an equal candidate pass `margin` four times in five."""
    normal = NormalDist()
    room = (margin / (normal.inv_cdf((1 + confidence) / 2) + normal.inv_cdf(POWER))) ** 2

    def solve(variance: float, room: float) -> float:
        """The n at which variance / n + unseen / n**2 fills the room. The second term is the pseudo-observations'."""
        unseen = 2 * PSEUDO_WEIGHT * span**2
        return (variance + math.sqrt(variance**2 + 4 * room * unseen)) / (2 * room)

    if so_far is None:
        return math.ceil(max(solve(ASSUMED_FLIPS * span**2, room), MIN_LABELLED))
    cells, judged = so_far.deltas, so_far.judge_variance
    size = cells.n_inputs / cells.n_clusters
    squares = (cells.total - cells.mean * cells.size) ** 2 + cells.total_deviation**2
    variance = float(cells.count @ squares) / cells.n_clusters / size**2
    # Once every case is labelled the judge's variance falls with the cases too, which bounds the answer.
    clusters = solve(variance + judged * so_far.n_judged, room)
    if judged < room:
        clusters = min(clusters, solve(variance, room - judged))
    least = (_UNSEEN_REACH * (span + so_far.judge_span) + span * bool(so_far.open_size)) / margin
    return math.ceil(max(clusters, least, MIN_LABELLED) * size)
