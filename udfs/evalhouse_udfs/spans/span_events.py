"""Read the messages and exceptions that a span keeps in its events."""

from typing import Any

from evalhouse_udfs.spans.attribute_values import as_list, get_fields, parse_json
from evalhouse_udfs.spans.conventions import EVALUATION_EVENT

# The content blocks of Bedrock's Converse API, which Strands writes as JSON text whatever the model.
_BLOCKS = frozenset(
    {"text", "toolUse", "toolResult", "json", "image", "document", "video"}
    | {"reasoningContent", "citationsContent", "guardContent", "cachePoint"}
)


def read_message_events(events: Any) -> dict[str, Any]:
    """Turn GenAI events into attributes. A library puts all the messages in one event, or one in each."""
    found: dict[str, Any] = {}
    asked, replied = [], []
    for event in map(get_fields, as_list(events)):
        name, content = str(event.get("name")), get_fields(event.get("attributes"))
        if name == "gen_ai.choice":
            text = content["message"] if isinstance(content.get("message"), str) else content.get("content")
            replied.append({**content, "role": "assistant", "content": parse_blocks(text)})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            asked.append({"role": name.split(".")[1], **content, "content": parse_blocks(content.get("content"))})
        elif name.startswith("gen_ai.") and name != EVALUATION_EVENT:
            found |= content
    messages = {"gen_ai.input.messages": asked, "gen_ai.output.messages": replied}
    return {key: value for key, value in messages.items() if value} | found


def parse_blocks(content: Any) -> Any:
    """Parse text that is a JSON list of content blocks. Any other content, even JSON, comes back as it is."""
    blocks = parse_json(content)
    is_blocks = isinstance(blocks, list) and all(isinstance(it, dict) and it and it.keys() <= _BLOCKS for it in blocks)
    return blocks if is_blocks and blocks else content


def describe_exception(event: Any) -> str:
    """The type and message of an exception's event."""
    attributes = get_fields(get_fields(event).get("attributes"))
    return ": ".join(str(attributes[key]) for key in ("exception.type", "exception.message") if attributes.get(key))
