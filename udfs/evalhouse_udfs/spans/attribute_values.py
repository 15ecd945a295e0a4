"""Convert attribute values to text, numbers and lists, whichever way a library wrote them."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from evalhouse_core.text import json_text
from evalhouse_udfs.contexts import context_list
from evalhouse_udfs.spans.conventions import DOCUMENT_KEYS

_LARGEST_NUMBER = 10**13  # A record's sum of such counts still fits a BIGINT.


def to_text(value: Any) -> str | None:
    """Text as it is, and anything else as JSON."""
    return value if value is None or isinstance(value, str) else json_text(value)


def parse_json(value: Any) -> Any:
    """Parse text that is a JSON list or object. Any other value comes back as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        try:
            return from_json(value)
        except ValueError:
            pass
    return value


def to_number(value: Any) -> float | None:
    """A finite number, or None."""
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if math.isfinite(found) else None


def to_amount(value: Any) -> float | None:
    """A count or a cost: a number of 0 or more, or None."""
    found = value if type(value) in (int, float) else None if value is None else to_number(value)
    return found if found is not None and 0 <= found < _LARGEST_NUMBER else None


def to_count(value: Any) -> int | None:
    """A whole number of 0 or more, or None."""
    return None if value is None or (found := to_amount(value)) is None else int(found)


def read_contexts(value: Any) -> list[str]:
    """The texts of the documents in a list, in JSON text or in plain text."""
    items = value if isinstance(value, list) else parse_json(value)
    if isinstance(items, str):
        return context_list(items)
    if isinstance(items, dict):
        items = items.get("results", items.get("documents", items))
    documents = items if isinstance(items, list) else [items]
    return [item if isinstance(item, str) else _read_document(item) for item in documents if item is not None]


def _read_document(item: Any) -> str:
    document = item.get("document", item) if isinstance(item, dict) else item
    if isinstance(document, dict):
        folded = {key.lower(): value for key, value in document.items()}
        document = next((folded[key] for key in DOCUMENT_KEYS if isinstance(folded.get(key), str)), document)
    return to_text(document) or ""


def as_list(value: Any) -> list[Any]:
    """The value if it is a list, the items in order of an object like {"0": ..., "1": ...}, or else an empty list."""
    if isinstance(value, dict):
        return [value[key] for key in sorted(value, key=lambda key: (len(key), key)) if key.isdigit()]
    return value if isinstance(value, list) else []


def get_fields(value: Any) -> Mapping[str, Any]:
    """A mapping's items or an object's stored attributes; empty for anything else.

    Properties are left unread, since reading one may have effects: an HTTP response's `content` consumes its stream.
    """
    if isinstance(value, (dict, Mapping)):
        return value
    if not hasattr(value, "__dict__"):
        return {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    extra = getattr(value, "__pydantic_extra__", None)
    return {**vars(value), **(extra if isinstance(extra, dict) else {})}


def drop_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the keys whose value is None. In SQL an absent key reads as NULL, and a JSON null does not."""
    return {name: value for name, value in fields.items() if value is not None}


def put_nested(tree: dict[str, Any], path: list[str], value: Any) -> None:
    """Set `tree[a][b][c]` for the path a, b, c, unless a shorter path holds a value already."""
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
        if not isinstance(tree, dict):
            return
    tree[path[-1]] = value
