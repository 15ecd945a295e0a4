"""What a metric's argument reads of a record."""

from dataclasses import dataclass
from typing import Any, Self

from evalhouse_udfs.spans.attributes import SpanAttributes


@dataclass(frozen=True, kw_only=True)
class Selector:
    """A field of the record, or an attribute of its spans.

    Attributes:
        field: Such as "output", "tool_calls" or "metadata.topic". Such a string can be passed in place of a Selector.
        span_attribute: Any attribute of the record's spans. The metric is applied to each span that has it.
        function_attribute: An argument of an instrumented function, or "return".
        span_type, span_name, function_name: Which spans the attribute is read from.
        collect_list: True gives the metric a list whole; False applies it to each item and averages the scores.
        ignore_none_values: True makes a record without the value not applicable; False passes None.
    """

    field: str | None = None
    span_attribute: str | None = None
    function_attribute: str | None = None
    span_type: str | None = None
    span_name: str | None = None
    function_name: str | None = None
    collect_list: bool = True
    ignore_none_values: bool = True

    @classmethod
    def select_record_input(cls, ignore_none_values: bool = True) -> Self:
        """What the app was asked."""
        return cls(field="input", ignore_none_values=ignore_none_values)

    @classmethod
    def select_record_output(cls, ignore_none_values: bool = True) -> Self:
        """What the app answered. A record with neither an answer nor an error gives an empty text."""
        return cls(field="output", ignore_none_values=ignore_none_values)

    @classmethod
    def select_ground_truth(cls, ignore_none_values: bool = True) -> Self:
        """The expected answer."""
        return cls(field="ground_truth_output", ignore_none_values=ignore_none_values)

    @classmethod
    def select_context(cls, *, collect_list: bool, ignore_none_values: bool = True) -> Self:
        """The retrieved contexts: all as one list, or each in turn."""
        return cls(field="retrieved_contexts", collect_list=collect_list, ignore_none_values=ignore_none_values)

    @classmethod
    def select_metadata(cls, name: str, ignore_none_values: bool = True) -> Self:
        """The column that the dataset_spec brought as `METADATA.<name>`."""
        return cls(field=f"metadata.{name}", ignore_none_values=ignore_none_values)

    def spec(self) -> dict[str, Any]:
        """The selector as SQL callers write it."""
        attribute = self.span_attribute
        if argument := self.function_attribute:
            attribute = (
                SpanAttributes.CALL.RETURN if argument == "return" else f"{SpanAttributes.CALL.KWARGS}.{argument}"
            )
        spans = {"span_type": self.span_type, "span_name": self.span_name, "function_name": self.function_name}
        flags = {"each": not self.collect_list, "optional": not self.ignore_none_values}
        return {"field": self.field, "span_attribute": attribute, **spans, **flags}
