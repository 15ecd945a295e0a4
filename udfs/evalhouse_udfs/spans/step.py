"""One span, read into the same fields whatever its convention."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from evalhouse_udfs.spans import conventions
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.messages import Message, last_text, read_messages
from evalhouse_udfs.spans.values import amount, as_list, as_object, contexts, count, put_nested, structured, text

ROOT = SpanAttributes.SpanType.RECORD_ROOT.value
RETRIEVAL = SpanAttributes.SpanType.RETRIEVAL.value
GENERATION = SpanAttributes.SpanType.GENERATION.value
TOOL = SpanAttributes.SpanType.TOOL.value
UNKNOWN = SpanAttributes.SpanType.UNKNOWN.value
JUDGE_TYPES = frozenset({"eval_root", "eval", "eval_decision"})

Usage = tuple[int | None, int | None, int | None, float | None]  # prompt, completion and total tokens, and cost

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_KWARGS = f"{SpanAttributes.CALL.KWARGS}."
_FAILED = ("ERROR", "FAILED", "FAILURE")


class _Layout(NamedTuple):
    named: list[tuple[str, str]]  # field and attribute, the best attribute last
    spread: list[tuple[list[str], str]]  # path and attribute


@lru_cache(maxsize=1024)
def _layout(attributes: tuple[str, ...]) -> _Layout:
    """Where the fields are among these attributes. An app's spans have few layouts, so each is worked out once."""
    present = set(attributes)
    named = [(field, key) for field, keys in conventions.FIELDS.items() for key in reversed(keys) if key in present]
    spread = []
    for key in attributes:
        if key.startswith(conventions.AGENT_TOOL):
            spread.append((["agent_tool", *key.removeprefix(conventions.AGENT_TOOL).split(".", 1)], key))
        for prefix, field in conventions.SPREAD_FIELDS.items():
            if key.startswith(prefix) and key.removeprefix(prefix)[:1].isdigit():
                spread.append(([field, *key.removeprefix(prefix).split(".", 10)], key))
    return _Layout(named, spread)


class Step:
    """A span as SQL packs it: its `trace`, `record` and `attributes`, and its `start` and `end` in microseconds."""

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
            attributes = _from_events(self.record["events"]) | attributes
        if conventions.OPENINFERENCE_KIND in attributes:
            attributes = {key: value for key, value in attributes.items() if value != conventions.HIDDEN}
        named, spread = _layout(tuple(attributes))
        fields = _gathered(spread, attributes) if spread else {}
        for field, key in named:
            if (value := attributes[key]) is not None:
                fields[field] = value
        self.fields: dict[str, Any] = fields
        declared = fields.get("type", UNKNOWN)
        self.type: str = self._inferred_type() if declared == UNKNOWN else TOOL if declared == "MCP" else str(declared)

    def _inferred_type(self) -> str:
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
        return text(self.record.get("parent_span_id") or None)

    @property
    def name(self) -> str:
        return str(self.record.get("name", ""))

    @property
    def follows_a_convention(self) -> bool:
        """False for the spans of a web framework or a database, which make no record by themselves."""
        return self.type != UNKNOWN or not self.fields.keys().isdisjoint(("type", "foreign_type", "input", "output"))

    @property
    def started_at(self) -> datetime:
        return _EPOCH + self.start * _MICROSECOND

    @property
    def latency(self) -> float:
        if "milliseconds" in self.fields and (milliseconds := amount(self.fields["milliseconds"])) is not None:
            return milliseconds / 1e3
        return (self.end - self.start) / 1e6 if self.end > self.start else 0.0

    @property
    def error(self) -> str | None:
        """Why the span failed. Status alone is a poor signal, since many apps leave it unset."""
        fields = self.fields
        if fields.get("error"):
            return text(fields["error"])
        if fields.get("status") in _FAILED:
            return text(fields.get("status_description")) or "The span failed."
        status = self.record.get("status")
        code = status.get("code") if isinstance(status, dict) else status
        if code != "STATUS_CODE_ERROR" and "error_type" not in fields:
            return None
        raised = [_exception(event) for event in as_list(self.record.get("events"))]
        causes = [as_object(status).get("message"), *reversed(raised), fields.get("error_type")]
        return next((text(cause) for cause in causes if cause), "The span failed.")

    def messages(self, field: str, role: str) -> list[Message]:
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
            return text(fields["root_input"])
        if "input_messages" in fields:
            return last_text(self.messages("input_messages", "user"), "user")
        for field in ("query", "tool_arguments", "input"):
            if field in fields:
                return text(fields[field])
        arguments = self.arguments
        return text(next(iter(arguments.values())) if len(arguments) == 1 else arguments or None)

    @property
    def output(self) -> str | None:
        """What the span gave back. For a model call, that is the text of its reply."""
        fields = self.fields
        if "root_output" in fields:
            return text(fields["root_output"])
        if "output_messages" in fields:
            return last_text(self.messages("output_messages", "assistant"), "assistant")
        return text(fields.get("tool_result", fields.get("output")))

    @property
    def contexts(self) -> list[str] | None:
        """What the span retrieved; None when it does not say."""
        if "contexts" in self.fields:
            return contexts(self.fields["contexts"])
        returned = self.attributes.get(SpanAttributes.CALL.RETURN) if self.type == RETRIEVAL else None
        return None if returned is None else contexts(returned)

    @property
    def tool_call(self) -> dict[str, str]:
        fields = self.fields
        call = {
            "name": text(fields.get("tool_name")) or str(fields.get("function", "")).rpartition(".")[2] or self.name,
            "arguments": text(fields.get("tool_arguments", fields.get("input", self.arguments or None))),
            "result": self.output,
            "error": self.error,
        }
        return {key: value for key, value in call.items() if value is not None}

    @property
    def usage(self) -> Usage:
        given = self.fields.get
        prompt, completion = count(given("prompt_tokens")), count(given("completion_tokens"))
        if (total := count(given("total_tokens"))) is None and (prompt, completion) != (None, None):
            total = (prompt or 0) + (completion or 0)
        return prompt, completion, total, amount(given("cost"))


def _gathered(spread: list[tuple[list[str], str]], attributes: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, key in spread:
        put_nested(tree, path, attributes[key])
    tools = tree.pop("agent_tool", None)
    fields = {field: as_list(items) for field, items in tree.items()}
    if "tools" in fields:
        fields["tools"] = [structured(as_object(as_object(t).get("tool")).get("json_schema")) for t in fields["tools"]]
    return fields | _agent_tool(tools) if tools else fields


def _agent_tool(tools: dict[str, Any]) -> dict[str, Any]:
    """A Cortex Agent keeps a tool call under the tool's family, such as `cortex_search` or `sql_execution`."""
    family = min(tools)
    tool = as_object(tools[family])
    names, values = (as_list(structured(tool.get(f"argument.{part}"))) for part in ("name", "value"))
    fields = {
        "agent_tool": family,
        "tool_name": tool.get("name", family),
        "tool_arguments": dict(zip(map(str, names), values, strict=False)) or tool.get("query", tool.get("messages")),
        "tool_result": next((tool[key] for key in ("results", "result", "sql_query", "text") if key in tool), None),
        "status": tool.get("status"),
        "status_description": tool.get("status.description"),
    }
    return {field: value for field, value in fields.items() if value is not None}


def _from_events(events: Any) -> dict[str, Any]:
    """GenAI libraries may put the messages in events: all of them in one, or one in each."""
    found: dict[str, Any] = {}
    asked, replied = [], []
    for event in map(as_object, as_list(events)):
        name, content = str(event.get("name")), as_object(event.get("attributes"))
        if name == "gen_ai.choice":
            replied.append(content | {"role": "assistant"})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            asked.append({"role": name.split(".")[1]} | content)
        elif name.startswith("gen_ai."):
            found |= content
    messages = {"gen_ai.input.messages": asked, "gen_ai.output.messages": replied}
    return {key: value for key, value in messages.items() if value} | found


def _exception(event: Any) -> str:
    attributes = as_object(as_object(event).get("attributes"))
    return ": ".join(str(attributes[key]) for key in ("exception.type", "exception.message") if attributes.get(key))
