"""What is known of an instrumented function before it is called."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from evalhouse_core.errors import InvalidArgumentError, format_names, suggest_name
from evalhouse_udfs.spans.attributes import SpanAttributes

AttributeSource = Mapping[str, str] | Callable[..., Mapping[str, Any]]
SpanType = SpanAttributes.SpanType


class TracedFunction:
    """A function's name, its parameters and the attributes to record, worked out once to keep each call cheap."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        span_type: SpanType = SpanType.UNKNOWN,
        attributes: AttributeSource | None = None,
    ) -> None:
        self.original = get_original(function)
        named = self.original if hasattr(self.original, "__qualname__") else type(self.original)
        self.function_name = f"{getattr(named, '__module__', 'builtins')}.{named.__qualname__}"
        self.name = name or self.function_name
        self.span_type = span_type
        self.compute = attributes if callable(attributes) else None
        self.mapped = dict(attributes) if isinstance(attributes, Mapping) else {}
        parameters = list(get_signature(function).parameters.values())
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        takes = list(get_signature(self.compute).parameters.values())[2:] if self.compute else []
        self._compute_names = {p.name for p in takes if p.kind is not p.VAR_POSITIONAL}
        self._compute_positional = [p.name for p in takes if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._compute_takes_any = any(p.kind is p.VAR_KEYWORD for p in takes)
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            self._check_sources(["return", *(p.name for p in parameters)])

    def _check_sources(self, known: list[str]) -> None:
        for key, source in self.mapped.items():
            if source not in known:
                raise InvalidArgumentError(
                    f"Attribute {key!r} of {self.function_name} is mapped to {source!r}, which is none of "
                    f"{format_names(known)}.{suggest_name(str(source), known)} For any other value, give a function."
                )

    def bind_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments by name, in the order of the signature, with defaults filled in."""
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(self._positional):
            named[self._rest] = args[len(self._positional) :]
        if kwargs or self._defaults:
            given = self._defaults | kwargs
            named |= {name: given[name] for name in self._positional[len(args) :] if name in given}
            named |= {name: value for name, value in given.items() if name not in named}
        return named

    def bind_compute_keywords(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments for the user's `attributes` function: those it accepts and did not get by position."""
        named = self.bind_arguments(args, kwargs)
        by_position = {*self._compute_positional[: len(args)], "self", "cls"}
        accepted = (named.keys() if self._compute_takes_any else self._compute_names) - by_position
        return {name: value for name, value in named.items() if name in accepted}


def get_original(function: Callable[..., Any]) -> Any:
    """The function beneath a bound method and any decorators."""
    return inspect.unwrap(getattr(function, "__func__", function))


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """A callable's signature; some built-in ones have none, and are taken to accept anything."""
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda input, /, **kwargs: None)
