"""Read CSV and TSV as people save them. The spec's column names show where the header is, and what separates it."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from evalhouse_udfs.dataset_spec import Role, field_of, find_column, match_columns
from evalhouse_udfs.errors import InvalidDataError

Columns = dict[str, list[str | None]]

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[,.]\d{3}\s*")

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]


def read_delimited(path: Path, spec: Mapping[str, str]) -> Columns:
    """The cells for each key of the spec. An empty cell is None; every other cell is its text."""
    header = _find_header(path, spec)
    places = {key: header.names.index(name) for key, name in match_columns(spec, header.names, path.name).items()}
    rows = _tab_rows(path, header) if header.separator == "\t" else list(_rows(path, header, quoted=True))
    columns: Columns = {key: [row[place] or None for row in rows] for key, place in places.items()}
    numeric = [key for key in spec if field_of(key).role in (Role.SCORE, Role.NUMBER, Role.COUNT)]
    return columns | _with_decimal_points({key: columns[key] for key in numeric}, header, path)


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

    def fit(header: _Header) -> tuple[int, int, int]:
        found = sum(bool(find_column(wanted, header.names)) for wanted in spec.values())
        return found, -header.line if found else 0, len(header.names)

    return max(candidates, key=fit)


def _rows(path: Path, header: _Header, quoted: bool) -> Iterator[list[str]]:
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
                if any(map(str.strip, row)) and row != header.names:
                    if len(row) < width or any(map(str.strip, row[width:])):
                        raise csv.Error(f"it has {len(row)} cells and the header has {width}")
                    yield row
                start = header.line + reader.line_num + 1
        except csv.Error as error:
            raise InvalidDataError(
                f"The row on line {start} of {path.name} cannot be read: {error}. A cell that holds "
                f"{header.separator!r}, a quote or a line break needs double quotes around it, and its quotes doubled."
            ) from None


def _tab_rows(path: Path, header: _Header) -> list[list[str]]:
    """Spreadsheets quote cells in TSV; many other programs write quotes as plain text."""
    try:
        plain = list(_rows(path, header, quoted=False))
    except InvalidDataError:
        return list(_rows(path, header, quoted=True))
    try:
        quoted = list(_rows(path, header, quoted=True))
    except InvalidDataError:
        return plain
    if len(quoted) != len(plain):
        raise InvalidDataError(
            f"{path.name} has {len(quoted)} rows if its double quotes enclose cells, and {len(plain)} if they are "
            "text. Save it as CSV or JSON Lines."
        )
    return quoted


def _with_decimal_points(numbers: Columns, header: _Header, path: Path) -> Columns:
    """Rewrite decimal commas. A file's numbers are spelt one way, so any clear cell settles the unclear ones."""
    cells = [cell for column in numbers.values() for cell in column if cell and ("," in cell or "." in cell)]
    commas = [cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    points = [cell for cell in cells if "." in cell]
    if commas and points:
        raise InvalidDataError(
            f"{path.name} has numbers such as {commas[0]!r} and {points[0]!r}. Use one decimal mark."
        )
    marked = commas or (points if header.separator == ";" else [])
    if marked and all(map(_THOUSANDS.fullmatch, marked)) and not (commas and header.separator == ";"):
        raise InvalidDataError(
            f"{marked[0]!r} in {path.name} may have a decimal mark or a thousands separator. "
            "Save the numbers with no thousands separator, and with a decimal point in a comma-separated file."
        )
    if not commas:
        return {}
    return {
        key: [cell.replace(",", ".") if cell and _DECIMAL_COMMA.fullmatch(cell) else cell for cell in column]
        for key, column in numbers.items()
    }
