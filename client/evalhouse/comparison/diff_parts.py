"""The parts of a comparison's result. A figure that does not exist is None."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from evalhouse.connection import to_rows
from evalhouse_core.compare_results import MetricSummary


@dataclass(frozen=True)
class ItemDiff:
    """One input's score in each run. `delta` is `score_b - score_a`."""

    input: str | None
    score_a: float | None
    score_b: float | None
    delta: float | None
    regressed: bool


@dataclass(frozen=True)
class MetricDiff(MetricSummary):
    """One row of `RunDiff.summary()`. Deltas are the candidate's score less the baseline's, whatever the direction."""

    metric_name: str
    _items_df: Callable[[str], pd.DataFrame] = field(repr=False, compare=False)

    @cached_property
    def items(self) -> list[ItemDiff]:
        """The matched pairs, fetched on first use. `RunDiff.items_df` uses less memory."""
        return [ItemDiff(**row) for row in to_rows(self._items_df(self.metric_name))]


@dataclass
class ConfigIdentityMatch:
    """Whether two runs used the same stored definition of a metric.

    Attributes:
        match: False only when both runs used a stored definition, and the two differ.
        identity_a: The baseline's `name@version@scope`, or None if its scores have no stored definition.
        param_diff: For a mismatch, if asked for: each differing parameter, as (baseline's, candidate's).
    """

    metric: str
    match: bool
    identity_a: str | None
    identity_b: str | None
    param_diff: dict[str, tuple[Any, Any]] | None = None
