"""Replace a judge's evidence with the change that people's labels give, as the option `corrected_by` asks."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalhouse_core.errors import InvalidArgumentError, InvalidDataError
from evalhouse_core.phrases import format_count
from evalhouse_core.statistics.correction import MIN_LABELLED, CorrectedChange, correct_change
from evalhouse_core.statistics.interval import DRAWS
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.comparison.evidence import Evidence
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.review_cases import Review, fetch_reviews, select_review_cases
from evalhouse_procedures.storage.label_rows import LabelScale, find_scale
from evalhouse_procedures.storage.run_metrics import load_registered

NOT_CORRECTED = dict.fromkeys(
    ["corrected_by", "n_labelled", "judge_delta", "judge_ci_lower", "judge_ci_upper", "judge_weight"]
)
_CHANCE_DEVIATIONS = 3


@dataclass(frozen=True)
class CorrectedEvidence(Evidence):
    """Evidence whose `change` is in the labels' units. It is None in a slice with too few labelled cases.

    Attributes:
        judge: The evidence before the correction.
    """

    change: CorrectedChange | None
    judge: Evidence
    scale: LabelScale
    review: Review

    def build_columns(self) -> dict[str, Any]:
        """The columns of the summary that the correction replaces or adds."""
        change, own = self.change, self.judge.change
        columns = {
            "higher_is_better": self.scale.higher_is_better is not False,
            "corrected_by": self.scale.name,
            "n_labelled": self.review.n_labelled,
            "judge_delta": self.judge.mean_delta,
            "judge_ci_lower": own.interval.lower if own else None,
            "judge_ci_upper": own.interval.upper if own else None,
        }
        if change is None:
            return columns | dict.fromkeys(["mean_delta", "mean_a", "mean_b"])
        review, weight = self.review, change.weight * _find_sign(self.metric, self.scale)
        expected = review.total("JUDGE_A") / (review.total("JUDGED") or 1) * review.column("JUDGED")
        mean_a = (review.column("LABEL_A") - weight * (review.column("JUDGE_A") - expected)).sum() / review.n_labelled
        # Both means stay in the range, and their difference stays the change.
        lowest, highest = self.scale.lowest - min(change.mean, 0), self.scale.highest - max(change.mean, 0)
        mean_a = float(np.clip(mean_a, lowest, highest))
        means = {"mean_delta": change.mean, "mean_a": mean_a, "mean_b": mean_a + change.mean}
        return columns | means | {"judge_weight": weight}

    def find_doubts(self) -> Iterator[str]:
        """What makes the labels' change meaningless, and so keeps a gate from any verdict."""
        name = self.scale.name
        if self.scale.higher_is_better is None:
            yield (
                f"Nobody said which way the labels {name!r} point, so higher was assumed to be better. "
                f"{self.scale.how_to_declare}"
            )
        a, b = (Counter(row[side] for row in self.review.drawn if row[side]) for side in ("SOLE_A", "SOLE_B"))
        if any(abs(a[who] - b[who]) >= _CHANCE_DEVIATIONS * math.sqrt(a[who] + b[who]) for who in a + b):
            yield (
                f"Different people gave the two runs their labels {name!r}, so a stricter labeller would look like a "
                "change. Have one person label both answers to each case."
            )

    def warn(self) -> Iterator[str]:
        """The warnings for this row of the summary."""
        yield from self.find_doubts()
        if self.change is None:
            yield f"Slices with fewer than {MIN_LABELLED} labelled cases show only the judge's own figure."
        if not self.slice and (unused := self.review.n_unused):
            yield (
                f"The labels {self.scale.name!r} of {format_count(unused, 'more case')} were not used, since they come "
                "after a case of the random draw that lacks one."
            )


def load_scales(runs: PairedRuns) -> dict[str, LabelScale]:
    """The labels' scale for each metric that is to be corrected."""
    options = runs.sides.options
    if not options.corrected_by:
        return {}
    for metric in runs.get_named(list(options.corrected_by)):
        if metric.partition_type != PartitionType.TRACE:
            raise InvalidArgumentError(
                f"{metric.name!r} scores each {metric.partition_type}, and labels are of records, so they cannot "
                "correct it."
            )
    registered = load_registered(runs.sides.store)
    scales = {metric: find_scale(registered, name) for metric, name in options.corrected_by.items()}
    return {
        metric: replace(scale, higher_is_better=options.metric_directions.get(scale.name, scale.higher_is_better))
        for metric, scale in scales.items()
    }


def correct_evidence(
    runs: PairedRuns, evidence: Sequence[Evidence], scales: Mapping[str, LabelScale]
) -> list[Evidence]:
    """The evidence, corrected for each metric in `scales`. That takes one statement a metric."""
    reviews: dict[str, dict[str, Review]] = {}
    corrected = list(evidence)
    for place, found in enumerate(evidence):
        name = found.metric.name
        if name in scales and found.metric.shared:
            if name not in reviews:
                reviews[name] = fetch_metric_reviews(runs, found, scales[name])
                _require_enough(reviews[name], scales[name])
            corrected[place] = correct_slice(runs, found, scales[name], reviews[name].get(found.slice, Review([])))
    return corrected


def fetch_metric_reviews(runs: PairedRuns, found: Evidence, scale: LabelScale) -> dict[str, Review]:
    """Each slice's labelled draw, with the scores of the metric that `found` is about."""
    ends = {found.metric.name: found.sample_end} if found.sample_end else {}
    return fetch_reviews(select_review_cases(runs, scale.name, found.metric, ends), scale)


def correct_slice(runs: PairedRuns, found: Evidence, scale: LabelScale, review: Review) -> CorrectedEvidence:
    """Correct one metric in one slice."""
    change, own = None, found.change
    if len(review.drawn) >= MIN_LABELLED:
        sign, (lowest, highest) = _find_sign(found.metric, scale), found.score_range
        confidence = own.confidence if own else runs.sides.options.confidence
        draw, judge = review.to_draw(sign), review.to_judged(sign, highest - lowest)
        change = correct_change(draw, judge, scale.span, scale.higher_is_better is not False, confidence)
        change = replace(change, draws=own.draws if own else DRAWS, shared=bool(own and own.shared))
    fields: dict[str, Any] = vars(found) | {"change": change}
    return CorrectedEvidence(**fields, judge=found, scale=scale, review=review)


def _find_sign(metric: MetricPair, scale: LabelScale) -> float:
    return 1.0 if metric.higher_is_better == (scale.higher_is_better is not False) else -1.0


def _require_enough(reviews: Mapping[str, Review], scale: LabelScale) -> None:
    drawn = len({row["DRAWN_KEY"] for review in reviews.values() for row in review.drawn})
    if drawn >= MIN_LABELLED:
        return
    labelled = round(sum(review.total("LABELLED") for review in reviews.values()))
    raise InvalidDataError(
        f"A correction needs the labels {scale.name!r} on both runs' records of the first {MIN_LABELLED} independent "
        f"cases of the random draw, and only the first {drawn} have them ({labelled:,} in all). "
        "Call draw_for_review, and label each row that needs it: labels on other records could hide a loss."
    )
