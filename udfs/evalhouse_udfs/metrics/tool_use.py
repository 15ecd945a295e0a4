"""Metrics of an agent's tool calls that need no judge."""

import json
from collections import defaultdict, deque
from typing import Any, Literal, NamedTuple

from evalhouse_udfs.metrics.json_answers import read_structure
from evalhouse_udfs.tool_call_cells import parse_arguments

Calls = list[dict[str, Any]]

_MOST_SHOWN = 5
_LONGEST_SHOWN = 200


class _Call(NamedTuple):
    """A call in a form that compares by equality. With `arguments` None, any arguments match."""

    name: str
    arguments: str | None

    def accepts(self, made: "_Call") -> bool:
        return self.name == made.name and self.arguments in (None, made.arguments)

    def __str__(self) -> str:
        return self.name if self.arguments is None else f"{self.name}({self.arguments[:_LONGEST_SHOWN]})"


def tool_match(
    calls: Calls,
    expected: Calls,
    *,
    mode: Literal["strict", "unordered", "subset", "superset"] = "strict",
    arguments: Literal["exact", "ignore"] = "exact",
) -> tuple[bool, str | None]:
    """Whether the calls are the expected ones: in order, in any order, with none extra, or with none missing."""
    made, wanted = _read_calls(calls, expected, with_arguments=arguments == "exact")
    extra, missing = _find_unmatched(made, wanted)
    if faults := _describe([] if mode == "superset" else extra, [] if mode == "subset" else missing):
        return False, faults
    if mode == "strict" and not all(map(_Call.accepts, wanted, made)):
        return False, f"Out of order: {_list_calls(made)}."
    return True, None


def tool_selection_accuracy(calls: Calls, expected: Calls) -> tuple[float, str | None]:
    """Snowflake's measure: the calls that match by name, over the larger of the two counts. With neither, it is 1."""
    extra, missing = _find_unmatched(*_read_calls(calls, expected, with_arguments=False))
    most = max(len(calls), len(expected))
    return (len(calls) - len(extra)) / most if most else 1.0, _describe(extra, missing)


def tool_error_rate(calls: Calls) -> tuple[float, str | None]:
    """The share of the calls that have an error. With no call, none has."""
    failed = [_Call(call["name"], None) for call in calls if call.get("error")]
    return (len(failed) / len(calls), f"Failed: {_list_calls(failed)}.") if failed else (0.0, None)


def step_count(calls: Calls) -> int:
    """The number of tool calls."""
    return len(calls)


def _read_calls(calls: Calls, expected: Calls, *, with_arguments: bool) -> tuple[list[_Call], list[_Call]]:
    """A call that was made with no arguments has none. An expected call that names none accepts any."""

    def read(call: dict[str, Any], compared: bool) -> _Call:
        return _Call(call.get("name", ""), _write_arguments(call.get("arguments")) if compared else None)

    made = [read(call, with_arguments) for call in calls]
    return made, [read(call, with_arguments and "arguments" in call) for call in expected]


def _write_arguments(given: Any) -> str:
    """The same text for equal arguments. As in spans, a null argument is absent, and a nested one may be text."""
    value = {} if given in (None, "") else parse_arguments(given)
    if isinstance(value, dict):
        value = {key: parse_arguments(item) for key, item in value.items()}
    text = json.dumps(_drop_nulls(value), ensure_ascii=False)
    return read_structure(text) or text


def _drop_nulls(value: Any) -> Any:
    """At any depth, since Parquet gives each object the keys of all the others."""
    if isinstance(value, dict):
        return {key: _drop_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_drop_nulls, value)) if isinstance(value, list) else value


def _find_unmatched(made: list[_Call], wanted: list[_Call]) -> tuple[list[_Call], list[_Call]]:
    """The made and the expected calls that are left after pairing as many as can be.

    Expected calls with arguments choose first, so one that accepts any never takes the call that another needs.
    """
    free: dict[_Call, deque[int]] = defaultdict(deque)
    for place, call in enumerate(made):
        for key in {call, _Call(call.name, None)}:
            free[key].append(place)
    taken, missing = set[int](), []
    for call in sorted(wanted, key=lambda call: call.arguments is None):
        places = free[call]
        while places and places[0] in taken:
            places.popleft()
        if places:
            taken.add(places.popleft())
        else:
            missing.append(call)
    return [call for place, call in enumerate(made) if place not in taken], missing


def _describe(extra: list[_Call], missing: list[_Call]) -> str | None:
    kinds = {"Not expected": extra, "Missing": missing}
    return " ".join(f"{kind}: {_list_calls(calls)}." for kind, calls in kinds.items() if calls) or None


def _list_calls(calls: list[_Call]) -> str:
    more = f" and {len(calls) - _MOST_SHOWN} more" if len(calls) > _MOST_SHOWN else ""
    return ", ".join(map(str, calls[:_MOST_SHOWN])) + more
