"""The `@instrument` decorator."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from evalhouse.tracing.calls import Call
from evalhouse.tracing.open_record import current
from evalhouse.tracing.traced_function import AttributeSource, SpanType, Traced
from evalhouse.tracing.wrapping import wrapped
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
        traced = Traced(function, name, SpanType(span_type), attributes)
        wrapper = wrapped(function, lambda args, kwargs: begin(traced, args, kwargs))
        vars(wrapper)["__evalhouse__"] = (wrapper, traced)
        return wrapper

    return decorate if function is None else decorate(function)


def begin(traced: Traced, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """Open the span of a call, if a record is being traced."""
    position = current.get()
    if position is None:
        return None
    record = position.record.record_for(traced.original, args, traced.span_type is SpanType.RECORD_ROOT)
    return None if record is None else Call(traced, record, position, args, kwargs)


def traced_of(function: object, *, outermost: bool = False) -> Traced | None:
    """How a function is instrumented, if it is. With `outermost`, no other decorator may be around ours."""
    function = getattr(function, "__func__", function)
    wrapper, traced = getattr(function, "__dict__", {}).get("__evalhouse__", (None, None))
    return cast(Traced | None, traced) if wrapper is function or not outermost else None
