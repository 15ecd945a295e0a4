"""Compare two runs. The warehouse computes everything; this package asks for it and presents it."""

from evalhouse.comparison.diff import RunDiff, compare_runs
from evalhouse.comparison.gate import GateCheck, GateResult
from evalhouse.comparison.results import ConfigIdentityMatch, ItemDiff, MetricDiff

__all__ = [
    "ConfigIdentityMatch",
    "GateCheck",
    "GateResult",
    "ItemDiff",
    "MetricDiff",
    "RunDiff",
    "compare_runs",
]
