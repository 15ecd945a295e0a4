"""The rule that finds the question or the answer in a wrapper, such as `{"answer": "Paris"}` or a list of messages.

Tracing applies it to the app's own objects and importing to their JSON, so that both give the same record.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from evalhouse_udfs.spans.attribute_values import get_fields
from evalhouse_udfs.spans.envelopes import find_envelope, open_envelope
from evalhouse_udfs.spans.messages import ChatMessage, find_last_text, is_message, read_message

# The fields that hold the text, best first.
_QUESTION_KEYS = ("question", "query", "input", "query_str", "user_input", "user_msg")
_ANSWER_KEYS = ("answer", "output", "response", "result", "content", "final_output", "output_text")
# These count only as a wrapper's one field: in {"prompt": "Summarise", "document": ...} the rest matters as much.
_VAGUE_KEYS = ("prompt", "message", "text", "content")


def find_question(value: Any) -> str | None:
    """The text under a known key, or else the user's last message. None if the value is no known wrapper."""
    fields = get_fields(value)
    if find_envelope(fields, "input"):
        return inner if isinstance(inner := open_envelope(value, "input"), str) else find_question(inner)
    if text := _find_field(fields, _QUESTION_KEYS, allow_empty=False):
        return text
    return find_last_text([read_message(item, "user") for item in _find_chat(value)], "user")


def find_answer(value: Any) -> str | None:
    """The text under a known key, or else of the last message. None if the value is no known wrapper."""
    fields = get_fields(value)
    if find_envelope(fields, "output"):
        return inner if isinstance(inner := open_envelope(value, "output"), str) else find_answer(inner)
    if (text := _find_field(fields, _ANSWER_KEYS, allow_empty=True)) is not None:
        return text
    if isinstance(text := getattr(value, "output_text", None), str):  # A property of OpenAI's Response.
        return text
    if (reply := find_reply(value)) is None:
        return None
    return reply.text or "" if "choices" in fields else reply.text


def find_reply(value: Any) -> ChatMessage | None:
    """The message in a chat completion or in a chunk of one, or else the last message in the value."""
    fields = get_fields(value)
    if isinstance(choices := fields.get("choices"), list) and choices:
        choice = get_fields(choices[0])
        if (reply := choice.get("message", choice.get("delta"))) is not None:
            return read_message(reply, "assistant")
    chat = _find_chat(value)
    for key in ("response", "output", "content"):  # A message, or a list that ends with one.
        held = fields.get(key)
        chat = chat or _find_chat(held[-1:] if isinstance(held, list) else held)
    return read_message(chat[-1], "assistant") if chat else None


def _find_field(fields: Mapping[str, Any], keys: tuple[str, ...], allow_empty: bool) -> str | None:
    for key in keys + _VAGUE_KEYS if len(fields) == 1 else keys:
        if isinstance(text := fields.get(key), str) and (text or allow_empty):
            return text
    return None


def _find_chat(value: Any) -> Sequence[Any]:
    """The messages in a value that is a list of them, has such a list under `messages`, or is one message."""
    if value is None or isinstance(value, str):
        return ()
    if isinstance(value, list | tuple):
        return value if all(map(is_message, value)) else ()
    if isinstance(messages := get_fields(value).get("messages"), list):
        return messages
    return [value] if is_message(value) else ()
