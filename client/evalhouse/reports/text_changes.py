"""What differs between two texts, two lists or several names, cut so that the difference stays in view."""

import json
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_MOST_WORDS = 600  # Matching takes time with the square of this.
_LEAST_LIKENESS = 0.3  # Below it, the few words in common are chance.
_CONTEXT = 150
_LONGEST_NAME = 32


class Piece(NamedTuple):
    """A stretch of one side's text. A 'skipped' one is not shown, only counted."""

    kind: Literal["same", "changed", "skipped"]
    text: str


def mark_changes(a: str, b: str, most: int = 1500) -> tuple[list[Piece], list[Piece]]:
    """Both texts in pieces, word by word. Of a text longer than `most`, what the other also has is skipped first."""
    words_a, words_b = (re.findall(r"\s+|\S+", text) for text in (a, b))
    start = _count_common(words_a, words_b)
    end = _count_common(words_a[start:][::-1], words_b[start:][::-1])
    marked = _mark_middles(words_a[start : len(words_a) - end], words_b[start : len(words_b) - end], start + end)
    head, tail = Piece("same", "".join(words_a[:start])), Piece("same", "".join(words_a[len(words_a) - end :]))
    first, second = (_shorten(_join([head, *pieces, tail]), most) for pieces in marked)
    return first, second


def _count_common(a: Sequence[str], b: Sequence[str]) -> int:
    return next((place for place, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _mark_middles(a: list[str], b: list[str], shared: int) -> list[list[Piece]]:
    words = [re.findall(r"\S+\s*|\s+", "".join(side)) for side in (a, b)]
    bare_a, bare_b = ([word.strip() for word in side[:_MOST_WORDS]] for side in words)
    matcher = SequenceMatcher(None, bare_a, bare_b, autojunk=False)
    if not shared and matcher.ratio() < _LEAST_LIKENESS:
        return [[Piece("same", "".join(side))] for side in words]  # Marking every word would say nothing.
    marked: list[list[Piece]] = [[], []]
    for tag, *ends in matcher.get_opcodes():
        for side, pieces, (low, high) in zip(words, marked, (ends[:2], ends[2:]), strict=True):
            pieces.append(Piece("same" if tag == "equal" else "changed", "".join(side[low:high])))
    return [[*pieces, Piece("same", "".join(side[_MOST_WORDS:]))] for side, pieces in zip(words, marked, strict=True)]


def _join(pieces: list[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for kind, text in pieces:
        if joined and joined[-1].kind == kind:
            joined[-1] = Piece(kind, joined[-1].text + text)
        elif text:
            joined.append(Piece(kind, text))
    return joined


def _shorten(pieces: list[Piece], most: int) -> list[Piece]:
    if sum(len(piece.text) for piece in pieces) <= most:
        return pieces
    kept, room = [], most
    for place, (kind, text) in enumerate(pieces):
        if kind == "same" and place < len(pieces) - 1 and len(text) > 3 * _CONTEXT and room > 2 * _CONTEXT:
            kept += [Piece(kind, text[:_CONTEXT]), Piece("skipped", text[_CONTEXT:-_CONTEXT])]
            text, room = text[-_CONTEXT:], room - _CONTEXT
        kept += [Piece(kind, text[:room]), Piece("skipped", text[room:])]
        room = max(room - len(text), 0)
    return _join(kept)


def compare_lists(a: str | None, b: str | None) -> tuple[list[tuple[object, bool]], list[tuple[object, bool]]] | None:
    """The items of two JSON lists, each with whether the other list lacks it there. None if the lists are equal."""
    items_a, items_b = (json.loads(text or "[]") or [] for text in (a, b))
    keys_a, keys_b = ([json.dumps(_drop_id(item), sort_keys=True) for item in items] for items in (items_a, items_b))
    if keys_a == keys_b:
        return None
    blocks = SequenceMatcher(None, keys_a, keys_b, autojunk=False).get_matching_blocks()
    kept_a, kept_b = ({block[side] + step for block in blocks for step in range(block.size)} for side in (0, 1))
    return (
        [(item, place not in kept_a) for place, item in enumerate(items_a)],
        [(item, place not in kept_b) for place, item in enumerate(items_b)],
    )


def _drop_id(item: object) -> object:
    """A tool call's id is new in every run."""
    return {name: value for name, value in item.items() if name != "id"} if isinstance(item, dict) else item


def shorten_names(names: Sequence[str]) -> dict[str, str]:
    """A short form of each name that shows where it differs from the one most like it."""
    short = {}
    for name in names:
        common = max((_count_common(name, other) for other in names if other != name), default=0)
        hides = len(name) > _LONGEST_NAME and common > _LONGEST_NAME - 12
        short[name] = f"{name[:10]}…{name[common - 8 :]}" if hides else name
    return short if len(set(short.values())) == len(short) else {name: name for name in names}
