"""What an import tells the user about its reading of the spans: a first record, and why text is missing."""

import json
from typing import Any

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.errors import format_names
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_udfs.spans.conventions import FIELDS, HIDDEN, MAPPING, SNOW
from evalhouse_udfs.spans.stacks import STACKS

_SHOWN = ("INPUT", "OUTPUT", "ERROR", "TOOL_CALLS")
_SHOWN_CHARACTERS = 200
_SAMPLED_SPANS = 50
# Attributes that hold no question or answer, or are a known convention's or stack's, whose text is read if it is there.
_PASSED_OVER = (
    *("evalhouse.", "ai.", "gen_ai.tool.", "gen_ai.agent.", "gen_ai.system", "llm.tools.", "llm.invocation_parameters"),
    *("tool.", "http.", "db.", "user_agent.", "exception.", "metadata", SNOW),
    *FIELDS["input_messages"],
    *FIELDS["output_messages"],
    *(stack.prefix for stack in STACKS.values() if stack.prefix),
)


def read_first_record(records: DataFrame) -> dict[str, Any] | None:
    """The beginning of the earliest record's input, output, error and tool calls."""
    texts = [F.substring(F.col(name).cast(TEXT), 1, _SHOWN_CHARACTERS).alias(name) for name in _SHOWN]
    rows = records.sort("STARTED_AT", "RECORD_ID").limit(1).select(*texts).collect()
    return {name.lower(): rows[0][name] for name in _SHOWN} if rows else None


def sample_attributes(spans: DataFrame) -> list[tuple[str, Any]]:
    """The name and value of each attribute of the first few spans."""
    first = spans.sort("TRACE_ID", "START_TIMESTAMP").limit(_SAMPLED_SPANS)
    rows = first.select(F.to_json("RECORD_ATTRIBUTES")).collect()
    return [pair for (text,) in rows for pair in (json.loads(text or "{}") or {}).items()]


def describe_unread_text(spans: DataFrame) -> str:
    """Say whether some of the spans hold text that a mapping could name, or whether none was recorded."""
    pairs = sample_attributes(spans)
    if any(value == HIDDEN for _, value in pairs):
        return "OpenInference hid their text: turn off its OPENINFERENCE_HIDE_ settings."
    names = sorted({key for key, value in pairs if _may_be_text(value) and not key.startswith(_PASSED_OVER)})
    if not names:
        return (
            "Their spans seem to hold no text. Turn on content capture in their instrumentation, as with "
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, and export its log records too. "
            "An AI Gateway needs logging.capture_payload.request_response."
        )
    is_mapped = any(key == MAPPING for key, _ in pairs)
    return f"Their spans have text under {format_names(names)}. " + (
        "Check the mapping against those."
        if is_mapped
        else "Name the right ones in a mapping, as with --map input=ATTRIBUTE --map output=ATTRIBUTE:PATH."
    )


def _may_be_text(value: object) -> bool:
    """True for words or JSON. An id, a model's name and a number are not."""
    return isinstance(value, dict) or (
        isinstance(value, str) and (" " in value or '"' in value or value[-1:] in ("?", "."))
    )
