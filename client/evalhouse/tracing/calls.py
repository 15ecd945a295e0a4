"""The span of one call of an instrumented function."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from opentelemetry import context, trace

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.open_record import OpenRecord, TracePosition, current_position, make_id
from evalhouse.tracing.serialization import capture_value, describe_error, to_attribute, to_output_text
from evalhouse.tracing.streams import Chunks
from evalhouse.tracing.traced_function import SpanType, TracedFunction
from evalhouse_udfs.spans.attribute_values import drop_none
from evalhouse_udfs.spans.attributes import SpanAttributes

logger = logging.getLogger("evalhouse")

ROOT, CALL = SpanAttributes.RECORD_ROOT, SpanAttributes.CALL
_MAX_TRACEBACK = 20_000


class _AttributeSink(trace.NonRecordingSpan):
    """What `get_current_span()` returns in an instrumented function.

    Attributes set on it go to the function's span. Its context is invalid, so it is never the parent of a user's span.
    """

    def is_recording(self) -> bool:
        return current_position.get() is not None

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        if position := current_position.get():
            masker = position.record.masker
            position.attributes |= drop_none({key: to_attribute(key, it, masker) for key, it in attributes.items()})


_SINK = _AttributeSink(trace.INVALID_SPAN_CONTEXT)


class CallSpan:
    """An open span. The app's code runs inside `with call:`, which may be entered once for each step of a generator."""

    _open = False
    _streamed: tuple[Chunks, int] | None = None  # A generator's chunks so far, and the time of the last.

    def __init__(
        self,
        traced: TracedFunction,
        record: OpenRecord,
        parent: TracePosition,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._traced, self._record, self._args, self._kwargs = traced, record, args, kwargs
        self._masker = record.masker
        self._is_root = record.root_id is None
        self._parent_id = None if self._is_root else parent.span_id
        self._attributes: dict[str, Any] = {CALL.FUNCTION: traced.function_name}
        self._declared: dict[str, Any] = {}  # From the user's `attributes`, which override the defaults above.
        self._run_safely(self._read_arguments)
        self._started = time.time_ns()
        self._span_id = make_id(8)
        self._position = TracePosition(record, self._span_id)
        if self._is_root:
            record.root_id, record.root_function = self._span_id, traced.original
        self._open = True

    def __del__(self) -> None:
        if self._streamed:
            self.end_abandoned()
        elif self._open:
            self.end(error=RuntimeError("The call returned a generator or a coroutine that was never run."))

    def __enter__(self) -> None:
        self._token = current_position.set(self._position)
        self._attached = None
        if trace.get_current_span() is trace.INVALID_SPAN:
            self._attached = context.attach(trace.set_span_in_context(_SINK))

    def __exit__(self, *_: object) -> None:
        # A generator may pause inside a span of the user's, which must stay current.
        if self._attached is not None and trace.get_current_span() is _SINK:
            context.detach(self._attached)
        with suppress(ValueError):  # Garbage collection may close an abandoned coroutine in another context.
            current_position.reset(self._token)

    @property
    def live_record(self) -> OpenRecord | None:
        """The record, if this call is the root of one in a live run. There the app reads streams, not Evalhouse."""
        return self._record if self._is_root and self._record.is_live else None

    def note_chunk(self, chunks: Chunks) -> None:
        """Note that a generator has yielded another chunk."""
        now = time.time_ns()
        if not self._streamed:
            self._attributes[SpanAttributes.GENERATION.IS_STREAMING] = True
            self._attributes[SpanAttributes.GENERATION.TIME_TO_FIRST_TOKEN_MS] = (now - self._started) / 1e6
        self._streamed = chunks, now

    def end_abandoned(self) -> None:
        """End a stream that was not read to its end. Its end time is its last chunk's, not the garbage collector's."""
        if self._open:
            chunks, ended = self._streamed or (Chunks(), time.time_ns())
            self._end(chunks, None, ended)

    def end(self, result: object = None, error: BaseException | None = None) -> None:
        """Finish the span and hand it to its record."""
        if self._open:
            self._end(result, error, time.time_ns())

    def _end(self, result: object, error: BaseException | None, ended: int) -> None:
        record, message = self._record, None if error is None else self._masker.mask_error(describe_error(error))
        self._open = False
        if self._is_root:
            self._run_safely(record.on_root_end, result, error)
        if self._is_root and error is None:
            self._attributes[ROOT.OUTPUT] = ""  # Otherwise a None result would be filled from a child span.
        self._run_safely(self._read_result, result)
        if self._traced.compute:
            self._run_safely(self._compute_attributes, result, error)
        if error is not None:
            self._attributes[CALL.ERROR] = message
            if self._is_root:
                self._attributes[ROOT.ERROR] = message
                stack = self._masker.mask_error("".join(traceback.format_exception(error)))
                self._attributes["exception.stacktrace"] = stack[-_MAX_TRACEBACK:]
        if self._is_root:
            self._attributes |= record.root_attributes
        elif self._traced.original is record.root_function:  # The main method, beneath a decorator of the user's.
            record.root_attributes |= {key: value for key, value in self._declared.items() if ".record_root." in key}
        attributes = {SpanAttributes.SPAN_TYPE: self._choose_span_type().value} | self._attributes | self._declared
        attributes = drop_none(attributes) | self._position.attributes | {SpanAttributes.RECORD_ID: record.record_id}
        ids, status = (record.trace_id, self._span_id, self._parent_id), "UNSET" if error is None else "ERROR"
        record.add(
            FinishedSpan(*ids, self._traced.name, self._started, ended, attributes, status, message, scope="evalhouse")
        )

    def _choose_span_type(self) -> SpanType:
        if self._is_root:
            return SpanType.RECORD_ROOT
        declared = self._traced.span_type
        return SpanType.NESTED_RECORD_ROOT if declared is SpanType.RECORD_ROOT else declared

    def _read_arguments(self) -> None:
        """Copy the arguments now: the function may change them."""
        arguments = self._traced.bind_arguments(self._args, self._kwargs)
        for key, source in self._traced.mapped.items():
            if source != "return":
                self._declared[key] = to_attribute(key, arguments.get(source), self._masker)
        owners = [arguments.pop(name) for name in ("self", "cls") if name in arguments]
        for name, value in arguments.items():
            self._attributes[f"{CALL.KWARGS}.{name}"] = capture_value(name, value, self._masker)
        if self._is_root:
            self._attributes[ROOT.INPUT] = self._record.read_input(arguments, self._args[len(owners) :], self._kwargs)

    def _read_result(self, result: object) -> None:
        if result is None:
            return
        if self._is_root:
            self._attributes[ROOT.OUTPUT] = to_output_text(result)
        self._attributes[CALL.RETURN] = capture_value("return", result, self._masker)
        for key, source in self._traced.mapped.items():
            if source == "return":
                self._declared[key] = to_attribute(key, result, self._masker)

    def _compute_attributes(self, result: object, error: BaseException | None) -> None:
        compute = self._traced.compute
        assert compute is not None
        keywords = self._traced.bind_compute_keywords(self._args, self._kwargs)
        try:
            computed = compute(result, error, *self._args, **keywords)
        except Exception:
            if error is None:  # After an error the result is None, which most such functions do not expect.
                raise
        else:
            self._declared |= {key: to_attribute(key, value, self._masker) for key, value in computed.items()}

    def _run_safely(self, step: Callable[..., None], *args: Any) -> None:
        """Log an exception instead of raising it: tracing must never make the app fail."""
        try:
            step(*args)
        except Exception:
            logger.exception("Some attributes of %s could not be recorded.", self._traced.function_name)
