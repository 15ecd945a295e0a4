"""What CSV files and workbooks share: rows of text under a header, perhaps with a line of totals."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from evalhouse.sources.numbers import ID_FIELDS
from evalhouse.sources.pieces import cut_pieces, estimate_bytes
from evalhouse_core.dataset_spec import Role, get_field
from evalhouse_core.errors import InvalidDataError
from evalhouse_udfs.cell_paths import CellPath, CellSources, has_source

LINES_ABOVE_HEADER = 50
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|avg|mean|overall)( [^\W\d]+){0,2}:?", re.IGNORECASE)


class Grid(NamedTuple):
    """The columns' names, and the rows. Each row has at least a cell for each name."""

    names: list[str]
    rows: Iterable[list[str]]


def count_wanted(wanted: Mapping[str, str], names: Sequence[str]) -> int:
    """How many of a spec's values a header has."""
    return sum(has_source(name, names) for name in wanted.values())


def pick_pieces(grid: Grid, sources: CellSources, file_name: str) -> Iterator[dict[str, list[Any]]]:
    """The cells for each key of the spec, a piece at a time. An empty cell is None."""
    rows: list[list[str]] = []
    for rows in cut_pieces(grid.rows, lambda row: estimate_bytes(len("".join(row)), len(row))):
        yield {key: _pick_cells(grid.names, rows, key, source) for key, source in sources.items()}
    if rows:
        refuse_totals(rows[-1], file_name)


def _pick_cells(names: list[str], rows: list[list[str]], key: str, source: str | CellPath) -> list[Any]:
    if isinstance(source, CellPath):
        places = {name: names.index(name) for name in source.columns.values()}
        return [source.read({name: row[place] or None for name, place in places.items()}) for row in rows]
    place = names.index(source)
    cells = [row[place] or None for row in rows]
    field = get_field(key)
    is_name = field.role is Role.METADATA or field.target in ID_FIELDS  # A stray space would make another of it.
    return [cell and cell.strip() for cell in cells] if is_name else cells


def refuse_totals(last: list[str], file_name: str) -> None:
    """Refuse a last row of sums or means, which would otherwise count as a record.

    Such a row has a label with only numbers after it, and nothing before it but a row's number.
    """
    label, *after = [cell.strip() for cell in last[last[0].strip().isdigit() :] if cell.strip()] or [""]
    numbers = "".join(after)
    if _TOTAL.fullmatch(label) and any(map(str.isdigit, numbers)) and not any(map(str.isalpha, numbers)):
        raise InvalidDataError(
            f"The last row of {file_name} is labelled {label!r}, as a line of totals is. "
            "Delete it; or, if it is a record, move it up."
        )
