"""The kinds of metric. A definition holds everything that decides a score; its version is its hash."""

import json
import re
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    TypeAdapter,
    field_validator,
    model_validator,
)

from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.statuses import PartitionType
from evalhouse_core.text import digest_text
from evalhouse_core.validation import StrictModel
from evalhouse_udfs.metrics.selectors import SelectorSpec

PLACEHOLDER = re.compile(r"\{(\w+)\}")
MAX_SCALE_STEPS = 100
MAX_DEFINITION_LENGTH = 100_000

ArgumentName = Annotated[str, StringConstraints(pattern=r"^\w+$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Category = Annotated[str, StringConstraints(pattern=r"^\S(?:[^\r\n]*\S)?$", max_length=64)]


class Definition(StrictModel):
    """The fields that all kinds of metric share: a direction, a range, and the selectors."""

    kind: str
    higher_is_better: bool | None = None
    min_score: float | None = None
    max_score: float | None = None
    partition_type: PartitionType = PartitionType.TRACE
    span_type: str | None = None
    span_name: str | None = None
    selectors: dict[ArgumentName, SelectorSpec] = {}
    source: str | None = None  # A digest of the code, or of the prompt's wording.
    splitter: str | None = None  # The version of the sentence splitter, if the metric reads sentences.
    identified: bool = True  # False when the code could not all be read, so that equal versions prove nothing.

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.min_score is not None and self.max_score is not None and self.min_score >= self.max_score:
            raise InvalidArgumentError(f"min_score {self.min_score:g} must be below max_score {self.max_score:g}.")
        if (self.span_type or self.span_name) and self.partition_type != PartitionType.SPAN:
            raise InvalidArgumentError(
                "span_type and span_name choose the spans to score, so they need partition_type 'span'."
            )
        if self.kind != "imported" and not self.selectors:
            raise InvalidArgumentError("the metric reads nothing of the record: give it selectors.")
        if len(self.as_json()) > MAX_DEFINITION_LENGTH:
            raise InvalidArgumentError(f"the definition is longer than {MAX_DEFINITION_LENGTH:,} characters.")
        return self

    def as_json(self) -> str:
        """The same text for the same definition, whatever the order of its keys."""
        return json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)

    @property
    def version(self) -> str:
        return digest_text(self.as_json())

    def replace(self, **fields: object) -> Self:
        """A copy with other values for some fields."""
        return self.model_validate({**self.model_dump(), **fields})

    @cached_property
    def has_parts(self) -> bool:
        """Whether a record is scored part by part."""
        return any(selector.is_series for selector in self.selectors.values())

    @cached_property
    def reads_errors(self) -> bool:
        """Whether the metric asks to see the records on which the app crashed."""
        return any(selector.field == "error" for selector in self.selectors.values())


class Imported(Definition):
    """Scores made elsewhere, of which only the direction and range are known."""

    kind: Literal["imported"] = "imported"
    identified: bool = False


class Code(Definition):
    """A built-in that is a Python function, run in the warehouse."""

    kind: Literal["code"] = "code"
    builtin: str
    parameters: dict[str, JsonValue] = {}


class Function(Definition):
    """A SQL or Python UDF of the user's own. It takes the selectors' values in the order of their names."""

    kind: Literal["function"] = "function"
    function: Text
    argument_types: list[str] = []  # As the function declares them.


class Client(Definition):
    """A Python callable, which only the client that holds it can run."""

    kind: Literal["client"] = "client"


class Example(BaseModel):
    """A worked example for a judge: values by selector name, and the score that they deserve."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    arguments: dict[str, JsonValue]
    score: int | str = Field(union_mode="left_to_right")

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, value: Any) -> Any:
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        return {"arguments": value[0], "score": value[1]} if is_pair else value


class Judge(Definition):
    """A rubric that a model applies. It answers with a whole number, which is scaled to 0..1, or with a category."""

    kind: Literal["judge"] = "judge"
    higher_is_better: bool = True
    min_score: float = Field(default=0.0, ge=0, le=0)
    max_score: float = Field(default=1.0, ge=1, le=1)
    selectors: dict[ArgumentName, SelectorSpec] = {
        "question": SelectorSpec(field="input"),
        "answer": SelectorSpec(field="output"),
    }
    task: Text | None = None
    criteria: Text | None = None
    additional_instructions: Text | None = None
    prompt: Text | None = None
    examples: list[Example] = []
    min_score_val: int = 0
    max_score_val: int = 3
    categories: dict[Category, Annotated[float, Field(ge=0, le=1)]] | None = None  # Each name, with its score.
    empty_output: Literal["judge", "lowest", "not_applicable"] = "judge"
    claims_only: bool = False  # Parts that assert nothing are left out of the mean.
    model: Text | None = None  # The run's judge, unless given.
    temperature: float = Field(default=0.0, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)

    @field_validator("categories", mode="before")
    @classmethod
    def _space_evenly(cls, names: Any) -> Any:
        """A list of categories runs from the score 0 to the score 1."""
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            return names
        if len(set(names)) < len(names):
            raise InvalidArgumentError(f"categories must differ from one another: {format_names(names)}.")
        return {name: place / max(len(names) - 1, 1) for place, name in enumerate(names)}

    @cached_property
    def choices(self) -> dict[int | str, float]:
        """Each answer that the judge can give, with its score, from the lowest to the highest."""
        if self.categories is not None:
            return {name: score for score, name in sorted((score, name) for name, score in self.categories.items())}
        low, high = self.min_score_val, self.max_score_val
        return {number: (number - low) / (high - low) for number in range(low, high + 1)}

    def describe_scale(self, margin: float | None = None) -> str:
        """Say how the judge's answers become scores, and what a margin is on the judge's own scale."""
        if self.categories is not None:
            scores = ", ".join(f"{name!r} is {score:.3g}" for name, score in self.choices.items())
            return f"The judge's {scores}."
        low, high = self.min_score_val, self.max_score_val
        if (low, high) == (0, 1):
            return "The judge answers 0 or 1."
        text = f"The judge's {low} to {high} is stored as 0 to 1, so one point is {1 / (high - low):.3g}"
        return f"{text}." if margin is None else f"{text} and the margin is {margin * (high - low):.3g} points."

    @model_validator(mode="after")
    def _check_categories(self) -> Self:
        if self.categories is None:
            return self
        if (self.min_score_val, self.max_score_val) != (0, 3):
            raise InvalidArgumentError("give a judge categories, or min_score_val and max_score_val, but not both.")
        if len(set(self.categories.values())) < 2 or len(self.categories) > MAX_SCALE_STEPS:
            raise InvalidArgumentError(f"categories needs 2 to {MAX_SCALE_STEPS} names, not all with one score.")
        return self

    @model_validator(mode="after")
    def _check_rubric(self) -> Self:
        low, high = self.min_score_val, self.max_score_val
        if not 0 < high - low <= MAX_SCALE_STEPS:
            raise InvalidArgumentError(
                f"max_score_val {high} must be 1 to {MAX_SCALE_STEPS} above min_score_val {low}."
            )
        if not (self.criteria or self.prompt):
            raise InvalidArgumentError("a judge needs criteria, or a prompt.")
        if self.claims_only and not self.has_parts:
            raise InvalidArgumentError("claims_only needs a selector with each.")
        for example in self.examples:
            if (str(example.score) if self.categories else example.score) not in self.choices:
                scale = format_names(self.categories) if self.categories else f"{low} to {high}"
                raise InvalidArgumentError(f"an example has the score {example.score!r}, outside the scale of {scale}.")
            self._check_names(set(example.arguments), "an example")
        if self.prompt:
            used = set(PLACEHOLDER.findall(self.prompt))
            self._check_names(used, "the prompt")
            if unused := sorted(set(self.selectors) - used):
                places = format_names(f"{{{name}}}" for name in unused)
                raise InvalidArgumentError(f"the prompt never includes the text to judge: put {places} in it.")
        return self

    def _check_names(self, names: set[str], holder: str) -> None:
        if unknown := sorted(names - set(self.selectors)):
            raise InvalidArgumentError(
                f"{holder} names {format_names(unknown)}, but the selectors are {format_names(self.selectors)}."
            )


class PairJudge(Judge):
    """Criteria by which a model chooses between two runs' answers. It is a metric of both, and of neither alone."""

    kind: Literal["pairwise"] = "pairwise"  # type: ignore[assignment]


_ANY_KIND: TypeAdapter[Definition] = TypeAdapter(
    Annotated[Imported | Code | Function | Client | Judge | PairJudge, Field(discriminator="kind")]
)


def load_definition(text: str) -> Definition:
    """Read back what `as_json` wrote."""
    return _ANY_KIND.validate_json(text)


class NamedMetric(NamedTuple):
    """A definition under a name. The scope says where it came from: builtin, registered, client or imported."""

    name: str
    scope: str
    definition: Definition
