"""Read the columns that a dataset spec names from files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalhouse.sources.delimited import open_delimited, read_delimited
from evalhouse.sources.grids import Grid, pick_pieces, refuse_totals
from evalhouse.sources.json_rows import pick_json_pieces, read_json_rows
from evalhouse.sources.pieces import count_piece_rows, cut_pieces, make_rereadable
from evalhouse.sources.source_files import FileKind, SourceFile
from evalhouse.sources.typed_columns import (
    TEXT_ROLES,
    pick_examples,
    read_nested,
    to_arrow_series,
    to_plain,
    to_typed_column,
    unwrap_outputs,
)
from evalhouse_core.dataset_spec import get_field
from evalhouse_core.errors import InvalidDataError
from evalhouse_udfs.cell_paths import list_columns, list_path_roots, match_sources

Columns = dict[str, "pd.Series[Any]"]

_PARQUET_BATCH_ROWS = 1024
_PARQUET_BUFFER_BYTES = 1 << 20


def read_files(files: Sequence[SourceFile], spec: Mapping[str, str]) -> Iterable[Columns]:
    """A typed column for each key of the spec, a piece at a time. A column has one type in all the pieces."""
    typed = [key for key in spec if get_field(key).role not in TEXT_ROLES]
    has_paths = any(list_path_roots(spec[key]) for key in typed)
    if all(file.kind is FileKind.JSON for file in files) or (len(files) == 1 and not has_paths):
        return _read_in_turn(files, spec)
    read = make_rereadable(sum(file.size for file in files), lambda: _read_in_turn(files, spec))
    return _join_pieces(read, typed)


def read_column_names(file: SourceFile, wanted: Mapping[str, str]) -> list[str]:
    """The names of a file's columns. The values of `wanted` are names that it may have, which show where they are."""
    with file.refuse_unreadable():
        if file.kind is FileKind.PARQUET:
            return [*pq.read_schema(file.path).names, *_read_partition(file)]
        if file.kind is FileKind.JSON:
            return list(dict.fromkeys(name for row in read_json_rows(file, wanted) for name in row.value))
        return _open_grid(file, wanted).names


def read_whole_rows(file: SourceFile, wanted: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Each row with all its columns. `wanted` is as for `read_column_names`."""
    with file.refuse_unreadable():
        if file.kind is FileKind.PARQUET:
            with _open_parquet(file) as parquet:
                batches = parquet.iter_batches(_count_batch_rows(parquet))
                yield from (to_plain(row) for batch in batches for row in batch.to_pylist())
        elif file.kind is FileKind.JSON:
            yield from (row.value for row in read_json_rows(file, wanted))
        else:
            grid, cells = _open_grid(file, wanted), [""]
            for cells in grid.rows:
                yield {name: cell or None for name, cell in zip(grid.names, cells, strict=False)}
            refuse_totals(cells, file.name)


def _open_grid(file: SourceFile, wanted: Mapping[str, str]) -> Grid:
    if file.kind is FileKind.INSPECT_LOG:
        raise InvalidDataError(f"{file.name} is a log of Inspect, which is imported as results, with no mapping.")
    if file.kind is FileKind.DELIMITED:
        return open_delimited(file, wanted)
    from evalhouse.sources.workbooks import open_sheet  # Its library loads only for a workbook.

    return open_sheet(file, wanted)


def _read_in_turn(files: Sequence[SourceFile], spec: Mapping[str, str]) -> Iterator[Columns]:
    for kind, alike in groupby(files, lambda file: file.kind):
        if kind is FileKind.JSON:
            yield from _read_json(list(alike), spec)
        else:
            yield from chain.from_iterable(_read_table(file, spec) for file in alike)


def _read_table(file: SourceFile, spec: Mapping[str, str]) -> Iterator[Columns]:
    with file.refuse_unreadable():
        if file.kind is FileKind.PARQUET:
            yield from _read_parquet(file, spec)
        elif file.kind is FileKind.DELIMITED:
            yield from map(_convert_piece, read_delimited(file, spec))
        else:
            grid = _open_grid(file, spec)
            yield from map(_convert_piece, pick_pieces(grid, match_sources(spec, grid.names, file.name), file.name))


def _join_pieces(read: Callable[[], Iterable[Columns]], typed: list[str]) -> Iterator[Columns]:
    """Give each column a type that suits all the pieces, and join small ones, since each is an upload."""
    seen: dict[str, set[Any]] = {key: set() for key in typed}
    for piece in read() if typed else ():
        for key in (key for key in typed if piece[key].notna().any()):
            seen[key].add(pa.array(piece[key]).type)
    shared = {key: _choose_type(types) for key, types in seen.items()}
    cast = (piece | {key: _cast(piece[key], kind) for key, kind in shared.items()} for piece in read())
    for pieces in cut_pieces(cast, lambda piece: sum(column.nbytes for column in piece.values())):
        yield {key: pd.concat([piece[key] for piece in pieces], ignore_index=True) for key in pieces[0]}


def _choose_type(types: set[Any]) -> Any:
    if len(types) == 1:
        return next(iter(types))
    return pa.float64() if types == {pa.int64(), pa.float64()} else pa.string()


def _cast(column: "pd.Series[Any]", kind: Any) -> "pd.Series[Any]":
    return to_arrow_series(pa.array(column).cast(kind, safe=False))


def _convert_piece(piece: Mapping[str, list[Any]]) -> Columns:
    return _set_types({key: pd.Series(cells, dtype=object) for key, cells in piece.items()})


def _set_types(columns: Columns) -> Columns:
    return {key: to_typed_column(column, get_field(key).role) for key, column in unwrap_outputs(columns).items()}


def _open_parquet(file: SourceFile) -> Any:
    # With neither option, pyarrow loads a whole row group, which may be the whole file.
    return pq.ParquetFile(file.path, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES)


def _count_batch_rows(parquet: Any) -> int:
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    widest = max((group.total_byte_size / max(group.num_rows, 1) for group in groups), default=0)
    return min(_PARQUET_BATCH_ROWS, count_piece_rows(widest))


def _read_partition(file: SourceFile) -> dict[str, Any]:
    """The columns that a Parquet folder keeps in the names of its folders, as in topic=billing."""
    if file.folder is None or "=" not in file.name:
        return {}
    from pyarrow import dataset

    alone = dataset.dataset([str(file.path)], partitioning="hive", partition_base_dir=str(file.folder))
    return dict(dataset.get_partition_keys(next(alone.get_fragments()).partition_expression))


def _read_parquet(file: SourceFile, spec: Mapping[str, str]) -> Iterator[Columns]:
    with _open_parquet(file) as parquet:
        stored = parquet.schema_arrow.names
        partition = {name: value for name, value in _read_partition(file).items() if name not in stored}
        sources = match_sources(spec, [*stored, *partition], file.name)
        names = [name for name in list_columns(sources) if name in stored]
        batches = parquet.iter_batches(_count_batch_rows(parquet), columns=names)
        for piece in cut_pieces(batches, lambda batch: batch.get_total_buffer_size()):
            table = pa.Table.from_batches(piece)
            columns = {name: to_arrow_series(table[name]) for name in names}
            columns |= {name: pd.Series([value] * len(table), dtype=object) for name, value in partition.items()}
            yield _set_types(read_nested(sources, columns))


def _read_json(files: Sequence[SourceFile], spec: Mapping[str, str]) -> Iterator[Columns]:
    """All of a column's cells decide its type, so a large source is read for examples of them first."""
    read = make_rereadable(sum(file.size for file in files), lambda: pick_json_pieces(files, spec))
    examples: dict[str, list[Any]] = {key: [] for key in spec if get_field(key).role not in TEXT_ROLES}
    for piece in read() if examples else ():
        examples = {key: pick_examples(found + piece[key]) for key, found in examples.items()}
    for piece in read():
        columns = _convert_piece({key: cells + examples.get(key, []) for key, cells in piece.items()})
        yield {key: column.iloc[: len(piece[key])] for key, column in columns.items()}
