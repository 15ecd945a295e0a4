"""Emulates AI_COMPLETE: checks its options, asks an OpenAI-compatible server, and shapes the result."""

import hashlib
import json
import os
import re
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from types import FrameType
from typing import Any

import duckdb
import pyarrow as pa
from snowflake.connector.errors import ProgrammingError

from evalhouse_embedded.database.python_handlers import as_json
from evalhouse_embedded.database.udf_registry import add_function
from evalhouse_embedded.dialect.sql_errors import sql_error, wrap_for_duckdb

DUCKDB_FUNCTION = "cortex_complete"
AI_COMPLETE_ARGUMENTS = (
    "model",
    "prompt",
    "model_parameters",
    "response_format",
    "show_details",
    "return_error_details",
)
_PARAMETERS = {"temperature": 0, "max_tokens": 4096}
_COUNTS = ("prompt", "completion", "total")
_MOST_TOKENS = 10**9
_REJECTED = {
    *("multipleOf", "minLength", "maxLength", "format", "uniqueItems", "contains", "minContains", "maxContains"),
    *("minItems", "maxItems", "patternProperties", "minProperties", "maxProperties", "propertyNames"),
}
_REJECTED_ON_NUMBER = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
# A server that does not enforce the schema lets a model reason first, or put a code fence around the JSON.
_WRAPPED = re.compile(r"(?><think>.*?</think>)?\s*+(?:```\w*+\s*+)?(\{.*\})\s*+(?:```)?", re.DOTALL)
_LOOPBACK = re.compile(r"(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?:[:/]|\Z)", re.IGNORECASE)
_interruptions: list[int] = []


@contextmanager
def allow_interrupt(sql: str) -> Iterator[None]:
    """Let Ctrl-C cancel a statement's pending calls to the judge. DuckDB would wait for the whole batch."""
    previous = signal.getsignal(signal.SIGINT)
    may_call = DUCKDB_FUNCTION in sql or '"FUNCTION ' in sql  # A user's function may hold a call.
    if not (may_call and callable(previous) and threading.current_thread() is threading.main_thread()):
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        try:
            previous(number, frame)
        except BaseException:
            _interruptions.append(number)
            raise

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def register_ai_complete(duck: duckdb.DuckDBPyConnection) -> None:
    def complete(options: pa.ChunkedArray, prompts: pa.ChunkedArray) -> pa.Array:
        try:
            if len(options.unique()) > 1:
                raise sql_error("AI_COMPLETE's model and options need to be constant", 1015, "22023")
            return pa.array(_complete(json.loads(options[0].as_py()), prompts.to_pylist()), pa.string())
        except ProgrammingError as error:
            raise wrap_for_duckdb(error) from None

    add_function(duck, DUCKDB_FUNCTION, complete, ["VARCHAR", "VARCHAR"], "VARCHAR")


def _complete(options: dict[str, Any], prompts: list[str | None]) -> list[str | None]:
    results = {place: result for group in complete_each(options, prompts) for place, result in group.items()}
    return [None if results[place] is None else as_json(results[place]) for place in range(len(prompts))]


def complete_each(options: dict[str, Any], prompts: list[str | None]) -> Generator[dict[int, Any], None, None]:
    """Yield AI_COMPLETE's results, by their prompts' places, as they arrive."""
    from evalhouse_embedded.database import judge_client  # Imported late, because httpx is slow to load.

    asked, before = {place: prompt for place, prompt in enumerate(prompts) if prompt is not None}, len(_interruptions)
    if len(asked) < len(prompts):
        yield {place: None for place in range(len(prompts)) if place not in asked}
    with closing(judge_client.ask_each(_build_request(options), asked, lambda: len(_interruptions) > before)) as groups:
        for answers in groups:
            yield {place: _shape_result(options, answer) for place, answer in answers.items()}


def identify_server() -> str | None:
    """A digest of the judge's address, without any credentials in it. None if no address is set."""
    address = _read_address()
    return hashlib.sha256(address.encode()).hexdigest()[:12] if address else None


def identify_judge() -> str | None:
    """`identify_server`, but the same for every address of this machine, where a restart often changes the port."""
    return "this machine" if _LOOPBACK.match(_read_address()) else identify_server()


def _read_address() -> str:
    url = os.environ.get("EVALHOUSE_JUDGE_URL", "").strip().partition("?")[0].rstrip("/")
    return url.removesuffix("/chat/completions").split("://")[-1].rpartition("@")[2]


def _build_request(options: dict[str, Any]) -> dict[str, Any]:
    """Check the options, and build a chat completion request that lacks only the messages."""
    given = options.get("model_parameters") or {}
    if unknown := given.keys() - {*_PARAMETERS, "top_p", "guardrails", "response_format"}:
        raise sql_error(f"invalid options object: unknown key {min(unknown)}", 100351)
    request = {"model": options["model"], **_PARAMETERS}
    request |= {name: given[name] for name in (*_PARAMETERS, "top_p") if name in given}
    if (response_format := options.get("response_format")) is not None:
        is_json = isinstance(response_format, dict) and response_format.get("type") == "json"
        if not is_json or "schema" not in response_format:
            raise sql_error("invalid response_format: expected an OBJECT {'type': 'json', 'schema': {...}}", 100351)
        if rejected := sorted(_find_rejected_keywords(response_format["schema"])):
            raise sql_error(f"input schema validation error: {rejected[0]} is not supported", 100351)
        schema = {"name": "response", "strict": True, "schema": _order_properties(response_format["schema"])}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    return request


def _find_rejected_keywords(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.keys() & (_REJECTED | _REJECTED_ON_NUMBER if schema.get("type") == "number" else _REJECTED)
        named = [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
        combined = [each for key in ("anyOf", "allOf") for each in schema.get(key, [])]
        for part in [*named, schema.get("items"), *combined]:
            yield from _find_rejected_keywords(part)


def _order_properties(schema: Any) -> Any:
    """Order a schema's properties as in `required`. A model answers in that order, which an OBJECT has lost."""
    if isinstance(schema, list):
        return [_order_properties(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    ordered = {key: _order_properties(value) for key, value in schema.items()}
    if isinstance(required := ordered.get("required"), list) and (properties := ordered.get("properties")):
        ordered["properties"] = {name: properties[name] for name in required if name in properties} | properties
    return ordered


def _shape_result(options: dict[str, Any], answer: dict[str, Any] | str) -> Any:
    """One row's result. Unlike Cortex's, the error for a reply that is not JSON comes with the tokens that it took."""
    value, error = _shape_answer(options, answer)
    if not options.get("return_error_details"):
        return value
    has_usage = error and options.get("show_details") and not isinstance(answer, str)
    return {"value": value, "error": error} | ({"usage": _read_usage(answer)} if has_usage else {})


def _shape_answer(options: dict[str, Any], answer: dict[str, Any] | str) -> tuple[Any, str | None]:
    """Turn the server's completion, or the reason why there is none, into one row's value and error."""
    if isinstance(answer, str):
        return None, answer
    text = answer["content"]
    value, details = text, {"choices": [{"messages": text}]}
    if options.get("response_format") is not None:
        try:
            value = json.loads(found[1] if (found := _WRAPPED.fullmatch(text.strip())) else text)
        except (ValueError, RecursionError):
            return None, f"json mode output validation error: the reply is not valid JSON: {text or 'it is empty'}"
        details = {"structured_output": [{"raw_message": value, "type": "json"}]}
    if not options.get("show_details"):
        return value, None
    return {**details, "created": int(time.time()), "model": options["model"], "usage": _read_usage(answer)}, None


def _read_usage(answer: Any) -> dict[str, int | None]:
    return {f"{name}_tokens": _read_count(answer["usage"], f"{name}_tokens") for name in _COUNTS}


def _read_count(usage: Any, name: str) -> int | None:
    """A count of tokens that the server reported. Nonsense counts as unreported."""
    count = usage.get(name) if isinstance(usage, dict) else None
    return int(count) if count is not None and type(count) in (int, float) and 0 <= count <= _MOST_TOKENS else None
