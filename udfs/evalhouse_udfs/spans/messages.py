"""Read chat messages in any library's shape, whether they are parsed JSON or the library's own objects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evalhouse_udfs.spans.attribute_values import as_list, get_fields, parse_json, to_text

_ROLE_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant", "aimessagechunk": "assistant"}
ROLES = frozenset({"user", "assistant", "system", "developer", "tool", "function"})
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_CALL_BLOCKS = ("tool_call", "tool_use")


class ChatMessage(NamedTuple):
    """One message. `calls` are the tool calls that it asks for, and `results` what tools returned, by call id."""

    role: str
    text: str | None
    calls: list[tuple[str | None, dict[str, str | None]]]
    results: dict[str | None, str | None]


def read_messages(value: Any, default_role: str) -> list[ChatMessage]:
    """The messages in a list or in its JSON text. Plain text is one message."""
    items = parse_json(value)
    if isinstance(items, dict) and "messages" in items:
        items = items["messages"]
    return [read_message(item, default_role) for item in ([items] if isinstance(items, str) else as_list(items))]


def find_last_text(messages: list[ChatMessage], role: str) -> str | None:
    """The text of the role's last message that has any."""
    return next((message.text for message in reversed(messages) if message.role == role and message.text), None)


def is_message(item: Any) -> bool:
    """True if the item names a chat role or holds text blocks. Other data may have a `type` or a `role` too."""
    fields = _to_fields(item)
    if ("role" in fields or "type" in fields) and _read_role(_read_body(fields), "") in ROLES:
        return True
    blocks = fields.get("content")
    return isinstance(blocks, list) and any(get_fields(block).get("type") == "text" for block in blocks)


def read_message(item: Any, default_role: str) -> ChatMessage:
    """Read a message from its text, a (role, content) pair, or its fields."""
    body = _read_body(item)
    role = _read_role(body, default_role)
    content = body.get("parts") or body.get("contents") or body.get("blocks") or body.get("content")
    asked = body.get("tool_calls") or ([call] if isinstance(call := body.get("function_call"), dict) else None)
    if isinstance(content, str) and role != "tool" and not asked:  # Most messages are just text.
        return ChatMessage(role, content, [], {})
    blocks = [_get_inner(block, "message_content") for block in as_list(content)]
    text = content if isinstance(content, str) else _join_text_blocks(blocks, role)

    requested = [_get_inner(call, "tool_call") for call in as_list(asked)]
    requested += [_get_inner(block, "function_call", "toolUse") for block in blocks if _is_call(block)]
    calls = [_read_call(call) for call in requested]
    results = {
        to_text(block.get("id")): to_text(block.get("response", block.get("result")))
        for block in blocks
        if block.get("type") == "tool_call_response"
    }
    if role == "tool" and not results:
        results = {to_text(body.get("tool_call_id", body.get("id"))): text or ""}
    return ChatMessage(role, text, calls, results)


def _is_call(block: Mapping[str, Any]) -> bool:
    return block.get("type") in _CALL_BLOCKS or bool(block.get("function_call") or block.get("toolUse"))


def _read_body(item: Any) -> Mapping[str, Any]:
    """A message's fields, with those that LangChain, OpenInference and Gemini nest one level down."""
    return {**_to_fields(item), **_get_inner(item, "message", "data", "kwargs", "content")}


def _read_role(body: Mapping[str, Any], default: str) -> str:
    named = body.get("role") or body.get("type")
    role = named.lower() if isinstance(named, str) else default
    return _ROLE_ALIASES.get(role, role)


def _join_text_blocks(blocks: list[Mapping[str, Any]], role: str) -> str | None:
    """A model may split its reply in mid-sentence, around a citation. Anyone else's blocks are separate lines."""
    ran = [place for place, block in enumerate(blocks) if block.get("type") == "tool_call_response"]
    if ran and role == "assistant":  # Several steps in one message: the answer follows the last tool's result.
        blocks = blocks[ran[-1] :]
    kept = [block for block in blocks if block.get("type", block.get("block_type", "text")) in _TEXT_BLOCKS]
    kept = [block for block in kept if not block.get("thought")]  # Gemini's reasoning.
    texts = [text for block in kept if (text := to_text(block.get("text", block.get("content")))) is not None]
    return ("" if role == "assistant" else "\n").join(filter(None, texts)) if texts else None


def _to_fields(item: Any) -> Mapping[str, Any]:
    if isinstance(item, dict):
        return item
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
        return {"role": item[0], "content": item[1]}
    return {"content": item} if isinstance(item, str) else get_fields(item)


def _get_inner(item: Any, *keys: str) -> Mapping[str, Any]:
    """The object under the first of these keys that holds one, or else the item's own fields."""
    outer = _to_fields(item)
    for key in keys:
        if isinstance(inner := outer.get(key), dict):
            return inner
    return outer


def _read_call(call: Mapping[str, Any]) -> tuple[str | None, dict[str, str | None]]:
    function = _get_inner(call, "function")
    arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
    described = {"name": to_text(function.get("name")), "arguments": to_text(arguments)}
    return to_text(call.get("id", call.get("toolUseId"))), described
