"""The arguments with which a procedure returns one page of its rows."""

from evalhouse_core.errors import InvalidArgumentError

_ALL_ROWS = 2**31 - 1


def check_page(offset: int | None, limit: int | None) -> tuple[int | None, int]:
    """The limit and the offset for `Store.select_sorted`."""
    for name, value in (("offset", offset), ("limit", limit)):
        if value is not None and value < 0:
            raise InvalidArgumentError(f"The {name} cannot be {value}: give 0 or more.")
    return _ALL_ROWS if offset and limit is None else limit, offset or 0
