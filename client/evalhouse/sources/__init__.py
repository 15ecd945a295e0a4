"""Read a DataFrame or files into the frames that the client uploads for runs, datasets and labels."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import pandas as pd

from evalhouse.sources.file_columns import Columns, read_column_names, read_files, read_whole_rows
from evalhouse.sources.json_rows import walk_fields
from evalhouse.sources.pieces import count_piece_rows
from evalhouse.sources.source_files import FileSource, SourceFile, list_files
from evalhouse.sources.typed_columns import TEXT_ROLES, read_nested, to_plain, to_typed_column, unwrap_outputs
from evalhouse_core.dataset_spec import UPLOAD_ROW_INDEX, Role, find_column, get_field, upload_columns
from evalhouse_core.errors import InvalidDataError, format_names, suggest_name
from evalhouse_udfs.cell_paths import (
    MAY_FIND_NOTHING,
    describe_empty_path,
    is_projection,
    list_columns,
    list_path_roots,
    match_sources,
    parse_cell,
)

RowSource = pd.DataFrame | FileSource
OpenSource = pd.DataFrame | list[SourceFile]

_SAMPLE_ROWS = 100


def open_source(source: RowSource) -> OpenSource:
    """A DataFrame as it is, and any other source as its files."""
    return source if isinstance(source, pd.DataFrame) else list_files(source)


def list_source_columns(source: OpenSource, wanted: Mapping[str, str]) -> list[str]:
    """The names of a source's columns. The values of `wanted` are names that it may have."""
    if isinstance(source, pd.DataFrame):
        return [str(name) for name in source.columns]
    return list(dict.fromkeys(name for file in source for name in read_column_names(file, wanted)))


def read_upload_frames(source: RowSource, spec: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    """Yield the spec's columns in pieces, under the names that the warehouse expects, with each row's index."""
    opened = open_source(source)
    parts = _read_frame(opened, spec) if isinstance(opened, pd.DataFrame) else read_files(opened, spec)
    empty = [key for key, wanted in spec.items() if key != MAY_FIND_NOTHING and list_path_roots(wanted)]
    count = 0
    for part in parts:
        frame = pd.DataFrame({name: part[key] for key, name in upload_columns(spec).items()})
        empty = [key for key in empty if _found_nothing(part[key], spec[key])]
        if len(frame):
            yield frame.assign(**{UPLOAD_ROW_INDEX: range(count, count + len(frame))})
        count += len(frame)
    if not count:
        raise InvalidDataError("The source has no rows, or dataset_spec names none of its columns.")
    if empty:
        _refuse_empty_paths(opened, spec, empty)


def _found_nothing(column: "pd.Series[Any]", path: str) -> bool:
    found = column.dropna()
    return all(cell == "[]" for cell in found) if is_projection(path) else found.empty


def _refuse_empty_paths(source: OpenSource, spec: Mapping[str, str], empty: list[str]) -> None:
    """A column may have no values, but a path that finds none is taken for a mistake."""
    names = list_source_columns(source, spec)
    for key in (key for key in empty if not find_column(spec[key], names)):
        rows: Iterable[Any] = (
            source.head(1).to_dict("records") if isinstance(source, pd.DataFrame) else read_whole_rows(source[0], spec)
        )
        first = {str(name): parse_cell(to_plain(cell)) for row in islice(rows, 1) for name, cell in row.items()}
        paths = [path for path, value in walk_fields(first) if not isinstance(value, dict)]
        raise InvalidDataError(
            f"{describe_empty_path(key, spec[key])}{suggest_name(spec[key], paths)} "
            f"The first row has {format_names(paths, 50)}."
        )


def _read_frame(frame: pd.DataFrame, spec: Mapping[str, str]) -> Iterator[Columns]:
    """Convert texts a piece at a time. Any other column is converted whole, since all its cells decide its type."""
    names = [str(name) for name in frame.columns]
    sources = match_sources(spec, names, "The DataFrame")
    used = {name: frame.iloc[:, names.index(name)] for name in list_columns(sources)}
    texts, others = {}, {}
    for key, column in unwrap_outputs(read_nested(sources, used)).items():
        if (role := get_field(key).role) in TEXT_ROLES:
            texts[key] = column
        else:
            others[key] = to_typed_column(column, role)
    sampled = [to_typed_column(column.iloc[:: len(frame) // _SAMPLE_ROWS + 1], Role.TEXT) for column in texts.values()]
    step = count_piece_rows(sum(column.nbytes / max(len(column), 1) for column in (*sampled, *others.values())))
    for start in range(0, len(frame), step):
        rows = slice(start, start + step)
        piece = {key: to_typed_column(column.iloc[rows], Role.TEXT) for key, column in texts.items()}
        yield piece | {key: column.iloc[rows].reset_index(drop=True) for key, column in others.items()}
