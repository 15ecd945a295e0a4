"""The options of a comparison, as the procedures validate them.

A new field of `CompareOptions` also needs an argument of `Run.compare` and a field of the command's `CompareFlags`.
"""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Discriminator, Field, StrictBool, Tag, model_validator

from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.validation import StrictModel

_PERCENT = re.compile(r"\s*(\d{1,6}(?:\.\d+)?)\s*%\s*")

LOST_ALLOWANCE = 0.01
"""The share of the cases that may be crashed, failed, missing, relabelled or reworded."""


def _refuse_bool(value: object) -> object:
    """Refuse True and False as numbers. Strict mode would also refuse text, which is how Snowflake passes decimals."""
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


Names = Annotated[
    list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names), Field(min_length=1)
]
Confidence = Annotated[float, Field(ge=0.5, le=0.999)]
Score = Annotated[float, BeforeValidator(_refuse_bool)]
Amount = Annotated[float, BeforeValidator(_refuse_bool), Field(ge=0)]
_PassScore = Annotated[
    Annotated[Score, Tag("number")] | Annotated[dict[str, Score], Tag("by_metric")],
    Discriminator(lambda given: "by_metric" if isinstance(given, dict) else "number"),
]


class LeaderboardOptions(StrictModel):
    """Which runs a leaderboard shows, and the level of its intervals."""

    confidence: Confidence = 0.95
    run_names: Names | None = None


class HistoryOptions(StrictModel):
    """Which metrics and how many releases a history shows, and the level of its intervals."""

    confidence: Confidence = 0.95
    metrics: Names | None = None
    releases: int = Field(default=20, ge=1, le=200)


class CompareOptions(StrictModel):
    """How two runs are paired and judged."""

    confidence: Confidence = 0.95
    tolerance: Amount = 0.0
    metric_directions: dict[str, bool] = {}
    metrics: Names | None = None
    match_on: Literal["input", "input_id"] = "input"
    cluster_by: str | None = Field(default=None, min_length=1)
    corrected_by: dict[str, str] | None = None
    candidate_app: str | None = None


class GateOptions(CompareOptions):
    """A comparison's options, what a gate asks of the candidate, and what it may overlook.

    Attributes:
        margins: The loss that can be borne, by metric. One that is written as "10%" moves to `relative_margins`.
        relative_margins: The same as a share of the baseline.
        floors: The worst mean that can be borne.
        must_pass: The metadata column that marks the cases which may not fail.
        pass_score: What those cases need on every gated metric, or on each.
    """

    margins: dict[str, Amount] = {}
    relative_margins: dict[str, Amount] = {}
    floors: dict[str, Score] = {}
    must_pass: str | None = Field(default=None, min_length=1)
    pass_score: _PassScore | None = None
    max_lost: Amount = Field(default=LOST_ALLOWANCE, lt=1)
    trust_unknown: StrictBool = False
    new_cases: Literal["count", "ignore"] = "count"

    @property
    def all_margins(self) -> dict[str, float]:
        """The margins of both kinds. A gate that has any needs a baseline."""
        return self.margins | self.relative_margins

    @property
    def written_margins(self) -> dict[str, float | str]:
        """The margins as a caller writes them."""
        return {**self.margins, **{name: f"{share * 100:g}%" for name, share in self.relative_margins.items()}}

    @property
    def gated_metrics(self) -> list[str]:
        """The metrics that have a margin, a floor or a pass score of their own."""
        return sorted(
            {*self.all_margins, *self.floors, *(self.pass_score if isinstance(self.pass_score, dict) else ())}
        )

    @model_validator(mode="before")
    @classmethod
    def _read_percentages(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(margins := given.get("margins"), dict):
            return given
        found = {name: _PERCENT.fullmatch(it) for name, it in margins.items() if isinstance(it, str)}
        if not (shares := {name: float(match[1]) / 100 for name, match in found.items() if match}):
            return given
        rest = {name: it for name, it in margins.items() if name not in shares}
        return given | {"margins": rest, "relative_margins": dict(given.get("relative_margins") or {}) | shares}

    @model_validator(mode="after")
    def _check_demands(self) -> Self:
        if not self.gated_metrics:
            raise InvalidArgumentError("margins cannot be {}: a gate needs margins or floors, by the names of metrics.")
        if self.pass_score is not None and self.must_pass is None:
            raise InvalidArgumentError("pass_score needs must_pass, the metadata column that marks the cases.")
        if taken := self.relative_margins.keys() & {*self.margins, *(self.corrected_by or ())}:
            raise InvalidArgumentError(
                f"The margin on {format_names(sorted(taken))} cannot be a share: a metric has one margin, and one that "
                "labels correct has it in their units."
            )
        return self


_OfCases = Literal["retired", "relabelled", "reworded", "crashed", "unscored", "gap", "not_applicable", "unsampled"]


class ItemSelection(StrictModel):
    """Which item rows of one metric to return."""

    by: Literal["record", "case"] = "record"
    only: Literal["matched", "regressed", "improved", "lost", "new", "missing", "all", _OfCases] = "matched"
    sort: Literal["row", "worst", "best"] = "row"
    limit: int | None = Field(default=None, ge=1)
    offset: int = Field(default=0, ge=0)
    details: bool = False
    slice_by: str | None = Field(default=None, min_length=1)
    slice: str | None = None

    @property
    def by_case(self) -> bool:
        """Whether each row is a case: on request, in a slice, or for a filter that only cases have."""
        return self.by == "case" or self.slice_by is not None or self.only in get_args(_OfCases)

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        if self.offset and self.limit is None:
            raise ValueError("an offset needs a limit")
        if self.slice is not None and self.slice_by is None:
            raise ValueError("a slice needs slice_by")
        return self


class ExportFilters(StrictModel):
    """Which rows and columns an export holds, and their order."""

    row_status: Literal["matched", "new", "missing"] | None = None
    scorer_name: Names | None = None
    delta_min: Amount | None = None
    delta_max: Amount | None = None
    sort: str | None = None
    regressions_only: bool = False
    include_text: bool = False

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.delta_min is not None and self.delta_max is not None and self.delta_min > self.delta_max:
            raise ValueError(f"delta_min {self.delta_min:g} is above delta_max {self.delta_max:g}")
        return self
