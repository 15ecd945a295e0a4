"""Numbers as spreadsheets spell them, rewritten as the warehouse reads them."""

import re

from evalhouse_core.dataset_spec import Role, get_field
from evalhouse_core.errors import InvalidDataError

Columns = dict[str, list[str | None]]

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.\s'])\d{3}(\1\d{3})*")
_FLOAT = re.compile(r"-?\d+\.\d+")


def normalize_numbers(columns: Columns, separator: str, file_name: str) -> Columns:
    """The columns that hold numbers, with a decimal point and no thousands separator."""
    numbers: Columns = {}
    for key, cells in columns.items():
        if (role := get_field(key).role) in (Role.SCORE, Role.NUMBER, Role.COUNT):
            numbers[key] = [cell and cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
            if role is Role.COUNT:
                numbers[key] = _remove_thousands_marks(numbers[key])
    if not _has_decimal_commas([cell for cells in numbers.values() for cell in cells if cell], separator, file_name):
        return numbers
    return {
        key: [cell.replace(",", ".") if cell and _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]
        for key, cells in numbers.items()
    }


def _remove_thousands_marks(counts: list[str | None]) -> list[str | None]:
    """Counts are integers, so a cell such as 1,200 shows that its column uses thousands separators."""
    grouped = {cell for cell in counts if cell and _THOUSANDS.fullmatch(cell)}
    if all(cell.endswith((",000", ".000")) for cell in grouped):
        return counts
    return [re.sub(r"[,.\s']", "", cell) if cell in grouped else cell for cell in counts]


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
        raise InvalidDataError(
            f"{unusual[0]!r} in {file_name} may have a decimal mark or a thousands separator. "
            "Save the numbers with no thousands separator, and with a decimal point in a comma-separated file."
        )
    return bool(commas)


def restore_integers(columns: Columns) -> Columns:
    """Turn 4.0, which pandas writes for 4 in a column with gaps, back into 4. All numeric text columns follow."""
    texts = {key: cells for key, cells in columns.items() if get_field(key).role in (Role.TEXT, Role.METADATA)}
    floats = {
        key: cells for key, cells in texts.items() if any(cells) and all(map(_FLOAT.fullmatch, filter(None, cells)))
    }
    if not any(None in cells and all(it.endswith(".0") for it in cells if it) for cells in floats.values()):
        return {}
    return {key: [cell and cell.removesuffix(".0") for cell in cells] for key, cells in floats.items()}
