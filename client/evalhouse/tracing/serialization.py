"""Convert Python values to span attributes, without consuming or changing them."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Mapping, MappingView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pydantic import BaseModel

from evalhouse.tracing.masking import SecretMasker, is_secret_name
from evalhouse.tracing.streams import Chunks, unwrap_answer
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.conventions import CONTEXT_LISTS
from evalhouse_udfs.spans.unwrapping import find_question

Attribute = str | bool | int | float | list[str]

MAX_CHARACTERS = 100_000
MAX_ITEMS = 1_000
_MAX_DEPTH = 50
_CONTAINERS = (dict, list, tuple, set, np.ndarray)
_LISTABLE = (np.ndarray, pd.Series, pd.DataFrame, MappingView, deque)
_PRINTABLE = (date, time, timedelta, Decimal, UUID, PurePath)
_CONTEXT_KEYS = ("page_content", "text", "content")


def to_attribute(key: str, value: object, masker: SecretMasker) -> Attribute | None:
    """The value to store for an attribute that the user set or mapped. It is never cut.

    Questions, answers and contexts are what metrics score, so they are not masked either.
    """
    if value is None:
        return None
    if key in CONTEXT_LISTS:
        return _read_contexts(value)
    if key == SpanAttributes.RECORD_ROOT.OUTPUT:
        return to_output_text(value)
    if key in (SpanAttributes.RECORD_ROOT.INPUT, SpanAttributes.RETRIEVAL.QUERY_TEXT):
        return to_input_text(value)
    plain = _to_plain(value, redact=False)
    is_scored = key.startswith(SpanAttributes.RECORD_ROOT.INPUT.removesuffix("input"))
    return _flatten(plain if is_scored or isinstance(plain, int | float) else masker.mask_value(key, plain))


def capture_value(name: str, value: object, masker: SecretMasker) -> Attribute | None:
    """The value to store for an argument or result that is recorded by default: secrets masked, long values cut."""
    plain = _to_plain(unwrap_answer(value) if isinstance(value, Chunks) else value, redact=True)
    flat = _flatten(masker.mask_value(name, plain))
    if isinstance(flat, list) and sum(map(len, flat)) > MAX_CHARACTERS:
        flat = _to_text(flat)
    if isinstance(flat, str) and len(flat) > MAX_CHARACTERS:
        return f"{flat[:MAX_CHARACTERS]}<{len(flat) - MAX_CHARACTERS} more characters>"
    return flat


def to_input_text(value: object) -> str:
    """The question in an argument."""
    return _to_text(find_question(value) or value)


def find_input_argument(arguments: dict[str, Any], masker: SecretMasker) -> str | None:
    """The default input of a record: the first argument that holds data, with any secrets masked."""
    for name, value in arguments.items():
        first = value[0] if name == "args" and isinstance(value, tuple) and value else value
        plain = _to_plain(find_question(first) or first, redact=True)
        if plain not in (None, _name_class(first)) and not is_secret_name(name):
            return _to_text(masker.mask_value(name, plain))
    return None


def to_output_text(value: object) -> str:
    """The answer in a result."""
    return _to_text(unwrap_answer(value))


def describe_error(error: BaseException) -> str:
    """An exception's class and message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _read_contexts(value: object) -> list[str]:
    items = _to_list(value) if isinstance(value, _LISTABLE) else value
    if not isinstance(items, list | tuple | set | frozenset):
        items = [items]
    return [_read_context(item) for item in items if item is not None]


def _read_context(item: object) -> str:
    if isinstance(item, str):
        return item
    found = (item.get(key) if isinstance(item, Mapping) else getattr(item, key, None) for key in _CONTEXT_KEYS)
    return _to_text(next((text for text in found if isinstance(text, str)), item))


def _to_text(value: object) -> str:
    plain = _to_plain(value, redact=False)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _flatten(plain: Any) -> Attribute | None:
    """An attribute is a scalar or a list of strings, so anything else becomes JSON text."""
    if plain is None or isinstance(plain, str | bool | int | float):
        return plain
    if isinstance(plain, list) and all(isinstance(item, str) for item in plain):
        return plain
    return json.dumps(plain, ensure_ascii=False)


def _to_plain(value: Any, redact: bool, ancestors: tuple[int, ...] = ()) -> Any:
    """A copy that JSON can hold.

    `redact` summarises large containers, and reduces objects such as clients to their class names.
    """
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if id(value) in ancestors or len(ancestors) > _MAX_DEPTH:
        return "<...>"
    if redact and isinstance(value, _CONTAINERS):
        size = value.size if isinstance(value, np.ndarray) else len(value)
        if size > MAX_ITEMS:
            return f"<{type(value).__name__} of {size} items>"
    ancestors = (*ancestors, id(value))
    if isinstance(value, dict if redact else Mapping):
        return {_to_key(key): _to_plain(item, redact, ancestors) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_to_plain(item, redact, ancestors) for item in value]
    return _to_plain(_convert_object(value, redact), redact, ancestors)


def _to_key(key: object) -> str:
    return key.decode(errors="replace") if isinstance(key, bytes) else str(key)


def _to_list(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    return value.tolist() if isinstance(value, np.ndarray | pd.Series) else list(value)


def _convert_object(value: Any, redact: bool) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, _LISTABLE) and not redact:
        return _to_list(value)
    if isinstance(value, BaseModel):
        return {name: getattr(value, name, None) for name, field in type(value).model_fields.items() if field.repr}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    if isinstance(value, (str, int, *_PRINTABLE)) or (has_own_text and not redact):
        return "".join(str(value))  # `str` may give back a subclass.
    public = {} if redact else {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return SecretMasker().mask_value("", _to_plain(public, redact=True)) if public else _name_class(value)


def _name_class(value: object) -> str:
    return f"<{type(value).__name__}>"
