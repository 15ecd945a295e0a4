"""Values as text that is safe to store or to print."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

MAX_TEXT_LENGTH = 2_000_000

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold, with U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def make_printable(text: object) -> str:
    """Replace the control characters that a terminal would obey."""
    return _CONTROL.sub("\ufffd", str(text))


def _to_plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_to_plain)


def json_text(value: object) -> str:
    """Compact JSON. Mappings and NumPy values become Python's, and anything else that JSON lacks becomes its text."""
    return replace_surrogates(_ENCODER.encode(value))


def digest_text(text: str) -> str:
    """A hash of the text, as 16 hex digits."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
