"""Python values as span attributes. Reading a value never consumes or changes it."""

import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import Mapping, MappingView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pydantic import BaseModel

from evalhouse.tracing.streams import Chunks, answer_in, part, question_in
from evalhouse_udfs.spans.attributes import SpanAttributes

Attribute = str | bool | int | float | list[str]

MASK = "[masked]"
MAX_CHARACTERS = 100_000
MAX_ITEMS = 1_000
_MAX_DEPTH = 50
_CONTAINERS = (dict, list, tuple, set, np.ndarray)
_LISTABLE = (np.ndarray, pd.Series, pd.DataFrame, MappingView, deque)
_SECRET = re.compile(
    r"(?:^|[_-])(?:api[_-]?key|(?:access|private|secret)[_-]?key|passw(?:or)?d|"
    r"secret|token|authorization|cookies?|credentials?)$"
)
_PRINTABLE = (date, time, timedelta, Decimal, UUID, PurePath)
_CONTEXT_KEYS = ("page_content", "text", "content")


def attribute(key: str, value: object) -> Attribute | None:
    """The value to store under an attribute that the user asked for."""
    if value is None:
        return None
    if key in (SpanAttributes.RETRIEVAL.RETRIEVED_CONTEXTS, SpanAttributes.RECORD_ROOT.GROUND_TRUTH_CONTEXTS):
        return _contexts(value)
    if key == SpanAttributes.RECORD_ROOT.OUTPUT:
        return output_text(value)
    if key in (SpanAttributes.RECORD_ROOT.INPUT, SpanAttributes.RETRIEVAL.QUERY_TEXT):
        return input_text(value)
    return _flat(_plain(value, unasked=False))


def captured(name: str, value: object) -> Attribute | None:
    """The value to store for an argument or a result, which nobody asked for: secrets are masked and bulk is cut."""
    if _is_secret(name):
        return MASK
    flat = _flat(_plain(answer_in(value) if isinstance(value, Chunks) else value, unasked=True))
    if isinstance(flat, list) and sum(map(len, flat)) > MAX_CHARACTERS:
        flat = _text(flat)
    if isinstance(flat, str) and len(flat) > MAX_CHARACTERS:
        return f"{flat[:MAX_CHARACTERS]}<{len(flat) - MAX_CHARACTERS} more characters>"
    return flat


def input_text(value: object) -> str:
    """The question in an argument."""
    return _text(question_in(value))


def first_input(arguments: dict[str, Any]) -> str | None:
    """The question, when nobody said where it is: the first argument that holds data, with any secrets masked."""
    for name, value in arguments.items():
        first = value[0] if name == "args" and isinstance(value, tuple) and value else value
        plain = _plain(question_in(first), unasked=True)
        if plain not in (None, _opaque(first)) and not _is_secret(name):
            return _text(plain)
    return None


def output_text(value: object) -> str:
    """The answer in a result."""
    return _text(answer_in(value))


def error_text(error: BaseException) -> str:
    """An exception's class and message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _contexts(value: object) -> list[str]:
    items = _listed(value) if isinstance(value, _LISTABLE) else value
    if not isinstance(items, list | tuple | set | frozenset):
        items = [items]
    return [_context(item) for item in items if item is not None]


def _context(item: object) -> str:
    if isinstance(item, str):
        return item
    found = (part(item, key) for key in _CONTEXT_KEYS)
    return _text(next((text for text in found if isinstance(text, str)), item))


def _text(value: object) -> str:
    plain = _plain(value, unasked=False)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _flat(plain: Any) -> Attribute | None:
    if plain is None or isinstance(plain, str | bool | int | float):
        return plain
    if isinstance(plain, list) and all(isinstance(item, str) for item in plain):
        return plain
    return json.dumps(plain, ensure_ascii=False)


def _plain(value: Any, unasked: bool, above: tuple[int, ...] = ()) -> Any:
    """A copy that JSON can hold. Unless it was asked for, a client or a web request gives its class name only."""
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if id(value) in above or len(above) > _MAX_DEPTH:
        return "<...>"
    if unasked and isinstance(value, _CONTAINERS) and (size := _size(value)) > MAX_ITEMS:
        return f"<{type(value).__name__} of {size} items>"
    above = (*above, id(value))
    if isinstance(value, dict if unasked else Mapping):
        return {
            str(key): MASK if unasked and _is_secret(str(key)) else _plain(item, unasked, above)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, unasked, above) for item in value]
    return _plain(_unwrapped(value, unasked), unasked, above)


def _listed(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    return value.tolist() if isinstance(value, np.ndarray | pd.Series) else list(value)


def _size(container: Any) -> int:
    return container.size if isinstance(container, np.ndarray) else len(container)


def _unwrapped(value: Any, unasked: bool) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, _LISTABLE) and not unasked:
        return _listed(value)
    if isinstance(value, BaseModel):
        return {name: getattr(value, name, None) for name, field in type(value).model_fields.items() if field.repr}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    if isinstance(value, (str, int, *_PRINTABLE)) or (has_own_text and not unasked):
        return "".join(str(value))  # `str` may give back a subclass.
    public = {} if unasked else {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return _plain(public, unasked=True) if public else _opaque(value)


def _opaque(value: object) -> str:
    return f"<{type(value).__name__}>"


@lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    return _SECRET.search(name.lower()) is not None
