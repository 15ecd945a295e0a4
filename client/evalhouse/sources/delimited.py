"""Read CSV and TSV as people save them. The spec's column names show where the header is, and what separates it."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from evalhouse.sources.numbers import Columns, normalize_numbers, restore_integers
from evalhouse.sources.pieces import cut_pieces, estimate_bytes, make_rereadable
from evalhouse_core.dataset_spec import Role, find_column, get_field, match_columns
from evalhouse_core.errors import InvalidDataError

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|avg|mean|overall):?", re.IGNORECASE)
_LONG_DIGITS = re.compile(r"\d{4,}")
_ONES = str.maketrans("23456789", "11111111")

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]


def read_delimited(path: Path, spec: Mapping[str, str]) -> Iterator[Columns]:
    """The cells for each key of the spec, a piece of the file at a time. An empty cell is None."""
    header = _find_header(path, spec)
    places = {key: header.names.index(name) for key, name in match_columns(spec, header.names, path.name).items()}
    quoted = header.separator != "\t" or _has_quoted_cells(path, header)
    read = make_rereadable(path, lambda: _read_pieces(path, header, quoted, places))
    # Whether a number is ambiguous depends on the whole file, so each piece is read beside examples from all of it.
    examples: Columns = {key: [] for key in spec if get_field(key).role in (Role.SCORE, Role.NUMBER, Role.COUNT)}
    for piece in read() if examples else ():
        examples = {key: _pick_spellings(found + piece[key]) for key, found in examples.items()}
    for piece in read():
        both = {key: piece[key] + found for key, found in examples.items()}
        numbers = normalize_numbers(both, header.separator, path.name)
        yield piece | restore_integers(piece) | {key: cells[: len(piece[key])] for key, cells in numbers.items()}


def read_header(path: Path, wanted: Mapping[str, str]) -> list[str]:
    """The names of the columns, from the line that has the most of the wanted ones."""
    return _find_header(path, wanted).names


def _pick_spellings(cells: list[str | None]) -> list[str | None]:
    """One cell for each way in which numbers are written: 0.25 stands for 0.75, but not for 0,75 or 1.000."""
    return list({_LONG_DIGITS.sub("1111", it).translate(_ONES): it for it in dict.fromkeys(cells) if it}.values())


def _read_pieces(path: Path, header: _Header, quoted: bool, places: dict[str, int]) -> Iterator[Columns]:
    rows: list[list[str]] = []
    for rows in cut_pieces(_read_rows(path, header, quoted), lambda row: estimate_bytes(sum(map(len, row)), len(row))):
        columns: Columns = {key: [row[place] or None for row in rows] for key, place in places.items()}
        for key in places:
            if get_field(key).role is Role.METADATA:  # A stray space would make a slice of its own.
                columns[key] = [cell and cell.strip() for cell in columns[key]]
        yield columns
    if rows:
        _refuse_totals(rows[-1], path)


def _find_header(path: Path, spec: Mapping[str, str]) -> _Header:
    """The first line that names the most of the wanted columns."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, _LINES_ABOVE_HEADER))
    separators = "\t" + _SEPARATORS if path.suffix.lower() in (".tsv", ".tab") else _SEPARATORS
    candidates = [
        _Header(number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t")))
        for number, line in enumerate(lines, 1)
        for separator in separators
        if line.strip()
    ]
    if not candidates:
        raise InvalidDataError(f"{path.name} is empty.")

    def rank(header: _Header) -> tuple[int, int, int]:
        found = sum(bool(find_column(wanted, header.names)) for wanted in spec.values())
        return found, -header.line if found else 0, len(header.names)

    return max(candidates, key=rank)


def _read_rows(path: Path, header: _Header, quoted: bool) -> Iterator[list[str]]:
    width = len(header.names)
    with path.open(encoding="utf-8-sig", newline="") as file:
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
                if any(map(str.strip, row)) and not _is_header(row, header):
                    if len(row) < width or any(map(str.strip, row[width:])):
                        raise csv.Error(f"it has {len(row)} cells and the header has {width}")
                    yield row
                start = header.line + reader.line_num + 1
        except csv.Error as error:
            raise InvalidDataError(
                f"The row on line {start} of {path.name} cannot be read: {error}. A cell that holds "
                f"{header.separator!r}, a quote or a line break needs double quotes around it, and its quotes doubled."
            ) from None


def _is_header(row: list[str], header: _Header) -> bool:
    """Whether a row repeats the header, as in concatenated files. A byte-order mark before it keeps its quotes."""
    if row == header.names:
        return True
    return row[0].startswith("\ufeff") and [row[0][1:].strip('"'), *row[1:]] == header.names


def _has_quoted_cells(path: Path, header: _Header) -> bool:
    """Try TSV with and without quoting: spreadsheets quote cells, but many programs write quotes as plain text."""
    try:
        plain = sum(1 for _ in _read_rows(path, header, quoted=False))
    except InvalidDataError:
        return True
    try:
        quoted = sum(1 for _ in _read_rows(path, header, quoted=True))
    except InvalidDataError:
        return False
    if quoted != plain:
        raise InvalidDataError(
            f"{path.name} has {quoted} rows if its double quotes enclose cells, and {plain} if they are "
            "text. Save it as CSV or JSON Lines."
        )
    return True


def _refuse_totals(last: list[str], path: Path) -> None:
    """Refuse a last row of sums or means, which would otherwise count as a record."""
    words = [cell.strip() for cell in last if any(map(str.isalpha, cell))]
    if len(words) == 1 and _TOTAL.fullmatch(words[0]) and any(map(str.isdigit, "".join(last))):
        raise InvalidDataError(
            f"The last row of {path.name} is labelled {words[0]!r}, as a line of totals is. "
            "Delete it; or, if it is a record, move it up."
        )
