"""The names of span attributes. Those under `ai.observability.` are the ones that TruLens and Snowflake use."""

from enum import StrEnum


class SpanAttributes:
    """Attribute names for `@instrument`, selectors and `dataset_spec`, grouped by the kind of span that holds them."""

    SPAN_TYPE = "ai.observability.span_type"
    RECORD_ID = "ai.observability.record_id"
    INPUT_ID = "ai.observability.input_id"
    RUN_NAME = "ai.observability.run.name"
    APP_NAME = "ai.observability.app_name"
    APP_VERSION = "ai.observability.app_version"
    CONVERSATION_ID = "ai.observability.conversation_id"

    class SpanType(StrEnum):
        """What a span did."""

        UNKNOWN = "unknown"
        RECORD_ROOT = "record_root"
        NESTED_RECORD_ROOT = "nested_record_root"
        RETRIEVAL = "retrieval"
        GENERATION = "generation"
        EMBEDDING = "embedding"
        RERANKER = "reranking"
        AGENT = "agent"
        TOOL = "tool"
        MCP = "MCP"
        GUARDRAIL = "guardrail"
        GRAPH_TASK = "graph_task"
        GRAPH_NODE = "graph_node"
        WORKFLOW_STEP = "workflow_step"
        EVAL_ROOT = "eval_root"
        EVAL = "eval"
        EVAL_DECISION = "eval_decision"

    class RECORD_ROOT:
        """The span of one whole request."""

        INPUT = "ai.observability.record_root.input"
        OUTPUT = "ai.observability.record_root.output"
        ERROR = "ai.observability.record_root.error"
        GROUND_TRUTH_OUTPUT = "ai.observability.record_root.ground_truth_output"
        GROUND_TRUTH_CONTEXTS = "evalhouse.ground_truth_contexts"
        METADATA = "evalhouse.metadata"  # a JSON object

    class RETRIEVAL:
        """A search for contexts."""

        QUERY_TEXT = "ai.observability.retrieval.query_text"
        RETRIEVED_CONTEXTS = "ai.observability.retrieval.retrieved_contexts"
        NUM_CONTEXTS = "ai.observability.retrieval.num_contexts"

    class GENERATION:
        """A call of a language model."""

        IS_STREAMING = "ai.observability.generation.is_streaming"
        TIME_TO_FIRST_TOKEN_MS = "ai.observability.generation.time_to_first_token_ms"

    class COST:
        """What a span used."""

        COST = "ai.observability.cost.cost"
        CURRENCY = "ai.observability.cost.cost_currency"
        MODEL = "ai.observability.cost.model"
        NUM_TOKENS = "ai.observability.cost.num_tokens"
        NUM_PROMPT_TOKENS = "ai.observability.cost.num_prompt_tokens"
        NUM_COMPLETION_TOKENS = "ai.observability.cost.num_completion_tokens"

    class CALL:
        """The Python call behind a span. Each argument is stored under `KWARGS`, a dot and its name."""

        FUNCTION = "ai.observability.call.function"
        KWARGS = "ai.observability.call.kwargs"
        RETURN = "ai.observability.call.return"
        ERROR = "ai.observability.call.error"

    class TOOL:
        """A tool call. Without these, the function's name, arguments and return value are taken."""

        NAME = "gen_ai.tool.name"
        ARGUMENTS = "gen_ai.tool.call.arguments"
        RESULT = "gen_ai.tool.call.result"

    class MCP:
        """A tool call through the Model Context Protocol."""

        TOOL_NAME = "ai.observability.mcp.tool_name"
        INPUT_ARGUMENTS = "ai.observability.mcp.input_arguments"
        OUTPUT_CONTENT = "ai.observability.mcp.output_content"
        OUTPUT_IS_ERROR = "ai.observability.mcp.output_is_error"

    class EVAL_ROOT:
        """One metric's result for one record, as TruLens and Snowflake store it."""

        METRIC_NAME = "ai.observability.eval_root.metric_name"
        SCORE = "ai.observability.eval_root.score"
        HIGHER_IS_BETTER = "ai.observability.eval_root.higher_is_better"
        EXPLANATION = "ai.observability.eval_root.explanation"
        ERROR = "ai.observability.eval_root.error"

    class EVAL:
        """One judge call beneath an `EVAL_ROOT`."""

        TARGET_RECORD_ID = "ai.observability.eval.target_record_id"
        EVAL_ROOT_ID = "ai.observability.eval.eval_root_id"
        METRIC_NAME = "ai.observability.eval.metric_name"
        SCORE = "ai.observability.eval.score"
        EXPLANATION = "ai.observability.eval.explanation"
        ERROR = "ai.observability.eval.error"
