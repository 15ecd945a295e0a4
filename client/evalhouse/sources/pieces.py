"""Cut a large source into pieces of a bounded size, so that it is never in memory as a whole."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

PIECE_BYTES = 64_000_000  # Each piece is one upload, which takes several round trips on Snowflake.
_CELL_BYTES = 60  # What Python needs for a value, besides its text.

Item = TypeVar("Item")


def cut_pieces(items: Iterable[Item], measure: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Group items in their order. A group ends once its items' sizes in bytes reach PIECE_BYTES."""
    piece: list[Item] = []
    size = 0
    for item in items:
        piece.append(item)
        if (size := size + measure(item)) >= PIECE_BYTES:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def estimate_bytes(characters: int, cells: int) -> int:
    """Roughly the memory that values with so much text take in Python."""
    return characters + cells * _CELL_BYTES


def count_piece_rows(row_bytes: float) -> int:
    """How many rows of this size make a piece."""
    return max(1, int(PIECE_BYTES / max(row_bytes, 1)))


def make_rereadable(size: int, read: Callable[[], Iterator[Item]]) -> Callable[[], Iterable[Item]]:
    """A function that gives a source's items each time that it is called. One of few bytes is read only once."""
    return cache(lambda: list(read())) if size < PIECE_BYTES else read
