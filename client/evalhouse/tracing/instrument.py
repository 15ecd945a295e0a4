"""The `@instrument` decorator."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from evalhouse.tracing.calls import CallSpan
from evalhouse.tracing.open_record import current_position
from evalhouse.tracing.traced_function import AttributeSource, SpanType, TracedFunction
from evalhouse.tracing.wrapping import wrap_function
from evalhouse_core.errors import InvalidArgumentError, format_names

F = TypeVar("F", bound=Callable[..., Any])


@overload
def instrument(function: F, /) -> F: ...
@overload
def instrument(
    *, name: str | None = None, span_type: SpanType | str = ..., attributes: AttributeSource | None = None
) -> Callable[[F], F]: ...
def instrument(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    span_type: SpanType | str = SpanType.UNKNOWN,
    attributes: AttributeSource | None = None,
) -> Any:
    """Record a span for each call of a plain, async or generator function that is made inside a run.

    Outside a run the function is only called.

    Args:
        name: The span's name; by default the function's module and qualified name.
        span_type: A `SpanAttributes.SpanType`.
        attributes: A mapping from attribute names to argument names or `"return"`, or a function
            `(result, exception, *args, **kwargs)` that returns the attributes.
    """
    if span_type not in list(SpanType):
        raise InvalidArgumentError(f"{span_type!r} is not a span type. Use one of {format_names(map(str, SpanType))}.")

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        traced = TracedFunction(function, name, SpanType(span_type), attributes)
        wrapper = wrap_function(function, lambda args, kwargs: begin_call(traced, args, kwargs))
        vars(wrapper)["__evalhouse__"] = (wrapper, traced)
        return wrapper

    return decorate if function is None else decorate(function)


def begin_call(traced: TracedFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CallSpan | None:
    """Open the span of a call, if a record is being traced."""
    position = current_position.get()
    if position is None:
        return None
    record = position.record.choose_record(traced.original, args, traced.span_type is SpanType.RECORD_ROOT)
    return None if record is None else CallSpan(traced, record, position, args, kwargs)


def get_traced(function: object) -> TracedFunction | None:
    """How a function is instrumented, even beneath other decorators; None if it is not."""
    function = getattr(function, "__func__", function)
    return cast(TracedFunction | None, getattr(function, "__dict__", {}).get("__evalhouse__", (None, None))[1])


def strip_instrument(function: Any) -> tuple[Callable[..., Any], TracedFunction]:
    """Take `@instrument` off a function if it is the outermost decorator, for a caller that opens the span itself.

    Returns the function to call, which for a stripped method is unbound, and how to trace it.
    """
    wrapper, traced = getattr(function, "__dict__", {}).get("__evalhouse__", (None, None))
    if wrapper is getattr(function, "__func__", function):
        return function.__wrapped__, traced
    return function, TracedFunction(function)
