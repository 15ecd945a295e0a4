"""A statement's result. A large one waits on disk, so that reading it takes little memory."""

import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
from duckdb import _seam  # Its public interface plans each query twice, and tokenizes it once more in Python.
from fakesnow.rowtype import describe_as_result_metadata
from snowflake.connector.cursor import ResultMetadata

from evalhouse_embedded.failures import compilation_error, not_covered
from evalhouse_embedded.names import identifier, unfold
from evalhouse_embedded.values import KIND_OF_STORED, Value

_BATCH_ROWS = 2048
_MOST_IN_MEMORY = 16 << 20
_WHOLE = ("TINYINT", "SMALLINT", "INTEGER", "HUGEINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT")
_SAME_AS = {**dict.fromkeys(_WHOLE, "BIGINT"), "FLOAT": "DOUBLE", '"NULL"': "VARCHAR", "UUID": "VARCHAR"}
_SAME_AS |= {"TIMESTAMPTZ": "TIMESTAMP WITH TIME ZONE"}
_OF_PYTHON = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}
_ARROW = {"BIGINT": pa.int64(), "VARCHAR": pa.string(), "DOUBLE": pa.float64()}


class Column(NamedTuple):
    """A result column, with its DuckDB type."""

    name: str
    type: str

    @classmethod
    def of(cls, name: str, duck_type: object) -> "Column":
        return cls(unfold(name), _SAME_AS.get(str(duck_type), str(duck_type)))


class _Spill:
    """A file that is deleted once no result refers to it."""

    def __init__(self, folder: Path) -> None:
        path = folder / f"{uuid.uuid4().hex}.arrow"
        self.path = str(path)
        weakref.finalize(self, path.unlink, missing_ok=True)


@dataclass(frozen=True)
class Result:
    """Columns, and rows as Arrow batches that are in memory or in a file."""

    columns: Sequence[Column]
    rows: int = 0
    table: pa.Table | None = None
    file: _Spill | None = None

    @classmethod
    def of(cls, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> "Result":
        """A result made of Python values. A column with no value is text."""
        values = [[row[place] for row in rows] for place in range(len(names))]
        first = [next((value for value in column if value is not None), "") for column in values]
        types = [_OF_PYTHON.get(type(value), "TIMESTAMPTZ") for value in first]
        arrays = [pa.array(column, _ARROW.get(type_)) for column, type_ in zip(values, types, strict=True)]
        return cls(list(map(Column.of, names, types)), len(rows), pa.table(arrays, names=_places(len(names))))

    @classmethod
    def status(cls, text: str = "Statement executed successfully.") -> "Result":
        return cls.of(["status"], [[text]])

    @classmethod
    def fetch(cls, duck: duckdb.DuckDBPyConnection, query: str, spill_folder: Path) -> "Result":
        """Run a query to its end."""
        running = _seam.submit(duck, query, None, "stream", _BATCH_ROWS)
        columns = [Column.of(name, type_) for name, type_, *_ in running.description]
        reader = running.arrow_reader()
        types = [_ARROW.get(column.type, field.type) for column, field in zip(columns, reader.schema, strict=True)]
        schema = pa.schema(zip(_places(len(columns)), types, strict=True))
        batches = (pa.record_batch(batch.columns, schema=schema) for batch in reader)
        held, size = [], 0
        for batch in batches:
            held.append(batch)
            if (size := size + batch.nbytes) > _MOST_IN_MEMORY:
                return cls._spilled(columns, schema, [held, batches], spill_folder)
        table = pa.Table.from_batches(held, schema)
        return cls(columns, table.num_rows, table)

    @classmethod
    def _spilled(
        cls, columns: list[Column], schema: pa.Schema, parts: list[Iterable[pa.RecordBatch]], folder: Path
    ) -> "Result":
        file = _Spill(folder)
        rows = 0
        with pa.ipc.new_stream(file.path, schema) as writer:
            for batch in (batch for part in parts for batch in part):
                writer.write_batch(batch)
                rows += batch.num_rows
        return cls(columns, rows, file=file)

    @property
    def size(self) -> int:
        """The bytes that it holds in memory. A file counts as the most that could have been."""
        return _MOST_IN_MEMORY if self.file else 0 if self.table is None else int(self.table.get_total_buffer_size())

    def reader(self) -> pa.RecordBatchReader:
        """The rows from the start, in columns named by their place."""
        if self.file is not None:
            return pa.ipc.open_stream(pa.OSFile(self.file.path))
        nothing = pa.table({place: pa.nulls(0) for place in _places(len(self.columns))})
        return (nothing if self.table is None else self.table).to_reader()

    def batches(self) -> Iterator[pa.RecordBatch]:
        names = [column.name for column in self.columns]
        return (batch.rename_columns(names) for batch in self.reader() if batch.num_rows)

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        for batch in self.reader():
            yield from zip(*map(_values, batch.columns), strict=True)

    def with_columns(self, columns: Sequence[Column]) -> "Result":
        return replace(self, columns=columns)

    def select_from(self, registered: str) -> str:
        """The DuckDB query that reads the result back, once `reader()` is registered under that name."""
        places = zip(_places(len(self.columns)), self.columns, strict=True)
        listed = ", ".join(f"CAST({place} AS {column.type}) AS {identifier(column.name)}" for place, column in places)
        return f"SELECT {listed} FROM {registered}"

    @property
    def description(self) -> list[ResultMetadata]:
        return [_metadata(column) for column in self.columns]


def columns_of(duck: duckdb.DuckDBPyConnection, query: str) -> list[Column]:
    """A query's columns, from planning it. One that is only ever NULL has no type."""
    planned = _seam.bind(duck, query)
    columns = map(Column.of, planned.names, planned.types)
    return [
        each._replace(type="") if str(type_) == '"NULL"' else each
        for each, type_ in zip(columns, planned.types, strict=True)
    ]


def converted(query: str, given: Sequence[Column], targets: Sequence[Column], *, named: bool = False) -> str:
    """A query with its columns converted as Snowflake does when it stores them; with `named`, also cast and named."""
    if len(given) != len(targets):
        problem = f"expecting {len(targets)} but got {len(given)}"
        raise compilation_error(f"Insert value list does not match column list {problem}", 2020, "21S01")
    plain = [f"#{place + 1}" for place in range(len(given))]
    selected = list(map(_converted, plain, given, targets))
    if named:
        selected = [
            f"CAST({sql} AS {to.type}) AS {identifier(to.name)}" for sql, to in zip(selected, targets, strict=True)
        ]
    return query if selected == plain else f"SELECT {', '.join(selected)} FROM ({query})"


def _converted(sql: str, given: Column, target: Column) -> str:
    if not given.type:
        return sql
    return Value(sql, KIND_OF_STORED.get(given.type, "plain")).stored_in(target.name, target.type)


def _values(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if pa.types.is_decimal(column.type) and not column.type.scale:
        return [value if value is None else int(value) for value in values]
    return values


def _places(count: int) -> list[str]:
    return [f"c{place}" for place in range(count)]


@lru_cache(maxsize=4096)
def _metadata(column: Column) -> ResultMetadata:
    try:
        return describe_as_result_metadata([(column.name, column.type or "VARCHAR", None, None, None, None)])[0]
    except NotImplementedError:
        raise not_covered(f"the expression behind column {column.name}, of DuckDB type {column.type}") from None
