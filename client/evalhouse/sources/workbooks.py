"""Read a sheet of an Excel or OpenDocument workbook as the rows of text that a CSV file of it would have."""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from evalhouse.sources.grids import LINES_ABOVE_HEADER, Grid, count_wanted
from evalhouse.sources.source_files import SourceFile
from evalhouse_core.errors import InvalidDataError, format_names

_Place = tuple[int, int]


def open_sheet(file: SourceFile, wanted: Mapping[str, str]) -> Grid:
    """The rows under the line that has the most of the wanted columns. A sheet is in memory as a whole."""
    try:
        with CalamineWorkbook.from_path(file.path) as book:
            merged = file.ending != ".ods"  # The library reads no merged cells of that format.
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merged) for name in _list_sheets(book, file)}
            grids = {name: _find_grid(sheet, wanted, merged) for name, sheet in sheets.items()}
    except CalamineError as error:
        raise InvalidDataError(f"{file.name} cannot be read as a workbook: {error}") from None
    counts = {name: count_wanted(wanted, grid.names) for name, grid in grids.items() if grid.names}
    best = [name for name, count in counts.items() if count == max(counts.values())]
    if not best:
        raise InvalidDataError(f"{file.name} is empty.")
    if len(best) > 1 and counts[best[0]]:
        raise InvalidDataError(f"The sheets {format_names(best)} of {file.name} all have such columns. Give the sheet.")
    return grids[best[0]]


def _list_sheets(book: CalamineWorkbook, file: SourceFile) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if file.options.sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if file.options.sheet not in (names := [sheet.name for sheet in sheets]):
        raise InvalidDataError(f"{file.name} has no sheet {file.options.sheet!r}. It has {format_names(names)}.")
    return [file.options.sheet]


def _find_grid(sheet: CalamineSheet, wanted: Mapping[str, str], merged: bool) -> Grid:
    ranges = (sheet.merged_cell_ranges or []) if merged else []
    top = list(islice(_read_rows(sheet, ranges), LINES_ABOVE_HEADER))
    names = max(top, key=lambda row: _rank_header(row, wanted), default=[])
    below = islice(_read_rows(sheet, ranges), top.index(names) + 1 if top else 0, None)
    return Grid(names, (row for row in below if row != names))


def _rank_header(row: list[str], wanted: Mapping[str, str]) -> tuple[int, int]:
    found = count_wanted(wanted, row)
    return found, 0 if found else sum(map(bool, row))


def _read_rows(sheet: CalamineSheet, ranges: list[tuple[_Place, _Place]]) -> Iterator[list[str]]:
    """The rows that are not empty. A cell that is merged down, such as a conversation's id, is in each row."""
    if sheet.start is None:
        return
    merged = defaultdict(list)
    for (top, left), (bottom, _) in ranges:
        for number in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged[number].append(left - sheet.start[1])
    above: list[str] = []
    rows = (list(map(_to_text, cells)) for cells in sheet.iter_rows(preserve_errors=True))
    for number, row in enumerate(rows):
        is_filled = any(map(str.strip, row))
        for place in (place for place in merged.get(number, ()) if 0 <= place < len(row)):
            row[place] = above[place]
        above = row
        if is_filled:
            yield row


def _to_text(cell: Any) -> str:
    """A number has all its digits, whatever its format shows. An error is its code, such as #DIV/0!."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    return cell.value if isinstance(cell, CellError) else str(cell).removesuffix(".0")
