"""Chat messages in each convention's shape, and the question or answer inside a JSON value."""

from typing import Any, NamedTuple

from evalhouse_udfs.spans.conventions import ANSWER_KEYS, QUESTION_KEYS
from evalhouse_udfs.spans.values import as_list, as_object, structured, text

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}


class Message(NamedTuple):
    """One turn. `calls` are the tools that it asks for and `results` what tools gave, both by the id of the call."""

    role: str
    text: str
    calls: list[tuple[str | None, dict[str, str | None]]]
    results: dict[str | None, str | None]


def read_messages(value: Any, role: str) -> list[Message]:
    """The messages in a list or its JSON. Plain text is one message, in the given role."""
    items = structured(value)
    if isinstance(items, str):
        return [Message(role, items, [], {})]
    if isinstance(items, dict) and "messages" in items:
        items = items["messages"]
    return [_message(item, role) for item in as_list(items)]


def last_text(messages: list[Message], role: str) -> str | None:
    """The last thing that the role said."""
    return next((message.text for message in reversed(messages) if message.role == role and message.text), None)


def _message(item: Any, role: str) -> Message:
    if isinstance(item, list) and len(item) == 2:
        item = {"role": item[0], "content": item[1]}
    if not isinstance(item, dict):
        return Message(role, text(item) or "", [], {})
    body = item | _unwrapped(item, "message", "data", "kwargs")
    role = str(body.get("role") or body.get("type") or role).lower()
    content = body.get("parts") or body.get("contents") or body.get("content")
    parts = [_unwrapped(part, "message_content") for part in as_list(content)]
    said = [part.get("text", part.get("content")) for part in parts if part.get("type", "text") == "text"]
    words = content if isinstance(content, str) else "\n".join(filter(None, map(text, said)))

    asked = [_unwrapped(call, "tool_call") for call in as_list(body.get("tool_calls"))]
    calls = [_call(call) for call in asked + [part for part in parts if part.get("type") == "tool_call"]]
    results = {
        text(part.get("id")): text(part.get("response", part.get("result")))
        for part in parts
        if part.get("type") == "tool_call_response"
    }
    if role == "tool" and not results:
        results = {text(body.get("tool_call_id", body.get("id"))): words}
    return Message(_ROLES.get(role, role), words, calls, results)


def _unwrapped(item: Any, *wrappers: str) -> dict[str, Any]:
    outer: dict[str, Any] = {"text": item} if isinstance(item, str) else as_object(item)
    return next((outer[key] for key in wrappers if isinstance(outer.get(key), dict)), outer)


def _call(call: dict[str, Any]) -> tuple[str | None, dict[str, str | None]]:
    function = _unwrapped(call, "function")
    return text(call.get("id")), {"name": text(function.get("name")), "arguments": text(function.get("arguments"))}


def question_in(value: str) -> str:
    """The user's words in a JSON value that wraps them; otherwise the value."""
    return _words(structured(value), QUESTION_KEYS, "user") or value


def answer_in(value: str) -> str:
    """The app's answer in a JSON value that wraps it; otherwise the value."""
    return _words(structured(value), ANSWER_KEYS, "assistant") or value


def _words(value: Any, keys: tuple[str, ...], role: str) -> str | None:
    if isinstance(value, list):
        is_chat = all(isinstance(item, dict) and ("role" in item or "type" in item) for item in value)
        return last_text(read_messages(value, role), role) if is_chat else None
    if not isinstance(value, dict):
        return None
    for key in keys:
        if isinstance(value.get(key), str):
            return str(value[key])
    if "messages" in value:
        return last_text(read_messages(value, role), role)
    return last_text(read_messages([value], role), role) if "role" in value or "type" in value else None
