"""Numbers as spreadsheets spell them, rewritten as the warehouse reads them.

A cell's value follows from its text and the file's separator. Other rows can get the file refused, and nothing else.
"""

import re

from evalhouse_core.dataset_spec import Role, get_field
from evalhouse_core.errors import InvalidDataError

TextColumns = dict[str, list[str | None]]

NUMBER_ROLES = (Role.SCORE, Role.NUMBER, Role.COUNT)
ID_FIELDS = ("INPUT_ID", "SESSION_ID")
_DECIMAL_COMMA = re.compile(r"[-+$]?\d*,\d+([eE][-+]?\d+)?( ?%)?")
_THOUSANDS = re.compile(r"[-+$]?[1-9]\d{0,2}([,.\s'])\d{3}(\1\d{3})*")
_WHOLE_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]000")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")


def normalize_numbers(columns: TextColumns, separator: str, file_name: str) -> TextColumns:
    """The columns that hold numbers, with a decimal point and no thousands separator."""
    numbers: TextColumns = {
        key: [cell and cell.strip().replace("\N{MINUS SIGN}", "-").replace("\xa0%", "%") for cell in cells]
        for key, cells in columns.items()
        if get_field(key).role in NUMBER_ROLES
    }
    for key in numbers:
        if get_field(key).role is Role.COUNT:
            numbers[key] = _read_counts(numbers[key], separator, file_name)
    if not _has_decimal_commas([cell for cells in numbers.values() for cell in cells if cell], separator, file_name):
        return numbers
    return {
        key: [cell.replace(",", ".") if cell and _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]
        for key, cells in numbers.items()
    }


def _read_counts(counts: list[str | None], separator: str, file_name: str) -> list[str | None]:
    """Remove thousands separators. Counts are integers, so 1,200 and 1.200 have one; but 2.000 may be 2 or 2000."""
    grouped = {cell for cell in counts if cell and _THOUSANDS.fullmatch(cell)}
    doubtful = sorted(filter(_WHOLE_OR_THOUSANDS.fullmatch, grouped))
    for cell in doubtful:
        mark = cell[-4]
        is_decimal = mark == ("," if separator == ";" else ".")
        shows_thousands = any(mark in other for other in grouped.difference(doubtful))
        # The cell is read by the separator's custom, unless its column contradicts that or cannot confirm it.
        if is_decimal == shows_thousands:
            raise _ambiguity_error(cell, file_name)
        if is_decimal:
            grouped.remove(cell)
    return [re.sub(r"[,.\s']", "", cell) if cell in grouped else cell for cell in counts]


def _ambiguity_error(cell: str, file_name: str) -> InvalidDataError:
    return InvalidDataError(
        f"{cell!r} in {file_name} may have a decimal mark or a thousands separator. "
        "Save the numbers with no thousands separator, and with a decimal point in a comma-separated file."
    )


def _has_decimal_commas(cells: list[str], separator: str, file_name: str) -> bool:
    """Whether the file writes 0,5 for 0.5. A file that mixes decimal marks, or is ambiguous, is refused."""
    commas = [cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    points = [cell for cell in cells if "." in cell]
    if commas and points:
        raise InvalidDataError(
            f"{file_name} has numbers such as {commas[0]!r} and {points[0]!r}. "
            "Use one decimal mark, and no thousands separator."
        )
    unusual = points if separator == ";" else commas
    if unusual and all(map(_THOUSANDS.fullmatch, unusual)):
        raise _ambiguity_error(unusual[0], file_name)
    return bool(commas)


def restore_integers(columns: TextColumns) -> TextColumns:
    """The columns of ids, with 7.0, which pandas writes for 7 in a column with gaps, turned back into 7."""
    return {
        key: [cell.removesuffix(".0") if cell and _WHOLE_FLOAT.fullmatch(cell) else cell for cell in cells]
        for key, cells in columns.items()
        if get_field(key).role is Role.TEXT and get_field(key).target in ID_FIELDS
    }
