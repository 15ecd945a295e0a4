"""Build a record from the spans of one request."""

import re
from collections import defaultdict
from typing import Any

from evalhouse_core.record_fields import OUTPUT_WITHHELD
from evalhouse_udfs.spans.attribute_values import drop_none, get_fields, parse_json, read_contexts, to_text
from evalhouse_udfs.spans.conventions import AGENT_NAME, BETWEEN_RECORDS, MAPPING, REDACTED
from evalhouse_udfs.spans.ground_truth import unwrap_ground_truth
from evalhouse_udfs.spans.record_text import find_input, find_named_text, find_outcome, unwrap_question
from evalhouse_udfs.spans.span_tree import find_ancestors, select_app_steps, select_outermost, sort_parents_first, walk
from evalhouse_udfs.spans.step import AGENT, GENERATION, RETRIEVAL, ROOT, TOOL, Step

Fields = dict[str, Any]  # Columns of RECORDS, by their names in lower case.

INCOMPLETE = "Incomplete: the root span of this record has not arrived."

_REDACTED = re.compile(REDACTED, re.IGNORECASE)
_NO_SESSION = ("", 0, "0")  # A Cortex Agent's thread 0 is no thread.


def build_record(spans: list[Step]) -> Fields | None:
    """The record, or None when the spans hold no request to an LLM app."""
    steps = select_app_steps(spans)
    root, entry = _find_root(steps)
    if entry is None or BETWEEN_RECORDS in entry.attributes:
        return None
    top = root or entry
    record = {"trace_id": top.trace_id, "span_id": top.span_id, "started_at": top.started_at, "span_count": len(steps)}
    _add_input_and_outcome(record, root, steps)
    _add_work(record, steps)
    _add_case_fields(record, entry, steps)
    _mark_withheld_output(record, steps)
    return drop_none(record)


def _find_root(steps: list[Step]) -> tuple[Step | None, Step | None]:
    """The span of the whole request, and the LLM app's first span. They differ if a web framework's is the root."""
    for step in steps:
        if step.type == ROOT:
            return step, step
    root = next((step for step in steps if step.parent_id is None), None)
    if root is None and not _has_record_id(steps):  # The parent may be in another service.
        known = {step.span_id for step in steps}
        tops = [step for step in steps if step.parent_id not in known]
        root = tops[0] if len(tops) == 1 else None
    return root, next((step for step in sort_parents_first(steps) if step.is_llm_span), None)


def _has_record_id(steps: list[Step]) -> bool:
    """True if a span carries a record id. Such a record has a root span, though it may not have arrived yet."""
    return any("record_id" in step.fields for step in steps)


def build_outline(spans: list[Step]) -> list[dict[str, Any]]:
    """Each of the app's spans with its depth and no text, parents before children."""
    return [drop_none(_identify(step)) | {"depth": depth} for step, depth in walk(select_app_steps(spans))]


def describe_span(step: Step) -> Fields:
    """One span's own fields, under the names that a record has."""
    own = {"started_at": step.started_at, "input": step.input, "output": step.output, "error": step.error}
    _add_work(own, [step])
    return _identify(step) | own | {"latency": step.latency, "dropped_attributes": step.dropped_attributes}


def _identify(step: Step) -> dict[str, Any]:
    ids = {"trace_id": step.trace_id, "span_id": step.span_id, "parent_span_id": step.parent_id}
    return ids | {"span_name": step.name, "span_type": step.type, "function_name": to_text(step.fields.get("function"))}


def _add_input_and_outcome(record: Fields, root: Step | None, steps: list[Step]) -> None:
    """Add the input, output, error and latency: the root's own, filled from the other spans where it has none."""
    fields = root.fields if root else {}
    output, error = to_text(fields.get("root_output")), None
    if root:
        error, record["latency"] = root.error, root.latency
    elif _has_record_id(steps):
        error = INCOMPLETE
    else:
        record["latency"] = max(max(step.end for step in steps) - steps[0].start, 0) / 1e6
    named = {} if root and root.type == ROOT and MAPPING not in root.attributes else find_named_text(steps)
    if output is None and error is None and named.get("output") is None:
        output, error = find_outcome(root, steps)
        if output is None and root and root.type != ROOT and _has_record_id(steps):
            error = error or INCOMPLETE
    record["input"] = to_text(fields["root_input"]) if "root_input" in fields else find_input(root, steps)
    record["output"], record["error"] = output, error
    record |= named


def _add_work(record: Fields, steps: list[Step]) -> None:
    """Add the retrievals, the tool calls, the tokens and cost, and the model that answered last."""
    retrievals, tools, replies, paid = [], [], [], []
    answerer = None
    for step in steps:
        fields, kind = step.fields, step.type
        if kind == RETRIEVAL or "contexts" in fields:
            retrievals.append(step)
        if kind == TOOL or "agent_tool" in fields:
            tools.append(step)
        if "output_messages" in fields or (kind == GENERATION and step.is_model_call):
            replies.append(step)
        if "total_tokens" in fields or "prompt_tokens" in fields or "completion_tokens" in fields or "cost" in fields:
            paid.append(step)
        if "model" in fields and (answerer is None or kind == GENERATION):
            answerer = step
    if retrievals:
        _add_retrievals(record, steps, retrievals)
    if tools or replies:
        record["tool_calls"] = (
            [step.tool_call for step in select_outermost(steps, tools)] or _read_requested_calls(replies) or None
        )
    if paid:
        _add_usage(record, steps, paid)
    if answerer:
        record["model"] = to_text(answerer.fields["model"])


def _read_query(step: Step) -> str | None:
    return to_text(step.fields["query"]) if "query" in step.fields else unwrap_question(step.input or "") or None


def _add_retrievals(record: Fields, steps: list[Step], retrievals: list[Step]) -> None:
    record["query_text"] = _read_query(retrievals[0])
    if len(retrievals) == 1:
        record["retrieved_contexts"] = retrievals[0].contexts
        return
    found = {step: texts for step in retrievals if (texts := step.contexts) is not None}
    if queries := {step: _read_query(step) for step in select_outermost(steps, list(found))}:
        record["query_text"] = next(iter(queries.values()))
        record["retrieved_contexts"] = [context for step in queries for context in found[step]]
        if len(set(queries.values())) > 1:
            record["context_queries"] = [query or "" for step, query in queries.items() for _ in found[step]]


def _read_requested_calls(replies: list[Step]) -> list[dict[str, str]]:
    """The tool calls that the model asked for, with the results that it was sent. Used when tools have no spans."""
    calls = [call for step in replies for call in step.requested_calls]
    if not calls:
        return []
    sent = [message for step in replies for message in step.sent_messages]
    results = {call_id: result for message in sent for call_id, result in message.results.items() if call_id}
    once = {
        call_id or place: call | {"result": results.get(call_id or "")} for place, (call_id, call) in enumerate(calls)
    }
    return list(map(drop_none, once.values()))


def _add_usage(record: Fields, steps: list[Step], paid: list[Step]) -> None:
    used = paid[0].usage if len(paid) == 1 else _sum_usage(steps, paid)
    record["prompt_tokens"], record["completion_tokens"], record["total_tokens"], cost = used
    if cost is not None:
        currencies = {to_text(step.fields.get("currency", "USD")) for step in paid if step.fields.get("cost")}
        if len(currencies) < 2:  # Credits and dollars are never added.
            record["cost"], record["cost_currency"] = cost, currencies.pop() if currencies else "USD"


def _sum_usage(steps: list[Step], paid: list[Step]) -> tuple[Any, ...]:
    """Sum tokens and cost over the tree. A parent often repeats its children's total, so the larger one counts."""
    summaries = _find_summaries(steps, paid)
    beneath: dict[Step | None, list[Any]] = defaultdict(lambda: [None] * 4)
    for step, above in reversed(find_ancestors(steps, paid).items()):
        outer = beneath[above]
        for place, (own, inner) in enumerate(zip(step.usage, beneath[step], strict=True)):
            if inner is not None and step in summaries:
                outer[place] = (outer[place] or 0) + inner
            elif own is not None or inner is not None:
                outer[place] = (outer[place] or 0) + max(own or 0, inner or 0)
    return tuple(beneath[None])


def _find_summaries(steps: list[Step], paid: list[Step]) -> set[Step | None]:
    """The agents whose own model calls all report their usage. Such an agent's may be a total over earlier requests."""
    if not any(step.type == AGENT and "foreign_type" in step.fields for step in paid):
        return set()
    owners = find_ancestors(steps, [step for step in steps if step.type in (AGENT, TOOL, GENERATION)])
    calls, reporting = [step for step in steps if step.type == GENERATION], set(paid)
    found = {owners[step] for step in calls} - {owners[step] for step in calls if step not in reporting}
    return {step for step in found if step and step.type == AGENT}


def _add_case_fields(record: Fields, entry: Step, steps: list[Step]) -> None:
    """Add the input's id, the ground truth, the session and the metadata."""
    given = entry.fields
    record["input_id"] = to_text(given.get("input_id"))
    if "ground_truth_output" in given:
        record |= unwrap_ground_truth(given["ground_truth_output"])
    if "ground_truth_contexts" in given:
        record["ground_truth_contexts"] = read_contexts(given["ground_truth_contexts"])
    metadata = dict(get_fields(parse_json(given["metadata"]))) if "metadata" in given else {}
    dropped = 0
    for step in steps:
        fields = step.fields
        if "session_id" in fields and "session_id" not in record and fields["session_id"] not in _NO_SESSION:
            record["session_id"] = to_text(fields["session_id"])
        if "tools" in fields:
            metadata.setdefault("available_tools", to_text(fields["tools"]))
        if "dropped_attributes_count" in step.record:
            dropped += step.dropped_attributes
    if dropped:
        metadata["dropped_attributes"] = dropped
    record["metadata"] = metadata or None


def _mark_withheld_output(record: Fields, steps: list[Step]) -> None:
    """Tell an answer that the spans leave out from an empty one."""
    if is_redacted := _is_redacted(record, steps):
        record["input"] = record["output"] = None
    if record["output"] is not None or record["error"] is not None:
        return
    is_uncaptured = record["input"] is None and not _has_record_id(steps)
    if is_redacted or is_uncaptured or any(step.hides_output or step.dropped_attributes for step in steps):
        record["metadata"] = (record["metadata"] or {}) | {OUTPUT_WITHHELD: True}


def _is_redacted(record: Fields, steps: list[Step]) -> bool:
    """True for an agent's events with neither question nor answer. A role may still see those of its evaluations."""
    for text in (record["input"], record["output"]):
        if text and not _REDACTED.fullmatch(text):
            return False
    return any(AGENT_NAME in step.attributes for step in steps)
