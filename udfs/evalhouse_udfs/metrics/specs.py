"""Parse a caller's metric specification: infer its kind, and fill in a built-in's defaults."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ConfigDict, create_model

from evalhouse_core.errors import InvalidArgumentError, NotFoundError, format_names, suggest_name
from evalhouse_core.metric_names import check_metric_names
from evalhouse_core.validation import validate_model
from evalhouse_udfs.metrics.catalog import BUILTINS
from evalhouse_udfs.metrics.definitions import Client, Code, Definition, Function, Imported, Judge, NamedMetric
from evalhouse_udfs.metrics.prompts import wording_digest
from evalhouse_udfs.metrics.sentences import SPLITTER_VERSION

_KINDS: dict[str, type[Definition]] = {"imported": Imported, "judge": Judge, "function": Function, "client": Client}


def parse_metric(spec: Mapping[str, Any], scope: str) -> NamedMetric:
    """A named definition from a caller's object. A bare name of a built-in is `{'name': name}`."""
    fields = {key: value for key, value in spec.items() if value is not None}
    name = fields.pop("name", fields.get("builtin"))
    if not isinstance(name, str):
        raise InvalidArgumentError(f"A metric's definition needs a name; this one has only {format_names(fields)}.")
    if name in BUILTINS and not fields.keys() & {"kind", "function", "prompt"}:
        fields.setdefault("builtin", name)
    if fields.get("builtin") != name or "selectors" in fields:  # The built-in `latency` is that very column.
        check_metric_names([name])
    try:
        definition = _from_builtin(fields) if "builtin" in fields else _from_scratch(fields)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"Metric {name!r}: {error.message}") from None
    return NamedMetric(name, scope, definition)


def stamp_version(definition: Definition) -> Definition:
    """Set `source` to a built-in function's version, or to a hash of a judge's prompt, so that it enters `version`."""
    if any(selector.field == "output" and selector.each for selector in definition.selectors.values()):
        definition = definition.replace(splitter=SPLITTER_VERSION)
    if isinstance(definition, Judge):
        return definition.replace(source=wording_digest(definition))
    if isinstance(definition, Code):
        return definition.replace(source=BUILTINS[definition.builtin].version)
    return definition


def build_scorer(definition: Code) -> Callable[..., object]:
    """The built-in's function, with its parameters checked against its keyword-only arguments and filled in."""
    function = BUILTINS[definition.builtin].function
    assert function is not None
    accepted: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    model = create_model("parameters", __config__=ConfigDict(extra="forbid"), **accepted)
    return functools.partial(function, **dict(validate_model(model, definition.parameters)))


def _from_builtin(fields: dict[str, Any]) -> Definition:
    name = str(fields.pop("builtin"))
    if name not in BUILTINS:
        raise NotFoundError(f"There is no built-in metric {name!r}.{suggest_name(name, BUILTINS)}")
    builtin = BUILTINS[name]
    selectors, chosen = dict(builtin.fields["selectors"]), fields.get("selectors", {})
    if not isinstance(chosen, dict) or (builtin.function and not chosen.keys() <= selectors.keys()):
        raise InvalidArgumentError(f"selectors must be an object whose keys are among {format_names(selectors)}.")
    if name == "contains" and isinstance(fields.get("parameters"), dict) and fields["parameters"].get("text"):
        del selectors["expected"]
    fields = {**builtin.fields, **fields, "selectors": selectors | chosen}
    if builtin.function is None:
        return validate_model(Judge, fields)
    definition = validate_model(Code, {**fields, "builtin": name})
    build_scorer(definition)
    return definition


def _from_scratch(fields: dict[str, Any]) -> Definition:
    inferred = "function" if "function" in fields else "judge" if fields.keys() & {"criteria", "prompt"} else None
    kind = str(fields.get("kind", inferred))
    if kind not in _KINDS:
        raise InvalidArgumentError(
            "say what it is, with 'criteria' or 'prompt' for a judge, 'function' for a UDF, 'builtin' to adapt a "
            "built-in, or 'kind': 'imported' for scores made elsewhere."
        )
    if kind == "function":
        arguments = fields.pop("arguments", ["output"])
        if "selectors" in fields or not isinstance(arguments, list):
            raise InvalidArgumentError("a function takes 'arguments', a list of selectors such as ['input', 'output'].")
        fields["selectors"] = {f"argument_{place:03}": selector for place, selector in enumerate(arguments, 1)}
    return validate_model(_KINDS[kind], fields)
