"""What is particular to each agent stack: the attributes that it adds to conventions.py, and its envelopes."""

from collections.abc import Mapping
from typing import NamedTuple

from evalhouse_udfs.spans.attributes import SpanAttributes

_Type = SpanAttributes.SpanType
_ADK, _LANGFUSE = "gcp.vertex.agent.", "langfuse.observation."
_VERCEL_CALLS = ("generateText.doGenerate", "streamText.doStream", "generateObject.doGenerate", "streamObject.doStream")


class Envelope(NamedTuple):
    """An object with all of `keys` around an `input`, an `output`, or a tool's `arguments` or `result`.

    `path` is a JMESPath to what it wraps. With `in_output`, the path is looked up in the span's output instead.
    """

    role: str
    keys: set[str]
    path: str
    in_output: bool = False


class Stack(NamedTuple):
    """One stack.

    Attributes:
        prefix: Its `fields` are read from spans that have an attribute with this prefix.
        fields: For a field of a span, where the stack keeps it, best first. See attribute_paths.py.
        types: Its kinds of span, in lower case, as our span types.
        summaries: The tool names of spans that only repeat other tool spans.
    """

    prefix: str = ""
    fields: Mapping[str, tuple[str, ...]] = {}
    types: Mapping[str, str] = {}
    envelopes: tuple[Envelope, ...] = ()
    summaries: tuple[str, ...] = ()


STACKS = {
    "Strands": Stack("gen_ai.event.", {"status": ("gen_ai.tool.status", "tool.status")}),
    "Google ADK": Stack(
        _ADK,
        {
            "foreign_type": (f"{_ADK}llm_request:contents && 'llm'",),
            "session_id": (f"{_ADK}session_id",),
            "input_messages": (f"{_ADK}llm_request:contents",),
            "output_messages": (f"{_ADK}llm_response:content && [content]",),
            "tool_arguments": (f"{_ADK}tool_call_args",),
            "tool_result": (f"{_ADK}tool_response",),
            "error": (f"{_ADK}tool_response:error", f"{_ADK}llm_response:error_message"),
        },
        envelopes=(
            Envelope("input", {"new_message", "session_id"}, "new_message"),
            Envelope("result", {"id", "name", "response"}, "response"),
        ),
        summaries=("(merged tools)",),
    ),
    "OpenLLMetry": Stack(
        "traceloop.",
        {"session_id": ("gen_ai.conversation.id", "traceloop.association.properties.thread_id")},
        envelopes=(
            Envelope("input", {"inputs", "tags", "metadata"}, "inputs"),
            Envelope("input", {"args", "kwargs"}, "args[0] || kwargs"),
            Envelope("arguments", {"input_str", "tags", "metadata"}, "not_null(inputs, input_str)"),
            Envelope("arguments", {"args", "kwargs"}, "(!args && kwargs) || @"),
            Envelope("output", {"outputs", "kwargs"}, "outputs"),
            Envelope("result", {"output", "kwargs"}, "output"),
        ),
    ),
    "LangChain": Stack(
        envelopes=(
            Envelope("result", {"lc", "type", "kwargs"}, "kwargs"),
            Envelope("result", {"tool_call_id", "type", "content"}, "content"),
        )
    ),
    "CrewAI": Stack(
        envelopes=(
            Envelope("input", {"agent", "context", "tools"}, "description", in_output=True),
            Envelope("output", {"raw", "tasks_output"}, "raw"),
            Envelope("output", {"raw", "description"}, "raw"),
        )
    ),
    "Vercel AI SDK": Stack(
        "ai.operationId",
        {
            "foreign_type": ("ai.operationId",),
            "session_id": ("ai.telemetry.metadata.sessionId",),
            "input": ("ai.prompt:messages || prompt",),
            "output": ("ai.response.text", "ai.response.object"),
            "input_messages": ("ai.prompt.messages",),
            "requested_calls": ("ai.response.toolCalls:[].{id: toolCallId, name: toolName, args: input || args}",),
            "tool_name": ("ai.toolCall.name",),
            "tool_arguments": ("ai.toolCall.args",),
            "tool_result": ("ai.toolCall.result:@",),
            "tools": ("ai.prompt.tools",),
        },
        types={
            **{f"ai.{call}".lower(): _Type.GENERATION for call in _VERCEL_CALLS},
            **{f"ai.{call.partition('.')[0]}".lower(): _Type.AGENT for call in _VERCEL_CALLS},
            "ai.toolcall": _Type.TOOL,
        },
    ),
    "MLflow": Stack(
        "mlflow.span",
        {
            "foreign_type": ("mlflow.spanType:@",),
            "session_id": ("session.id:@", "metadata:thread_id"),
            "input": ("mlflow.spanInputs:@",),
            "output": ("mlflow.spanOutputs:@",),
            "returned": ("mlflow.spanOutputs",),
            "tools": ("mlflow.chat.tools",),
            "model": ("mlflow.llm.model:@",),
            "prompt_tokens": ("mlflow.chat.tokenUsage:input_tokens",),
            "completion_tokens": ("mlflow.chat.tokenUsage:output_tokens",),
            "total_tokens": ("mlflow.chat.tokenUsage:total_tokens",),
            "cost": ("mlflow.llm.cost:total_cost",),
        },
        types={"chat_model": _Type.GENERATION},
    ),
    "Langfuse": Stack(
        "langfuse.",
        {
            "foreign_type": (f"{_LANGFUSE}type",),
            "session_id": ("langfuse.session.id",),
            "named_input": ("langfuse.trace.input",),
            "named_output": ("langfuse.trace.output",),
            "input": (f"{_LANGFUSE}input",),
            "output": (f"{_LANGFUSE}output",),
            "returned": (f"{_LANGFUSE}output",),
            "status": (f"{_LANGFUSE}level",),
            "status_description": (f"{_LANGFUSE}status_message",),
            "model": (f"{_LANGFUSE}model.name",),
            "prompt_tokens": (f"{_LANGFUSE}usage_details:not_null(input, prompt_tokens, input_tokens)",),
            "completion_tokens": (f"{_LANGFUSE}usage_details:not_null(output, completion_tokens, output_tokens)",),
            "total_tokens": (f"{_LANGFUSE}usage_details:not_null(total, total_tokens)",),
            "cost": (f"{_LANGFUSE}cost_details:total",),
        },
        types={"generation": _Type.GENERATION},
    ),
}
