"""AI_COMPLETE: its arguments and the shapes of its result, over an OpenAI-compatible server."""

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

from evalhouse_embedded.failures import carried, sql_error
from evalhouse_embedded.handlers import as_json
from evalhouse_embedded.udfs import add_function

FUNCTION = "cortex_complete"
ARGUMENTS = ("model", "prompt", "model_parameters", "response_format", "show_details", "return_error_details")
_PARAMETERS = {"temperature": 0, "max_tokens": 4096}
_REJECTED = {
    *("multipleOf", "minLength", "maxLength", "format", "uniqueItems", "contains", "minContains", "maxContains"),
    *("minItems", "maxItems", "patternProperties", "minProperties", "maxProperties", "propertyNames"),
}
_REJECTED_ON_NUMBER = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_interruptions: list[int] = []


@contextmanager
def interruptible(sql: str) -> Iterator[None]:
    """Have Ctrl-C stop the calls to the judge that a statement may make. DuckDB would wait for a whole batch."""
    previous = signal.getsignal(signal.SIGINT)
    may_call = FUNCTION in sql or '"FUNCTION ' in sql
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


def register(duck: duckdb.DuckDBPyConnection) -> None:
    def complete(options: pa.ChunkedArray, prompts: pa.ChunkedArray) -> pa.Array:
        try:
            if len(options.unique()) > 1:
                raise sql_error("AI_COMPLETE's model and options need to be constant", 1015, "22023")
            return pa.array(_complete(json.loads(options[0].as_py()), prompts.to_pylist()), pa.string())
        except ProgrammingError as error:
            raise carried(error) from None

    add_function(duck, FUNCTION, complete, ["VARCHAR", "VARCHAR"], "VARCHAR")


def _complete(options: dict[str, Any], prompts: list[str | None]) -> list[str | None]:
    from evalhouse_embedded import judge_client  # Only a statement that calls the judge loads an HTTP client.

    asked, before = [prompt for prompt in prompts if prompt is not None], len(_interruptions)
    answers = iter(judge_client.ask_all(_request(options), asked, lambda: len(_interruptions) > before))
    results = []
    for prompt in prompts:
        value, error = (None, None) if prompt is None else _shaped(options, next(answers))
        result = {"value": value, "error": error} if options.get("return_error_details") else value
        results.append(None if result is None or prompt is None else as_json(result))
    return results


def _request(options: dict[str, Any]) -> dict[str, Any]:
    """A chat completion request without its message."""
    given = options.get("model_parameters") or {}
    if unknown := given.keys() - {*_PARAMETERS, "top_p", "guardrails", "response_format"}:
        raise sql_error(f"invalid options object: unknown key {min(unknown)}", 100351)
    request = {"model": options["model"], **_PARAMETERS}
    request |= {name: given[name] for name in (*_PARAMETERS, "top_p") if name in given}
    if (response_format := options.get("response_format")) is not None:
        if (
            not isinstance(response_format, dict)
            or response_format.get("type") != "json"
            or "schema" not in response_format
        ):
            raise sql_error("invalid response_format: expected an OBJECT {'type': 'json', 'schema': {...}}", 100351)
        if rejected := sorted(_rejected_keywords(response_format["schema"])):
            raise sql_error(f"input schema validation error: {rejected[0]} is not supported", 100351)
        schema = {"name": "response", "strict": True, "schema": _in_required_order(response_format["schema"])}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    return request


def _rejected_keywords(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.keys() & (_REJECTED | _REJECTED_ON_NUMBER if schema.get("type") == "number" else _REJECTED)
        named = [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
        for part in [
            *named,
            schema.get("items"),
            *(each for key in ("anyOf", "allOf") for each in schema.get(key, [])),
        ]:
            yield from _rejected_keywords(part)


def _in_required_order(schema: Any) -> Any:
    """An OBJECT has no order, and a model answers in the order of the properties: restore it from `required`."""
    if isinstance(schema, list):
        return [_in_required_order(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    ordered = {key: _in_required_order(value) for key, value in schema.items()}
    if isinstance(required := ordered.get("required"), list) and (properties := ordered.get("properties")):
        ordered["properties"] = {name: properties[name] for name in required if name in properties} | properties
    return ordered


def _shaped(options: dict[str, Any], answer: dict[str, Any] | str) -> tuple[Any, str | None]:
    """One row's value and error, from the server's completion or the reason that there is none."""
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
    usage = {
        name: (answer.get("usage") or {}).get(name) for name in ("prompt_tokens", "completion_tokens", "total_tokens")
    }
    return {**details, "created": int(time.time()), "model": options["model"], "usage": usage}, None
