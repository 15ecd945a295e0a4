"""The functions that the paths in result_formats.yml may call, beside those of JMESPath."""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Any

import jmespath
import pandas as pd
from jmespath.functions import Functions, signature
from jmespath.visitor import TreeInterpreter

from evalhouse_core.errors import format_names
from evalhouse_core.text import json_text
from evalhouse_udfs.cell_paths import parse_cell
from evalhouse_udfs.spans.attribute_paths import parse_path
from evalhouse_udfs.spans.attribute_values import get_fields, to_number
from evalhouse_udfs.spans.messages import ROLES, ChatMessage, read_messages
from evalhouse_udfs.spans.unwrapping import find_answer, find_question

_ANY: dict[str, Any] = {"types": []}
_PATH: dict[str, Any] = {"types": ["expref"]}


def _when(condition: Any, value: Any) -> Any:
    """The value if the condition holds, and otherwise null."""
    return value if condition else None


def _has(value: Any, names: list[str]) -> bool:
    """Whether an object has all these keys, even if they are null."""
    return get_fields(value).keys() >= set(names)


def _pick(value: Any, names: list[str] | None) -> dict[str, Any]:
    """An object's values under these keys."""
    return {name: value[name] for name in names or () if name in get_fields(value)}


def _omit(value: Any, names: list[str]) -> dict[str, Any]:
    """An object's values under any other keys."""
    return {name: item for name, item in get_fields(value).items() if name not in names}


def _only(value: Any) -> Any:
    """The value in an object that has just one. Any other value comes back as it is."""
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def _add_suffix(value: Any, suffix: str | None) -> dict[str, Any]:
    """An object with a comma and the suffix after each key."""
    return {f"{name},{suffix}" if suffix else name: item for name, item in get_fields(value).items()}


def _map_values(path: Any, value: Any) -> dict[str, Any]:
    """An object with what the path finds in each of its values."""
    return {name: path.visit(path.expression, item) for name, item in get_fields(value).items()}


def _by_name(items: Any, name: Any, value: Any) -> dict[str, list[Any]]:
    """An object with the values of a list's items, in a list for each name."""
    found = defaultdict(list)
    for item in items if isinstance(items, list) else ():
        found[str(name.visit(name.expression, item))].append(value.visit(value.expression, item))
    return dict(found)


def _divide(value: Any, divisor: float) -> float | None:
    return None if (number := to_number(value)) is None else number / divisor


def _seconds_between(start: Any, end: Any) -> float | None:
    """The seconds from one time to another. A time with no zone is UTC."""
    with suppress(ValueError):
        if isinstance(start, str | datetime) and isinstance(end, str | datetime) and start and end:
            return float(pd.Timestamp(end).value - pd.Timestamp(start).value) / 1e9
    return None


def _decode(value: Any) -> Any:
    """What a cell holds, perhaps written as JSON more than once. Any other value comes back as it is."""
    with suppress(ValueError, RecursionError):
        while isinstance(value, str) and value.startswith('"'):
            value = json.loads(value)
    return parse_cell(value)


def _question(value: Any) -> Any:
    """The question in a wrapper, as tracing finds it. Of a chat it is all that the user said: "Yes" is no case."""
    if (last := find_question(value)) is None:
        return _only(value)
    said = [message.text for message in read_messages(value, "user") if message.role == "user" and message.text]
    return "\n\n".join(said) if said[-1:] == [last] else last


def _answer(value: Any) -> Any:
    """The answer in a wrapper, as tracing finds it."""
    return _only(value) if (found := find_answer(value)) is None else found


def _turns(messages: list[Any], failed: list[Any]) -> list[dict[str, Any]]:
    """A chat's turns: what the user said, the last reply and the tool calls. A lone turn has no number.

    `failed` has the ids of the calls that failed. `digest` tells the chat from another in its place in a later file.
    """
    digest = hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()[:8]
    turns: list[tuple[list[str], list[ChatMessage]]] = []
    for given, message in zip(messages, read_messages(messages, "user"), strict=True):
        if message.role not in ROLES:
            raise TypeError(f"a message has the role {message.role!r}, and not one of {format_names(sorted(ROLES))}.")
        replies = turns[-1][1] if turns else []
        if message.role == "user" and (message.text or not (replies and replies[-1].calls)):  # Or tools' results.
            if replies or not turns:
                turns.append(([], []))
            turns[-1][0].append(message.text or json_text(get_fields(given).get("content")))
        elif message.role == "assistant" and turns:
            replies.append(message)
    return [
        {
            "input": "\n\n".join(asked),
            "output": replies[-1].text if replies else None,
            "tool_calls": [
                call | {"status": "failed"} if call_id in failed else call
                for reply in replies
                for call_id, call in reply.calls
            ],
            "turn": number if len(turns) > 1 else None,
            "digest": digest,
        }
        for number, (asked, replies) in enumerate(turns, 1)
    ]


def _as_method(function: Any, *arguments: dict[str, Any]) -> Any:
    return signature(*arguments)(lambda _self, *values: function(*values))


class _ResultFunctions(Functions):  # type: ignore[misc]
    _func_when = _as_method(_when, _ANY, _ANY)
    _func_has = _as_method(_has, _ANY, _ANY)
    _func_pick = _as_method(_pick, _ANY, _ANY)
    _func_omit = _as_method(_omit, _ANY, _ANY)
    _func_only = _as_method(_only, _ANY)
    _func_add_suffix = _as_method(_add_suffix, _ANY, _ANY)
    _func_map_values = _as_method(_map_values, _PATH, _ANY)
    _func_by_name = _as_method(_by_name, _ANY, _PATH, _PATH)
    _func_divide = _as_method(_divide, _ANY, _ANY)
    _func_seconds_between = _as_method(_seconds_between, _ANY, _ANY)
    _func_decode = _as_method(_decode, _ANY)
    _func_question = _as_method(_question, _ANY)
    _func_answer = _as_method(_answer, _ANY)
    _func_turns = _as_method(_turns, _ANY, _ANY)


_INTERPRETER = TreeInterpreter(jmespath.Options(custom_functions=_ResultFunctions()))


def evaluate_path(path: str, value: Any) -> Any:
    """What a path, which may call these functions, finds in a value."""
    return _INTERPRETER.visit(parse_path(path), value)
