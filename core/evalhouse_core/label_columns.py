"""The columns of a table of labels. The client and ADD_LABELS find them in the same way."""

from collections.abc import Mapping
from typing import Any

from evalhouse_core.dataset_spec import find_column
from evalhouse_core.errors import InvalidArgumentError, InvalidDataError, format_names
from evalhouse_core.names import check_name

RECORD_KEYS = ("record_id", "input_id", "input")
"""What can say which record a row labels, the most exact first."""

# Labels are read by the code that reads records, so each column borrows a key of the dataset spec with its type.
SPEC_KEYS = {
    "record_id": "record_root.input_id",
    "input_id": "record_root.input_id",
    "input": "record_root.input",
    "score": "score.label",
    "comment": "record_root.output",
    "labeller": "record_root.conversation_id",
    "run_name": "cost.model",
}


def choose_label_columns(available: list[str], named: Any) -> dict[str, str]:
    """The source's column for the score, for one of RECORD_KEYS, and for each other field that it has.

    `named` gives the columns that do not have their field's name.
    """
    if not isinstance(named, Mapping) or named.keys() - SPEC_KEYS.keys():
        raise InvalidArgumentError(f"columns cannot be {named!r:.200}: map some of {format_names(SPEC_KEYS)} to names.")
    named = {field: check_name(column, f"The column for {field!r}") for field, column in named.items()}
    found = {field: field for field in SPEC_KEYS if find_column(field, available)} | named
    keys = [key for among in (named, found) for key in RECORD_KEYS if key in among]
    if not keys or "score" not in found:
        raise InvalidDataError(
            f"Labels need a column 'score', and one of {format_names(RECORD_KEYS)}. The source has "
            f"{format_names(available, 50)}. Rename its columns, or name them as in columns={{'score': 'rating'}}."
        )
    return {field: column for field, column in found.items() if field == keys[0] or field not in RECORD_KEYS}


def to_dataset_spec(columns: Mapping[str, str]) -> dict[str, str]:
    """The dataset spec that reads these columns."""
    return {SPEC_KEYS[field]: column for field, column in columns.items()}
