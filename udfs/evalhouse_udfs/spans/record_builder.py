"""Build a record from the spans of one request."""

from collections import defaultdict
from typing import Any

from evalhouse_udfs.spans.attribute_values import drop_none, get_fields, parse_json, read_contexts, to_text
from evalhouse_udfs.spans.conventions import BETWEEN_RECORDS
from evalhouse_udfs.spans.span_tree import find_ancestors, select_app_steps, select_outermost, sort_parents_first, walk
from evalhouse_udfs.spans.step import GENERATION, RETRIEVAL, ROOT, TOOL, Step
from evalhouse_udfs.spans.unwrapping import find_answer, find_question

Fields = dict[str, Any]  # Columns of RECORDS, by their names in lower case.

INCOMPLETE = "Incomplete: the root span of this record has not arrived."

_NEVER_THE_ANSWER = frozenset({RETRIEVAL, TOOL, "embedding", "reranking", "guardrail"})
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
    if output is None and error is None:
        output, error = _find_outcome(root, steps)
        if output is None and root and root.type != ROOT and _has_record_id(steps):
            error = error or INCOMPLETE
    record["input"] = to_text(fields["root_input"]) if "root_input" in fields else _find_input(root, steps)
    record["output"], record["error"] = output, error


def _find_input(root: Step | None, steps: list[Step]) -> str | None:
    """The root's input, or else the earliest span's. A tool's arguments are the last resort."""
    ordered = sorted(sort_parents_first(steps), key=lambda step: (step is not root, step.type == TOOL))
    questions = (step.input for step in ordered)
    return next((_unwrap_question(question) for question in questions if question), None)


def _unwrap_question(text: str) -> str:
    return find_question(parse_json(text)) or text


def _find_outcome(root: Step | None, steps: list[Step]) -> tuple[str | None, str | None]:
    """The (output, error) of the last span to end that has either, so a late failure hides an earlier output.

    A span that has an output or an error overrides its descendants, even those that end later.
    """

    def has_outcome(step: Step) -> bool:
        may_answer = step is root or step.type not in _NEVER_THE_ANSWER
        return bool(step.is_llm_span and step.error) or (may_answer and step.output is not None)

    ends = [root] if root and has_outcome(root) else select_outermost(steps, list(filter(has_outcome, steps)))
    if (last := max(ends, key=lambda step: step.end, default=None)) is None:
        return None, None
    if last.is_llm_span and last.error:
        return None, None if root and root.type == ROOT else last.error
    output = last.output
    answer = None if "output_messages" in last.fields else find_answer(parse_json(output))
    return output if answer is None else answer, None


def _add_work(record: Fields, steps: list[Step]) -> None:
    """Add the retrievals, the tool calls, the tokens and cost, and the model that answered last."""
    retrievals, tools, replies, paid = [], [], [], []
    answerer = None
    for step in steps:
        fields = step.fields
        if step.type == RETRIEVAL or "contexts" in fields:
            retrievals.append(step)
        if step.type == TOOL or "agent_tool" in fields:
            tools.append(step)
        if "output_messages" in fields:
            replies.append(step)
        if "total_tokens" in fields or "prompt_tokens" in fields or "completion_tokens" in fields or "cost" in fields:
            paid.append(step)
        if "model" in fields and (answerer is None or step.type == GENERATION):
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
    return to_text(step.fields["query"]) if "query" in step.fields else _unwrap_question(step.input or "") or None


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
    calls = [
        call for step in replies for said in step.read_messages("output_messages", "assistant") for call in said.calls
    ]
    if not calls:
        return []
    sent = [message for step in replies for message in step.read_messages("input_messages", "user")]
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
    beneath: dict[Step | None, list[Any]] = defaultdict(lambda: [None] * 4)
    for step, above in reversed(find_ancestors(steps, paid).items()):
        outer = beneath[above]
        for place, (own, inner) in enumerate(zip(step.usage, beneath[step], strict=True)):
            if own is not None or inner is not None:
                outer[place] = (outer[place] or 0) + max(own or 0, inner or 0)
    return tuple(beneath[None])


def _add_case_fields(record: Fields, entry: Step, steps: list[Step]) -> None:
    """Add the input's id, the ground truth, the session and the metadata."""
    given = entry.fields
    record["input_id"], record["ground_truth_output"] = (
        to_text(given.get("input_id")),
        to_text(given.get("ground_truth_output")),
    )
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
