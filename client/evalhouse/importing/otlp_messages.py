"""OTLP's messages in JSON, as far as records need them.

Protobuf's own parser is of no use here: it would read hexadecimal ids as base64, and it stops at keys it does not know.
"""

import base64
import re
from functools import partial
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from evalhouse_udfs.spans.limits import MAX_NESTING

_HEX = re.compile("[0-9a-fA-F]+")
_KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
_CODES = ("UNSET", "OK", "ERROR")
_SCALARS = {"stringValue": str, "intValue": int, "doubleValue": float, "boolValue": bool, "bytesValue": str}


def _hex_id(size: int, value: object) -> str | None:
    """OTLP writes ids in hexadecimal, and protobuf's JSON mapping in base64. All zeros is no id."""
    if value in (None, ""):
        return None
    problem = ValueError(f"An id is {size} bytes, in hexadecimal or base64")
    if not isinstance(value, str):
        raise problem
    if len(value) <= 2 * size and _HEX.fullmatch(value):
        return value.lower().zfill(2 * size) if value.strip("0") else None
    try:
        raw = base64.b64decode(value, altchars="-_", validate=True)
    except ValueError:
        raise problem from None
    if len(raw) != size:
        raise problem
    return raw.hex() if any(raw) else None


def _member(names: tuple[str, ...], value: object) -> str:
    """An enum's member, from its number or its name."""
    name = names[value] if isinstance(value, int) and 0 <= value < len(names) else str(value).upper().rpartition("_")[2]
    if name not in names:
        raise ValueError(f"It must be a number below {len(names)}, or name one of {', '.join(names)}")
    return name


def _any_value(value: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise ValueError(f"A value is nested past the limit of {MAX_NESTING} levels")
    if not value:
        return None
    try:
        ((kind, content),) = value.items()
        if kind == "stringValue" and isinstance(content, str):
            return content
        kind = to_camel(kind) if "_" in kind else kind
        if kind == "arrayValue":
            return [_any_value(item, depth + 1) for item in content.get("values") or ()]
        if kind == "kvlistValue":
            return _key_values(content.get("values") or [], depth + 1)
        return None if content is None else _SCALARS[kind](content)
    except (AttributeError, KeyError, TypeError, OverflowError):
        raise ValueError(f"{value!r:.80} is not an OTLP value, such as {{'stringValue': 'text'}}") from None


def _key_values(pairs: Any, depth: int = 0) -> dict[str, Any]:
    try:
        return {pair["key"]: _any_value(pair.get("value"), depth) for pair in pairs or ()}
    except (KeyError, TypeError):
        raise ValueError("Attributes are a list of objects, each with a key and a value") from None


Attributes = Annotated[dict[str, Any], BeforeValidator(_key_values), Field(default_factory=dict)]
Nanoseconds = Annotated[int, Field(gt=0, lt=2**63)]
_TRACE_ID, _SPAN_ID = BeforeValidator(partial(_hex_id, 16)), BeforeValidator(partial(_hex_id, 8))


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)


class _Named(_Message):
    """A resource, a scope or an event."""

    name: str = ""
    attributes: Attributes


class _Status(_Message):
    code: Annotated[str, BeforeValidator(partial(_member, _CODES))] = "UNSET"
    message: Any = None


class OtlpSpan(_Message):
    trace_id: Annotated[str, _TRACE_ID]
    span_id: Annotated[str, _SPAN_ID]
    parent_span_id: Annotated[str | None, _SPAN_ID] = None
    name: str = ""
    kind: Annotated[str, BeforeValidator(partial(_member, _KINDS))] = "UNSPECIFIED"
    start_time_unix_nano: Nanoseconds
    end_time_unix_nano: Nanoseconds
    attributes: Attributes
    dropped_attributes_count: int = 0
    events: tuple[_Named, ...] = ()
    status: _Status = Field(default_factory=_Status)


class LogRecord(_Message):
    trace_id: Annotated[str | None, _TRACE_ID] = None
    span_id: Annotated[str | None, _SPAN_ID] = None
    event_name: str = ""
    attributes: Attributes
    body: Annotated[Any, BeforeValidator(_any_value)] = None


def _empty() -> _Named:
    return _Named.model_validate({})


class _ScopeSpans(_Message):
    scope: _Named = Field(default_factory=_empty, validation_alias=AliasChoices("scope", "instrumentationLibrary"))
    spans: tuple[OtlpSpan, ...] = ()


class _ResourceSpans(_Message):
    resource: _Named = Field(default_factory=_empty)
    scope_spans: tuple[_ScopeSpans, ...] = Field(
        (), validation_alias=AliasChoices("scopeSpans", "instrumentationLibrarySpans")
    )


class _ScopeLogs(_Message):
    log_records: tuple[LogRecord, ...] = ()


class _ResourceLogs(_Message):
    scope_logs: tuple[_ScopeLogs, ...] = ()


class Request(_Message):
    """An export request. Tempo calls its resource spans `batches`."""

    resource_spans: tuple[_ResourceSpans, ...] = Field((), validation_alias=AliasChoices("resourceSpans", "batches"))
    resource_logs: tuple[_ResourceLogs, ...] = ()
