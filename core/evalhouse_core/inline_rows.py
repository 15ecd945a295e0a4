"""A small table that travels as an argument of a CALL, which saves the round trips of an upload."""

from typing import Literal, Self

from pydantic import model_validator

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.phrases import format_count
from evalhouse_core.text import json_text
from evalhouse_core.validation import StrictModel

MAX_INLINE_ROWS = 500
MAX_INLINE_BYTES = 128_000  # Escaped, and with what is derived from them, they must fit in a statement of 1 MB.

InlineType = Literal["text", "integer", "float", "boolean"]


def fits_inline(rows: object) -> bool:
    """Whether rows are small enough, as JSON, to be part of a statement."""
    return len(json_text(rows).encode()) <= MAX_INLINE_BYTES


class InlineRows(StrictModel):
    """The columns' names and types, and the rows. A float is written as text, which keeps all its digits."""

    columns: list[tuple[str, InlineType]]
    rows: list[list[str | bool | int | None]]

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.rows):
            cells = format_count(len(self.columns), "cell")
            raise InvalidArgumentError(f"Each of the rows needs {cells}, one for each column.")
        if len(self.rows) > MAX_INLINE_ROWS or not fits_inline(self.rows):
            raise InvalidArgumentError(
                f"A CALL takes at most {MAX_INLINE_ROWS} rows and {MAX_INLINE_BYTES:,} bytes. Put more in a table."
            )
        return self
