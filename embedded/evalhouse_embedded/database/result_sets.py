"""A statement's columns and rows. A large result is kept in a file, so that reading it takes little memory."""

import re
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
from duckdb import _seam  # DuckDB's public interface would plan each query twice, and tokenize it in Python.
from snowflake.connector.constants import FIELD_NAME_TO_ID
from snowflake.connector.cursor import ResultMetadata

from evalhouse_embedded.dialect.casts import KIND_OF_STORED, Value
from evalhouse_embedded.dialect.identifiers import decode_case, identifier
from evalhouse_embedded.dialect.sql_errors import compilation_error, unsupported_error

_BATCH_ROWS = 2048
_MOST_IN_MEMORY = 16 << 20
_WHOLE = ("TINYINT", "SMALLINT", "INTEGER", "HUGEINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT")
_SAME_AS = {**dict.fromkeys(_WHOLE, "BIGINT"), "FLOAT": "DOUBLE", '"NULL"': "VARCHAR", "UUID": "VARCHAR"}
_SAME_AS |= {"TIMESTAMPTZ": "TIMESTAMP WITH TIME ZONE"}
_TYPE_NAMES = {"BIGINT": "NUMBER", "DECIMAL": "NUMBER", "DOUBLE": "FLOAT", "VARCHAR": "TEXT", "JSON": "VARIANT"}
_TYPE_NAMES |= {"TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMP_NS": "TIMESTAMP_NTZ", _SAME_AS["TIMESTAMPTZ"]: "TIMESTAMP_TZ"}
_TYPE_NAMES |= {"BLOB": "BINARY", "BOOLEAN": "BOOLEAN", "DATE": "DATE", "TIME": "TIME"}
_OF_PYTHON = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}
_ARROW = {"BIGINT": pa.int64(), "VARCHAR": pa.string(), "DOUBLE": pa.float64()}


class Column(NamedTuple):
    """A result column, with its DuckDB type."""

    name: str
    type: str

    @classmethod
    def of(cls, name: str, duck_type: object) -> "Column":
        return cls(decode_case(name), _SAME_AS.get(str(duck_type), str(duck_type)))

    @property
    def type_name(self) -> str | None:
        """Snowflake's name for the type, or None if it has no such type. A column of only NULLs is text."""
        return _TYPE_NAMES.get(self.type.partition("(")[0] or "VARCHAR")


class _SpillFile:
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
    file: _SpillFile | None = None

    @classmethod
    def of(cls, names: str | Sequence[str], rows: Sequence[Sequence[Any]]) -> "Result":
        """Build a result from Python values. One string of names is split at spaces. A column of NULLs is text."""
        names = names.split() if isinstance(names, str) else names
        values = [[row[place] for row in rows] for place in range(len(names))]
        first = [next((value for value in column if value is not None), "") for column in values]
        types = [_OF_PYTHON.get(type(value), "TIMESTAMPTZ") for value in first]
        arrays = [pa.array(column, _ARROW.get(type_)) for column, type_ in zip(values, types, strict=True)]
        return cls(list(map(Column.of, names, types)), len(rows), pa.table(arrays, names=name_places(len(names))))

    @classmethod
    def status(cls, text: str = "Statement executed successfully.") -> "Result":
        return cls.of(["status"], [[text]])

    @classmethod
    def counts(cls, **counts: int) -> "Result":
        """The result of DML: one row that says how many rows were inserted, updated or deleted."""
        return cls.of([f"number of rows {what}" for what in counts], [list(counts.values())])

    @classmethod
    def fetch(cls, duck: duckdb.DuckDBPyConnection, query: str, spill_folder: Path) -> "Result":
        """Run a query to its end."""
        running = _seam.submit(duck, query, None, "stream", _BATCH_ROWS)
        columns = [Column.of(name, type_) for name, type_, *_ in running.description]
        reader = running.arrow_reader()
        types = [_ARROW.get(column.type, field.type) for column, field in zip(columns, reader.schema, strict=True)]
        schema = pa.schema(zip(name_places(len(columns)), types, strict=True))
        batches = (pa.record_batch(batch.columns, schema=schema) for batch in reader)
        held, size = [], 0
        for batch in batches:
            held.append(batch)
            if (size := size + batch.get_total_buffer_size()) > _MOST_IN_MEMORY:
                return cls._spill(columns, schema, chain(held, batches), spill_folder)
        table = pa.Table.from_batches(held, schema)
        return cls(columns, table.num_rows, table)

    @classmethod
    def _spill(cls, columns: list[Column], schema: pa.Schema, batches: Iterable[Any], folder: Path) -> "Result":
        file, rows = _SpillFile(folder), 0
        with pa.ipc.new_stream(file.path, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                rows += batch.num_rows
        return cls(columns, rows, file=file)

    @property
    def size(self) -> int:
        """The bytes that it counts for in the cache of results. One in a file counts as the largest in memory."""
        return _MOST_IN_MEMORY if self.file else 0 if self.table is None else int(self.table.get_total_buffer_size())

    def reader(self) -> pa.RecordBatchReader:
        """Read the rows from the start. The columns are named by `name_places`."""
        if self.file is not None:
            return pa.ipc.open_stream(pa.OSFile(self.file.path))
        nothing = pa.table({place: pa.nulls(0) for place in name_places(len(self.columns))})
        return (nothing if self.table is None else self.table).to_reader()

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        for batch in self.reader():
            yield from zip(*map(_to_python, batch.columns), strict=True)

    def with_columns(self, columns: Sequence[Column]) -> "Result":
        return replace(self, columns=columns)

    def select_from(self, registered: str) -> str:
        """The DuckDB query that reads the result back, once `reader()` is registered under that name."""
        places = zip(name_places(len(self.columns)), self.columns, strict=True)
        listed = ", ".join(f"CAST({place} AS {column.type}) AS {identifier(column.name)}" for place, column in places)
        return f"SELECT {listed} FROM {registered}"

    @property
    def description(self) -> list[ResultMetadata]:
        return [_describe_column(column) for column in self.columns]


def find_columns(duck: duckdb.DuckDBPyConnection, query: str) -> list[Column]:
    """Find a query's columns without running it. A column that is always NULL has an empty type."""
    planned = _seam.bind(duck, query)
    described = zip(planned.names, map(str, planned.types), strict=True)
    return [Column.of(name, "" if type_ == '"NULL"' else type_) for name, type_ in described]


def convert_columns(query: str, given: Sequence[Column], targets: Sequence[Column], *, named: bool = False) -> str:
    """Wrap a query so that its columns convert to the targets' types. `named` also casts and renames them."""
    if len(given) != len(targets):
        problem = f"expecting {len(targets)} but got {len(given)}"
        raise compilation_error(f"Insert value list does not match column list {problem}", 2020, "21S01")
    plain = [f"#{place + 1}" for place in range(len(given))]
    selected = list(map(_convert_column, plain, given, targets))
    if named:
        pairs = zip(selected, targets, strict=True)
        selected = [f"CAST({sql} AS {to.type}) AS {identifier(to.name)}" for sql, to in pairs]
    return query if selected == plain else f"SELECT {', '.join(selected)} FROM ({query})"


def _convert_column(sql: str, given: Column, target: Column) -> str:
    if not given.type:
        return sql
    return Value(sql, KIND_OF_STORED.get(given.type, "plain")).convert_for(target.name, target.type)


def _to_python(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if pa.types.is_decimal(column.type) and not column.type.scale:
        return [value if value is None else int(value) for value in values]
    return values


def name_places(count: int) -> list[str]:
    """The names of an Arrow table's columns, which go by position: c0, c1 and so on."""
    return [f"c{place}" for place in range(count)]


@lru_cache(maxsize=4096)
def _describe_column(column: Column) -> ResultMetadata:
    """Describe a column as the Snowflake connector does."""
    if (name := column.type_name) is None:
        raise unsupported_error(f"the expression behind column {column.name}, of DuckDB type {column.type}")
    code = FIELD_NAME_TO_ID[{"NUMBER": "FIXED", "FLOAT": "REAL"}.get(name, name)]
    digits = [*map(int, re.findall(r"\d+", column.type))] or [38, 0]
    precision, scale = digits if name == "NUMBER" else (0, 9) if name.startswith("TIME") else (None, None)
    return ResultMetadata(
        column.name, code, None, {"TEXT": 1 << 24, "BINARY": 1 << 23}.get(name), precision, scale, True
    )


def run_and_count(duck: duckdb.DuckDBPyConnection, sql: str) -> int:
    """Run DuckDB statements, and return how many rows the last one wrote."""
    [(rows,)] = duck.execute(sql).fetchall()
    return int(rows)
