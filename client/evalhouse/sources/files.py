"""Read the columns that a dataset spec names from a file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalhouse.sources.cells import TEXT_ROLES, pick_examples, to_typed_column
from evalhouse.sources.delimited import read_delimited, read_header
from evalhouse.sources.json_values import JsonValue, read_json_values
from evalhouse.sources.pieces import count_piece_rows, cut_pieces, estimate_bytes, make_rereadable
from evalhouse_core.dataset_spec import find_column, get_field, match_columns
from evalhouse_core.errors import InvalidDataError, NotFoundError, format_names

Columns = dict[str, "pd.Series[Any]"]

_PARQUET_BATCH_ROWS = 1024
_PARQUET_BUFFER_BYTES = 1 << 20
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")


def read_file(path: Path, spec: Mapping[str, str]) -> Iterator[Columns]:
    """A typed column for each key of the spec, a piece of the file at a time. The name's ending gives the format."""
    with _open_format(path) as suffix:
        if suffix in _PARQUET:
            yield from _read_parquet(path, spec)
        elif suffix in _JSON:
            yield from _read_json(path, spec)
        else:
            for piece in read_delimited(path, spec):
                yield {key: _convert_cells(key, cells) for key, cells in piece.items()}


def read_column_names(path: Path, wanted: Mapping[str, str]) -> list[str]:
    """The names of a file's columns. The values of `wanted` are names that it may have, which show where they are."""
    with _open_format(path) as suffix:
        if suffix in _PARQUET:
            return list(pq.read_schema(path).names)
        if suffix in _JSON:
            return list(dict.fromkeys(name for row in _read_objects(path, wanted) for name in row.value))
        return read_header(path, wanted)


@contextmanager
def _open_format(path: Path) -> Iterator[str]:
    """Yield the name's ending, and turn the errors of reading the file into refusals."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise NotFoundError(f"There is no file {str(path)!r}.")
    if suffix not in (endings := (*_DELIMITED, *_JSON, *_PARQUET)):
        raise InvalidDataError(
            f"Cannot tell the format of {path.name!r}: its name must end in one of {format_names(endings)}."
        )
    try:
        yield suffix
    except UnicodeDecodeError as error:
        raise InvalidDataError(f"{path.name} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (OSError, pa.ArrowException) as error:
        raise InvalidDataError(f"{path.name} cannot be read: {error}") from None


def _convert_cells(key: str, cells: list[Any]) -> "pd.Series[Any]":
    return to_typed_column(pd.Series(cells, dtype=object), get_field(key).role)


def _read_parquet(path: Path, spec: Mapping[str, str]) -> Iterator[Columns]:
    # With neither option, pyarrow loads a whole row group, which may be the whole file.
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES) as file:
        matched = match_columns(spec, file.schema_arrow.names, path.name)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        widest = max((group.total_byte_size / max(group.num_rows, 1) for group in groups), default=0)
        rows = min(_PARQUET_BATCH_ROWS, count_piece_rows(widest))
        batches = file.iter_batches(rows, columns=list(set(matched.values())))
        for piece in cut_pieces(batches, lambda batch: batch.get_total_buffer_size()):
            table = pa.Table.from_batches(piece)
            columns = {key: pd.Series(pd.arrays.ArrowExtensionArray(table[name])) for key, name in matched.items()}
            yield {key: to_typed_column(column, get_field(key).role) for key, column in columns.items()}


def _read_json(path: Path, spec: Mapping[str, str]) -> Iterator[Columns]:
    """All of a column's cells decide its type, so a large file is read for examples of them first."""
    read = make_rereadable(path, lambda: _read_json_pieces(path, spec))
    examples: dict[str, list[Any]] = {key: [] for key in spec if get_field(key).role not in TEXT_ROLES}
    for piece in read() if examples else ():
        examples = {key: pick_examples(found + piece[key]) for key, found in examples.items()}
    for piece in read():
        columns = {key: _convert_cells(key, cells + examples.get(key, [])) for key, cells in piece.items()}
        yield {key: column.iloc[: len(piece[key])] for key, column in columns.items()}


def _read_json_pieces(path: Path, spec: Mapping[str, str]) -> Iterator[dict[str, list[Any]]]:
    found: set[str] = set()
    names: dict[str, None] = {}

    @cache
    def match_keys(keys: tuple[str, ...]) -> dict[str, str]:
        """Map the spec's keys to a row's own. Rows may lack keys, or spell them differently."""
        present = {key: wanted for key, wanted in spec.items() if find_column(wanted, keys)}
        found.update(present)
        names.update(dict.fromkeys(keys))
        return match_columns(present, list(keys), path.name)

    for piece in cut_pieces(_read_objects(path, spec), lambda row: estimate_bytes(row.length, len(row.value))):
        rows = [(row, match_keys(tuple(row))) for row, _ in piece]
        yield {key: [row.get(own.get(key)) for row, own in rows] for key in spec}
    if names:
        match_columns({key: wanted for key, wanted in spec.items() if key not in found}, list(names), path.name)


def _read_objects(path: Path, spec: Mapping[str, str]) -> Iterator[JsonValue]:
    values = read_json_values(path)
    first = list(islice(values, 2))
    if len(first) == 1:
        listed = _find_rows(first[0].value, path, spec)
        first = [JsonValue(row, first[0].length // len(listed)) for row in listed]
    for number, row in enumerate((row for row in chain(first, values) if row.value not in (None, {})), 1):
        if not isinstance(row.value, dict):
            raise InvalidDataError(
                f"Row {number} of {path.name} is {row.value!r:.80}, not an object with a value a column."
            )
        yield row


def _find_rows(top: Any, path: Path, spec: Mapping[str, str]) -> list[Any]:
    """The rows in a file's only value: a list of objects, such a list under a key, or columns as pandas writes them."""
    if not isinstance(top, dict):
        return top if isinstance(top, list) else [top]
    if not any(find_column(wanted, top) for wanted in spec.values()):
        if {"columns", "data"} <= top.keys():
            return [dict(zip(top["columns"], row, strict=False)) for row in top["data"]]
        lists = [value for value in top.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        return lists[0] if len(lists) == 1 else [top]
    if path.suffix.lower() == ".json" and {type(value) for value in top.values()} in ({dict}, {list}):
        try:
            return pd.DataFrame(top, dtype=object).to_dict("records")
        except ValueError:
            raise InvalidDataError(f"The columns of {path.name} are of different lengths.") from None
    return [top]
