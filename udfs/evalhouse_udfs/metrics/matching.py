"""Metrics that compare an answer's text with what was expected."""

import json
from collections import Counter
from collections.abc import Callable

from evalhouse_udfs.metrics.json_answers import (
    ListMeaning,
    find_structures,
    pair_answers,
    read_structure,
    refuse_constant,
    strip_fence,
)
from evalhouse_udfs.metrics.numerals import differ_beyond_numbers, join_numbers, unify_digits
from evalhouse_udfs.metrics.tokenization import normalize_text, split_tokens, split_words

_MAY_START_JSON = ("[", "{", "`", "~")


def exact_match(output: str, expected: str, *, list_is: ListMeaning | None = None) -> float:
    """Equal but for case, spacing, a final full stop and how a number is written. -5 is not 5, nor C++ C."""
    return _score_best(_is_equal, output, expected, list_is)


def contains(output: str, expected: str = "", *, text: str | None = None, list_is: ListMeaning | None = None) -> float:
    """Whether the output holds `text`, or else the ground truth, as whole words and numbers."""
    return _holds_tokens(output, text) if text else _score_best(_holds, output, expected, list_is)


def json_valid(output: str, *, allow_fence: bool = False) -> bool:
    """Whether the output is one JSON value and nothing else. A code fence breaks a parser, so it must be allowed."""
    try:
        json.loads(strip_fence(output) if allow_fence else output, parse_constant=refuse_constant, parse_int=str)
    except ValueError:
        return False
    return True


def token_f1(output: str, expected: str, *, list_is: ListMeaning | None = None) -> float:
    """The F1 of the words in common, in any order."""
    return _score_best(_unordered_f1, output, expected, list_is)


def rouge_l(output: str, expected: str, *, list_is: ListMeaning | None = None) -> float:
    """The F1 of the longest common subsequence of words (Lin, 2004)."""
    return _score_best(_ordered_f1, output, expected, list_is)


def _score_best(score: Callable[[str, str], float], output: str, expected: str, list_is: ListMeaning | None) -> float:
    """The best score over the accepted answers."""
    if output == expected:
        return 1.0
    if not expected.lstrip().startswith(_MAY_START_JSON):
        return score(output, expected)
    return max(score(*pair) for pair in pair_answers(output, expected, list_is))


def _is_equal(output: str, expected: str) -> bool:
    if output == expected:
        return True
    if expected.startswith(_MAY_START_JSON) and read_structure(expected):
        return False  # Both are canonical by now, and case counts in JSON.
    ours = _strip_full_stop(normalize_text(unify_digits(output)))
    theirs = _strip_full_stop(normalize_text(unify_digits(expected)))
    return ours == theirs or (not differ_beyond_numbers(ours, theirs) and join_numbers(ours) == join_numbers(theirs))


def _holds(output: str, expected: str) -> bool:
    if expected.startswith(_MAY_START_JSON) and read_structure(expected):
        return any(expected in found for found in find_structures(output))
    return _holds_tokens(output, _strip_full_stop(expected.strip()))


def _holds_tokens(output: str, wanted: str) -> bool:
    if not (tokens := split_tokens(wanted)):
        return wanted in output
    return f" {' '.join(tokens)} " in f" {' '.join(split_tokens(output))} "


def _unordered_f1(output: str, expected: str) -> float:
    ours, theirs = split_words(output), split_words(expected)
    if not ours or not theirs:
        return _is_equal(output, expected)
    unused = Counter(theirs)
    common = 0
    for word in ours:
        if unused.get(word):
            unused[word] -= 1
            common += 1
    return 2 * common / (len(ours) + len(theirs))


def _ordered_f1(output: str, expected: str) -> float:
    ours, theirs = split_words(output), split_words(expected)
    if not ours or not theirs:
        return _is_equal(output, expected)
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
    return text.rstrip(".。।") or text
