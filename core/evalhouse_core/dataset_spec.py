"""The dataset spec: which column of a source feeds which part of a record."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from evalhouse_core.errors import InvalidArgumentError, InvalidDataError, format_names, suggest_name
from evalhouse_core.names import check_name, unquote_identifier
from evalhouse_core.record_fields import PLANNED_COLUMNS, RECORD_FIELDS, FieldType

UPLOAD_ROW_INDEX = "EH_ROW_INDEX"


class Role(Enum):
    """How a column's cells are read."""

    TEXT = auto()
    CONTEXTS = auto()
    NUMBER = auto()
    COUNT = auto()
    SCORE = auto()
    METADATA = auto()


@dataclass(frozen=True)
class Field:
    """Where a spec key's values go: a column of RECORDS, a score's name or a metadata key."""

    role: Role
    target: str


_ROLES = {
    FieldType.TEXT: Role.TEXT,
    FieldType.LIST: Role.CONTEXTS,
    FieldType.FLOAT: Role.NUMBER,
    FieldType.INTEGER: Role.COUNT,
}
_FIELDS = {field.spec_key: Field(_ROLES[field.type], field.name) for field in RECORD_FIELDS if field.spec_key}
_SHORT_KEYS = {key.partition(".")[2]: key for key in _FIELDS}
_NAMED = {"score": Role.SCORE, "metadata": Role.METADATA}


def validate_dataset_spec(dataset_spec: Mapping[str, str]) -> dict[str, str]:
    """Check a dataset spec, and return it with its keys in lower case. Score and metadata names keep their case.

    A key may leave out its group (`INPUT` for `RECORD_ROOT.INPUT`), or be the span attribute's full name.
    """
    if not isinstance(dataset_spec, Mapping):
        raise InvalidArgumentError(f"dataset_spec cannot be {dataset_spec!r:.200}: map attributes to column names.")
    spec: dict[str, str] = {}
    seen: set[str] = set()
    for written, column in dataset_spec.items():
        key = _normalize_key(check_name(written, "A dataset_spec key"))
        if key.casefold() in seen:
            raise InvalidArgumentError(f"dataset_spec maps {written!r} twice; keep one.")
        seen.add(key.casefold())
        spec[key] = check_name(column, f"The column for {written!r}")
    return spec


def _normalize_key(written: str) -> str:
    group, _, name = written.strip().partition(".")
    if group.lower() in _NAMED and name.strip():
        return f"{group.lower()}.{name.strip()}"
    key = written.strip().lower().removeprefix("ai.observability.")
    key = _SHORT_KEYS.get(key, key)
    if key not in _FIELDS:
        valid = [*(known.upper() for known in _FIELDS), "SCORE.<name>", "METADATA.<name>"]
        hint = suggest_name(written, [*valid, *(short.upper() for short in _SHORT_KEYS)])
        raise InvalidArgumentError(f"{written!r} is not a dataset_spec key.{hint} The keys are {format_names(valid)}.")
    return key


def get_field(key: str) -> Field:
    """The field for a key of a validated spec."""
    group, _, name = key.partition(".")
    return _FIELDS.get(key) or Field(_NAMED[group], name)


def get_metadata_keys(spec: Mapping[str, str]) -> list[str]:
    """The metadata keys that a validated spec maps."""
    return sorted(field.target for field in map(get_field, spec) if field.role is Role.METADATA)


def find_result_keys(spec: Mapping[str, str]) -> list[str]:
    """The keys of a validated spec that hold what an app did, and so are no part of a case."""
    return [
        key
        for key, field in zip(spec, map(get_field, spec), strict=True)
        if field.role is not Role.METADATA and (field.role is Role.SCORE or field.target not in PLANNED_COLUMNS)
    ]


def validate_case_spec(dataset_spec: Any) -> dict[str, str]:
    """`validate_dataset_spec` for the rows that are put in a dataset."""
    spec = validate_dataset_spec(dataset_spec)
    if results := find_result_keys(spec):
        raise InvalidArgumentError(
            f"A dataset holds cases, but the spec maps an app's results: {format_names(results)}. "
            "Map an expected answer as GROUND_TRUTH_OUTPUT, and expected calls as GROUND_TRUTH_TOOL_CALLS."
        )
    keys = {key.removeprefix("record_root.") for key in spec}
    if not keys & {"input", "input_id"} and not keys >= {"conversation_id", "turn"}:
        raise InvalidArgumentError("The spec must say which case a row is: map INPUT or INPUT_ID.")
    return spec


def merge_case_specs(held: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """A dataset's spec after a put. A key keeps its first column's name, which an app's parameter may go by.

    TURN is left out, since every conversation has it and no app is given it.
    """
    return validate_dataset_spec({key: name for key, name in {**new, **held}.items() if key != "record_root.turn"})


@lru_cache(maxsize=4096)
def normalize_column_name(column: str) -> str:
    """A column's name without what people vary: letter case, outer spaces, and spaces or hyphens for underscores."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", column).strip()).casefold()


def find_column(wanted: str, columns: Iterable[str]) -> list[str]:
    """The columns that a name can mean: the exact one if there is one, else those that are spelt alike."""
    name = unquote_identifier(wanted) if len(wanted) > 2 and wanted[0] == wanted[-1] == '"' else wanted
    alike = [
        column
        for column in columns
        if normalize_column_name(column) in (normalize_column_name(name), normalize_column_name(wanted))
    ]
    return [column for column in alike if column in (name, wanted)] or alike


def match_columns(spec: Mapping[str, str], columns: list[str], source: str) -> dict[str, str]:
    """The source's column for each key of the spec. An absent or ambiguous column is refused."""
    matched = {}
    for key, wanted in spec.items():
        found = find_column(wanted, columns)
        if not found:
            raise InvalidDataError(
                f"{source} has no column {wanted!r} for {key}.{suggest_name(wanted, columns)} "
                f"Its columns are {format_names(columns, 50)}."
            )
        if len(found) > 1:
            raise InvalidDataError(
                f"{source} has several columns that {wanted!r} can mean: {format_names(found)}. Rename one."
            )
        matched[key] = found[0]
    return matched


def upload_columns(spec: Mapping[str, str]) -> dict[str, str]:
    """The column for each key in a table that the client uploaded. Such a table also has UPLOAD_ROW_INDEX."""
    return {key: f"EH_{place}" for place, key in enumerate(sorted(spec))}
