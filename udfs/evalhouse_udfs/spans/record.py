"""The record that a request's spans make."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from msgspec import Struct, to_builtins

from evalhouse_udfs.spans.conventions import BETWEEN_RECORDS
from evalhouse_udfs.spans.messages import answer_in, question_in
from evalhouse_udfs.spans.step import GENERATION, RETRIEVAL, ROOT, TOOL, Step
from evalhouse_udfs.spans.tree import app_steps, nearest_above, outermost, parents_first, walk
from evalhouse_udfs.spans.values import as_object, contexts, count, structured, text

INCOMPLETE = "Incomplete: the root span of this record has not arrived."

_NEVER_THE_ANSWER = frozenset({RETRIEVAL, TOOL, "embedding", "reranking", "guardrail"})
_NO_SESSION = ("", 0, "0")  # A Cortex Agent's thread 0 is no thread.


class Record(Struct, omit_defaults=True):
    """The columns of RECORDS, in lower case. JSON leaves out those that are None, so they read as SQL NULL."""

    trace_id: str | None = None
    span_id: str | None = None
    started_at: datetime | None = None
    span_count: int | None = None
    input_id: str | None = None
    session_id: str | None = None
    input: str | None = None
    output: str | None = None
    error: str | None = None
    latency: float | None = None
    ground_truth_output: str | None = None
    ground_truth_contexts: list[str] | None = None
    query_text: str | None = None
    retrieved_contexts: list[str] | None = None
    context_queries: list[str] | None = None
    tool_calls: list[dict[str, str]] | None = None
    model: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None
    cost_currency: str | None = None
    metadata: dict[str, Any] | None = None


def record_of(spans: list[Step]) -> Record | None:
    """The record, or None when the spans hold no request to an LLM app."""
    steps = app_steps(spans)
    root, entry = _tops(steps)
    if entry is None or BETWEEN_RECORDS in entry.attributes:
        return None
    top = root or entry
    record = Record(top.trace_id, top.span_id, top.started_at, len(steps))
    _add_exchange(record, root, steps)
    _add_work(record, steps)
    _add_labels(record, entry, steps)
    return record


def _tops(steps: list[Step]) -> tuple[Step | None, Step | None]:
    """The span of the whole request, and the first that is the LLM app's. A web framework's may enclose that one."""
    for step in steps:
        if step.type == ROOT:
            return step, step
    root = next((step for step in steps if step.parent_id is None), None)
    if root is None and not _names_a_record(steps):  # The parent may be in another service.
        known = {step.span_id for step in steps}
        tops = [step for step in steps if step.parent_id not in known]
        root = tops[0] if len(tops) == 1 else None
    return root, next((step for step in parents_first(steps) if step.follows_a_convention), None)


def _names_a_record(steps: list[Step]) -> bool:
    """Spans that carry a record's id have a root of their own, even if it has not come."""
    return any("record_id" in step.fields for step in steps)


def outline_of(spans: list[Step]) -> list[dict[str, Any]]:
    """Each of the app's spans with its depth and no text, parents before children."""
    return [_identity(step) | {"depth": depth} for step, depth in walk(app_steps(spans))]


def fields_of(step: Step) -> dict[str, Any]:
    """One span's own fields, under the names that a record has."""
    own = Record(started_at=step.started_at, input=step.input, output=step.output, error=step.error)
    own.latency = step.latency
    _add_work(own, [step])
    return _identity(step) | dict(to_builtins(own), dropped_attributes=_dropped(step))


def _identity(step: Step) -> dict[str, Any]:
    ids = {"trace_id": step.trace_id, "span_id": step.span_id, "parent_span_id": step.parent_id}
    return ids | {"span_name": step.name, "span_type": step.type, "function_name": text(step.fields.get("function"))}


def _add_exchange(record: Record, root: Step | None, steps: list[Step]) -> None:
    """Input, output, error and latency: the root's own, filled from the other spans where it has none."""
    fields = root.fields if root else {}
    record.input = text(fields["root_input"]) if "root_input" in fields else _first_question(root, steps)
    if root:
        record.output, record.error, record.latency = text(fields.get("root_output")), root.error, root.latency
    elif _names_a_record(steps):
        record.error = INCOMPLETE
    else:
        record.latency = max(max(step.end for step in steps) - steps[0].start, 0) / 1e6
    if record.output is None and record.error is None:
        record.output, record.error = _last_answer(root, steps)
        if record.output is None and root and root.type != ROOT and _names_a_record(steps):
            record.error = record.error or INCOMPLETE


def _first_question(root: Step | None, steps: list[Step]) -> str | None:
    """A tool's arguments are the question only if nothing else is."""
    ordered = sorted(parents_first(steps), key=lambda step: (step is not root, step.type == TOOL))
    questions = (step.input for step in ordered)
    return next((question_in(question) for question in questions if question), None)


def _last_answer(root: Step | None, steps: list[Step]) -> tuple[str | None, str | None]:
    """The answer, or the error of a failure that came after it: an earlier step's output is no answer.

    A span's own outcome stands for all that is beneath it, even for a child that ends later.
    """

    def has_outcome(step: Step) -> bool:
        may_answer = step is root or step.type not in _NEVER_THE_ANSWER
        return bool(step.follows_a_convention and step.error) or (may_answer and step.output is not None)

    ends = [root] if root and has_outcome(root) else outermost(steps, list(filter(has_outcome, steps)))
    if (last := max(ends, key=lambda step: step.end, default=None)) is None:
        return None, None
    if last.follows_a_convention and last.error:
        return None, None if root and root.type == ROOT else last.error
    return last.output if "output_messages" in last.fields else answer_in(last.output or ""), None


def _add_work(record: Record, steps: list[Step]) -> None:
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
        if "total_tokens" in fields or "prompt_tokens" in fields or "completion_tokens" in fields or "cost" in fields:
            paid.append(step)
        if "model" in fields and (answerer is None or step.type == GENERATION):
            answerer = step
    if searches:
        _add_retrievals(record, steps, searches)
    if tools or replies:
        record.tool_calls = [step.tool_call for step in outermost(steps, tools)] or _requested_calls(replies) or None
    if paid:
        _add_usage(record, steps, paid)
    if answerer:
        record.model = text(answerer.fields["model"])


def _query(step: Step) -> str | None:
    return text(step.fields["query"]) if "query" in step.fields else question_in(step.input or "") or None


def _add_retrievals(record: Record, steps: list[Step], searches: list[Step]) -> None:
    record.query_text = _query(searches[0])
    if len(searches) == 1:
        record.retrieved_contexts = searches[0].contexts
        return
    found = {step: texts for step in searches if (texts := step.contexts) is not None}
    if queries := {step: _query(step) for step in outermost(steps, list(found))}:
        record.query_text = next(iter(queries.values()))
        record.retrieved_contexts = [context for step in queries for context in found[step]]
        if len(set(queries.values())) > 1:
            record.context_queries = [query or "" for step, query in queries.items() for _ in found[step]]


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


def _add_usage(record: Record, steps: list[Step], paid: list[Step]) -> None:
    used = paid[0].usage if len(paid) == 1 else _total_usage(steps, paid)
    record.prompt_tokens, record.completion_tokens, record.total_tokens, cost = used
    if cost is not None:
        currencies = set()
        for step in paid:
            if step.fields.get("cost"):
                currencies.add(text(step.fields.get("currency", "USD")))
        if len(currencies) < 2:  # Credits and dollars are never added.
            record.cost, record.cost_currency = cost, currencies.pop() if currencies else "USD"


def _total_usage(steps: list[Step], paid: list[Step]) -> tuple[Any, ...]:
    """An agent's span often repeats the total of the calls beneath it, so a span counts as the larger of the two."""
    beneath: dict[Step | None, list[Any]] = defaultdict(lambda: [None] * 4)
    for step, above in reversed(nearest_above(steps, paid).items()):
        outer = beneath[above]
        for place, (own, inner) in enumerate(zip(step.usage, beneath[step], strict=True)):
            if own is not None or inner is not None:
                outer[place] = (outer[place] or 0) + max(own or 0, inner or 0)
    return tuple(beneath[None])


def _dropped(step: Step) -> int:
    return count(step.record.get("dropped_attributes_count")) or 0


def _add_labels(record: Record, entry: Step, steps: list[Step]) -> None:
    """The input's id, the ground truth, the session, and what goes into METADATA."""
    given = entry.fields
    record.input_id, record.ground_truth_output = text(given.get("input_id")), text(given.get("ground_truth_output"))
    if "ground_truth_contexts" in given:
        record.ground_truth_contexts = contexts(given["ground_truth_contexts"])
    metadata = dict(as_object(structured(given["metadata"]))) if "metadata" in given else {}
    dropped = 0
    for step in steps:
        fields = step.fields
        if "session_id" in fields and record.session_id is None and fields["session_id"] not in _NO_SESSION:
            record.session_id = text(fields["session_id"])
        if "tools" in fields:
            metadata.setdefault("available_tools", text(fields["tools"]))
        if "dropped_attributes_count" in step.record:
            dropped += _dropped(step)
    if dropped:
        metadata["dropped_attributes"] = dropped
    record.metadata = metadata or None
