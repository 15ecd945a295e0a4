"""Words and sentences in any script."""

import re
import unicodedata

# Scripts written without spaces: Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han. Each character counts as a word.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)

_SENTENCE_END = re.compile(
    r"""[.!?…؟۔।॥։።]["'”’»)\]]*\s+  # a full stop, of any script that leaves a space after it
      | [。！？]+[」』”）]*\s*         # or of one that does not
      | \n\s*""",
    re.VERBOSE,
)
_NO_END = re.compile(r"(?:^\W*\d{1,3}|\b[A-Z]|\b(?:Mrs?|Ms|Dr|Prof|St|No|vs|e\.g|i\.e))\. +\Z")


class _Spacing(dict[int, str]):
    """A table for str.translate, filled on demand, after which split() gives the words."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        category = unicodedata.category(character)
        if category[0] in "PZC" or (category[0] == "S" and character.isascii()):
            self[point] = " "
        else:
            self[point] = f" {character} " if category[0] == "S" or _UNSPACED.match(character) else character
        return self[point]


_SPACING = _Spacing()


def split_words(text: str) -> list[str]:
    """The words of a text, without case or punctuation. An emoji is a word."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_SPACING).split()


def normalize_text(text: str) -> str:
    """The text without the differences that never matter: case, spacing, and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def split_sentences(text: str) -> list[str]:
    """Cut a text at the ends of its sentences and lines. Nothing but white space is lost."""
    found, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        if not _NO_END.search(text[max(start, end.start() - 8) : end.end()]):
            found.append(text[start : end.end()].strip())
            start = end.end()
    found.append(text[start:].strip())
    return [sentence for sentence in found if sentence]
