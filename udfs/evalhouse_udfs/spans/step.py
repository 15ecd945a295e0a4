"""One span, read into the same fields whatever its convention."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from evalhouse_udfs.spans import conventions
from evalhouse_udfs.spans.attribute_values import (
    as_list,
    drop_none,
    get_fields,
    parse_json,
    put_nested,
    read_contexts,
    to_amount,
    to_count,
    to_text,
)
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.messages import ChatMessage, find_last_text, read_messages

ROOT = SpanAttributes.SpanType.RECORD_ROOT.value
RETRIEVAL = SpanAttributes.SpanType.RETRIEVAL.value
GENERATION = SpanAttributes.SpanType.GENERATION.value
TOOL = SpanAttributes.SpanType.TOOL.value
UNKNOWN = SpanAttributes.SpanType.UNKNOWN.value
JUDGE_TYPES = frozenset({"eval_root", "eval", "eval_decision"})

SpanUsage = tuple[int | None, int | None, int | None, float | None]  # prompt, completion and total tokens, and cost

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_KWARGS = f"{SpanAttributes.CALL.KWARGS}."
_FAILED = ("ERROR", "FAILED", "FAILURE")


@lru_cache(maxsize=1024)
def _locate_fields(attributes: tuple[str, ...]) -> tuple[list[tuple[str, str]], list[tuple[list[str], str]]]:
    """Which attribute holds which field. Cached, since an app's spans repeat a few sets of attribute names.

    Returns (field, attribute) pairs, with a field's best attribute last, and (path, attribute) pairs for nested fields.
    """
    present = set(attributes)
    named = [(field, key) for field, keys in conventions.FIELDS.items() for key in reversed(keys) if key in present]
    spread = []
    for key in attributes:
        if key.startswith(conventions.AGENT_TOOL):
            spread.append((["agent_tool", *key.removeprefix(conventions.AGENT_TOOL).split(".", 1)], key))
        for prefix, field in conventions.SPREAD_FIELDS.items():
            if key.startswith(prefix) and key.removeprefix(prefix)[:1].isdigit():
                spread.append(([field, *key.removeprefix(prefix).split(".", 10)], key))
    return named, spread


class Step:
    """One span with its `fields` and `type` worked out. It is made from a packed span: see span_handlers.py."""

    __slots__ = ("attributes", "end", "fields", "record", "span_id", "start", "trace_id", "type")

    def __init__(self, packed: dict[str, Any]) -> None:
        ids = packed.get("trace") or {}
        self.trace_id: str | None = ids.get("trace_id")
        self.span_id: str | None = ids.get("span_id")
        self.record: dict[str, Any] = packed.get("record") or {}
        self.end: int = packed.get("end") or 0
        self.start: int = packed.get("start") or self.end
        self.attributes: dict[str, Any] = packed.get("attributes") or {}
        attributes = self.attributes
        if "events" in self.record:
            attributes = _read_message_events(self.record["events"]) | attributes
        if conventions.OPENINFERENCE_KIND in attributes:
            attributes = {key: value for key, value in attributes.items() if value != conventions.HIDDEN}
        named, spread = _locate_fields(tuple(attributes))
        fields = _gather_spread_fields(spread, attributes) if spread else {}
        for field, key in named:
            if (value := attributes[key]) is not None:
                fields[field] = value
        self.fields: dict[str, Any] = fields
        declared = fields.get("type", UNKNOWN)
        self.type: str = self._infer_type() if declared == UNKNOWN else TOOL if declared == "MCP" else str(declared)

    def _infer_type(self) -> str:
        fields = self.fields
        if "foreign_type" in fields:
            return conventions.FOREIGN_TYPES.get(str(fields["foreign_type"]).lower(), UNKNOWN)
        if "root_input" in fields or "root_output" in fields or self.name == conventions.AGENT_ROOT_NAME:
            return ROOT
        if "contexts" in fields or "query" in fields:
            return RETRIEVAL
        return TOOL if "tool_name" in fields else GENERATION if "model" in fields else UNKNOWN

    @property
    def parent_id(self) -> str | None:
        return to_text(self.record.get("parent_span_id") or None)

    @property
    def name(self) -> str:
        return str(self.record.get("name", ""))

    @property
    def is_llm_span(self) -> bool:
        """True if the span follows a convention for LLM apps; False for a web framework's or a database's."""
        return self.type != UNKNOWN or not self.fields.keys().isdisjoint(("type", "foreign_type", "input", "output"))

    @property
    def started_at(self) -> datetime:
        return _EPOCH + self.start * _MICROSECOND

    @property
    def latency(self) -> float:
        if "milliseconds" in self.fields and (milliseconds := to_amount(self.fields["milliseconds"])) is not None:
            return milliseconds / 1e3
        return (self.end - self.start) / 1e6 if self.end > self.start else 0.0

    @property
    def error(self) -> str | None:
        """Why the span failed, or None. Error attributes are read first, since many apps leave the status unset."""
        fields = self.fields
        if fields.get("error"):
            return to_text(fields["error"])
        if fields.get("status") in _FAILED:
            return to_text(fields.get("status_description")) or "The span failed."
        status = self.record.get("status")
        code = status.get("code") if isinstance(status, dict) else status
        if code != "STATUS_CODE_ERROR" and "error_type" not in fields:
            return None
        raised = [_describe_exception(event) for event in as_list(self.record.get("events"))]
        causes = [get_fields(status).get("message"), *reversed(raised), fields.get("error_type")]
        return next((to_text(cause) for cause in causes if cause), "The span failed.")

    @property
    def dropped_attributes(self) -> int:
        return to_count(self.record.get("dropped_attributes_count")) or 0

    def read_messages(self, field: str, role: str) -> list[ChatMessage]:
        return read_messages(self.fields[field], role) if field in self.fields else []

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the Python call."""
        return {key.removeprefix(_KWARGS): value for key, value in self.attributes.items() if key.startswith(_KWARGS)}

    @property
    def input(self) -> str | None:
        """What the span was asked. For a model call, that is the last user message."""
        fields = self.fields
        if "root_input" in fields:
            return to_text(fields["root_input"])
        if "input_messages" in fields:
            return find_last_text(self.read_messages("input_messages", "user"), "user")
        for field in ("query", "tool_arguments", "input"):
            if field in fields:
                return to_text(fields[field])
        arguments = self.arguments
        return to_text(next(iter(arguments.values())) if len(arguments) == 1 else arguments or None)

    @property
    def output(self) -> str | None:
        """What the span gave back. For a model call, that is the text of its reply."""
        fields = self.fields
        if "root_output" in fields:
            return to_text(fields["root_output"])
        if "output_messages" in fields:
            return find_last_text(self.read_messages("output_messages", "assistant"), "assistant")
        return to_text(fields.get("tool_result", fields.get("output")))

    @property
    def contexts(self) -> list[str] | None:
        """What the span retrieved; None when it does not say."""
        if "contexts" in self.fields:
            return read_contexts(self.fields["contexts"])
        returned = self.attributes.get(SpanAttributes.CALL.RETURN) if self.type == RETRIEVAL else None
        return None if returned is None else read_contexts(returned)

    @property
    def tool_call(self) -> dict[str, str]:
        fields = self.fields
        call = {
            "name": to_text(fields.get("tool_name")) or str(fields.get("function", "")).rpartition(".")[2] or self.name,
            "arguments": to_text(fields.get("tool_arguments", fields.get("input", self.arguments or None))),
            "result": self.output,
            "error": self.error,
        }
        return drop_none(call)

    @property
    def usage(self) -> SpanUsage:
        given = self.fields.get
        prompt, completion = to_count(given("prompt_tokens")), to_count(given("completion_tokens"))
        if (total := to_count(given("total_tokens"))) is None and (prompt, completion) != (None, None):
            total = (prompt or 0) + (completion or 0)
        return prompt, completion, total, to_amount(given("cost"))


def _gather_spread_fields(spread: list[tuple[list[str], str]], attributes: dict[str, Any]) -> dict[str, Any]:
    """Rebuild the lists that were flattened into attributes such as `llm.input_messages.0.message.role`."""
    tree: dict[str, Any] = {}
    for path, key in spread:
        put_nested(tree, path, attributes[key])
    tools = tree.pop("agent_tool", None)
    fields = {field: as_list(items) for field, items in tree.items()}
    if "tools" in fields:
        fields["tools"] = [
            parse_json(get_fields(get_fields(t).get("tool")).get("json_schema")) for t in fields["tools"]
        ]
    return fields | _read_agent_tool(tools) if tools else fields


def _read_agent_tool(tools: dict[str, Any]) -> dict[str, Any]:
    """Read a Cortex Agent's tool call, which is kept under the kind of tool, such as `cortex_search`."""
    family = min(tools)
    tool = get_fields(tools[family])
    names, values = (as_list(parse_json(tool.get(f"argument.{part}"))) for part in ("name", "value"))
    fields = {
        "agent_tool": family,
        "tool_name": tool.get("name", family),
        "tool_arguments": dict(zip(map(str, names), values, strict=False)) or tool.get("query", tool.get("messages")),
        "tool_result": next((tool[key] for key in ("results", "result", "sql_query", "text") if key in tool), None),
        "status": tool.get("status"),
        "status_description": tool.get("status.description"),
    }
    return drop_none(fields)


def _read_message_events(events: Any) -> dict[str, Any]:
    """Turn GenAI events into attributes. A library puts all the messages in one event, or one in each."""
    found: dict[str, Any] = {}
    asked, replied = [], []
    for event in map(get_fields, as_list(events)):
        name, content = str(event.get("name")), get_fields(event.get("attributes"))
        if name == "gen_ai.choice":
            replied.append({**content, "role": "assistant"})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            asked.append({"role": name.split(".")[1], **content})
        elif name.startswith("gen_ai."):
            found |= content
    messages = {"gen_ai.input.messages": asked, "gen_ai.output.messages": replied}
    return {key: value for key, value in messages.items() if value} | found


def _describe_exception(event: Any) -> str:
    attributes = get_fields(get_fields(event).get("attributes"))
    return ": ".join(str(attributes[key]) for key in ("exception.type", "exception.message") if attributes.get(key))
