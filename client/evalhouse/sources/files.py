"""Read the columns that a dataset spec names from a file."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalhouse.sources.delimited import read_delimited
from evalhouse_core.dataset_spec import find_column, match_columns
from evalhouse_core.errors import InvalidDataError, NotFoundError, format_names

Columns = dict[str, "pd.Series[Any]"]

_PARQUET_BATCH_ROWS = 100_000
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_NOT_SPACE = re.compile(r"\S")


def read_file(path: Path, spec: Mapping[str, str]) -> Iterator[Columns]:
    """A column for each key of the spec, a part of the file at a time. The name's ending gives the format."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise NotFoundError(f"There is no file {str(path)!r}.")
    if suffix not in (endings := (*_DELIMITED, *_JSON, *_PARQUET)):
        raise InvalidDataError(
            f"Cannot tell the format of {path.name!r}: its name must end in one of {format_names(endings)}."
        )
    try:
        if suffix in _PARQUET:
            yield from _read_parquet(path, spec)
        else:
            columns = _read_json(path, spec) if suffix in _JSON else read_delimited(path, spec)
            yield {key: pd.Series(cells, dtype=object) for key, cells in columns.items()}
    except UnicodeDecodeError as error:
        raise InvalidDataError(f"{path.name} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (OSError, pa.ArrowException) as error:
        raise InvalidDataError(f"{path.name} cannot be read: {error}") from None


def _read_parquet(path: Path, spec: Mapping[str, str]) -> Iterator[Columns]:
    with pq.ParquetFile(path) as file:
        matched = match_columns(spec, file.schema_arrow.names, path.name)
        for batch in file.iter_batches(_PARQUET_BATCH_ROWS, columns=list(set(matched.values()))):
            yield {key: pd.Series(pd.arrays.ArrowExtensionArray(batch[name])) for key, name in matched.items()}


def _read_json(path: Path, spec: Mapping[str, str]) -> dict[str, list[Any]]:
    rows = [row for row in _read_json_rows(path, spec) if row not in (None, {})]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InvalidDataError(f"Row {number} of {path.name} is {row!r:.80}, not an object with a value a column.")

    @cache
    def match_keys(keys: tuple[str, ...]) -> dict[str, str]:
        """Map the spec's keys to a row's own. Rows may lack keys, or spell them differently."""
        present = {key: wanted for key, wanted in spec.items() if find_column(wanted, keys)}
        return match_columns(present, list(keys), path.name)

    names = [match_keys(tuple(row)) for row in rows]
    if absent := {key: wanted for key, wanted in spec.items() if rows and not any(key in own for own in names)}:
        match_columns(absent, list(dict.fromkeys(name for row in rows for name in row)), path.name)
    return {key: [row.get(own.get(key)) for row, own in zip(rows, names, strict=True)] for key in spec}


def _read_json_rows(path: Path, spec: Mapping[str, str]) -> list[Any]:
    """One object a line, a list of objects, such a list under a key, or columns as pandas writes them."""
    documents = list(json_documents(path))
    if len(documents) != 1:
        return documents
    (top,) = documents
    if not isinstance(top, dict):
        return top if isinstance(top, list) else documents
    if not any(find_column(wanted, top) for wanted in spec.values()):
        if {"columns", "data"} <= top.keys():
            return [dict(zip(top["columns"], row, strict=False)) for row in top["data"]]
        lists = [value for value in top.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        return lists[0] if len(lists) == 1 else documents
    if path.suffix.lower() == ".json" and {type(value) for value in top.values()} in ({dict}, {list}):
        try:
            return pd.DataFrame(top, dtype=object).to_dict("records")
        except ValueError:
            raise InvalidDataError(f"The columns of {path.name} are of different lengths.") from None
    return documents


def json_documents(path: Path) -> Iterator[Any]:
    """Each JSON value in a file: one, or several one after another, as in JSON Lines."""
    text, position, decoder = path.read_text(encoding="utf-8-sig"), 0, json.JSONDecoder()
    while start := _NOT_SPACE.search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InvalidDataError(f"{path.name} is not valid JSON: {error}.") from None
        yield document
