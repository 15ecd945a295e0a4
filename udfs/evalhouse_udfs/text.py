"""Values as the text that the warehouse stores."""

import json
import re
from typing import Any

MAX_TEXT_LENGTH = 2_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold, with U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)


def json_text(value: object) -> str:
    """Compact JSON. NumPy values become Python's, and anything else that JSON lacks becomes its text."""
    return storable(_ENCODER.encode(value))
