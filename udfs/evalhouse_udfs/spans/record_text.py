"""Find the user's question and the final answer among the spans of one request."""

from evalhouse_udfs.spans.attribute_values import parse_json, to_text
from evalhouse_udfs.spans.envelopes import is_envelope_of
from evalhouse_udfs.spans.span_tree import select_outermost, sort_parents_first
from evalhouse_udfs.spans.step import GENERATION, RETRIEVAL, ROOT, TOOL, Step
from evalhouse_udfs.spans.unwrapping import find_answer, find_question

_SEARCHES = frozenset({RETRIEVAL, "embedding", "reranking"})
_NEVER_THE_ANSWER = _SEARCHES | {TOOL, "guardrail"}


def unwrap_question(text: str) -> str:
    """The question in a wrapper's JSON, or else the text as it is."""
    return find_question(parse_json(text)) or text


def find_named_text(steps: list[Step]) -> dict[str, str | None]:
    """The `input` and `output` that the user's mapping names, or that a stack declares for the whole trace.

    The input is the first span's and the output the last outermost span's. What a mapping names is never guessed.
    """
    found: dict[str, str | None] = {}
    if any("named_input" in step.fields for step in steps):
        texts = (to_text(step.fields.get("named_input")) for step in sort_parents_first(steps))
        found["input"] = next((unwrap_question(text) for text in texts if text), None)
    if answering := [step for step in steps if "named_output" in step.fields]:
        ends = select_outermost(steps, [step for step in answering if step.fields["named_output"] is not None])
        text = to_text(max(ends, key=lambda step: step.end).fields["named_output"]) if ends else None
        found["output"] = text if (answer := find_answer(parse_json(text))) is None else answer
    return found


def find_input(root: Step | None, steps: list[Step]) -> str | None:
    """The root's input, or else the earliest span's. A tool's arguments are the last resort.

    The first model call has the question instead, if that input is an envelope around it or a search's own query.
    """
    ordered = sorted(sort_parents_first(steps), key=lambda step: (step is not root, step.type == TOOL))
    first, text = next(((step, text) for step in ordered if (text := step.input)), (None, ""))
    if first is None:
        return None
    wrapper = parse_json(text)
    question = find_question(wrapper)
    is_search = first.type in _SEARCHES and first is not root
    if not is_search and (question or wrapper is text):
        return question or text
    prompt = next((unwrap_question(said) for step in ordered if step.is_model_call and (said := step.input)), None)
    if prompt and is_search:
        return question or text if _is_template_around(prompt, question or text, steps) else prompt
    return prompt if prompt and is_envelope_of(wrapper, prompt) else question or text


def _is_template_around(prompt: str, query: str, steps: list[Step]) -> bool:
    """True if the prompt quotes the query at a line's end or beside a retrieved text, so that the user asked it."""
    if query not in prompt:
        return False
    contexts = (context for step in steps for context in step.contexts or () if context)
    return f"{query}\n" in f"{prompt}\n" or any(context in prompt for context in contexts)


def find_outcome(root: Step | None, steps: list[Step]) -> tuple[str | None, str | None]:
    """The (output, error) of the last span to end that has either, so a late failure hides an earlier output.

    A span that has an output or an error overrides its descendants, even those that end later.
    """
    last_call = next((step for step in reversed(steps) if step.type == GENERATION), None)

    def has_outcome(step: Step) -> bool:
        may_answer = step is root or step.type not in _NEVER_THE_ANSWER
        return bool(step.is_llm_span and step.error) or (may_answer and step.output is not None)

    ends = [root] if root and has_outcome(root) else select_outermost(steps, list(filter(has_outcome, steps)))
    if (last := max(ends, key=lambda step: step.end, default=None)) is None:
        return None, None
    if last.is_llm_span and last.error:
        is_handled = last.type == TOOL and last_call is not None and last_call.start > last.start
        return None, None if is_handled or (root and root.type == ROOT) else last.error
    answer = _unwrap_answer(last, last_call)
    if answer and last_call and _is_said_before(answer, last_call, steps):
        return None, None if root and root.type == ROOT else last_call.error
    return answer, None


def _is_said_before(text: str | None, last_call: Step, steps: list[Step]) -> bool:
    """True if the last model call gave no text, and this is what an earlier one said as it asked for a tool."""
    earlier = (step for step in steps if step.is_model_call and step.end < last_call.end)
    return not last_call.output and any(step.requested_calls and step.output == text for step in earlier)


def _unwrap_answer(step: Step, last_call: Step | None) -> str | None:
    """The answer in the span's output. The last model call has it, if the output is an envelope around its reply."""
    output = step.output
    if "output_messages" in step.fields or (wrapper := parse_json(output)) is output:
        return output
    if (answer := find_answer(wrapper)) is not None:
        return answer
    reply = _unwrap_answer(last_call, None) if last_call and last_call.is_model_call else None
    return reply if reply and is_envelope_of(wrapper, reply) else output
