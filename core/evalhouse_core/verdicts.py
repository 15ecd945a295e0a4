"""The verdicts of a comparison and of a gate."""

from enum import StrEnum


class Verdict(StrEnum):
    """Whether the candidate differs from the baseline on one metric."""

    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"


class GateVerdict(StrEnum):
    """Whether the candidate is no worse than a margin."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class ConfigMatch(StrEnum):
    """Whether both runs made a metric's scores in the same way."""

    SAME = "same"
    DIFFERENT = "different"
    UNKNOWN = "unknown"


class CaseStatus(StrEnum):
    """Whether a case was compared on a metric, or why it was left out."""

    MATCHED = "matched"
    NEW = "new"  # Only the candidate has it.
    MISSING = "missing"  # Only the baseline has it.
    RETIRED = "retired"  # Only the baseline has it, since it was removed from the dataset.
    RELABELLED = "relabelled"  # An expected value that the metric reads has changed.
    REWORDED = "reworded"  # A dataset's case has another input.
    CRASHED = "crashed"
    UNSCORED = "unscored"  # The metric failed, or is not computed yet.
    GAP = "gap"  # Not applicable in one run.
    NOT_APPLICABLE = "not_applicable"  # In both.
    UNSAMPLED = "unsampled"
