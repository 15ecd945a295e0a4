"""Read CSV and TSV as people save them. The spec's column names show where the header is, and what separates it."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from evalhouse.sources.grids import LINES_ABOVE_HEADER, Grid, count_wanted, pick_pieces
from evalhouse.sources.numbers import NUMBER_ROLES, TextColumns, normalize_numbers, restore_integers
from evalhouse.sources.pieces import make_rereadable
from evalhouse.sources.source_files import SourceFile
from evalhouse_core.dataset_spec import get_field
from evalhouse_core.errors import InvalidDataError
from evalhouse_core.phrases import format_count
from evalhouse_udfs.cell_paths import match_sources

_SEPARATORS = ",;\t|"
_LONG_DIGITS = re.compile(r"\d{4,}")
_ONES = str.maketrans("23456789", "11111111")

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class _Header:
    line: int  # Its last, if a cell holds a line break.
    separator: str
    names: list[str]


def read_delimited(source: SourceFile, spec: Mapping[str, str]) -> Iterator[TextColumns]:
    """The cells for each key of the spec, a piece of the file at a time. An empty cell is None."""
    header = _find_header(source, spec)
    sources = match_sources(spec, header.names, source.name)
    quoted = _has_quoted_cells(source, header)
    read = make_rereadable(
        source.size, lambda: pick_pieces(Grid(header.names, _read_rows(source, header, quoted)), sources, source.name)
    )
    plain = [key for key in spec if isinstance(sources[key], str)]
    # Whether a number is ambiguous depends on the whole file, so each piece is read beside examples from all of it.
    examples: TextColumns = {key: [] for key in plain if get_field(key).role in NUMBER_ROLES}
    for piece in read() if examples else ():
        examples = {key: _pick_spellings(found + piece[key]) for key, found in examples.items()}
    for piece in read():
        both = {key: piece[key] + found for key, found in examples.items()}
        numbers = normalize_numbers(both, header.separator, source.name)
        ids = restore_integers({key: piece[key] for key in plain})
        yield piece | ids | {key: cells[: len(piece[key])] for key, cells in numbers.items()}


def open_delimited(source: SourceFile, wanted: Mapping[str, str]) -> Grid:
    """The rows under the line that has the most of the wanted columns."""
    header = _find_header(source, wanted)
    return Grid(header.names, _read_rows(source, header, _has_quoted_cells(source, header)))


def _pick_spellings(cells: list[str | None]) -> list[str | None]:
    """One cell for each way in which numbers are written: 0.25 stands for 0.75, but not for 0,75 or 1.000."""
    shapes = {it.translate(_ONES): it for it in cells if it}
    return list({_LONG_DIGITS.sub("1111", shape): it for shape, it in shapes.items()}.values())


def _find_header(source: SourceFile, spec: Mapping[str, str]) -> _Header:
    """The first line that names the most of the wanted columns."""
    with source.open_delimited() as file:
        lines = list(islice(file, LINES_ABOVE_HEADER))
    separators = "\t" + _SEPARATORS if source.ending in (".tsv", ".tab") else _SEPARATORS
    candidates = [
        (start, _parse_header(lines, start, separator))
        for start, line in enumerate(lines)
        for separator in separators
        if line.strip()
    ]
    if not candidates:
        raise InvalidDataError(f"{source.name} is empty.")

    def rank(start: int, header: _Header) -> tuple[int, int, int]:
        found = count_wanted(spec, header.names)
        return found, -start if found else 0, len(header.names)

    return max(candidates, key=lambda candidate: rank(*candidate))[1]


def _parse_header(lines: list[str], start: int, separator: str) -> _Header:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=separator != "\t")
    names = next(reader)
    return _Header(start + reader.line_num, separator, names)


def _read_rows(source: SourceFile, header: _Header, quoted: bool) -> Iterator[list[str]]:
    width, last_name = len(header.names), header.names[-1]
    with source.open_delimited() as file:
        heading = list(islice(file, header.line))[-1]
        reader = csv.reader(
            file,
            delimiter=header.separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=heading.count(header.separator + " ") == width - 1 > 0,
            strict=True,
        )
        start = header.line + 1
        try:
            for row in reader:
                if any(map(str.strip, row)) and not (last_name in row[-1] and _is_header(row, header)):
                    if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
                        raise csv.Error(f"it has {format_count(len(row), 'cell')} and the header has {width}")
                    yield row
                start = header.line + reader.line_num + 1
        except csv.Error as error:
            raise InvalidDataError(
                f"The row on line {start} of {source.name} cannot be read: {error}. A cell that holds "
                f"{header.separator!r}, a quote or a line break needs double quotes around it, and its quotes doubled."
            ) from None


def _is_header(row: list[str], header: _Header) -> bool:
    """Whether a row repeats the header, as in concatenated files. A byte-order mark before it keeps its quotes."""
    if row == header.names:
        return True
    return row[0].startswith("\ufeff") and [row[0][1:].strip('"'), *row[1:]] == header.names


def _has_quoted_cells(source: SourceFile, header: _Header) -> bool:
    """Try TSV with and without quoting: spreadsheets quote cells, but many programs write quotes as plain text."""
    if header.separator != "\t":
        return True
    try:
        plain = sum(1 for _ in _read_rows(source, header, quoted=False))
    except InvalidDataError:
        return True
    try:
        quoted = sum(1 for _ in _read_rows(source, header, quoted=True))
    except InvalidDataError:
        return False
    if quoted != plain:
        raise InvalidDataError(
            f"{source.name} has {format_count(quoted, 'row')} if its double quotes enclose cells, "
            f"and {plain} if they are text. Save it as CSV or JSON Lines."
        )
    return True
