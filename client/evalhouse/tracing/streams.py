"""Streamed results: how to read them to the end, and the answer that their chunks add up to."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping
from typing import Any

from evalhouse_udfs.spans.attribute_values import get_fields
from evalhouse_udfs.spans.unwrapping import find_answer

_CHAT_STREAMS = ("chat_stream", "achat_stream")  # of LlamaIndex's chat engines


class Chunks(list[Any]):
    """What a generator has yielded."""


def is_unfinished(result: object) -> bool:
    """True for an iterator, an awaitable or a chat stream, whose answer has yet to be produced."""
    held = getattr(result, "__dict__", {})
    return isinstance(result, Iterator | AsyncIterator | Awaitable) or any(map(held.get, _CHAT_STREAMS))


def open_stream(result: Any) -> Any:
    """A generator over a result's stream, or the result itself if it has none. Reading it consumes the stream."""
    held = getattr(result, "__dict__", {})
    if held.get("achat_stream"):
        return result.async_response_gen()
    stream = result.response_gen if held.get("chat_stream") else held.get("response_gen") or result
    if inspect.isgenerator(stream) or inspect.isasyncgen(stream):
        return stream
    if isinstance(stream, AsyncIterator):
        return (chunk async for chunk in stream)
    return (chunk for chunk in stream) if isinstance(stream, Iterator) else stream


def unwrap_answer(result: object) -> object:
    """The answer's text in a result or in a stream's chunks. A result that is no known wrapper comes back as it is."""
    if not isinstance(result, Chunks):
        return result if isinstance(result, str) or (text := find_answer(result)) is None else text
    if result and all(isinstance(chunk, bytes) for chunk in result):
        return b"".join(result)
    chunks = [chunk for chunk in result if chunk is not None]
    parts = [unwrap_answer(chunk) for chunk in _select_last_graph_step(chunks) or chunks]
    texts = [part for part in parts if isinstance(part, str)]
    return "".join(texts) if texts or not parts else parts


def _select_last_graph_step(chunks: list[Any]) -> list[Any]:
    """LangGraph streams every step, and only the last is the answer. Returns [] for any other stream."""
    last = chunks[-1] if chunks else None
    if isinstance(last, tuple) and len(last) == 2 and get_fields(last[1]).get("langgraph_node"):  # Mode "messages".
        return [message for message, metadata in chunks if metadata["langgraph_step"] == last[1]["langgraph_step"]]
    if not all(isinstance(chunk, Mapping) for chunk in chunks) or last is None:
        return []
    first = chunks[0]
    gains_messages = len(first.get("messages") or ()) < len(last.get("messages") or ())
    if gains_messages or (first.keys() < last.keys() and find_answer(first) is None):  # Mode "values": whole states.
        return [last]
    updates = [update for chunk in chunks for update in chunk.values()]  # Mode "updates": {node's name: its changes}.
    same_keys = len(chunks) > 1 and all(chunk.keys() == first.keys() for chunk in chunks)
    if same_keys or not all(isinstance(update, Mapping | None) for update in updates):
        return []
    return [update for update in updates if find_answer(update) is not None][-1:]
