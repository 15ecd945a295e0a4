"""One span, read into the same fields whatever its convention."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from evalhouse_udfs.spans import conventions
from evalhouse_udfs.spans.attribute_paths import read_attribute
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
from evalhouse_udfs.spans.envelopes import find_envelope, open_envelope
from evalhouse_udfs.spans.messages import ChatMessage, find_last_text, read_message, read_messages
from evalhouse_udfs.spans.span_events import describe_exception, parse_blocks, read_message_events
from evalhouse_udfs.spans.stacks import STACKS
from evalhouse_udfs.spans.unwrapping import find_reply

ROOT = SpanAttributes.SpanType.RECORD_ROOT.value
RETRIEVAL = SpanAttributes.SpanType.RETRIEVAL.value
GENERATION = SpanAttributes.SpanType.GENERATION.value
TOOL = SpanAttributes.SpanType.TOOL.value
AGENT = SpanAttributes.SpanType.AGENT.value
UNKNOWN = SpanAttributes.SpanType.UNKNOWN.value
JUDGE_TYPES = frozenset({"eval_root", "eval", "eval_decision"})

SpanUsage = tuple[int | None, int | None, int | None, float | None]  # prompt, completion and total tokens, and cost

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_KWARGS = f"{SpanAttributes.CALL.KWARGS}."
_FAILED = ("ERROR", "FAILED", "FAILURE", "error")
_SUMMARIES = tuple(name for stack in STACKS.values() for name in stack.summaries)
_TEXT_FIELDS = ("input", "output", "named_input", "named_output")

_Sources = list[tuple[str, str]]


@lru_cache(maxsize=1024)
def _locate_fields(attributes: tuple[str, ...]) -> tuple[_Sources, _Sources, list[tuple[list[str], str]]]:
    """Which attribute holds which field. Cached, since an app's spans repeat a few sets of attribute names.

    Returns (field, attribute) pairs, with a field's best attribute last; the same for what stacks add; and
    (path, attribute) pairs for nested fields.
    """
    present = set(attributes)
    named = [(field, key) for field, keys in conventions.FIELDS.items() for key in reversed(keys) if key in present]
    added = [
        (field, source)
        for stack in STACKS.values()
        if stack.fields and any(key.startswith(stack.prefix) for key in attributes)
        for field, sources in stack.fields.items()
        for source in reversed(sources)
        if source.partition(":")[0] in present
    ]
    spread = []
    for key in attributes:
        if key.startswith(conventions.AGENT_TOOL):
            spread.append((["agent_tool", *key.removeprefix(conventions.AGENT_TOOL).split(".", 1)], key))
        for prefix, field in conventions.SPREAD_FIELDS.items():
            if key.startswith(prefix) and key.removeprefix(prefix)[:1].isdigit():
                spread.append(([field, *key.removeprefix(prefix).split(".", 10)], key))
    return named, added, spread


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
            attributes = read_message_events(self.record["events"]) | attributes
        if conventions.OPENINFERENCE_KIND in attributes:
            attributes = {key: value for key, value in attributes.items() if value != conventions.HIDDEN}
        named, added, spread = _locate_fields(tuple(attributes))
        fields = _gather_spread_fields(spread, attributes) if spread else {}
        for field, key in named:
            if (value := attributes[key]) is not None:
                fields[field] = value
        for field, source in added:
            if (value := read_attribute(attributes, source)) is not None:
                fields[field] = value
        if conventions.MAPPING in attributes:
            for name, source in get_fields(parse_json(attributes[conventions.MAPPING])).items():
                fields[f"named_{name}"] = read_attribute(attributes, str(source))
        self.fields: dict[str, Any] = fields
        declared = fields.get("type", UNKNOWN)
        self.type: str = self._infer_type() if declared == UNKNOWN else TOOL if declared == "MCP" else str(declared)
        if self.type == TOOL and "foreign_type" in fields:
            self._read_tool_messages()

    def _read_tool_messages(self) -> None:
        """Strands keeps a tool's arguments and result as messages."""
        for message in read_messages(self.fields.pop("input_messages", None), "tool")[-1:]:
            self.fields.setdefault(
                "tool_arguments", message.calls[0][1]["arguments"] if message.calls else message.text
            )
        for said in as_list(parse_json(self.fields.pop("output_messages", None)))[-1:]:
            message = read_message(said, "tool")
            result = next(iter(message.results.values()), None) or message.text or get_fields(said).get("content")
            self.fields.setdefault("tool_result", result)

    def _infer_type(self) -> str:
        fields = self.fields
        if "foreign_type" in fields:
            if fields.get("tool_name") in _SUMMARIES:
                return UNKNOWN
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
        fields = self.fields
        if self.type != UNKNOWN or "type" in fields or "foreign_type" in fields:
            return True
        return any(fields.get(field) is not None for field in _TEXT_FIELDS)

    @property
    def is_model_call(self) -> bool:
        """True for a library's span of a model call, whose input and output are messages."""
        return self.type == GENERATION and ("foreign_type" in self.fields or "input_messages" in self.fields)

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
        if fields.get("status") in _FAILED and fields.get("status_description"):
            return to_text(fields["status_description"])
        status = self.record.get("status")
        code = status.get("code") if isinstance(status, dict) else status
        if code != "STATUS_CODE_ERROR" and "error_type" not in fields:
            if self.type == GENERATION and (http_status := to_count(fields.get("http_status")) or 0) >= 400:
                return f"The request failed with HTTP status {http_status}."
            result, failed = self._read_result() if self.type == TOOL else (None, False)
            return result or "The span failed." if failed or fields.get("status") in _FAILED else None
        raised = [describe_exception(event) for event in as_list(self.record.get("events"))]
        causes = [get_fields(status).get("message"), *reversed(raised), fields.get("error_type")]
        return next((to_text(cause) for cause in causes if cause), "The span failed.")

    @property
    def hides_output(self) -> bool:
        """True if OpenInference was told to hide what the span gave back."""
        hidden = (key for key, value in self.attributes.items() if value == conventions.HIDDEN)
        return any(key.startswith(conventions.HIDEABLE_OUTPUTS) for key in hidden)

    @property
    def dropped_attributes(self) -> int:
        return to_count(self.record.get("dropped_attributes_count")) or 0

    def read_messages(self, field: str, role: str) -> list[ChatMessage]:
        return read_messages(self.fields[field], role) if field in self.fields else []

    @property
    def sent_messages(self) -> list[ChatMessage]:
        """The messages that a model call was sent."""
        return self.read_messages("input_messages" if "input_messages" in self.fields else "input", "user")

    @property
    def requested_calls(self) -> list[tuple[str | None, dict[str, str | None]]]:
        """The tool calls that a model call asked for, each after its id."""
        fields = self.fields
        if "output_messages" in fields:
            return [call for message in self.read_messages("output_messages", "assistant") for call in message.calls]
        if "requested_calls" in fields:
            return read_message({"tool_calls": fields["requested_calls"]}, "assistant").calls
        return reply.calls if (reply := find_reply(parse_json(fields.get("output")))) else []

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
                role = "arguments" if self.type == TOOL else "input"
                return to_text(open_envelope(fields[field], role, fields.get("output")))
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
        if self.type == TOOL or "tool_result" in fields:
            return self._read_result()[0]
        return to_text(open_envelope(fields.get("output"), "output"))

    def _read_result(self) -> tuple[str | None, bool]:
        """A tool's result out of its envelopes, and whether it is marked as an error, as MCP and LangChain do."""
        result = self.fields.get("tool_result", self.fields.get("output"))
        failed = str(self.fields.get("is_error")).lower() == "true"
        while True:
            held = get_fields(parse_json(result))
            failed |= held.get("isError") is True or ("tool_call_id" in held and held.get("status") == "error")
            if "foreign_type" not in self.fields or not find_envelope(held, "result"):
                break
            result = open_envelope(held, "result")
        blocks = parse_blocks(result)
        is_text = isinstance(blocks, list) and len(blocks) == 1 and get_fields(blocks[0]).keys() == {"text"}
        return to_text(blocks[0]["text"] if is_text and "foreign_type" in self.fields else result), failed

    @property
    def contexts(self) -> list[str] | None:
        """What the span retrieved; None when it does not say."""
        if "contexts" in self.fields:
            return read_contexts(self.fields["contexts"])
        returned = self.fields.get("returned") if self.type == RETRIEVAL else None
        return None if returned is None else read_contexts(returned)

    @property
    def tool_call(self) -> dict[str, str]:
        fields = self.fields
        given = fields.get("tool_arguments", fields.get("input"))
        call = {
            "name": to_text(fields.get("tool_name")) or str(fields.get("function", "")).rpartition(".")[2] or self.name,
            "arguments": to_text(self.arguments or None if given is None else open_envelope(given, "arguments")),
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
