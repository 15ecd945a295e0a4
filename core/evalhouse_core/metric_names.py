"""The rules for a metric's name, which also becomes a column of records and exports."""

from collections.abc import Iterable

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.record_fields import DETAIL_COLUMNS

_LONGEST_NAME = 128


def check_metric_names(names: Iterable[str]) -> None:
    """Refuse any name that a user's metric cannot have, and any two that differ only in case."""
    names = list(names)
    for name in names:
        if not name or name != name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
            raise InvalidArgumentError(
                f"{name[:200]!r} cannot name a metric. "
                f"Use 1 to {_LONGEST_NAME} printable characters, with no space at either end."
            )
        if "__" in name:
            raise InvalidArgumentError(
                f"{name!r} cannot name a metric: '__' joins a name to a suffix in column names. Use one underscore."
            )
        if name.upper() in DETAIL_COLUMNS:
            raise InvalidArgumentError(
                f"{name!r} cannot name a metric: records have a column of that name. Try {name + '_score'!r}."
            )
    check_distinct_names(names)


def check_distinct_names(names: Iterable[str]) -> None:
    """Refuse two names that differ only in case, since SQL and spreadsheets would take them for one column."""
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(name.casefold(), name)) != name:
            raise InvalidArgumentError(f"The metric names {first!r} and {name!r} differ only in case. Rename one.")
