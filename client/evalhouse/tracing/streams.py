"""Finds the question or the answer in what apps and their frameworks pass around."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping
from typing import Any

_INPUT_KEYS = ("input", "question", "query")
_OUTPUT_KEYS = ("answer", "output", "result")
_CHAT_STREAMS = ("chat_stream", "achat_stream")  # of LlamaIndex's chat engines


class Chunks(list[Any]):
    """What a generator has yielded."""


def question_in(value: Any) -> object:
    """The text that a well-known wrapper holds, or else the value itself."""
    return _chosen(value, _INPUT_KEYS)


def answer_in(value: Any) -> object:
    """The text of a result or of a stream's chunks, or else the value itself."""
    if isinstance(value, Chunks):
        return _joined(value)
    if not isinstance(chosen := _chosen(value, _OUTPUT_KEYS), str):
        for blocks in (it for it in _held(value, ()) if isinstance(it, list)):
            texts = [part(it, "text") for it in blocks if "text" in (part(it, "type"), part(it, "block_type"))]
            if texts and all(isinstance(text, str) for text in texts):
                return "".join(texts)
    return chosen


def part(item: object, name: str) -> Any:
    """A mapping's value or an object's attribute; None if it has none."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def is_unfinished(result: object) -> bool:
    """Whether a result only stands for an answer that is still to come."""
    held = getattr(result, "__dict__", {})
    return isinstance(result, Iterator | AsyncIterator | Awaitable) or any(map(held.get, _CHAT_STREAMS))


def stream_in(result: Any) -> Any:
    """A generator over the stream that a result is or holds, or else the result. Only its owner may call this."""
    held = getattr(result, "__dict__", {})
    if held.get("achat_stream"):
        return result.async_response_gen()
    stream = result.response_gen if held.get("chat_stream") else held.get("response_gen") or result
    if inspect.isgenerator(stream) or inspect.isasyncgen(stream):
        return stream
    if isinstance(stream, AsyncIterator):
        return (chunk async for chunk in stream)
    return (chunk for chunk in stream) if isinstance(stream, Iterator) else stream


def _chosen(value: Any, keys: tuple[str, ...]) -> object:
    return value if isinstance(value, str) else next((it for it in _held(value, keys) if isinstance(it, str)), value)


def _held(value: Any, keys: tuple[str, ...]) -> list[Any]:
    """What a value has in the places where well-known wrappers keep their text or its blocks, best first."""
    if isinstance(value, Mapping):
        found = [value.get(key) for key in keys] + [value.get("content") if "role" in value else None]
        if isinstance(messages := value.get("messages"), list) and messages:
            found += [messages[-1]] if isinstance(messages[-1], str) else _held(messages[-1], ())
        return found
    found = [getattr(value, "output_text", None)]
    fields = getattr(value, "__dict__", {})  # Not properties: an HTTP response's `content` reads its stream.
    found += [fields.get(name) for name in (*keys, "content", "response", "final_output")]
    found.append(getattr(fields.get("response"), "__dict__", {}).get("blocks"))  # a LlamaIndex agent's message
    if isinstance(choices := getattr(value, "choices", None), list):  # a chat completion, or a chunk of one
        parts = [getattr(choice, "message", None) or getattr(choice, "delta", None) for choice in choices[:1]]
        found.append("".join(getattr(each, "content", None) or "" for each in parts))
    return found


def _joined(chunks: Chunks) -> object:
    if chunks and all(isinstance(chunk, bytes) for chunk in chunks):
        return b"".join(chunks)
    given = [chunk for chunk in chunks if chunk is not None]
    parts = [answer_in(chunk) for chunk in _of_a_graph(given) or given]
    texts = [each for each in parts if isinstance(each, str)]
    return "".join(texts) if texts or not parts else parts


def _of_a_graph(chunks: list[Any]) -> list[Any]:
    """LangGraph streams every step, and only the last is the answer. Any other stream gives nothing here."""
    last = chunks[-1] if chunks else None
    if isinstance(last, tuple) and len(last) == 2 and part(last[1], "langgraph_node"):  # messages, with their metadata
        return [message for message, about in chunks if about["langgraph_step"] == last[1]["langgraph_step"]]
    if not all(isinstance(chunk, Mapping) for chunk in chunks) or last is None:
        return []
    first = chunks[0]
    if len(first.get("messages") or ()) < len(last.get("messages") or ()):  # whole states, which grow
        return [last]
    if first.keys() < last.keys() and not isinstance(answer_in(first), str):
        return [last]
    updates = [update for chunk in chunks for update in chunk.values()]  # each node's changes, under its name
    one_key_repeats = len(chunks) > 1 and all(chunk.keys() == first.keys() for chunk in chunks)
    if one_key_repeats or not all(isinstance(update, Mapping | None) for update in updates):
        return []
    return [update for update in updates if isinstance(answer_in(update), str)][-1:]
