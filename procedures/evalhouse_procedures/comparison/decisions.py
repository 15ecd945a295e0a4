"""What the checks of a gate share: a verdict with its reasons, and how many more cases would settle an open one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evalhouse_core.phrases import format_count
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.ratio_change import RatioChange
from evalhouse_core.verdicts import GateVerdict
from evalhouse_procedures.comparison.metric_pairs import MetricPair

MIN_CLUSTERS_WITHOUT_RANGE = 200
SAYS = {
    GateVerdict.PASS: "rules out",
    GateVerdict.FAIL: "shows",
    GateVerdict.INCONCLUSIVE: "neither shows nor rules out",
}


@dataclass(frozen=True)
class Decision:
    """A verdict on one metric, the sentences that explain it, and how many more cases would settle it."""

    verdict: GateVerdict
    reasons: list[str]
    more_inputs: int | None = None


def combine_verdicts(verdicts: Iterable[str]) -> GateVerdict:
    """A fail if any is one, and a pass only if all are."""
    found = set(verdicts)
    return next(one for one in (GateVerdict.FAIL, GateVerdict.INCONCLUSIVE, GateVerdict.PASS) if one in found)


def settle(metric: MetricPair, reasons: Sequence[str], changes: Sequence[Change], margin: float, near: str) -> Decision:
    """Pass if every interval rules out the loss, and the first rests on enough cases. Otherwise say what it would take.

    `near` begins the sentence for a change that no likely number of cases would settle.
    """
    unsettled = [it for it in changes if it.check_margin(margin) is not GateVerdict.PASS]
    said = list(reasons)
    if any(it.check_margin(margin) is GateVerdict.FAIL for it in unsettled):
        return Decision(GateVerdict.INCONCLUSIVE, said)

    needed = [it.more_inputs_to_settle(margin) for it in unsettled]
    clusters, inputs = changes[0].deltas.n_clusters, changes[0].deltas.n_inputs
    lacks_range = None in metric.declared_range and not isinstance(changes[0], RatioChange)
    if lacks_range and clusters < MIN_CLUSTERS_WITHOUT_RANGE:
        said.append(
            f"{metric.name!r} has no declared range, so it needs {MIN_CLUSTERS_WITHOUT_RANGE} independent cases and "
            f"has {clusters}: a smaller sample can miss a rare, large loss. Declaring the range lifts this."
        )
        needed.append(-(-(MIN_CLUSTERS_WITHOUT_RANGE - clusters) * inputs // clusters))
    if not needed:
        return Decision(GateVerdict.PASS, said)
    if None in needed:
        return Decision(GateVerdict.INCONCLUSIVE, [*said, f"{near} that no likely number of cases would settle it."])
    more = max(filter(None, needed), default=1)
    advice = f"About {format_count(more, 'more case')} would settle it."
    return Decision(GateVerdict.INCONCLUSIVE, [*said, advice], more)
