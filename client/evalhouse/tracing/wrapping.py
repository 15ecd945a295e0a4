"""Run a plain, async or generator function inside a span that stays open until its result is complete."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import nullcontext
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from evalhouse.tracing.calls import CallSpan
from evalhouse.tracing.streams import Chunks

Begin = Callable[[tuple[Any, ...], dict[str, Any]], CallSpan | None]

_BODY_ATTRIBUTES = ("body_iterator", "response", "_iterator", "response_gen")  # Starlette, Flask, Django, LlamaIndex


def wrap_function(function: Callable[..., Any], begin: Begin, eager: bool = False) -> Callable[..., Any]:
    """A wrapper of the same kind as `function`, since frameworks inspect a function to decide how to call it.

    With `eager`, a generator's wrapper is a plain function, which opens the span at the call, not at the first chunk.
    """

    def plain(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        return function(*args, **kwargs) if call is None else run_in_span(call, function, args, kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from plain(*args, **kwargs))

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function) and not eager:
        wrapper = generator
    elif inspect.isasyncgenfunction(function) and not eager:
        wrapper = _make_async_relay(lambda *args, **kwargs: (None, plain(*args, **kwargs)))
    return functools.wraps(function)(wrapper)


def run_in_span(call: CallSpan, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the function inside the span. A coroutine or generator that it returns keeps the span open."""
    try:
        with call:
            result = function(*args, **kwargs)
    except BaseException as error:
        call.end(error=error)
        raise
    return _follow_result(call, result)


def _follow_result(call: CallSpan, result: Any) -> Any:
    """End the span now, or return a stand-in for the result that ends it once the result has been read."""
    if inspect.iscoroutine(result):
        return _await_in_span(call, result)
    if inspect.isgenerator(result):
        return _relay(call, result)
    if inspect.isasyncgen(result):
        return _make_async_relay(lambda: (call, result))()
    if isinstance(result, map | filter):
        return _relay(call, (item for item in result))
    live = call.live_record
    if live and (name := _find_streamed_body(result)):
        setattr(result, name, _follow_result(call, getattr(result, name)))
    elif not (live and live.defer_end(call.end, result)):
        call.end(result)
    return result


def _find_streamed_body(response: object) -> str | None:
    """The attribute in which a streaming response holds its generator, if it has one."""
    held = getattr(response, "__dict__", {})
    return next(
        (name for name in _BODY_ATTRIBUTES if isinstance(held.get(name), GeneratorType | AsyncGeneratorType)), None
    )


async def _await_in_span(call: CallSpan, pending: Awaitable[Any]) -> Any:
    try:
        with call:
            result = await pending
    except BaseException as error:
        call.end(error=error)
        raise
    return _follow_result(call, result)


class _ChunkCollector:
    """Collects a generator's chunks, and ends its span however it stops. Being closed early is not an error."""

    def __init__(self, call: CallSpan | None) -> None:
        self._call = call
        self._chunks = Chunks()

    def keep(self, chunk: Any) -> Any:
        if self._call:
            self._chunks.append(chunk)
            self._call.note_chunk(self._chunks)
        return chunk

    def __enter__(self) -> "_ChunkCollector":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._call and isinstance(error, GeneratorExit):
            self._call.end_abandoned()
        elif self._call:
            self._call.end(None if error and not self._chunks else self._chunks, error)


def _relay(call: CallSpan, inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Pass chunks, sent values and exceptions through. Between chunks the reader is outside the span."""
    step: Callable[[Any], Any] = inner.send
    argument: Any = None
    with _ChunkCollector(call) as stream:
        while True:
            try:
                with call:
                    chunk = step(argument)
            except StopIteration as stop:
                return stop.value
            try:
                step, argument = inner.send, (yield stream.keep(chunk))
            except BaseException as error:
                step, argument = inner.throw, error


def _make_async_relay(
    start: Callable[..., tuple[CallSpan | None, AsyncGenerator[Any, Any]]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """Make the async counterpart of `_relay`. `start` gives the span, if any, and the generator to relay.

    Async generators have no `yield from`, so this also serves to wrap one that is not being traced.
    """

    async def relay(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call, inner = start(*args, **kwargs)
        step: Callable[[Any], Awaitable[Any]] = inner.asend
        argument: Any = None
        with _ChunkCollector(call) as stream:
            while True:
                try:
                    with call or nullcontext():
                        chunk = await step(argument)
                except StopAsyncIteration:
                    return
                try:
                    step, argument = inner.asend, (yield stream.keep(chunk))
                except BaseException as error:
                    step, argument = inner.athrow, error

    return relay
