"""Take a value out of the envelope that an agent stack put around it, along with ids that differ in every run."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from evalhouse_udfs.spans.attribute_paths import search_path
from evalhouse_udfs.spans.attribute_values import get_fields, parse_json
from evalhouse_udfs.spans.stacks import STACKS, Envelope

_ENVELOPES = {
    role: [envelope for stack in STACKS.values() for envelope in stack.envelopes if envelope.role == role]
    for role in ("input", "output", "arguments", "result")
}
_ID_KEY = re.compile(r"(^|_)(id|ID)$|[a-z]I[dD]$")


def find_envelope(fields: Mapping[str, Any], role: str) -> Envelope | None:
    """The known envelope that an object's keys fit."""
    return next((it for it in _ENVELOPES[role] if it.keys <= fields.keys()), None) if len(fields) > 1 else None


def open_envelope(value: Any, role: str, output: Any = None) -> Any:
    """What a known envelope, or its JSON, wraps. Any other value comes back as it is. `output` is the span's."""
    fields = get_fields(parse_json(value))
    if (envelope := find_envelope(fields, role)) is None:
        return value
    return search_path(envelope.path, parse_json(output) if envelope.in_output else dict(fields))


def is_envelope_of(value: Any, text: str) -> bool:
    """True if parsed JSON holds exactly this text, and also an id, which marks it as the envelope of a request."""
    pairs = list(_walk_pairs(value))
    return any(item == text for _, item in pairs) and any(_ID_KEY.search(key) for key, _ in pairs)


def _walk_pairs(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value at any depth, with the key that it is under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _walk_pairs(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _walk_pairs(item, key)
    else:
        yield key, value
