"""Turn a row of the dataset into the arguments of the app's main method."""

import inspect
import json
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from evalhouse.tracing.traced_function import get_original, get_signature
from evalhouse_core.dataset_spec import Role, get_field, normalize_column_name
from evalhouse_core.errors import InvalidArgumentError, format_names

PlannedRow = Mapping[str, str | None]
_INPUT = "record_root.input"


class RowArguments:
    """Which part of a row each parameter takes.

    A parameter takes the mapped column of its name. The input goes to the first parameter unless one has its name.
    If just one parameter and one other column are then left, they go together. Ground truth is never passed.
    """

    def __init__(self, main: Callable[..., Any], spec: Mapping[str, str], input_is_text: bool) -> None:
        offered = {
            key: column for key, column in spec.items() if "ground_truth" not in key or key.startswith("metadata.")
        }
        parameters = [p for p in get_signature(main).parameters.values() if p.kind is not p.VAR_KEYWORD]
        keys = _match_parameters(parameters, offered)
        unfilled = [p.name for p in parameters if _is_required(p) and p.name not in keys]
        if unfilled or not keys:
            needs = f"needs {format_names(unfilled)}, which no column supplies" if keys else "takes no input"
            raise InvalidArgumentError(
                f"The main method {getattr(main, '__qualname__', main)} {needs}. A parameter takes the column of its "
                'name: map one in dataset_spec, as {"METADATA.name": "name"}, or give the parameter a default.'
            )
        hints = _read_type_hints(main)
        self._first = parameters[0].name
        self._readers = [
            (p, partial(_read_cell, keys[p.name], _make_adapter(hints.get(p.name)), input_is_text))
            for p in parameters
            if p.name in keys
        ]

    def bind(self, row: PlannedRow) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments for a row. An empty cell leaves a parameter its default."""
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for parameter, read in self._readers:
            value = read(row)
            if value is None and parameter.default is not parameter.empty:
                value = parameter.default
            if parameter.name == self._first and parameter.kind is not parameter.KEYWORD_ONLY:
                args.append(value)
            else:
                kwargs[parameter.name] = value
        return tuple(args), kwargs


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL


def _match_parameters(parameters: list[inspect.Parameter], offered: dict[str, str]) -> dict[str, str]:
    """The spec's key for each parameter that gets a value."""
    # A column's name wins over a key's, and the input's column over all.
    names = [(key.partition(".")[2], key) for key in offered] + [(column, key) for key, column in offered.items()]
    by_name = {normalize_column_name(name): key for name, key in [*names, (offered[_INPUT], _INPUT)]}
    keys = {p.name: key for p in parameters if (key := by_name.get(normalize_column_name(p.name)))}
    if parameters and _INPUT not in keys.values():
        first = next((p for p in parameters if p.name not in keys and _is_required(p)), parameters[0])
        keys[first.name] = _INPUT
    used = {offered[key] for key in keys.values()}
    spare = [key for key, column in offered.items() if column not in used and key != "record_root.input_id"]
    unfilled = [p.name for p in parameters if _is_required(p) and p.name not in keys]
    if len(spare) == len(unfilled) == 1:
        keys[unfilled[0]] = spare[0]
    return keys


def _read_type_hints(main: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(get_original(main))
    except (NameError, TypeError):  # An annotation names a type that is not imported at run time. Honour `str`.
        return {name: str for name, p in get_signature(main).parameters.items() if p.annotation == "str"}


def _make_adapter(hint: Any) -> TypeAdapter[Any] | None:
    with suppress(PydanticUserError):
        return None if hint in (None, Any) else TypeAdapter(hint)
    return None


def _read_cell(key: str, adapter: TypeAdapter[Any] | None, input_is_text: bool, row: PlannedRow) -> Any:
    """Convert a cell from stored text to the annotated type, or else back to the JSON value that it was."""
    field = get_field(key)
    cell = row["metadata" if field.role is Role.METADATA else field.target.lower()]
    if cell is not None and field.role is Role.METADATA:
        cell = json.loads(cell).get(field.target)
    if not isinstance(cell, str):
        return cell
    was_text = field.role is not Role.CONTEXTS and (input_is_text or key != _INPUT)
    parsed: Any = cell
    if not was_text or cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            parsed = json.loads(cell)
    if adapter is not None:
        for candidate in (cell, parsed):
            with suppress(ValidationError):
                return adapter.validate_python(candidate)
    return parsed
