"""Read the JSON values in a file one at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalhouse.sources.source_files import SourceFile
from evalhouse_core.errors import InvalidDataError, LimitExceededError

MAX_VALUE_CHARACTERS = 500_000_000
_BLOCK = 1 << 20
_NOT_SPACE = re.compile(r"\S")


class JsonValue(NamedTuple):
    """A parsed value, and how many characters it took in its file."""

    value: Any
    length: int


def read_json_values(source: SourceFile) -> Iterator[JsonValue]:
    """Each JSON value in a file: one, or several one after another, as in JSON Lines. A value is read whole."""
    decoder, text, position, lines_before = json.JSONDecoder(), "", 0, 0
    with source.refuse_unreadable(), source.open_json() as file:
        while True:
            # The text ends with a line, and no token spans lines. So only an error at its very end calls for more.
            room = MAX_VALUE_CHARACTERS + 1 - (len(text) - position)
            more = file.read(min(room, max(_BLOCK, 2 * (len(text) - position))))
            more += file.readline(room - len(more))
            lines_before += text.count("\n", 0, position)
            text, position, at_end = text[position:] + more, 0, not more
            del more
            while start := _NOT_SPACE.search(text, position):
                try:
                    value, end = decoder.raw_decode(text, start.start())
                except (ValueError, RecursionError) as error:
                    _check_length(source, len(text) - position)
                    if at_end or not isinstance(error, json.JSONDecodeError) or _is_fault(error):
                        raise _invalid_error(source, error, lines_before) from None
                    break
                yield JsonValue(value, end - position)
                position = end
            if at_end:
                return


def _is_fault(error: json.JSONDecodeError) -> bool:
    """Whether the text is wrong, and has not merely run out."""
    return error.pos < len(error.doc) and error.doc.endswith("\n")


def _check_length(source: SourceFile, length: int) -> None:
    if length > MAX_VALUE_CHARACTERS:
        raise LimitExceededError(
            f"{source.name} holds a JSON value past the limit of {MAX_VALUE_CHARACTERS:,} characters. "
            "Split it into smaller ones, one on each line: such a file may be of any size."
        )


def _invalid_error(source: SourceFile, error: Exception, lines_before: int) -> InvalidDataError:
    if isinstance(error, json.JSONDecodeError):
        place = f"line {lines_before + error.lineno} column {error.colno}"
        return InvalidDataError(f"{source.name} is not valid JSON: {error.msg}: {place}.")
    return InvalidDataError(f"{source.name} is not valid JSON: {error}.")
