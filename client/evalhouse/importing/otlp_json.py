"""Read OTLP messages from JSON, with the names, types and enums of `opentelemetry-proto`'s schema.

Protobuf's own `ParseDict` would take hexadecimal ids for base64 and skip a status written as "ERROR", and it is
several times slower.
"""

import base64
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Annotated, Any, NoReturn

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from evalhouse_udfs.spans.attribute_values import to_text
from evalhouse_udfs.spans.limits import MAX_NESTING

_Path = tuple[str | int, ...]
_HEX = re.compile("[0-9a-fA-F]*")
_SCALARS = {"stringValue": str, "intValue": int, "doubleValue": float, "boolValue": bool, "bytesValue": str}
_ALIASES = {  # Tempo's name, and those of OTLP before 1.0.
    "resource_spans": "batches",
    "scope_spans": "instrumentationLibrarySpans",
    "scope": "instrumentationLibrary",
}


class OtlpError(Exception):
    """A value that does not fit the schema. The message gives its path in the request."""


class OtlpMessage:
    """A JSON object seen as the message that a protobuf descriptor defines. A field is checked when it is read."""

    __slots__ = ("_fields", "_path", "_schema")

    def __init__(self, descriptor: Any, fields: Any, path: _Path = ()) -> None:
        if not isinstance(fields, dict):
            _refuse(path, fields, "It must be an object")
        self._schema, self._fields, self._path = _read_schema(descriptor), fields, path

    def get(self, name: str, required: bool = False) -> Any:
        """A field that is no message, as a Python value. Attributes become a dict, and ids hexadecimal."""
        keys, read = self._schema[name]
        for key in keys:
            if key in self._fields:
                value = self._fields[key]
                try:
                    result = None if value is None else read(value)
                except ValueError as error:
                    reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
                    _refuse((*self._path, key), value, reason)
                if required and result is None:
                    _refuse((*self._path, key), value, "It must have a value")
                return result
        if required:
            raise OtlpError(f"{_format_path((*self._path, keys[0]))} is missing.")
        return None

    def get_child(self, name: str) -> "OtlpMessage | None":
        """The message in a field, if any."""
        keys, descriptor = self._schema[name]
        for key in keys:
            if (value := self._fields.get(key)) is not None:
                return OtlpMessage(descriptor, value, (*self._path, key))
        return None

    def get_children(self, name: str) -> list["OtlpMessage"]:
        """The messages in a repeated field."""
        keys, descriptor = self._schema[name]
        for key in keys:
            if (items := self._fields.get(key)) is not None:
                if not isinstance(items, list):
                    _refuse((*self._path, key), items, "It must be a list")
                return [OtlpMessage(descriptor, item, (*self._path, key, n)) for n, item in enumerate(items)]
        return []


def get_spellings(name: str) -> tuple[str, ...]:
    """The JSON keys that may stand for a field of the schema."""
    return tuple(dict.fromkeys((to_camel(name), name, _ALIASES.get(name, name))))


def _format_path(path: _Path) -> str:
    return "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in path).lstrip(".")


def _refuse(path: _Path, value: object, reason: object) -> NoReturn:
    raise OtlpError(f"{_format_path(path) or 'the request'} is {value!r:.80}. {reason}.") from None


@cache
def _read_schema(descriptor: Any) -> dict[str, tuple[tuple[str, ...], Any]]:
    """The spellings and the reader of each field of a message."""
    return {field.name: (get_spellings(field.name), _make_reader(field)) for field in descriptor.fields}


def _make_reader(field: Any) -> Any:
    """The function that checks and converts a field's JSON value, or the descriptor of the message in it."""
    name = field.name
    if field.enum_type:
        return partial(_read_enum, tuple(member.name.rpartition("_")[2] for member in field.enum_type.values))
    if name.endswith("_id"):
        return partial(_read_id, 16 if name == "trace_id" else 8)
    if name.endswith("_unix_nano"):
        return TypeAdapter(Annotated[int, Field(gt=0, lt=2**63)]).validate_python
    readers: dict[str, Callable[[Any], Any]] = {"attributes": _read_attributes, "body": _read_value, "message": to_text}
    return readers.get(name) or field.message_type or TypeAdapter(type(field.default_value)).validate_python


def _read_id(size: int, value: object) -> str | None:
    """OTLP writes ids in hexadecimal, and protobuf's JSON mapping in base64. An empty or all-zero id is None."""
    if isinstance(value, str):
        if len(value) <= 2 * size and _HEX.fullmatch(value):
            return value.lower().zfill(2 * size) if value.strip("0") else None
        with suppress(ValueError):
            if len(raw := base64.b64decode(value, altchars="-_", validate=True)) == size:
                return raw.hex() if any(raw) else None
    raise ValueError(f"An id is {size} bytes, in hexadecimal or base64")


def _read_enum(names: tuple[str, ...], value: object) -> str:
    """An enum's member, from its number or its name. The prefix, such as `SPAN_KIND_`, is optional."""
    name = names[value] if isinstance(value, int) and 0 <= value < len(names) else str(value).upper().rpartition("_")[2]
    if name not in names:
        raise ValueError(f"It must be a number below {len(names)}, or name one of {', '.join(names)}")
    return name


def _read_value(value: Any, depth: int = 0) -> Any:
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
            return [_read_value(item, depth + 1) for item in content.get("values") or ()]
        if kind == "kvlistValue":
            return _read_attributes(content.get("values") or [], depth + 1)
        return None if content is None else _SCALARS[kind](content)
    except (AttributeError, KeyError, TypeError, OverflowError):
        raise ValueError(f"{value!r:.80} is not an OTLP value, such as {{'stringValue': 'text'}}") from None


def _read_attributes(pairs: Any, depth: int = 0) -> dict[str, Any]:
    """Interning refuses a key that is not text, and stores each of a file's many repeated keys once."""
    try:
        return {sys.intern(pair["key"]): _read_value(pair.get("value"), depth) for pair in pairs or ()}
    except (KeyError, TypeError):
        raise ValueError("Attributes are a list of objects, each with a key and a value") from None
