"""Emulates AI_COMPLETE: checks its options, asks an OpenAI-compatible server, and shapes the result."""

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
_REJECTED = {
    *("multipleOf", "minLength", "maxLength", "format", "uniqueItems", "contains", "minContains", "maxContains"),
    *("minItems", "maxItems", "patternProperties", "minProperties", "maxProperties", "propertyNames"),
}
_REJECTED_ON_NUMBER = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_interruptions: list[int] = []


@contextmanager
def allow_interrupt(sql: str) -> Iterator[None]:
    """Let Ctrl-C cancel a statement's pending calls to the judge. DuckDB would wait for the whole batch."""
    previous = signal.getsignal(signal.SIGINT)
    may_call = DUCKDB_FUNCTION in sql or '"FUNCTION ' in sql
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
    from evalhouse_embedded.database import judge_client  # Imported late, because httpx is slow to load.

    asked, before = [prompt for prompt in prompts if prompt is not None], len(_interruptions)
    answers = iter(judge_client.ask_all(_build_request(options), asked, lambda: len(_interruptions) > before))
    results = []
    for prompt in prompts:
        value, error = (None, None) if prompt is None else _shape_answer(options, next(answers))
        result = {"value": value, "error": error} if options.get("return_error_details") else value
        results.append(None if result is None or prompt is None else as_json(result))
    return results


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


def _shape_answer(options: dict[str, Any], answer: dict[str, Any] | str) -> tuple[Any, str | None]:
    """Turn the server's completion, or the reason why there is none, into one row's value and error."""
    if isinstance(answer, str):
        return None, answer
    try:
        text = answer["choices"][0]["message"]["content"] or ""
    except (LookupError, TypeError):
        return None, f"the judge server's answer is not a chat completion: {as_json(answer)[:2000]}"
    value, details = text, {"choices": [{"messages": text}]}
    if options.get("response_format") is not None:
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return None, f"json mode output validation error: the reply is not valid JSON: {text}"
        details = {"structured_output": [{"raw_message": value, "type": "json"}]}
    if not options.get("show_details"):
        return value, None
    reported = answer.get("usage") or {}
    usage = {name: reported.get(name) for name in ("prompt_tokens", "completion_tokens", "total_tokens")}
    return {**details, "created": int(time.time()), "model": options["model"], "usage": usage}, None
