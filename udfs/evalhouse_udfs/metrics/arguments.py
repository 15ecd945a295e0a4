"""Turn a record's selected values into a metric's arguments."""

import json
from typing import Any, NamedTuple

from evalhouse_core.phrases import format_count
from evalhouse_core.statuses import PartitionType
from evalhouse_udfs.metrics.definitions import Definition
from evalhouse_udfs.metrics.document_ids import read_document_id
from evalhouse_udfs.metrics.history import History, read_history
from evalhouse_udfs.metrics.outcomes import NotApplicable
from evalhouse_udfs.metrics.reasoning import strip_reasoning
from evalhouse_udfs.metrics.selectors import CALL_FIELDS, SelectorSpec
from evalhouse_udfs.metrics.sentences import split_sentences

# Keys that come beside the selectors' own, whose names cannot start with this mark.
ERROR = "!error"
OTHER_SPAN = "!other_span"
CONTEXT_QUERIES = "!queries"
HISTORY = "!history"
WITHHELD = "!withheld"

NOT_RECORDED = "the spans did not record the output"

_ANSWER_FIELDS = ("output", "ground_truth_output")
_CONTEXT_FIELDS = ("retrieved_contexts", "ground_truth_contexts")
_SKIP_REASONING = ("code", "judge")  # A user's function gets the output as it is stored.


class Arguments(NamedTuple):
    """The values that hold for the whole record, and those of each part, if it is scored part by part."""

    shared: dict[str, Any]
    parts: list[dict[str, Any]]
    history: History = History()  # For a judge of a turn.

    def calls(self) -> list[dict[str, Any]]:
        """The keyword arguments of each call that a function needs to score the record."""
        return [self.shared | part for part in self.parts] if self.parts else [self.shared]


def build_arguments(definition: Definition, values: dict[str, Any]) -> Arguments:
    """Arrange a record's selected values, or raise NotApplicable with the reason why it cannot be scored."""
    _check_scorable(definition, values)
    shared: dict[str, Any] = {}
    series: dict[str, list[Any]] = {}
    skips_reasoning = definition.kind in _SKIP_REASONING and definition.partition_type is not PartitionType.SESSION
    for name, selector in definition.selectors.items():
        value = values.get(name)
        if skips_reasoning and value and selector.field in _ANSWER_FIELDS:
            value = strip_reasoning(value)
        if value and selector.field in _CONTEXT_FIELDS:
            value = _replace_bare_documents(definition, selector, value)
        if selector.field == "output" and not selector.each and definition.partition_type is PartitionType.TRACE:
            shared[name] = value or ""  # No output and no error is an empty answer, which is scored as one.
        elif selector.field in CALL_FIELDS and value == [] and not selector.each:
            shared[name] = None if selector.optional and definition.kind == "judge" else value  # Not in the prompt.
        elif is_blank(value) and not selector.optional:
            raise NotApplicable(describe_missing(selector))
        elif selector.is_series:
            series[name] = [None] if is_blank(value) else _items(selector, value)
        elif selector.field == "output" and definition.partition_type is PartitionType.SESSION:
            shared[name] = _transcript(value) if value and definition.kind == "judge" else value
        else:
            shared[name] = value
    found = _zip_parts(definition, shared, series, values.get(CONTEXT_QUERIES)) if series else Arguments(shared, [])
    if HISTORY not in values:
        return found
    with_tools = any(selector.field == "tool_calls" for selector in definition.selectors.values())
    return found._replace(history=read_history(values[HISTORY], with_tools))


def _check_scorable(definition: Definition, values: dict[str, Any]) -> None:
    if values.get(OTHER_SPAN):
        raise NotApplicable("the metric is for other spans")
    if values.get(ERROR) is not None and not definition.reads_errors:
        raise NotApplicable(f"the app failed: {values[ERROR][:200]}")
    if values.get(WITHHELD):  # There was an answer to score, so a gate must not pass over it.
        raise ValueError(NOT_RECORDED)


def _replace_bare_documents(definition: Definition, selector: SelectorSpec, contexts: list[Any]) -> list[Any]:
    """Give a ranking metric the id of each document with no text, and give a judge nothing of it."""
    ids = list(map(read_document_id, contexts))
    if definition.kind == "code":
        return [context if found is None else found for context, found in zip(contexts, ids, strict=True)]
    if definition.kind != "judge":
        return contexts
    if None not in ids and not selector.optional:
        raise NotApplicable(f"the documents in {selector} have ids but no text")
    texts = [context if found is None else None for context, found in zip(contexts, ids, strict=True)]
    return texts if selector.each else [text for text in texts if text is not None]  # Parts keep their places.


def describe_missing(selector: SelectorSpec) -> str:
    """Why a record that lacks the selected value is not applicable."""
    return f"the record has no {selector}"


def is_blank(value: object) -> bool:
    """True for None, white space, or a list of those."""
    if isinstance(value, str):
        return not value or value.isspace()
    return all(map(is_blank, value)) if isinstance(value, list) else value is None


def _transcript(turns: Any) -> list[dict[str, str]]:
    """Flatten a conversation's turns into one message each, since a turn's sorted keys would put the answer first."""
    return [
        {role: strip_reasoning(turn[role]) if role == "assistant" and turn[role] else turn[role]}
        for turn in json.loads(turns)
        for role in ("user", "assistant", "error")
        if role in turn
    ]


def _items(selector: SelectorSpec, value: Any) -> list[Any]:
    if selector.field == "output":
        return split_sentences(value)
    if selector.span_attribute is not None and selector.each:
        return [item for found in value for item in (found if isinstance(found, list) else [found])]
    return list(value)


def _zip_parts(
    definition: Definition, shared: dict[str, Any], series: dict[str, list[Any]], queries: list[str] | None
) -> Arguments:
    """Zip the lists into parts. A single value is shared by all parts, and blank items are dropped."""
    if queries:
        for name in [name for name in shared if definition.selectors[name].field == "query_text"]:
            fallback = shared.pop(name)
            series[name] = [query or fallback for query in queries]
    count = max(map(len, series.values()))
    for name, items in list(series.items()):
        if len(items) == 1 and (count > 1 or not definition.selectors[name].is_series):
            shared[name] = series.pop(name)[0]
        elif len(items) != count:
            raise ValueError(
                f"{name!r} has {format_count(len(items), 'value')}, which cannot be paired with {count} of another kind"
            )
    needed = [n for n in series if definition.selectors[n].is_series and not definition.selectors[n].optional]
    parts = [dict(zip(series, items, strict=True)) for items in zip(*series.values(), strict=True)]
    parts = [part for part in parts if not any(is_blank(part[name]) for name in needed)]
    if not parts:
        raise NotApplicable("every item is blank")
    return Arguments(shared, parts)
