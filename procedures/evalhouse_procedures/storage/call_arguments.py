"""Check the kinds of argument that many procedures take."""

from typing import Any

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.validation import Model, validate_model
from evalhouse_procedures.storage.store import none_if_sql_null

_ALL_ROWS = 2**31 - 1


def check_page(offset: int | None, limit: int | None) -> tuple[int | None, int]:
    """The limit and the offset for `Store.select_sorted`."""
    for name, value in (("offset", offset), ("limit", limit)):
        if value is not None and value < 0:
            raise InvalidArgumentError(f"The {name} cannot be {value}: give 0 or more.")
    return _ALL_ROWS if offset and limit is None else limit, offset or 0


def parse_object(model: type[Model], argument: Any) -> Model:
    """Build the model from an argument such as `options`. NULL gives its defaults."""
    return validate_model(model, none_if_sql_null(argument) or {})


def parse_ids(ids: Any, what: str) -> list[str] | None:
    """A procedure's list of ids, or None for NULL."""
    listed = none_if_sql_null(ids)
    if listed is not None and not (isinstance(listed, list) and all(isinstance(item, str) for item in listed)):
        raise InvalidArgumentError(f"{what} cannot be {listed!r:.200}: give a list of ids.")
    return listed
