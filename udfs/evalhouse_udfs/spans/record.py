"""The record that a request's spans make. Its keys are the columns of RECORDS, in lower case."""

from collections import defaultdict
from typing import Any

from evalhouse_udfs.spans.messages import answer_in, question_in
from evalhouse_udfs.spans.step import GENERATION, RETRIEVAL, ROOT, TOOL, USAGE_FIELDS, Step
from evalhouse_udfs.spans.tree import app_steps, nearest_above, outermost, walk
from evalhouse_udfs.spans.values import amount, as_object, contexts, structured, text

INCOMPLETE = "Incomplete: the root span of this record has not arrived."

_NEVER_THE_ANSWER = frozenset({RETRIEVAL, TOOL, "embedding", "reranking", "guardrail"})


def record_of(spans: list[Step]) -> dict[str, Any] | None:
    """The record's fields, or None when the spans hold no request to an LLM app."""
    steps = app_steps(spans)
    root = entry = next((step for step in steps if step.type == ROOT), None)
    if entry is None:
        root = next((step for step in steps if step.parent_id is None), None)
        entry = next((step for step in steps if step.follows_a_convention), None)
    if entry is None:
        return None

    top = root or entry
    record = _exchange(root, steps)
    record.update(trace_id=top.trace_id, span_id=top.span_id, started_at=top.started_at, span_count=len(steps))
    record |= _work(steps)
    for field in ("input_id", "ground_truth_output"):
        if field in entry.fields:
            record[field] = text(entry.fields[field])
    if "ground_truth_contexts" in entry.fields:
        record["ground_truth_contexts"] = contexts(entry.fields["ground_truth_contexts"])
    return record | _labels(entry, steps)


def outline_of(spans: list[Step]) -> list[dict[str, Any]]:
    """Each of the app's spans with its depth and no text, parents before children."""
    return [_identity(step) | {"depth": depth} for step, depth in walk(app_steps(spans))]


def fields_of(step: Step) -> dict[str, Any]:
    """One span's own fields, under the names that a record has."""
    exchange = {"input": step.input, "output": step.output, "error": step.error, "latency": step.latency}
    return (
        _identity(step)
        | exchange
        | _work([step])
        | {"started_at": step.started_at, "dropped_attributes": _dropped(step)}
    )


def _identity(step: Step) -> dict[str, Any]:
    ids = {"trace_id": step.trace_id, "span_id": step.span_id, "parent_span_id": step.parent_id}
    return ids | {"span_name": step.name, "span_type": step.type, "function_name": text(step.fields.get("function"))}


def _exchange(root: Step | None, steps: list[Step]) -> dict[str, Any]:
    """Input, output, error and latency: the root's own, filled from the other spans where it has none."""
    fields = root.fields if root else {}
    question = text(fields["root_input"]) if "root_input" in fields else _first_question(root, steps)
    if root is None:
        latency = max(max(step.end for step in steps) - steps[0].start, 0) / 1e6
        if any("record_id" in step.fields for step in steps):
            return {"input": question, "error": INCOMPLETE}
        return {"input": question, "latency": latency} | _last_answer(None, steps)
    exchange = {"input": question, "output": text(fields.get("root_output")), "error": root.error}
    if exchange["output"] is None and exchange["error"] is None:
        exchange |= _last_answer(root, steps)
    return exchange | {"latency": root.latency}


def _first_question(root: Step | None, steps: list[Step]) -> str | None:
    questions = (step.input for step in ([root, *steps] if root else steps))
    return next((question_in(question) for question in questions if question), None)


def _last_answer(root: Step | None, steps: list[Step]) -> dict[str, str]:
    """A failure that came after the last answer stands in its place: an earlier step's output is no answer."""
    for step in sorted(steps, key=lambda step: (step is not root, -step.end)):
        if step.follows_a_convention and (error := step.error):
            return {} if root and root.type == ROOT else {"error": error}
        if (step is root or step.type not in _NEVER_THE_ANSWER) and (answer := step.output) is not None:
            return {"output": answer if "output_messages" in step.fields else answer_in(answer)}
    return {}


def _work(steps: list[Step]) -> dict[str, Any]:
    """Retrievals, tool calls, usage and the model that answered last."""
    searches, tools, replies, paid = [], [], [], []
    answerer = None
    for step in steps:
        fields = step.fields
        if step.type == RETRIEVAL or "contexts" in fields:
            searches.append(step)
        if step.type == TOOL or "agent_tool" in fields:
            tools.append(step)
        if "output_messages" in fields:
            replies.append(step)
        if not USAGE_FIELDS.isdisjoint(fields):
            paid.append(step)
        if "model" in fields and (answerer is None or step.type == GENERATION):
            answerer = step
    work = _retrieved(steps, searches) if searches else {}
    if tools or replies:
        work["tool_calls"] = [step.tool_call for step in outermost(steps, tools)] or _requested_calls(replies) or None
    if paid:
        work |= _used(steps, paid)
    if answerer:
        work["model"] = text(answerer.fields["model"])
    return work


def _query(step: Step) -> str | None:
    return text(step.fields["query"]) if "query" in step.fields else question_in(step.input or "") or None


def _retrieved(steps: list[Step], searches: list[Step]) -> dict[str, Any]:
    if len(searches) == 1:
        return {"query_text": _query(searches[0]), "retrieved_contexts": searches[0].contexts}
    found = {step: texts for step in searches if (texts := step.contexts) is not None}
    queries = {step: _query(step) for step in outermost(steps, list(found))}
    if not queries:
        return {"query_text": _query(searches[0])}
    behind = [query or "" for step, query in queries.items() for _ in found[step]]
    return {
        "query_text": next(iter(queries.values())),
        "retrieved_contexts": [context for step in queries for context in found[step]],
        "context_queries": behind if len(set(queries.values())) > 1 else None,
    }


def _requested_calls(replies: list[Step]) -> list[dict[str, str]]:
    """With no span for the tools themselves: the calls that the model asked for, and the results that it was sent."""
    calls = [call for step in replies for said in step.messages("output_messages", "assistant") for call in said.calls]
    if not calls:
        return []
    sent = [message for step in replies for message in step.messages("input_messages", "user")]
    results = {call_id: result for message in sent for call_id, result in message.results.items() if call_id}
    once = {
        call_id or place: call | {"result": results.get(call_id or "")} for place, (call_id, call) in enumerate(calls)
    }
    return [{key: value for key, value in call.items() if value is not None} for call in once.values()]


def _used(steps: list[Step], paid: list[Step]) -> dict[str, Any]:
    used: dict[str, Any] = paid[0].usage if len(paid) == 1 else _total_usage(steps, paid)
    if "cost" in used:
        currencies = {text(step.fields.get("currency", "USD")) for step in paid if step.fields.get("cost")}
        if len(currencies) > 1:  # Credits and dollars are never added.
            del used["cost"]
        else:
            used["cost_currency"] = currencies.pop() if currencies else "USD"
    return used


def _total_usage(steps: list[Step], paid: list[Step]) -> dict[str, float]:
    """An agent's span often repeats the total of the calls beneath it, so a span counts as the larger of the two."""
    beneath: dict[Step | None, dict[str, float]] = defaultdict(dict)
    for step, above in reversed(nearest_above(steps, paid).items()):
        own, inner, outer = step.usage, beneath.pop(step, {}), beneath[above]
        for name in own | inner:
            outer[name] = outer.get(name, 0) + max(own.get(name, 0), inner.get(name, 0))
    return beneath[None]


def _dropped(step: Step) -> int:
    return int(amount(step.record.get("dropped_attributes_count")) or 0)


def _labels(entry: Step, steps: list[Step]) -> dict[str, Any]:
    """The session, and what goes into METADATA."""
    labels: dict[str, Any] = {}
    metadata = dict(as_object(structured(entry.fields["metadata"]))) if "metadata" in entry.fields else {}
    dropped = 0
    for step in steps:
        if step.fields.get("session_id", "") not in ("", 0, "0"):  # A Cortex Agent's thread 0 is no thread.
            labels.setdefault("session_id", text(step.fields["session_id"]))
        if "tools" in step.fields:
            metadata.setdefault("available_tools", text(step.fields["tools"]))
        if "dropped_attributes_count" in step.record:
            dropped += _dropped(step)
    if dropped:
        metadata["dropped_attributes"] = dropped
    return labels | {"metadata": metadata} if metadata else labels
