"""The record that is being traced, and the context variable that says where in it the running code is."""

import os
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.masking import SecretMasker
from evalhouse.tracing.serialization import find_input_argument, to_input_text

Send = Callable[[list[FinishedSpan]], None]
End = Callable[[object, BaseException | None], None]
InputSelector = Callable[[tuple[Any, ...], dict[str, Any]], object]


def make_id(size: int = 16) -> str:
    """Random hex digits that stay unique when the app seeds `random`."""
    return os.urandom(size).hex()


class OpenRecord:
    """Collects one request's spans, and sends them together when the root span ends. Live runs subclass it."""

    is_live = False

    def __init__(self, send: Send, record_id: str | None = None, input_selector: InputSelector | None = None) -> None:
        self.send = send
        self.record_id = record_id or make_id()
        self.input_selector = input_selector
        self.trace_id = make_id()
        self.root_id: str | None = None
        self.root_function: object = None
        self.root_attributes: dict[str, Any] = {}
        self.closed = False
        self.masker = SecretMasker()
        self._spans: list[FinishedSpan] = []
        self._lock = threading.RLock()  # Garbage collection may end an abandoned generator's span inside `add`.

    def get_stored_id(self) -> str | None:
        """The id of the record that these spans will be stored in, if there is just one."""
        return self.record_id

    def add(self, span: FinishedSpan) -> None:
        """Take a finished span. The root closes the record, and a span that ends later is sent on its own."""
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

    def choose_record(self, function: object, args: tuple[Any, ...], declares_root: bool) -> "OpenRecord | None":
        """The record for a call that starts inside this one; None once this one is closed."""
        return None if self.closed else self

    def defer_end(self, end: End, result: object) -> bool:
        """Return True to keep the root span open after it returned `result`, and call `end` later."""
        return False

    def on_root_end(self, result: object, error: BaseException | None) -> None:
        """Called with the root's outcome, before the root is added."""

    def read_input(self, arguments: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        """The record's input, from the arguments of its root call."""
        if self.input_selector:
            return to_input_text(self.input_selector(args, kwargs))
        return find_input_argument(arguments, self.masker)


@dataclass(slots=True, eq=False)
class TracePosition:
    """A record and its current span, the parent of new spans. With no span yet, the next one is the root."""

    record: OpenRecord
    span_id: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)  # What the app set through `get_current_span()`.


current_position: ContextVar[TracePosition | None] = ContextVar("evalhouse_position", default=None)
