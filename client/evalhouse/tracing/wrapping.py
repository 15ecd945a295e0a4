"""Runs a function of any kind inside a span that lasts until its result is whole."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import nullcontext
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from evalhouse.tracing.calls import Call
from evalhouse.tracing.streams import Chunks

Begin = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]

_BODIES = ("body_iterator", "response", "_iterator", "response_gen")  # Starlette, Flask, Django, LlamaIndex


def wrapped(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    """A wrapper of the same kind as `function`, since frameworks inspect a function to decide how to call it."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        return function(*args, **kwargs) if call is None else run(call, function, args, kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from plain(*args, **kwargs))

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = _async_relay(lambda *args, **kwargs: (None, plain(*args, **kwargs)))
    return functools.wraps(function)(wrapper)


def run(call: Call, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the function inside the span. A coroutine or generator that it returns keeps the span open."""
    try:
        with call:
            result = function(*args, **kwargs)
    except BaseException as error:
        call.end(error=error)
        raise
    return _followed(call, result)


def _followed(call: Call, result: Any) -> Any:
    if inspect.iscoroutine(result):
        return _awaited(call, result)
    if inspect.isgenerator(result):
        return _relay(call, result)
    if inspect.isasyncgen(result):
        return _async_relay(lambda: (call, result))()
    if isinstance(result, map | filter):
        return _relay(call, (item for item in result))
    live = call.live_record
    if live and (name := _streamed_body(result)):
        setattr(result, name, _followed(call, getattr(result, name)))
    elif not (live and live.ends_later(call.end, result)):
        call.end(result)
    return result


def _streamed_body(response: object) -> str | None:
    """Where a response holds a generator, which is read once the function has returned."""
    held = getattr(response, "__dict__", {})
    return next((name for name in _BODIES if isinstance(held.get(name), GeneratorType | AsyncGeneratorType)), None)


async def _awaited(call: Call, pending: Awaitable[Any]) -> Any:
    try:
        with call:
            result = await pending
    except BaseException as error:
        call.end(error=error)
        raise
    return _followed(call, result)


class _Stream:
    """Gathers a generator's chunks, and ends its span however it stops. A reader who leaves early is no error."""

    def __init__(self, call: Call | None) -> None:
        self._call = call
        self._chunks = Chunks()

    def keep(self, chunk: Any) -> Any:
        if self._call:
            self._chunks.append(chunk)
            self._call.streamed(self._chunks)
        return chunk

    def __enter__(self) -> "_Stream":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._call and isinstance(error, GeneratorExit):
            self._call.abandoned()
        elif self._call:
            self._call.end(None if error and not self._chunks else self._chunks, error)


def _relay(call: Call, inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Pass chunks, sent values and exceptions through. Between chunks the reader is outside the span."""
    step: Callable[[Any], Any] = inner.send
    argument: Any = None
    with _Stream(call) as stream:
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


def _async_relay(
    start: Callable[..., tuple[Call | None, AsyncGenerator[Any, Any]]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """`_relay` for async generators, as a function that makes one: they have no `yield from` to be wrapped with."""

    async def relay(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call, inner = start(*args, **kwargs)
        step: Callable[[Any], Awaitable[Any]] = inner.asend
        argument: Any = None
        with _Stream(call) as stream:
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
