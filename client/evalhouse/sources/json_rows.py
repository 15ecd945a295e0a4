"""Find the rows in JSON files, and the cells that a spec names in them."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import pandas as pd

from evalhouse.sources.grids import count_wanted
from evalhouse.sources.json_values import JsonValue, read_json_values
from evalhouse.sources.pieces import cut_pieces, estimate_bytes
from evalhouse.sources.source_files import SourceFile
from evalhouse_core.dataset_spec import Role, find_column, get_field
from evalhouse_core.errors import InvalidDataError, format_names, suggest_name
from evalhouse_udfs.cell_paths import MAY_FIND_NOTHING, CellPath, has_source, list_path_roots, match_sources
from evalhouse_udfs.spans.attribute_paths import search_path

_MOST_FIELDS = 200
_DEEPEST = 5


def pick_json_pieces(files: Sequence[SourceFile], spec: Mapping[str, str]) -> Iterator[dict[str, list[Any]]]:
    """The cells for each key of the spec, a piece at a time. Some row of some file must have each column."""
    names: dict[SourceFile, dict[str, None]] = {file: {} for file in files}
    source = files[0].name if len(files) == 1 else files[0].options.name
    essential = {key for key in spec if get_field(key).role is not Role.METADATA} or set(spec)
    has_paths = any(map(list_path_roots, spec.values()))

    def read_rows(file: SourceFile) -> Iterator[tuple[Any, ...]]:
        """Each row's size, then its cell for each key of the spec. Rows may spell their keys differently."""
        layouts: dict[tuple[str, ...], list[Any]] = {}
        for number, (row, length) in enumerate(read_json_rows(file, spec), 1):
            if (own := layouts.get(keys := tuple(row))) is None:
                present = {key: wanted for key, wanted in spec.items() if has_source(wanted, keys)}
                if essential.isdisjoint(present):
                    raise _foreign_row_error(file, number, row, spec)
                own = layouts[keys] = list(map(match_sources(present, list(keys), source).get, spec))
                names[file] |= dict.fromkeys(keys)
            yield estimate_bytes(length, len(row)), *map(partial(_read_cell, row) if has_paths else row.get, own)

    for rows in cut_pieces(chain.from_iterable(map(read_rows, files)), itemgetter(0)):
        yield {key: list(map(itemgetter(place), rows)) for place, key in enumerate(spec, 1)}
    _check_columns({file: list(keys) for file, keys in names.items() if keys}, spec, source)


def _foreign_row_error(file: SourceFile, number: int, row: dict[str, Any], spec: Mapping[str, str]) -> InvalidDataError:
    """A row with no field of a record, such as a run's settings or its summary, would be a blank record."""
    wanted = spec.get("record_root.input") or next(iter(spec.values()))
    lists = list_row_paths(row)
    return InvalidDataError(
        f"Row {number} of {file.name} has no column {wanted!r}, nor any other of a record's."
        f"{suggest_name(wanted, list(row))} Its columns are {format_names(row, 50)}. "
        + (f"If the rows are at {lists[0]!r}, give that as rows." if lists else "If it is no record, leave it out.")
    )


def _check_columns(names: Mapping[SourceFile, list[str]], spec: Mapping[str, str], source: str) -> None:
    """Refuse a column that no file has, and warn of one that only some have. Errors and metadata are often sparse."""
    for key, wanted in spec.items():
        lacking = [file.name for file, columns in names.items() if not has_source(wanted, columns)]
        if lacking and len(lacking) == len(names):
            match_sources({key: wanted}, list(dict.fromkeys(chain(*names.values()))), source)
        elif lacking and key != MAY_FIND_NOTHING and get_field(key).role is not Role.METADATA:
            warnings.warn(f"No row of {format_names(lacking)} has {wanted!r}, so it is blank there.", stacklevel=2)


def _read_cell(row: dict[Any, Any], source: str | CellPath | None) -> Any:
    return source.read(row) if isinstance(source, CellPath) else row.get(source)


def read_json_rows(file: SourceFile, wanted: Mapping[str, str]) -> Iterator[JsonValue]:
    """A file's rows. The values of `wanted` are names that a row may have, which show where the rows are."""
    values = read_json_values(file)
    if file.options.rows is not None:
        values = chain.from_iterable(_split(_follow(top.value, file.options.rows, file), top) for top in values)
    elif len(first := list(islice(values, 2))) == 1:
        values = _split(_find_rows(first[0].value, file, wanted), first[0])
    else:
        values = chain(first, values)
    for number, row in enumerate((row for row in values if row.value not in (None, {})), 1):
        if not isinstance(row.value, dict):
            raise InvalidDataError(
                f"Row {number} of {file.name} is {row.value!r:.80}, not an object with a value a column."
            )
        yield row


def _split(rows: list[Any], whole: JsonValue) -> Iterator[JsonValue]:
    return (JsonValue(row, whole.length // len(rows)) for row in rows)


def _follow(top: Any, path: str, file: SourceFile) -> list[Any]:
    if not isinstance(rows := top[path] if isinstance(top, dict) and path in top else search_path(path, top), list):
        raise InvalidDataError(
            f"rows is {path!r}, which finds no list in {file.name}. Its lists of objects are at "
            f"{format_names(list_row_paths(top))}."
        )
    return rows


def _find_rows(top: Any, file: SourceFile, wanted: Mapping[str, str]) -> list[Any]:
    """The rows in a file's only value: a list of objects, such a list under a key, or columns as pandas writes them."""
    if not isinstance(top, dict):
        return top if isinstance(top, list) else [top]
    lists = {key: value for key, value in top.items() if _holds_objects(value) and not count_wanted(wanted, [key])}
    if not (own := count_wanted(wanted, list(top))):
        if not lists and {"columns", "data"} <= top.keys():
            return _join_columns(top, file)
        return next(iter(lists.values())) if len(lists) == 1 else [top]
    if file.ending != ".json":
        return [top]
    for key, rows in lists.items():  # The object may have a setting such as `model`, which its rows have too.
        if (inner := count_wanted(wanted, list(rows[0]))) > own and len(lists) == 1:
            return list(rows)
        if inner >= own:
            raise InvalidDataError(
                f"{file.name} may be one row, or hold its rows at {key!r}. Give rows: {key!r}, or '[@]' for one row."
            )
    if _holds_columns(top, wanted):
        try:
            return pd.DataFrame(top, dtype=object).to_dict("records")
        except ValueError:
            raise InvalidDataError(f"The columns of {file.name} are of different lengths.") from None
    return [top]


def _join_columns(top: dict[str, Any], file: SourceFile) -> list[Any]:
    try:
        return [dict(zip(map(str, top["columns"]), row, strict=True)) for row in top["data"]]
    except (TypeError, ValueError):
        raise InvalidDataError(f"Each row in 'data' of {file.name} needs a cell for each of its 'columns'.") from None


def _holds_columns(top: dict[str, Any], wanted: Mapping[str, str]) -> bool:
    """Whether an object is a frame's columns. A single row has values of other shapes, or is read by paths."""
    has_paths = any(list_path_roots(name) and not find_column(name, top) for name in wanted.values())
    if (types := set(map(type, top.values()))) != {dict}:
        return types == {list} and not has_paths
    labels = {frozenset(column) for column in top.values()}
    return all(label.isdigit() for label in chain(*labels)) or (len(labels) == 1 and not has_paths)


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def list_row_paths(top: Any) -> list[str]:
    """The paths of the lists of objects that are not inside another list."""
    return [path for path, value in walk_fields(top) if _holds_objects(value) and "[" not in path]


def walk_fields(top: Any) -> list[tuple[str, Any]]:
    """The first paths into a value, the shortest first, each with what it finds. A list shows its first item."""
    found: list[tuple[str, Any]] = []
    level = [("", top)]
    for _ in range(_DEEPEST):
        level = list(islice((child for path, value in level for child in _list_children(path, value)), _MOST_FIELDS))
        found += level
    return found


def _list_children(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if _holds_objects(value):
        path, value = f"{path}[0]", value[0]
    for key, item in value.items() if isinstance(value, dict) else ():
        is_plain = key.isascii() and key.isidentifier()
        name = key if is_plain or not (path or isinstance(item, dict)) else f'"{key}"'
        yield f"{path}.{name}" if path else name, item
