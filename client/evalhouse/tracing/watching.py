"""Makes a live run see the calls of a main method, even one that is not instrumented."""

import functools
import inspect
from contextlib import suppress
from types import MethodType
from typing import Any

from evalhouse.tracing.calls import Call
from evalhouse.tracing.instrument import begin, traced_of
from evalhouse.tracing.open_record import current
from evalhouse.tracing.traced_function import Traced
from evalhouse.tracing.wrapping import run, wrapped


def watch_method(main: MethodType) -> None:
    """Wrap the method. Outside a live request nothing changes.

    The class is changed, not the object, which must stay fit to copy and pickle.
    """
    kind = type(main.__self__)
    method = inspect.getattr_static(kind, main.__name__, None)
    if not inspect.isfunction(method) or vars(method).get("__evalhouse_watched__") is method:
        return
    traced = traced_of(method, outermost=True)
    bare = method.__wrapped__ if traced else method  # type: ignore[attr-defined]
    known = traced or Traced(method)

    def begin_main(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        position = current.get()
        if traced or (position and position.record.is_main(known.original, args)):
            return begin(known, args, kwargs)
        return None

    @functools.wraps(bare)
    def stream(*args: Any, **kwargs: Any) -> Any:
        # A web framework reads a stream after the request's function has returned, so the record opens at the call.
        call = begin_main(args, kwargs)
        return bare(*args, **kwargs) if call is None else run(call, bare, args, kwargs)

    streams = inspect.isgeneratorfunction(bare) or inspect.isasyncgenfunction(bare)
    watcher = stream if streams else wrapped(bare, begin_main)
    vars(watcher)["__evalhouse_watched__"] = watcher
    if traced:
        vars(watcher)["__evalhouse__"] = (watcher, traced)
    with suppress(TypeError):  # An extension type cannot be changed; the request itself is then the record.
        setattr(kind, main.__name__, watcher)
