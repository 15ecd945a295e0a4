"""Hashes of a record's input: its default id, and the key that pairs it with the same input in another run."""

import hashlib
import json
import re
import unicodedata

import pandas as pd

from evalhouse_udfs.vectorized import map_text, vectorized

KEY_LENGTH = 32
_ZERO_WIDTH = re.compile("[\u00ad\u200b\u2060\ufeff]")  # Not the joiners, which change how words and emoji are drawn.
_ODD_SPACE = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")


def input_key(text: str) -> str | None:
    """Hash an input, ignoring outer white space, Unicode composition, and the spacing and key order of JSON.

    A blank input has no key, so it matches nothing.
    """
    text = text.strip()
    if not text:
        return None
    if text[0] in "{[":
        text = _canonical_json(text)
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode(errors="surrogatepass")).hexdigest()[:KEY_LENGTH]


def join_keys(text: str) -> str | None:
    """The input key, then the text key, which also ignores the kind of space or line break and invisible characters."""
    key = input_key(text)
    if key is None or (text.isascii() and "\r" not in text and "\\" not in text):
        return key and key * 2
    is_json = text.lstrip().startswith(("{", "["))
    plain = (_canonical_json(text).replace("\\r\\n", "\\n") if is_json else text).replace("\r\n", "\n")
    return key + (input_key(_ODD_SPACE.sub(" ", _ZERO_WIDTH.sub("", plain))) or key)


def _canonical_json(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    except (ValueError, RecursionError):
        return text


@vectorized
def input_keys(batch: pd.DataFrame) -> "pd.Series[str]":
    """The input id of a record that was given none; NULL for a blank input."""
    return map_text(batch[0], input_key)


@vectorized
def joined_keys(batch: pd.DataFrame) -> "pd.Series[str]":
    """The 32 digits of INPUT_KEY, then the 32 by which records with this input are paired; NULL for a blank input."""
    return map_text(batch[0], join_keys)
