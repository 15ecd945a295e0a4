"""The key that pairs a record with the same input in another run."""

import hashlib
import json
import unicodedata

import pandas as pd

from evalhouse_udfs.vectorized import map_text, vectorized


def input_key(text: str) -> str | None:
    """Hash an input, ignoring outer white space, Unicode composition, and the spacing and key order of JSON.

    A blank input has no key, so it matches nothing.
    """
    text = text.strip()
    if not text:
        return None
    if text[0] in "{[":
        text = _canonical_json(text)
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode(errors="surrogatepass")).hexdigest()[:32]


def _canonical_json(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    except (ValueError, RecursionError):
        return text


@vectorized
def input_keys(batch: pd.DataFrame) -> "pd.Series[str]":
    """The key by which records with this input are paired; NULL for a blank input."""
    return map_text(batch[0], input_key)
