"""Cut an answer into the sentences and table rows that are scored one by one."""

import re
from collections.abc import Iterator

import sentencex

# It enters the version of each metric that reads sentences. Change it with these rules, or with sentencex's version.
SPLITTER_VERSION = "2"

_LAYOUT = re.compile(r"(?:```|~~~)[\w+#-]*|(?=(?:[\s|:]*[-=*_]){3}|\|[\s:]*-)[\s|:=*_+-]+")
_WRAPPED_LINE = re.compile(r"( \w+,?) ?\n ?(?=[a-z]{2})")
_LIST_NUMBER = re.compile(r"(?:^\W*|:\s*)\d{1,3}\.\s*\Z")
_SHORT_WORD = re.compile(r"\b[^\W\d]{1,6}\.\s*\Z")
_END_OF_EMPHASIS = re.compile(r"[*_]+(?:\s+|\Z)")


def split_sentences(text: str) -> list[str]:
    """The sentences of a text in any script. A table's row is one, and rule lines and code fences are left out."""
    lines = map(str.strip, _WRAPPED_LINE.sub(r"\1 ", text).splitlines())
    found = (sentence.strip() for line in lines if not _LAYOUT.fullmatch(line) for sentence in _split_line(line))
    return [sentence for sentence in found if sentence]


def _split_line(line: str) -> Iterator[str]:
    """Let sentencex cut a line, and mend its cuts after a list's number and inside Markdown's emphasis."""
    if line.startswith("|") or " | " in line:
        yield line
        return
    held = last = ""
    for piece in sentencex.segment("en", line):
        if closing := _END_OF_EMPHASIS.match(piece):
            held, piece = held + closing[0], piece[closing.end() :]
        is_figure = piece[:1].isdigit() and not _LIST_NUMBER.match(piece)
        if _LIST_NUMBER.search(last[-16:]) or (is_figure and _SHORT_WORD.search(last[-16:])):  # "approx. 3 euros"
            held += piece
        else:
            yield held
            held = piece
        last = piece
    yield held
