"""Words in any script."""

import re
import unicodedata

from evalhouse_udfs.metrics.numerals import UNSPACED, join_numbers, unify_digits

_UNSPACED = re.compile(f"[{UNSPACED}]")  # Each such character counts as a word.
_INSIDE_A_WORD = re.compile(r"_(?<=[^\W_]_)(?=[^\W_])|'(?<=n')(?=t\b)")  # not_found, can't


class _Spacing(dict[int, str]):
    """A table for str.translate, filled on demand, after which split() gives the words."""

    def __init__(self, keeps_punctuation: bool) -> None:
        self._keeps_punctuation = keeps_punctuation

    def __missing__(self, point: int) -> str:
        character = chr(point)
        kind = unicodedata.category(character)[0]
        is_punctuation = kind == "P" or (kind == "S" and character.isascii())
        if kind in "ZC" or (is_punctuation and not self._keeps_punctuation):
            self[point] = " "
        else:
            self[point] = f" {character} " if kind in "PS" or _UNSPACED.match(character) else character
        return self[point]


_WORDS, _TOKENS = _Spacing(keeps_punctuation=False), _Spacing(keeps_punctuation=True)


def split_words(text: str) -> list[str]:
    """The words of a text, without case or punctuation. An emoji is a word, and so is a number with its sign."""
    return _fold(text).translate(_WORDS).split()


def split_tokens(text: str) -> list[str]:
    """The words of a text, and each mark of punctuation between them."""
    return _INSIDE_A_WORD.sub("J", _fold(text)).translate(_TOKENS).split()


def _fold(text: str) -> str:
    return join_numbers(unicodedata.normalize("NFKC", unify_digits(text)).casefold())


def normalize_text(text: str) -> str:
    """The text without the differences that never matter: case, spacing, and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())
