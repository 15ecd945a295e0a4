"""Read a cell of tool calls."""

import ast
import json

import pandas as pd

from evalhouse_core.text import json_text
from evalhouse_udfs.vectorized import map_text, vectorized


def read_tool_calls(cell: str) -> str | None:
    """The JSON list in a cell that holds calls, or one call, as JSON or as Python prints it. Otherwise None."""
    try:
        try:
            value = json.loads(cell)
        except ValueError:
            value = ast.literal_eval(cell.strip())
        calls = [value] if isinstance(value, dict) else value
        return json_text(calls) if isinstance(calls, list) and all(map(_is_call, calls)) else None
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _is_call(item: object) -> bool:
    """Other keys are refused: with `args` for `arguments`, a call would expect nothing of its arguments."""
    if not isinstance(item, dict) or not item.keys() <= {"name", "arguments", "result", "error", "id", "type"}:
        return False
    return isinstance(item.get("name"), str) and bool(item["name"].strip())


@vectorized
def tool_call_lists(batch: pd.DataFrame) -> "pd.Series[str]":
    """The tool calls in a cell, as a JSON list of objects with a `name` and `arguments`; NULL for any other text."""
    return map_text(batch[0], read_tool_calls)
