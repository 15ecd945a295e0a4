"""The parts of a comparison's result. A figure that does not exist is None."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd


def rows_of(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """A frame's rows as plain Python values, with None for NULL."""
    cells = frame.astype(object).where(frame.notna(), None)
    return [dict(zip(frame.columns, row, strict=True)) for row in cells.to_numpy().tolist()]


@dataclass(frozen=True)
class ItemDiff:
    """One input's score in each run. `delta` is `score_b - score_a`."""

    input: str | None
    score_a: float | None
    score_b: float | None
    delta: float | None
    regressed: bool


@dataclass(frozen=True)
class MetricDiff:
    """One row of `RunDiff.summary()`. Deltas are the candidate's score less the baseline's, whatever the direction."""

    metric_name: str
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
    _items_df: Callable[[str], pd.DataFrame] = field(repr=False, compare=False)

    @cached_property
    def items(self) -> list[ItemDiff]:
        """The matched pairs, fetched on first use. `RunDiff.items_df` is lighter."""
        return [ItemDiff(**row) for row in rows_of(self._items_df(self.metric_name))]


@dataclass
class ConfigIdentityMatch:
    """Whether two runs used the same stored definition of a metric.

    Attributes:
        match: False only when both runs used a stored definition, and the two differ.
        identity_a: The baseline's `name@version@scope`, or None if no stored definition stands behind its scores.
        param_diff: For a mismatch, if asked for: each differing parameter, as (baseline's, candidate's).
    """

    metric: str
    match: bool
    identity_a: str | None
    identity_b: str | None
    param_diff: dict[str, tuple[Any, Any]] | None = None
