"""Attribute values as text, numbers and lists, whichever way a library wrote them."""

import math
from typing import Any

from pydantic_core import from_json

from evalhouse_core.text import json_text
from evalhouse_udfs.contexts import context_list
from evalhouse_udfs.spans.conventions import DOCUMENT_KEYS

_LARGEST_NUMBER = 10**13  # A record's sum of such counts still fits a BIGINT.


def text(value: Any) -> str | None:
    """Text as it is, and anything else as JSON."""
    return value if value is None or isinstance(value, str) else json_text(value)


def structured(value: Any) -> Any:
    """The list or object in JSON text. Any other value comes back as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        try:
            return from_json(value)
        except ValueError:
            pass
    return value


def number(value: Any) -> float | None:
    """A finite number, or None."""
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if math.isfinite(found) else None


def amount(value: Any) -> float | None:
    """A count or a cost: a number of 0 or more, or None."""
    found = value if type(value) in (int, float) else None if value is None else number(value)
    return found if found is not None and 0 <= found < _LARGEST_NUMBER else None


def count(value: Any) -> int | None:
    """An amount as a whole number."""
    return None if (found := amount(value)) is None else int(found)


def contexts(value: Any) -> list[str]:
    """The texts of the documents in a list, in JSON text or in plain text."""
    items = value if isinstance(value, list) else structured(value)
    if isinstance(items, str):
        return context_list(items)
    if isinstance(items, dict):
        items = items.get("results", items.get("documents", items))
    documents = items if isinstance(items, list) else [items]
    return [item if isinstance(item, str) else _document_text(item) for item in documents if item is not None]


def _document_text(item: Any) -> str:
    document = item.get("document", item) if isinstance(item, dict) else item
    if isinstance(document, dict):
        folded = {key.lower(): value for key, value in document.items()}
        document = next((folded[key] for key in DOCUMENT_KEYS if isinstance(folded.get(key), str)), document)
    return text(document) or ""


def as_list(value: Any) -> list[Any]:
    """A list, or the items of an object that is keyed by their numbers; otherwise nothing."""
    if isinstance(value, dict):
        return [value[key] for key in sorted(value, key=lambda key: (len(key), key)) if key.isdigit()]
    return value if isinstance(value, list) else []


def as_object(value: Any) -> dict[str, Any]:
    """An object, or an empty one."""
    return value if isinstance(value, dict) else {}


def put_nested(tree: dict[str, Any], path: list[str], value: Any) -> None:
    """Set `tree[a][b][c]` for the path a, b, c, unless a shorter path holds a value already."""
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
        if not isinstance(tree, dict):
            return
    tree[path[-1]] = value
