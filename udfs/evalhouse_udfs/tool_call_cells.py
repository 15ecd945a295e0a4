"""Read a cell of tool calls, in our shape, OpenAI's, Anthropic's, LangChain's or Snowflake's."""

import ast
import json
import re
from typing import Any

import pandas as pd

from evalhouse_core.text import json_text
from evalhouse_udfs.vectorized import map_text, vectorized

SNOWFLAKE_CALLS = "ground_truth_invocations"

_SPELLINGS = {
    "name": ("name", "tool_name"),
    "arguments": ("arguments", "args", "input", "tool_input"),
    "result": ("result", "tool_output"),
    "error": ("error",),
}
_PARTS = {spelling: part for part, spellings in _SPELLINGS.items() for spelling in spellings}
# These differ from run to run, or say nothing about the call.
_DROPPED = {"id", "call_id", "tool_use_id", "type", "index", "tool_sequence", "client_side_execute", "caller"}
# Any other status, such as `timeout` or 500, is a failure.
_NOT_FAILED = re.compile(r"none|ok|true|2\d\d|succe\w+|completed?|done|finished|pending|running|in_progress|unset|")


def read_tool_calls(cell: str) -> str | None:
    """The JSON list in a cell that holds calls, or one call, as JSON or as Python prints it. Otherwise None."""
    try:
        try:
            value = json.loads(cell)
        except ValueError:
            value = ast.literal_eval(cell.strip())
        if isinstance(value, dict) and "ground_truth_output" in value and value.get(SNOWFLAKE_CALLS) is None:
            return "null"  # Snowflake's ground truth for a case that says nothing of tools.
        if isinstance(value, dict):
            value = value.get(SNOWFLAKE_CALLS, [value])
        return json_text([_read_call(item) for item in _put_in_order(value)]) if isinstance(value, list) else None
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _put_in_order(calls: list[Any]) -> list[Any]:
    """Snowflake numbers its calls, and an ARRAY_AGG of them may have any order."""
    is_numbered = all(isinstance(call, dict) and call.get("tool_sequence") is not None for call in calls)
    return sorted(calls, key=lambda call: float(call["tool_sequence"])) if is_numbered else calls


def _read_call(item: Any) -> dict[str, Any]:
    """A call in our shape. An unknown key is refused: it may hold the arguments, which would then go unchecked."""
    if not isinstance(item, dict):
        raise TypeError("A call is an object.")
    outer = dict(item)
    inner = outer.pop("function") if isinstance(item.get("function"), dict) else {}
    failed = not _NOT_FAILED.fullmatch(str(outer.pop("status", None)).lower())
    given = [(key, value) for key, value in (*outer.items(), *inner.items()) if value is not None]
    parts = [(_PARTS.get(key), value) for key, value in given if key not in _DROPPED]
    call = {part: value for part, value in parts if part}
    if len(call) < len(parts) or not isinstance(call.get("name"), str) or not call["name"].strip():
        raise ValueError("A call has a name, no unknown key, and no part twice.")
    if "arguments" in call:
        call["arguments"] = parse_arguments(call["arguments"])
    return {"error": "The tool failed."} | call if failed else call


def parse_arguments(value: Any) -> Any:
    """The object or list that a text of JSON holds, as OpenAI and spans write arguments. Other values stay."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


@vectorized
def tool_call_lists(batch: pd.DataFrame) -> "pd.Series[str]":
    """The tool calls in a cell, as a JSON list of objects with a `name` and `arguments`; NULL for any other text."""
    return map_text(batch[0], read_tool_calls)
