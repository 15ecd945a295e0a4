"""The span of one call of an instrumented function."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from opentelemetry import context, trace

from evalhouse.tracing import serialization as values
from evalhouse.tracing.open_record import Position, Record, current
from evalhouse.tracing.otel_capture import placed, tracer
from evalhouse.tracing.streams import Chunks
from evalhouse.tracing.traced_function import SpanType, Traced
from evalhouse_udfs.spans.attributes import SpanAttributes

logger = logging.getLogger("evalhouse")

ROOT, CALL = SpanAttributes.RECORD_ROOT, SpanAttributes.CALL
_MAX_TRACEBACK = 20_000


class _Handle(trace.NonRecordingSpan):
    """What `get_current_span()` gives in an instrumented function: it takes attributes, and is nobody's parent."""

    def is_recording(self) -> bool:
        return current.get() is not None

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        if (position := current.get()) and position.span:
            stored = {key: values.attribute(key, value) for key, value in attributes.items()}
            position.span.set_attributes(_present(stored))


_HANDLE = _Handle(trace.INVALID_SPAN_CONTEXT)


class Call:
    """An open span. The app's code runs inside `with call:`, which may be entered once for each step of a generator."""

    _open = False
    _so_far: tuple[Chunks, int] | None = None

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
        if self._so_far:
            self.abandoned()
        elif self._open:
            self.end(error=RuntimeError("The call returned a generator or a coroutine that was never run."))

    def __enter__(self) -> None:
        self._token = current.set(self._position)
        self._attached = None
        if trace.get_current_span() is trace.INVALID_SPAN:
            self._attached = context.attach(trace.set_span_in_context(_HANDLE))

    def __exit__(self, *_: object) -> None:
        # A generator may pause inside a span of the user's, which must stay current.
        if self._attached is not None and trace.get_current_span() is _HANDLE:
            context.detach(self._attached)
        with suppress(ValueError):  # The collector closes an abandoned coroutine in whatever context it finds.
            current.reset(self._token)

    @property
    def live_record(self) -> Record | None:
        """The record, if this call is its root and the app, not an evaluation, reads the result."""
        return self._record if self._is_root and self._record.is_live else None

    def streamed(self, chunks: Chunks) -> None:
        """Note what a generator has answered so far."""
        now = time.time_ns()
        if not self._so_far:
            self._attributes[SpanAttributes.GENERATION.IS_STREAMING] = True
            self._attributes[SpanAttributes.GENERATION.TIME_TO_FIRST_TOKEN_MS] = (now - self._started) / 1e6
        self._so_far = chunks, now

    def abandoned(self) -> None:
        """End a stream that its reader has left, at its last chunk: the collector may find it much later."""
        if self._open:
            chunks, ended = self._so_far or (Chunks(), time.time_ns())
            self._end(chunks, None, ended)

    def end(self, result: object = None, error: BaseException | None = None) -> None:
        """Finish the span and hand it to its record."""
        if self._open:
            self._end(result, error, time.time_ns())

    def _end(self, result: object, error: BaseException | None, ended: int) -> None:
        record, span = self._record, self._span
        self._open = False
        if self._is_root:
            self._guarded(record.root_ends, result, error)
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
