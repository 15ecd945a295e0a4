"""How much of the conversation so far a judge is shown with a turn."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from evalhouse_udfs.metrics.reasoning import strip_reasoning

MOST_TURNS = 20
MOST_TEXT = 8000  # Characters of one message. A longer one loses its middle.
_MOST_CHARACTERS = 24_000


class History(NamedTuple):
    """The latest of a turn's earlier turns as (role, content) pairs, and the number of turns before those."""

    messages: tuple[tuple[str, Any], ...] = ()
    left_out: int = 0


def read_history(turns: list[dict[str, Any]] | None, with_tools: bool) -> History:
    """Keep as many of the latest turns as fit, and always the last. `turns` is a HISTORY from `select_histories`."""
    messages: list[tuple[str, Any]] = []
    left_out = size = 0
    for turn in reversed(turns or []):
        said = {
            "user": turn.get("user"),
            "tool_calls": turn.get("tool_calls") if with_tools else None,
            "assistant": strip_reasoning(turn.get("assistant") or ""),
            "error": turn.get("error"),
        }
        size += sum(len(text or "") for text in said.values())
        if messages and size > _MOST_CHARACTERS:
            break
        with suppress(ValueError, RecursionError):  # Calls that were shortened stay text.
            said["tool_calls"] = json.loads(said["tool_calls"] or "null")
        messages[:0] = [(role, content) for role, content in said.items() if content]
        left_out = turn["turn"] - 1
    return History(tuple(messages), left_out)
