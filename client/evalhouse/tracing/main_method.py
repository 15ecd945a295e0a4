"""Find the method that answers an app's requests."""

import inspect
from collections.abc import Callable
from typing import Any

from evalhouse.tracing.instrument import get_traced
from evalhouse.tracing.traced_function import SpanType, get_signature
from evalhouse_core.errors import InvalidArgumentError, format_names


def find_main_method(app: object, given: Callable[..., Any] | None) -> Callable[..., Any] | None:
    """The method that was named, or else the app's `RECORD_ROOT` method, its `invoke`, or the app if it is callable."""
    if given is not None:
        return given
    if inspect.isroutine(app):
        return app
    roots = [name for name, member in inspect.getmembers_static(type(app)) if _is_root(member)]
    if len(roots) > 1:
        raise InvalidArgumentError(
            f"The methods {format_names(roots)} of {type(app).__name__} are all instrumented as RECORD_ROOT. "
            "Name one as the App's main_method."
        )
    found = (getattr(app, name, None) for name in (*roots, "invoke", "__call__"))
    return next((method for method in found if callable(method)), None)


def list_main_parameters(app: object, given: Callable[..., Any] | None) -> list[str] | None:
    """The names of the main method's parameters, to which a dataset's fields are matched; None if there is none."""
    main = find_main_method(app, given)
    return None if main is None else list(get_signature(main).parameters)


def _is_root(member: object) -> bool:
    traced = get_traced(member)
    return traced is not None and traced.span_type is SpanType.RECORD_ROOT
