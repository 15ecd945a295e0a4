"""The options of a comparison, as the procedures validate them.

A new field of `CompareOptions` also needs an argument of `Run.compare` and a field of the command's `CompareFlags`.
"""

from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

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
Amount = Annotated[float, BeforeValidator(_refuse_bool), Field(ge=0)]


class _StrictOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class LeaderboardOptions(_StrictOptions):
    """Which runs a leaderboard shows, and the level of its intervals."""

    confidence: Confidence = 0.95
    run_names: Names | None = None


class CompareOptions(_StrictOptions):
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
    """A comparison's options, the margins, and what a gate may overlook."""

    margins: dict[str, Amount] = Field(min_length=1)
    max_lost: Amount = Field(default=LOST_ALLOWANCE, lt=1)
    trust_unknown: StrictBool = False
    new_cases: Literal["count", "ignore"] = "count"


_OfCases = Literal["retired", "relabelled", "reworded", "crashed", "unscored", "gap", "not_applicable", "unsampled"]


class ItemSelection(_StrictOptions):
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


class ExportFilters(_StrictOptions):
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
