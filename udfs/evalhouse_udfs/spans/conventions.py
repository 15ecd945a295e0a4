"""Where each convention keeps what a record needs: TruLens, OpenInference, OpenTelemetry GenAI and Cortex Agents."""

from evalhouse_udfs.spans.attributes import SpanAttributes as A
from evalhouse_udfs.spans.stacks import STACKS

SNOW = "snow.ai.observability."
AGENT = f"{SNOW}agent."
AGENT_TOOL = f"{AGENT}tool."
AGENT_ROOT_NAME = "AgentV2RequestResponseInfo"
OPENINFERENCE_KIND = "openinference.span.kind"
HIDDEN = "__REDACTED__"  # What OpenInference writes in place of a text that it was told to hide.
REDACTED = r"\W*redacted\W*"  # What Snowflake may show, in lower case, for a text that a role cannot read.
AGENT_NAME = f"{SNOW}object.name"  # Snowflake adds it to each event of an agent.
HIDEABLE_OUTPUTS = ("output.value", "llm.output_messages.")
BETWEEN_RECORDS = "evalhouse.between_records"  # Marks a span that is stored, but is no part of any request.
MAPPING = "evalhouse.mapping"  # JSON: where the user said that the input and the output are.
EVALUATION_EVENT = "gen_ai.evaluation.result"
EVALUATED_SPAN = "evalhouse.evaluated_span"  # On an evaluator's span: "trace id/span id" of the span that it links to.
EVALUATION_OF = "evalhouse.evaluation_of"  # On a span made from an evaluation: the part of the record that was scored.

# The attributes that SQL reads, to group and select spans. Best first.
RECORD_IDS = (A.EVAL.TARGET_RECORD_ID, A.RECORD_ID)
METRIC_NAMES = (A.EVAL.METRIC_NAME, A.EVAL_ROOT.METRIC_NAME)
RUN_NAMES = (f"{SNOW}run.name", A.RUN_NAME)
VERSIONS = (f"{SNOW}object.version.name", A.APP_VERSION)
GROUPING = {"record_id": RECORD_IDS, "metric": METRIC_NAMES, "run_name": RUN_NAMES, "app_version": VERSIONS}

# The attributes whose value is a list of documents' texts.
CONTEXT_LISTS = (A.RETRIEVAL.RETRIEVED_CONTEXTS, A.RECORD_ROOT.GROUND_TRUTH_CONTEXTS)

# Each field of a span, and the attributes that can hold it. Best first.
FIELDS: dict[str, tuple[str, ...]] = {
    "type": (A.SPAN_TYPE,),
    "foreign_type": (OPENINFERENCE_KIND, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"),
    "record_id": (A.RECORD_ID,),
    "input_id": (A.INPUT_ID,),
    "session_id": (A.CONVERSATION_ID, "gen_ai.conversation.id", "session.id", f"{AGENT}thread_id"),
    "metadata": (A.RECORD_ROOT.METADATA, "metadata"),
    "root_input": (A.RECORD_ROOT.INPUT,),
    "root_output": (A.RECORD_ROOT.OUTPUT,),
    "ground_truth_output": (A.RECORD_ROOT.GROUND_TRUTH_OUTPUT,),
    "ground_truth_contexts": (A.RECORD_ROOT.GROUND_TRUTH_CONTEXTS,),
    "input": ("input.value", "traceloop.entity.input", f"{AGENT}messages", f"{AGENT}planning.query"),
    "output": (
        "output.value",
        "traceloop.entity.output",
        f"{AGENT}response",
        f"{AGENT}planning.response",
        A.CALL.RETURN,
    ),
    "input_messages": ("gen_ai.input.messages", "gen_ai.prompt"),
    "output_messages": ("gen_ai.output.messages", "gen_ai.completion"),
    "error": (A.RECORD_ROOT.ERROR, A.CALL.ERROR, A.EVAL_ROOT.ERROR, A.EVAL.ERROR),
    "is_error": (A.MCP.OUTPUT_IS_ERROR,),
    "error_type": ("error.type",),
    "http_status": ("http.response.status_code", "http.status_code"),
    "status": (f"{AGENT}status",),
    "status_description": (f"{AGENT}status.description",),
    "milliseconds": (f"{AGENT}duration",),
    "query": (A.RETRIEVAL.QUERY_TEXT, "gen_ai.retrieval.query.text", f"{AGENT_TOOL}cortex_search.query"),
    "contexts": (A.RETRIEVAL.RETRIEVED_CONTEXTS, "gen_ai.retrieval.documents", f"{AGENT_TOOL}cortex_search.results"),
    "returned": (A.CALL.RETURN,),
    "tool_name": (A.TOOL.NAME, A.MCP.TOOL_NAME, "tool.name"),
    "tool_arguments": (A.TOOL.ARGUMENTS, A.MCP.INPUT_ARGUMENTS),
    "tool_result": (A.TOOL.RESULT, A.MCP.OUTPUT_CONTENT),
    "tools": ("gen_ai.tool.definitions", f"{AGENT}planning.tool.name"),
    "function": (A.CALL.FUNCTION,),
    "model": (
        A.COST.MODEL,
        "llm.model_name",
        "gen_ai.response.model",
        "gen_ai.request.model",
        f"{AGENT}planning.model",
    ),
    "prompt_tokens": (
        A.COST.NUM_PROMPT_TOKENS,
        "llm.token_count.prompt",
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        f"{AGENT}planning.token_count.input",
    ),
    "completion_tokens": (
        A.COST.NUM_COMPLETION_TOKENS,
        "llm.token_count.completion",
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        f"{AGENT}planning.token_count.output",
    ),
    "total_tokens": (A.COST.NUM_TOKENS, "llm.token_count.total", f"{AGENT}planning.token_count.total"),
    "cost": (A.COST.COST, "llm.cost.total"),
    "currency": (A.COST.CURRENCY,),
}

# OpenInference's two words for an evaluation, of a span, its trace or its session. Each list is a field of its own.
EVALUATION_FIELDS = {
    f"{scope}{word}.": f"{scope}{word}"
    for scope in ("", "trace.", "session.")
    for word in ("evaluations", "annotations")
}

# Fields that are spread over many attributes, such as `retrieval.documents.0.document.content`.
SPREAD_FIELDS: dict[str, str] = {
    "retrieval.documents.": "contexts",
    "llm.input_messages.": "input_messages",
    "llm.output_messages.": "output_messages",
    "gen_ai.prompt.": "input_messages",
    "gen_ai.completion.": "output_messages",
    "llm.tools.": "tools",
    **EVALUATION_FIELDS,
}

# The other conventions' kinds of span, in lower case, as our span types.
FOREIGN_TYPES: dict[str, str] = {
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), A.SpanType.GENERATION.value),
    **dict.fromkeys(("retriever", "retrieval"), A.SpanType.RETRIEVAL.value),
    **dict.fromkeys(("embedding", "embeddings"), A.SpanType.EMBEDDING.value),
    **dict.fromkeys(("reranker", "rerank"), A.SpanType.RERANKER.value),
    **dict.fromkeys(("tool", "execute_tool"), A.SpanType.TOOL.value),
    **dict.fromkeys(("agent", "invoke_agent", "invoke_workflow"), A.SpanType.AGENT.value),
    "guardrail": A.SpanType.GUARDRAIL.value,
    "evaluator": A.SpanType.EVAL.value,
    **{kind: str(ours) for stack in STACKS.values() for kind, ours in stack.types.items()},
}

# Where a retrieved document keeps its text. Best first.
DOCUMENT_KEYS = ("content", "page_content", "text", "chunk")
