"""The span of one call of an instrumented function."""

import inspect
import logging
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import context, trace

from evalhouse.tracing import values
from evalhouse.tracing.provider import placed, tracer
from evalhouse.tracing.records import Position, Record, current
from evalhouse_udfs.errors import InvalidArgumentError, listing, nearest
from evalhouse_udfs.spans.attributes import SpanAttributes

logger = logging.getLogger("evalhouse")

AttributeSource = Mapping[str, str] | Callable[..., Mapping[str, Any]]
SpanType = SpanAttributes.SpanType
ROOT, CALL = SpanAttributes.RECORD_ROOT, SpanAttributes.CALL
_MAX_TRACEBACK = 20_000


class Traced:
    """What is known of an instrumented function before any call, so that a call costs little."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        span_type: SpanType = SpanType.UNKNOWN,
        attributes: AttributeSource | None = None,
    ) -> None:
        self.original = original_of(function)
        named = self.original if hasattr(self.original, "__qualname__") else type(self.original)
        self.function_name = f"{named.__module__}.{named.__qualname__}"
        self.name = name or self.function_name
        self.span_type = span_type
        self.compute = attributes if callable(attributes) else None
        self.mapped = dict(attributes) if isinstance(attributes, Mapping) else {}
        parameters = list(signature_of(function).parameters.values())
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        takes = list(signature_of(self.compute).parameters.values())[2:] if self.compute else []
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
                    f"{listing(known)}.{nearest(str(source), known)} For any other value, give a function."
                )

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments by name, in the order of the signature, with defaults filled in."""
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(self._positional):
            named[self._rest] = args[len(self._positional) :]
        if kwargs or self._defaults:
            given = self._defaults | kwargs
            named |= {name: given[name] for name in self._positional[len(args) :] if name in given}
            named |= {name: value for name, value in given.items() if name not in named}
        return named

    def keywords_for_compute(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """An `attributes` function gets the arguments by name as well, unless it has parameters of its own for them."""
        named = self.arguments(args, kwargs)
        by_position = {*self._compute_positional[: len(args)], "self", "cls"}
        if self._compute_takes_any:
            return {name: value for name, value in named.items() if name not in by_position}
        return {name: value for name, value in named.items() if name in self._compute_names - by_position}


def original_of(function: Callable[..., Any]) -> Any:
    """The function beneath a bound method and any decorators."""
    return inspect.unwrap(getattr(function, "__func__", function))


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A callable's signature; some built-in ones have none, and are taken to accept anything."""
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda input, /, **kwargs: None)


class _Handle(trace.NonRecordingSpan):
    """What `get_current_span()` gives in an instrumented function: it takes attributes, and is nobody's parent."""

    def __init__(self, span: trace.Span) -> None:
        super().__init__(trace.INVALID_SPAN_CONTEXT)
        self._span = span

    def is_recording(self) -> bool:
        return self._span.is_recording()

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._span.set_attributes(_present({key: values.attribute(key, value) for key, value in attributes.items()}))


class Call:
    """An open span. The app's code runs inside `with call:`, which may be entered once for each step of a generator."""

    _open = False

    def __init__(
        self, traced: Traced, record: Record, parent: Position, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._traced, self._record, self._args, self._kwargs = traced, record, args, kwargs
        self._is_root = record.root_id is None
        self._parent_id = None if self._is_root else parent.span_id
        self._attributes: dict[str, Any] = {CALL.FUNCTION: traced.function_name}
        self._declared: dict[str, Any] = {}
        self._guarded(self._read_arguments)
        above = context.Context()
        if parent.span and not self._is_root:
            above = trace.set_span_in_context(parent.span, above)
        self._started = time.time_ns()
        self._span = tracer.start_span(traced.name, above, start_time=self._started)
        self._position = Position(record, self._span, trace.format_span_id(self._span.get_span_context().span_id))
        if self._is_root:
            record.root_id, record.root_function = self._position.span_id, traced.original
        self._open = True

    def __del__(self) -> None:
        if self._open:
            self.end(error=RuntimeError("The call returned a generator or a coroutine that was never run."))

    def __enter__(self) -> None:
        self._token = current.set(self._position)
        inside_users_span = trace.get_current_span().get_span_context().is_valid
        self._attached = None if inside_users_span else context.attach(trace.set_span_in_context(_Handle(self._span)))

    def __exit__(self, *_: object) -> None:
        if self._attached is not None:
            context.detach(self._attached)
        current.reset(self._token)

    def first_chunk(self) -> None:
        """Note that a generator has begun to answer."""
        self._attributes[SpanAttributes.GENERATION.IS_STREAMING] = True
        self._attributes[SpanAttributes.GENERATION.TIME_TO_FIRST_TOKEN_MS] = (time.time_ns() - self._started) / 1e6

    def end(self, result: object = None, error: BaseException | None = None) -> None:
        """Finish the span and hand it to its record."""
        if not self._open:
            return
        ended, record, span = time.time_ns(), self._record, self._span
        self._open = False
        if self._is_root and error is None:
            self._attributes[ROOT.OUTPUT] = ""  # An app that returns None has not given its last step's answer.
        self._guarded(self._read_result, result)
        if self._traced.compute:
            self._guarded(self._compute, result, error)
        if error is not None:
            self._attributes[CALL.ERROR] = message = values.error_text(error)
            span.set_status(trace.StatusCode.ERROR, message)
            if self._is_root:
                self._attributes[ROOT.ERROR] = message
                self._attributes["exception.stacktrace"] = "".join(traceback.format_exception(error))[-_MAX_TRACEBACK:]
        if self._is_root:
            self._attributes |= record.root_attributes
        elif self._traced.original is record.root_function:  # The main method, beneath a decorator of the user's.
            record.root_attributes |= {key: value for key, value in self._declared.items() if ".record_root." in key}
        set_by_hand = getattr(span, "attributes", None)
        attributes = {SpanAttributes.SPAN_TYPE: self._span_type().value} | self._attributes | self._declared
        span.set_attributes(_present(attributes) | dict(set_by_hand) if set_by_hand else _present(attributes))
        span.end(ended)
        record.add(placed(span, record, self._parent_id))  # type: ignore[arg-type]

    def _span_type(self) -> SpanType:
        if self._is_root:
            return SpanType.RECORD_ROOT
        declared = self._traced.span_type
        return SpanType.NESTED_RECORD_ROOT if declared is SpanType.RECORD_ROOT else declared

    def _read_arguments(self) -> None:
        """Copy the arguments now: the function may change them."""
        arguments = self._traced.arguments(self._args, self._kwargs)
        for key, source in self._traced.mapped.items():
            if source != "return":
                self._declared[key] = values.attribute(key, arguments.get(source))
        owners = [arguments.pop(name) for name in ("self", "cls") if name in arguments]
        for name, value in arguments.items():
            self._attributes[f"{CALL.KWARGS}.{name}"] = values.captured(name, value)
        if self._is_root:
            self._attributes[ROOT.INPUT] = self._record.input_of(arguments, self._args[len(owners) :], self._kwargs)

    def _read_result(self, result: object) -> None:
        if result is None:
            return
        if self._is_root:
            self._attributes[ROOT.OUTPUT] = values.output_text(result)
        self._attributes[CALL.RETURN] = values.captured("return", result)
        for key, source in self._traced.mapped.items():
            if source == "return":
                self._declared[key] = values.attribute(key, result)

    def _compute(self, result: object, error: BaseException | None) -> None:
        compute = self._traced.compute
        assert compute is not None
        try:
            computed = compute(
                result, error, *self._args, **self._traced.keywords_for_compute(self._args, self._kwargs)
            )
        except Exception:
            if error is None:  # After an error there is no result, which most such functions trip over.
                raise
        else:
            self._declared |= {key: values.attribute(key, value) for key, value in computed.items()}

    def _guarded(self, step: Callable[..., None], *args: Any) -> None:
        """Tracing never makes the app fail."""
        try:
            step(*args)
        except Exception:
            logger.exception("Some attributes of %s could not be recorded.", self._traced.function_name)


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}
