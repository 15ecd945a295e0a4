"""Answers that are JSON, and expected answers that are lists."""

import json
import re
from itertools import islice
from typing import Any, Literal, NoReturn

from evalhouse_udfs.contexts import parse_list

ListMeaning = Literal["answers", "array"]

_FENCE = re.compile(r"\s*+(`{3,}+|~{3,}+)(?:jsonc?\b)?(.*)\1\s*", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"[\[{]")
_ARRAY_OF_TEXT = re.compile(r"""\s*+(?:[`~]{3,}+\w*+\s*+)?\[\s*+["']""")
_MOST_OPENINGS = 200  # Each try can read the whole text.


def pair_answers(output: str, expected: str, list_is: ListMeaning | None) -> list[tuple[str, str]]:
    """The output beside each accepted answer. Where that is a JSON object or array, both are in canonical form.

    Unless `list_is` says which it is, a list with text in it holds accepted answers, and any other is one array.
    An output that is itself an array is compared with the whole list.
    """
    items = parse_list(expected) if expected.lstrip().startswith("[") else None
    if not items:
        return [_pair_json(output, expected)]
    whole = _pair_json(output, json.dumps(items, ensure_ascii=False))
    if list_is is None:
        is_array = _ARRAY_OF_TEXT.match(output) or (read_structure(output) or "").startswith("[")
        if is_array or not any(isinstance(item, str) for item in items):
            return [whole]
    elif list_is == "array":
        return [whole]
    texts = [item if isinstance(item, str) else json.dumps(item) for item in items if item is not None]
    return [_pair_json(output, text) for text in texts if text.strip()] or [whole]


def read_structure(text: str) -> str | None:
    """The canonical form of a JSON object or array, which may be in a code fence. None for any other text."""
    text = strip_fence(text).strip()
    try:
        return _write_canonical(_DECODER.decode(text)) if text.startswith(("[", "{")) else None
    except (ValueError, RecursionError):
        return None


def find_structures(text: str) -> list[str]:
    """The canonical form of each JSON object or array that stands in a longer text."""
    found, end = [], 0
    openings = (opening.start() for opening in _OPENING.finditer(text))
    for start in islice((start for start in openings if start >= end), _MOST_OPENINGS):
        try:
            value, end = _DECODER.raw_decode(text, start)
            found.append(_write_canonical(value))
        except (ValueError, RecursionError):
            continue
    return found


def strip_fence(text: str) -> str:
    """What is inside a Markdown code fence, if the text is one fence and nothing else."""
    return fenced[2] if (fenced := _FENCE.fullmatch(text)) else text


def refuse_constant(constant: str) -> NoReturn:
    """Refuse NaN and Infinity, which Python's decoder would accept."""
    raise ValueError(f"{constant} is not JSON")


def _pair_json(output: str, expected: str) -> tuple[str, str]:
    structure = read_structure(expected)
    return (output, expected) if structure is None else (read_structure(output.rstrip(". \n")) or output, structure)


def _write_canonical(value: Any) -> str:
    """The same text for equal values, whatever their key order, spacing, escapes or spelling of numbers."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True, allow_nan=False)


def _read_float(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


_DECODER = json.JSONDecoder(parse_float=_read_float, parse_constant=refuse_constant)
