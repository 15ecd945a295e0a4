"""Selectors: which part of a record each argument of a metric reads."""

from typing import Any, Self

from pydantic import model_validator

from evalhouse_core.errors import InvalidArgumentError, format_names, suggest_name
from evalhouse_core.record_fields import RECORD_FIELDS, FieldType
from evalhouse_core.validation import StrictModel

_SELECTABLE = sorted((field for field in RECORD_FIELDS if field.selector), key=lambda field: field.prompt_place)
# The fields that can be selected, in the order in which a judge reads them, with their attribute names.
FIELDS = {field.name.lower(): str(field.selector) for field in _SELECTABLE}
LIST_FIELDS = tuple(field.name.lower() for field in _SELECTABLE if field.type is FieldType.LIST)
CALL_FIELDS = ("tool_calls", "ground_truth_tool_calls")  # An empty list of these is a value: no tool.
SPELLINGS = {
    **{field: field for field in FIELDS},
    **{attribute.lower(): field for field, attribute in FIELDS.items()},
    "contexts": "retrieved_contexts",
    "ground_truth": "ground_truth_output",
    "query": "query_text",
}


class SelectorSpec(StrictModel):
    """A field of the record, one of its metadata values, or an attribute of its spans.

    With `each`, the metric is applied to every item of a list, or every sentence of the output, and the scores are
    averaged. So it is for every span that has the attribute. A record that lacks the value is not applicable, unless
    the selector is `optional`.
    """

    field: str | None = None
    key: str | None = None
    span_attribute: str | None = None
    span_type: str | None = None
    span_name: str | None = None
    function_name: str | None = None
    each: bool = False
    optional: bool = False

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, value: Any) -> Any:
        value = {"field": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            return value
        attribute = str(value.get("span_attribute")).removeprefix("ai.observability.")
        if "." in attribute and attribute in SPELLINGS and not (value.get("span_name") or value.get("function_name")):
            # The record has this attribute as a field, even where it came from a log with no spans.
            value = {**value, "field": attribute, "span_attribute": None, "span_type": None}
        if not isinstance(field := value.get("field"), str):
            return value
        if field.lower().startswith("metadata."):
            return {**value, "field": "metadata", "key": field.partition(".")[2]}
        if field.lower() not in SPELLINGS:
            choices = format_names([*FIELDS, "metadata.<name>"])
            raise InvalidArgumentError(
                f"{field!r} cannot be selected.{suggest_name(field, SPELLINGS)} The fields are {choices}."
            )
        return {**value, "field": SPELLINGS[field.lower()]}

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if (self.field is None) == (self.span_attribute is None):
            raise InvalidArgumentError("a selector needs either a field or a span_attribute.")
        if self.field and (self.span_type or self.span_name or self.function_name):
            raise InvalidArgumentError(
                "span_type, span_name and function_name go with a span_attribute, not with a field."
            )
        if self.key is not None and self.field != "metadata":
            raise InvalidArgumentError("key goes with the field 'metadata'.")
        if self.each and self.field not in (None, "output", *LIST_FIELDS):
            raise InvalidArgumentError(f"{self.field!r} has no items, so it cannot be selected with each.")
        return self

    @property
    def is_series(self) -> bool:
        """Whether one record can give the metric several values to score."""
        return self.each or self.span_attribute is not None

    @property
    def place(self) -> int:
        """Where the value stands among those shown to a judge."""
        return list(FIELDS).index(self.field or "metadata")

    def __str__(self) -> str:
        if self.field is None:
            return f"span attribute {self.span_attribute!r}"
        return FIELDS[self.field] if self.key is None else f"METADATA.{self.key}"
