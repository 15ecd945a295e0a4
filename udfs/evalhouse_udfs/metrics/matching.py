"""Metrics that compare an answer's text with what was expected."""

import json
import re
from collections import Counter
from typing import NoReturn

from evalhouse_udfs.metrics.tokenization import normalize_text, split_words


def exact_match(output: str, expected: str) -> bool:
    """Equal but for case, spacing and a final full stop. Signs and symbols count: -5 is not 5, nor C++ C."""
    return output == expected or _strip_full_stop(output) == _strip_full_stop(expected)


def contains(output: str, expected: str = "", *, text: str | None = None) -> bool:
    """Whether the output holds `text`, or else the ground truth, whatever the case and spacing."""
    return normalize_text(text or expected) in normalize_text(output)


def regex_match(output: str, *, pattern: re.Pattern[str]) -> bool:
    """Whether the pattern is found anywhere in the output."""
    return re.search(pattern, output) is not None


def json_valid(output: str) -> bool:
    """Whether the output is one JSON value and nothing else."""
    try:
        json.loads(output, parse_constant=_refuse, parse_int=str)
    except ValueError:
        return False
    return True


def token_f1(output: str, expected: str) -> float:
    """The F1 of the words in common, in any order."""
    ours, theirs = split_words(output), split_words(expected)
    if not ours or not theirs:
        return exact_match(output, expected)
    unused = Counter(theirs)
    common = 0
    for word in ours:
        if unused.get(word):
            unused[word] -= 1
            common += 1
    return 2 * common / (len(ours) + len(theirs))


def rouge_l(output: str, expected: str) -> float:
    """The F1 of the longest common subsequence of words (Lin, 2004)."""
    ours, theirs = split_words(output), split_words(expected)
    if not ours or not theirs:
        return exact_match(output, expected)
    return 2 * _common_subsequence(ours, theirs) / (len(ours) + len(theirs))


def _common_subsequence(first: list[str], second: list[str], width: int = 4096) -> int:
    """Its length, by the bit-vector method (Hyyrö, 2004): a row of the usual table is one integer.

    `first` goes in strips, whose carries pass from one to the next, so that memory does not grow with its square.
    """
    length, carries = 0, [0] * len(second)
    for start in range(0, len(first), width):
        strip = first[start : start + width]
        places: dict[str, int] = {}
        for place, word in enumerate(strip):
            places[word] = places.get(word, 0) | 1 << place
        row = full = (1 << len(strip)) - 1
        for step, word in enumerate(second):
            matches = row & places.get(word, 0)
            total = row + matches + carries[step]
            carries[step] = total >> width
            row = (total | row - matches) & full
        length += len(strip) - row.bit_count()
    return length


def _strip_full_stop(text: str) -> str:
    text = normalize_text(text)
    return text.rstrip(".。।") or text


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
