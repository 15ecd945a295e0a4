"""The columns of a comparison's results. The procedures and the client both take them from here.

A figure that does not exist is None. A delta is the candidate's score less the baseline's, whatever the direction.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evalhouse_core.phrases import format_count, format_figure, format_interval
from evalhouse_core.verdicts import CaseStatus

# The words of the warning that explains a verdict. It says nothing of a gate, so it is shown only beside that verdict.
UNCLEAR_DESPITE_P = "is unclear although its p-value is small"

# Each count of cases that were left out, with their status and the words for it.
LEFT_OUT = {
    "n_new_cases": (CaseStatus.NEW, "new"),
    "n_missing_cases": (CaseStatus.MISSING, "missing"),
    "n_retired": (CaseStatus.RETIRED, "retired"),
    "n_relabelled": (CaseStatus.RELABELLED, "relabelled"),
    "n_reworded": (CaseStatus.REWORDED, "reworded"),
    "n_crashed": (CaseStatus.CRASHED, "crashed"),
    "n_unscored": (CaseStatus.UNSCORED, "unscored"),
    "n_gaps": (CaseStatus.GAP, "not applicable in one run"),
    "n_not_applicable": (CaseStatus.NOT_APPLICABLE, "not applicable in both"),
    "n_unsampled": (CaseStatus.UNSAMPLED, "outside the sample"),
}


def describe_cases(row: Mapping[str, Any]) -> str:
    """Say how many cases were compared and how many were left out, from a result's `n_inputs` and `CaseCounts`."""
    compared = f"{format_count(row['n_inputs'], 'case')} compared"
    if row["n_partly_scored"]:
        compared += f" ({row['n_partly_scored']:,} on only some of their trials)"
    left_out = ", ".join(f"{row[name]:,} {why}" for name, (_, why) in LEFT_OUT.items() if row[name])
    return f"{compared}; left out: {left_out}." if left_out else f"{compared}; none left out."


def describe_correction(row: Mapping[str, Any]) -> str:
    """Say what corrected a result and what the judge alone found, from its `CorrectionFigures`; "" if nothing did."""
    if row["corrected_by"] is None:
        return ""
    labels = f"the labels {row['corrected_by']!r} on {format_count(row['n_labelled'], 'random case')}"
    text = f"The change is corrected by {labels}, and is in their units."
    if row["judge_ci_lower"] is None:
        return text
    interval = format_interval(row["judge_ci_lower"], row["judge_ci_upper"])
    return f"{text} The judge alone found {format_figure(row['judge_delta'], '+')} ({interval}), in its own."


@dataclass(frozen=True, kw_only=True)
class CaseCounts:
    """The cases behind one metric's figures. Those from `n_new_cases` on were left out, each for one reason."""

    n_regressed_cases: int
    n_improved_cases: int
    n_partly_scored: int
    n_new_cases: int
    n_missing_cases: int
    n_retired: int
    n_relabelled: int
    n_reworded: int
    n_crashed: int
    n_unscored: int
    n_gaps: int
    n_not_applicable: int
    n_unsampled: int

    @property
    def cases(self) -> str:
        """The counts as a sentence."""
        return describe_cases(vars(self))


@dataclass(frozen=True, kw_only=True)
class CorrectionFigures(CaseCounts):
    """What a metric gains when labels correct it; all None otherwise. Its other figures are then in the labels' units.

    Attributes:
        corrected_by: The labels' name.
        n_labelled: The cases of the random draw whose labels were used.
        judge_delta: The judge's own change, in its own units, with the interval `judge_ci_lower` to `judge_ci_upper`.
        judge_weight: How much of that change counted, in the labels' units for one of the judge's.
    """

    corrected_by: str | None
    n_labelled: int | None
    judge_delta: float | None
    judge_ci_lower: float | None
    judge_ci_upper: float | None
    judge_weight: float | None


@dataclass(frozen=True)
class MetricSummary(CorrectionFigures):
    """A row of COMPARE_RUNS, after its first column, `metric`.

    Attributes:
        scale: For a judge, a sentence on how its own scale is stored as 0 to 1. None if labels corrected the figures.
    """

    higher_is_better: bool
    mean_delta: float | None
    ci_lower: float | None
    ci_upper: float | None
    p_value: float | None
    n_regressed: int
    n_items: int
    mean_a: float | None
    mean_b: float | None
    n_pairs: int
    n_inputs: int
    n_improved: int
    n_unscored_a: int
    n_unscored_b: int
    p_adjusted: float | None
    verdict: str
    min_detectable: float | None
    config_match: str
    n_matched: int
    n_new: int
    n_missing: int
    n_without_input: int
    n_clusters: int
    lost_coverage: float
    warning: str | None
    scale: str | None = field(kw_only=True)
    changed_params: str | None = field(kw_only=True)


@dataclass(frozen=True)
class GateCheck(CorrectionFigures):
    """The gate's verdict on one metric.

    Attributes:
        more_inputs: About how many more cases would settle an inconclusive verdict.
        confidence: The level of the interval, which is higher than the one asked for on a sample.
        relative: Whether the margin, `mean_delta` and the interval are shares of the baseline: 0.1 is 10%.
    """

    metric: str
    margin: float
    verdict: str
    reason: str
    more_inputs: int | None
    higher_is_better: bool
    mean_a: float | None
    mean_b: float | None
    mean_delta: float | None
    ci_lower: float | None
    ci_upper: float | None
    n_inputs: int
    lost_coverage: float
    config_match: str
    confidence: float
    relative: bool = False


@dataclass(frozen=True)
class FloorCheck:
    """The gate's verdict on one floor, which is an upper limit if lower is better.

    Attributes:
        mean: The candidate's, in which the unscored cases beyond the allowance count as the worst score.
        n_unscored: Those of the `n_cases` that have no score, for any reason.
    """

    metric: str
    verdict: str
    reason: str
    floor: float
    higher_is_better: bool
    mean: float | None
    ci_lower: float | None
    ci_upper: float | None
    n_cases: int
    n_unscored: int
    more_inputs: int | None
    confidence: float


@dataclass(frozen=True)
class MustPassCase:
    """A must-pass case that did not pass, with its worst trial.

    Attributes:
        case: Its id in the dataset, or else its input id.
        status: "failed", "unscored", or "missing" if the candidate has no record of it.
    """

    case: str
    status: str
    record_id: str | None
    score: float | None


@dataclass(frozen=True)
class MustPassCheck:
    """The gate's verdict on the must-pass cases, for one metric. `cases` lists the worst 20 that did not pass."""

    metric: str
    verdict: str
    reason: str
    pass_score: float
    n_cases: int
    n_failed: int
    n_unscored: int
    cases: list[MustPassCase]
