"""Let a live run see the calls of a main method, even one that is not instrumented."""

import inspect
from contextlib import suppress
from types import MethodType
from typing import Any

from evalhouse.tracing.calls import CallSpan
from evalhouse.tracing.instrument import begin_call, strip_instrument
from evalhouse.tracing.open_record import current_position
from evalhouse.tracing.wrapping import wrap_function


def watch_method(main: MethodType) -> None:
    """Wrap the method so that each call inside a live request is a record. Other calls are unchanged.

    The class is patched, not the object, so that the object can still be copied and pickled.
    """
    kind = type(main.__self__)
    method = inspect.getattr_static(kind, main.__name__, None)
    if not inspect.isfunction(method) or vars(method).get("__evalhouse_watched__") is method:
        return
    bare, traced = strip_instrument(method)
    is_instrumented = bare is not method

    def begin_main(args: tuple[Any, ...], kwargs: dict[str, Any]) -> CallSpan | None:
        position = current_position.get()
        if is_instrumented or (position and position.record.is_main(traced.original, args)):
            return begin_call(traced, args, kwargs)
        return None

    # A web framework reads a stream after the request's function has returned, so the record must open at the call.
    watcher = wrap_function(bare, begin_main, eager=True)
    vars(watcher)["__evalhouse_watched__"] = watcher
    if is_instrumented:
        vars(watcher)["__evalhouse__"] = (watcher, traced)
    with suppress(TypeError):  # An extension type cannot be changed; the request itself is then the record.
        setattr(kind, main.__name__, watcher)
