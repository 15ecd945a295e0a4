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
