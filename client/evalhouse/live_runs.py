"""Live runs: `@trace_with_run` records the requests that an app serves."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from evalhouse.app import App
from evalhouse.tracing.calls import Call
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.instrument import begin, traced_of
from evalhouse.tracing.main_method import find_main_method
from evalhouse.tracing.open_record import End, InputSelector, Position, Record, Send, current
from evalhouse.tracing.otel_capture import watch_global_provider
from evalhouse.tracing.sender import sender_for
from evalhouse.tracing.spool import Destination
from evalhouse.tracing.streams import answer_in, is_unfinished
from evalhouse.tracing.threads import follow_threads
from evalhouse.tracing.traced_function import Traced, original_of
from evalhouse.tracing.watching import watch_method
from evalhouse.tracing.wrapping import wrapped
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
    # A bad name is refused here, since the sender has no caller to refuse it to.
    RunConfig(run_name=run_name, dataset_name="live", dataset_spec={}, description=description, label=label)
    destination = Destination(app.app_name, app.app_version, run_name, description, label)
    send = functools.partial(sender_for(app.house).put, destination)
    main = find_main_method(app.app, app.main_method)
    if inspect.ismethod(main):
        watch_method(main)
    follow_threads()

    def decorate(function: F) -> F:
        traced = traced_of(function, outermost=True)
        handler = function.__wrapped__ if traced else function  # type: ignore[attr-defined]
        known = traced or Traced(function)
        if not (main is None or inspect.ismethod(main) or traced_of(main) or original_of(main) is known.original):
            warnings.warn(
                f"Calls of the main method {main!r} cannot be seen, so each call of {known.name} will be the record, "
                "with its own arguments and result. Put @evalhouse.instrument on the main method.",
                stacklevel=2,
            )

        def begin_request(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
            position = current.get()
            if position and not position.record.closed and not isinstance(position.record, _Request):
                return begin(known, args, kwargs)  # Part of another record, such as an evaluation's: not live traffic.
            watch_global_provider()
            request = _Request(send, main, input_selector)
            return Call(known, request, Position(request), args, kwargs)

        return cast(F, wrapped(handler, begin_request))

    return decorate


class _Request(Record):
    """A call of the decorated function. It is a record unless the app's main method is called inside it."""

    is_live = True

    def __init__(self, send: Send, main: Callable[..., Any] | None, input_selector: InputSelector | None) -> None:
        super().__init__(self._finish, input_selector=input_selector)
        self._deliver = send
        self._main = original_of(main) if main else None
        self._owner = getattr(main, "__self__", None)
        self._first: Record | None = None
        self._several = False
        self.unfinished: list[tuple[End, object]] = []

    def is_main(self, function: object, args: tuple[Any, ...]) -> bool:
        return function is self._main and (self._owner is None or any(first is self._owner for first in args[:1]))

    def record_for(self, function: object, args: tuple[Any, ...], declares_root: bool) -> Record | None:
        if not (declares_root or self.is_main(function, args)):
            return super().record_for(function, args, declares_root)
        record = _MainCall(self._deliver, self)
        self._several = self._first is not None
        self._first = self._first or record
        return record

    def root_ends(self, result: object, error: BaseException | None) -> None:
        """A stream object may have its text by now. Failing that, a lone call's answer is the function's own."""
        while self.unfinished:
            end, held = self.unfinished.pop()
            if isinstance(text := answer_in(held), str) and text:
                end(text, None)
            elif self._several and error is None:
                end(None, TypeError(f"The answer in a {type(held).__name__} cannot be read. Yield or return its text."))
            else:
                end(result, error)

    def _finish(self, spans: list[FinishedSpan]) -> None:
        if self._first is None:
            self._deliver(spans)
            return
        for span in spans:
            if span.span_id != self.root_id:  # It is sent with the first record, which makes the run.
                self._first.add(_set_apart(span) if self._several else self._moved(span, self._first))

    def _moved(self, span: FinishedSpan, record: Record) -> FinishedSpan:
        """A step before or after the main method, such as a guardrail, belongs to that method's record."""
        return span._replace(
            trace_id=record.trace_id,
            parent_span_id=record.root_id if span.parent_span_id == self.root_id else span.parent_span_id,
            attributes={**span.attributes, SpanAttributes.RECORD_ID: record.record_id},
        )


class _MainCall(Record):
    """A call of the main method. If its answer is still to come, it lasts as long as the request."""

    is_live = True

    def __init__(self, send: Send, request: _Request) -> None:
        super().__init__(send, input_selector=request.input_selector)
        self._request = request

    def ends_later(self, end: End, result: object) -> bool:
        if waits := is_unfinished(result) and not self._request.closed:
            self._request.unfinished.append((end, result))
        return waits


def _set_apart(span: FinishedSpan) -> FinishedSpan:
    """Nothing says whose a step between several calls of the main method is, so it changes none of their records."""
    return span._replace(attributes={**span.attributes, SpanAttributes.RECORD_ID: span.span_id, BETWEEN_RECORDS: True})
