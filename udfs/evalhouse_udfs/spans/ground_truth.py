"""Read the ground truth of Snowflake's agent evaluations, which is one JSON object for all metrics."""

from typing import Any

from evalhouse_udfs.spans.attribute_values import drop_none, parse_json, to_text
from evalhouse_udfs.tool_call_cells import SNOWFLAKE_CALLS

_OUTPUT = "ground_truth_output"


def unwrap_ground_truth(value: Any) -> dict[str, Any]:
    """Return `ground_truth_output` and `ground_truth_tool_calls`, where they are given. Other text is the output.

    An object with keys for custom metrics stays whole as the output, so that a change to any key is noticed.
    """
    given = parse_json(value)
    if not isinstance(given, dict) or not given.keys() & {_OUTPUT, SNOWFLAKE_CALLS}:
        return drop_none({"ground_truth_output": to_text(value)})
    calls = _read_calls(parse_json(given.get(SNOWFLAKE_CALLS)))
    unread = given.keys() - {_OUTPUT, SNOWFLAKE_CALLS} or (calls is None and given.get(SNOWFLAKE_CALLS) is not None)
    output = dict(sorted(given.items())) if unread else given.get(_OUTPUT)
    return drop_none({"ground_truth_output": to_text(output), "ground_truth_tool_calls": calls})


def _read_calls(invocations: Any) -> list[dict[str, Any]] | None:
    """The expected calls; None unless each one names its tool."""
    if not isinstance(invocations, list) or not all(isinstance(it, dict) and it.get("tool_name") for it in invocations):
        return None
    return [
        drop_none(
            {"name": to_text(it["tool_name"]), "arguments": it.get("tool_input"), "result": it.get("tool_output")}
        )
        for it in invocations
    ]
