"""Live runs: `@trace_with_run` records the requests that an app serves."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from evalhouse.app import App
from evalhouse.tracing.calls import CallSpan
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.instrument import begin_call, get_traced, strip_instrument
from evalhouse.tracing.main_method import find_main_method
from evalhouse.tracing.open_record import End, InputSelector, OpenRecord, Send, TracePosition, current_position
from evalhouse.tracing.otel_capture import watch_global_provider
from evalhouse.tracing.sender import get_sender
from evalhouse.tracing.spool import LiveRunTarget
from evalhouse.tracing.streams import is_unfinished, unwrap_answer
from evalhouse.tracing.threads import follow_threads
from evalhouse.tracing.traced_function import get_original
from evalhouse.tracing.watching import watch_method
from evalhouse.tracing.wrapping import wrap_function
from evalhouse_core.run_config import RunConfig
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.conventions import BETWEEN_RECORDS

F = TypeVar("F", bound=Callable[..., Any])


def trace_with_run(
    app: App | None,
    run_name: str,
    description: str | None = None,
    label: str | None = None,
    input_selector: InputSelector | None = None,
) -> Callable[[F], F]:
    """Record the requests that a function serves in a run, which is made when the first ones are sent.

    Each call of the app's main method inside the function is a record. If there is none, the function's own call is.
    Spans are sent in the background, before this connection reads anything, and at exit.

    Args:
        app: The app; with None, nothing is traced.
        input_selector: A function `(args, kwargs)` that picks the input from the arguments of the record's call:
            the main method's, if that was called. The default is the first argument.
    """
    if app is None:
        return lambda function: function
    # Validate the names now: later, in the background, an error would reach nobody.
    RunConfig(run_name=run_name, dataset_name="live", dataset_spec={}, description=description, label=label)
    destination = LiveRunTarget(app.app_name, app.app_version, run_name, description, label)
    send = functools.partial(get_sender(app.house.live_delivery).put, destination)
    main = find_main_method(app.app, app.main_method)
    if inspect.ismethod(main):
        watch_method(main)
    follow_threads()

    def decorate(function: F) -> F:
        handler, traced = strip_instrument(function)
        if not (main is None or inspect.ismethod(main) or get_traced(main) or get_original(main) is traced.original):
            warnings.warn(
                f"Calls of the main method {main!r} cannot be seen, so each call of {traced.name} will be the record, "
                "with its own arguments and result. Put @evalhouse.instrument on the main method.",
                stacklevel=2,
            )

        def begin_request(args: tuple[Any, ...], kwargs: dict[str, Any]) -> CallSpan | None:
            position = current_position.get()
            if position and not position.record.closed and not isinstance(position.record, _LiveRequest):
                return begin_call(traced, args, kwargs)  # Inside another record, such as an evaluation's.
            watch_global_provider()
            request = _LiveRequest(send, main, input_selector)
            return CallSpan(traced, request, TracePosition(request), args, kwargs)

        return cast(F, wrap_function(handler, begin_request))

    return decorate


class _LiveRequest(OpenRecord):
    """A call of the decorated function. It is a record unless the app's main method is called inside it."""

    is_live = True

    def __init__(self, send: Send, main: Callable[..., Any] | None, input_selector: InputSelector | None) -> None:
        super().__init__(self._finish, input_selector=input_selector)
        self._deliver = send
        self._main = get_original(main) if main else None
        self._owner = getattr(main, "__self__", None)
        self._first_record: OpenRecord | None = None
        self._has_several = False
        self.unfinished: list[tuple[End, object]] = []

    def get_stored_id(self) -> str | None:
        return None if self._has_several else (self._first_record or self).record_id

    def is_main(self, function: object, args: tuple[Any, ...]) -> bool:
        return function is self._main and (self._owner is None or any(first is self._owner for first in args[:1]))

    def choose_record(self, function: object, args: tuple[Any, ...], declares_root: bool) -> OpenRecord | None:
        if not (declares_root or self.is_main(function, args)):
            return super().choose_record(function, args, declares_root)
        record = _MainCall(self._deliver, self)
        self._has_several = self._first_record is not None
        self._first_record = self._first_record or record
        return record

    def on_root_end(self, result: object, error: BaseException | None) -> None:
        """End the main method's calls that returned an unread stream.

        The stream object may hold its text by now. If not, and it is the only call, the request's result is its answer.
        """
        while self.unfinished:
            end, held = self.unfinished.pop()
            if isinstance(text := unwrap_answer(held), str) and text:
                end(text, None)
            elif self._has_several and error is None:
                end(None, TypeError(f"The answer in a {type(held).__name__} cannot be read. Yield or return its text."))
            else:
                end(result, error)

    def _finish(self, spans: list[FinishedSpan]) -> None:
        """Send the request as a record, or, if the main method was called, hand its other spans to the first call."""
        if self._first_record is None:
            self._deliver(spans)
            return
        for span in spans:
            if span.span_id != self.root_id:  # It is sent with the first record, which makes the run.
                self._first_record.add(
                    _mark_between_records(span) if self._has_several else self._move_into(span, self._first_record)
                )

    def _move_into(self, span: FinishedSpan, record: OpenRecord) -> FinishedSpan:
        """A step before or after the main method, such as a guardrail, belongs to that method's record."""
        return span._replace(
            trace_id=record.trace_id,
            parent_span_id=record.root_id if span.parent_span_id == self.root_id else span.parent_span_id,
            attributes={**span.attributes, SpanAttributes.RECORD_ID: record.record_id},
        )


class _MainCall(OpenRecord):
    """A call of the main method. If it returns an unread stream, it stays open until the request ends."""

    is_live = True

    def __init__(self, send: Send, request: _LiveRequest) -> None:
        super().__init__(send, input_selector=request.input_selector)
        self._request = request
        self.masker = request.masker

    def defer_end(self, end: End, result: object) -> bool:
        if waits := is_unfinished(result) and not self._request.closed:
            self._request.unfinished.append((end, result))
        return waits


def _mark_between_records(span: FinishedSpan) -> FinishedSpan:
    """Keep a span out of every record: with several calls of the main method, its owner is unknown."""
    return span._replace(attributes={**span.attributes, SpanAttributes.RECORD_ID: span.span_id, BETWEEN_RECORDS: True})
