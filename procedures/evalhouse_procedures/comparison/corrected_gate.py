"""The gate's margins and verdict for a metric that labels correct."""

from collections.abc import Iterator, Mapping, Sequence

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.phrases import format_count
from evalhouse_core.statistics.correction import CorrectedChange
from evalhouse_core.verdicts import GateVerdict
from evalhouse_procedures.comparison.corrections import CorrectedEvidence
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.storage.label_rows import LabelScale


def resolve_margins(runs: PairedRuns, asked: GateOptions, scales: Mapping[str, LabelScale]) -> GateOptions:
    """The options with each margin under its metric's name. One under a label's name is for the metrics it corrects.

    A margin that was meant in a judge's larger units would be too lax in the labels', so it must name the labels.
    """
    labels = {scale.name for scale in scales.values()} - scales.keys()
    margins = {name: margin for name, margin in asked.margins.items() if name not in labels}
    for name, scale in scales.items():
        lowest, highest = runs.metrics[name].declared_range
        if name in margins and (lowest is None or highest is None or highest - lowest > scale.span):
            own = "has no declared range" if None in (lowest, highest) else f"runs from {lowest:g} to {highest:g}"
            raise InvalidArgumentError(
                f"{name!r} {own}, but once corrected it is in the units of the labels {scale.name!r}, from "
                f"{scale.lowest:g} to {scale.highest:g}. Give its margin in those, under the name {scale.name!r}."
            )
        if scale.name in labels & asked.margins.keys():
            margins[name] = min(asked.margins[scale.name], margins.get(name, float("inf")))
    return asked.model_copy(update={"margins": margins})


def decide_corrected(
    found: CorrectedEvidence, change: CorrectedChange, interval: str, losses: Sequence[str], asked: GateOptions
) -> tuple[GateVerdict, list[str], int | None]:
    """The verdict, its reasons, and how many more labelled cases would settle it.

    `interval` describes the change, and `losses` what the judge's scores lack. People label the cases that the judge
    skipped, so no gaps need filling.
    """
    margin = asked.margins[found.metric.name]
    verdict, reasons = change.check_margin(margin), [interval]
    losses = losses or list(_find_dropped_cases(found, asked))
    if verdict is GateVerdict.FAIL:
        return verdict, [*reasons, *losses], None
    if losses:
        return GateVerdict.INCONCLUSIVE, list(losses), None
    paired = round(found.review.total("SIZE"))
    if verdict is GateVerdict.INCONCLUSIVE:
        more = change.more_labels_to_settle(margin, paired)
        advice = "It needs more cases in both runs."
        if more:
            advice = f"Labels on about {format_count(more, 'more case')} would settle it."
        return verdict, [*reasons, advice], more

    # A case that the baseline did not answer has no label to compare with, so it counts as the largest loss.
    new = round(found.review.total("NEW_CASES")) if asked.new_cases == "count" else 0
    unpaired = new + round(found.review.total("BASELINE_CRASHED"))
    if (paired * change.gain[0] - unpaired * change.span) / (paired + unpaired) > -margin:
        return verdict, reasons, None
    way = "Run the baseline on them, or pass new_cases='ignore'." if new else "Start the baseline again to retry them."
    hidden = f"The {format_count(unpaired, 'case')} that only the candidate answered could hide such a loss. {way}"
    return GateVerdict.INCONCLUSIVE, [*reasons, hidden], None


def _find_dropped_cases(found: CorrectedEvidence, asked: GateOptions) -> Iterator[str]:
    """Say if too many of the baseline's cases have no partner that people could label.

    The judge's own losses do not show this: it may have skipped those cases, or not read their expected answers.
    """
    dropped = found.review.total("DROPPED")
    due = dropped + found.review.total("SIZE")
    if round(dropped / due, 12) > asked.max_lost:
        yield (
            f"The labels {found.scale.name!r} cannot cover {dropped / due:.1%} of the baseline's {due:,.0f} cases, "
            "which crashed, are missing, or have another input or expected answer. "
            f"The allowance is {asked.max_lost * 100:g}%."
        )
