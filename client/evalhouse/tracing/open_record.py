"""A record while it is being traced, and the place in one at which code is running."""

import os
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace

from evalhouse.tracing import serialization as values
from evalhouse.tracing.finished_span import FinishedSpan

Send = Callable[[list[FinishedSpan]], None]
End = Callable[[object, BaseException | None], None]
InputSelector = Callable[[tuple[Any, ...], dict[str, Any]], object]


def new_id(size: int = 16) -> str:
    """Random hex digits that stay unique when the app seeds `random`."""
    return os.urandom(size).hex()


class Record:
    """Holds the spans of one request until its root ends, so that they are sent, and stored, together."""

    is_live = False

    def __init__(self, send: Send, record_id: str | None = None, input_selector: InputSelector | None = None) -> None:
        self.send = send
        self.record_id = record_id or new_id()
        self.input_selector = input_selector
        self.trace_id = new_id()
        self.root_id: str | None = None
        self.root_function: object = None
        self.root_attributes: dict[str, Any] = {}
        self.closed = False
        self._spans: list[FinishedSpan] = []
        self._lock = threading.RLock()  # The collector may finish an abandoned generator's span inside `add`.

    def add(self, span: FinishedSpan) -> None:
        """Take a finished span. The root closes the record; a span that outlives it goes alone."""
        with self._lock:
            self._spans.append(span)
            self.closed = self.closed or span.span_id == self.root_id
            if not self.closed:
                return
            spans, self._spans = self._spans, []
        self.send(spans)

    def is_main(self, function: object, args: tuple[Any, ...]) -> bool:
        """Whether this is a live run's main method, called on its app's own object."""
        return False

    def record_for(self, function: object, args: tuple[Any, ...], declares_root: bool) -> "Record | None":
        """The record of a call that starts here. Work that starts after the answer is no part of the answer."""
        return None if self.closed else self

    def ends_later(self, end: End, result: object) -> bool:
        """Whether the record takes it on itself to `end` its root, whose result is not the answer yet."""
        return False

    def root_ends(self, result: object, error: BaseException | None) -> None:
        """Called with the root's outcome, before the root is added."""

    def input_of(self, arguments: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        """The record's input, from the arguments of its root call."""
        if self.input_selector:
            return values.input_text(self.input_selector(args, kwargs))
        return values.first_input(arguments)


@dataclass(slots=True, eq=False)
class Position:
    """A record, and the span beneath which new ones go; with no span, the next one is the root."""

    record: Record
    span: trace.Span | None = None
    span_id: str | None = None


current: ContextVar[Position | None] = ContextVar("evalhouse_position", default=None)
