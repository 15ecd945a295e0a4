"""The columns of a comparison's results. The procedures and the client both take them from here.

A figure that does not exist is None. A delta is the candidate's score less the baseline's, whatever the direction.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class MetricSummary:
    """A row of COMPARE_RUNS, after its first column, `metric`."""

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


@dataclass(frozen=True)
class GateCheck:
    """The gate's verdict on one metric. `more_inputs` is about how many more would settle an inconclusive one."""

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
