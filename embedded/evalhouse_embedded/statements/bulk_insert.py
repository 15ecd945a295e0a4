"""Loads rows from Python through Arrow, for `write_pandas` and for the bulk INSERT behind `create_dataframe`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from evalhouse_embedded.database.result_sets import Column, Result, find_columns, name_places, run_and_count
from evalhouse_embedded.dialect.identifiers import Name, identifier
from evalhouse_embedded.dialect.sql_errors import sql_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement, parse
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.ddl_head import DdlHead
from evalhouse_embedded.statements.table_sql import make_table
from evalhouse_embedded.translation.dml_planner import build_insert, insert_target
from evalhouse_embedded.translation.translator import Translation

_SOURCE = "loaded_rows"


def insert_rows(engine: Engine, sql: str, rows: Sequence[Sequence[Any]]) -> Result:
    """Run `INSERT INTO t VALUES (?, ...)` for many rows at once."""
    engine.require_writable("INSERT")
    engine.begin_implicitly()
    statement = Statement(sql, [None] * len(rows[0]))
    tree = parse(statement.tokens)
    values = tree.expression.expressions if tree.key == "insert" else []
    if [cell.key for row in values for cell in row.expressions] != ["null"] * len(rows[0]):
        raise unsupported_error("executemany of anything but INSERT ... VALUES (?, ...)")
    table, names = insert_target(Translation(engine), tree)
    source = pa.table(list(map(_to_array, zip(*rows, strict=True))), names=name_places(len(rows[0])))
    return Result.counts(inserted=_insert(engine, table, names, source, f"FROM {_SOURCE}"))


def _to_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])


def _insert(engine: Engine, table: Name, names: Sequence[str], source: pa.Table, query: str) -> int:
    # A DuckDB transaction can write to one database only, so an in-memory temporary table is written outside it.
    apart = engine.table(table).startswith("scratch.")
    with engine.warehouse.duck.cursor() if apart else engine.connect("append") as duck:
        duck.register(_SOURCE, source)
        return run_and_count(duck, build_insert(Translation(engine), table, names, query, find_columns(duck, query)))


def write_frame(engine: Engine, frame: pd.DataFrame, names: list[str], head: DdlHead, *, create: bool) -> Result:
    """Append a DataFrame's rows to a table. With `head.replace`, they replace the table's rows."""
    engine.require_writable("write_pandas")
    engine.end(commit=True)  # On Snowflake, write_pandas creates a stage, and that DDL commits.
    places = name_places(len(names))
    try:
        source = pa.Table.from_pandas(frame.set_axis(places, axis=1), preserve_index=False)
    except (pa.ArrowException, UnicodeError) as error:
        raise sql_error(f"The DataFrame cannot be written: {error}", 100038, "22000") from None
    table = engine.qualify_new(head.parts)
    with engine.connect(sources={_SOURCE: source}) as duck:
        types = duck.sql(f"FROM {_SOURCE}").types
        columns = zip(places, types, names, strict=True)
        listed = [f"{_cast_as_inferred(place, type_)} AS {identifier(name)}" for place, type_, name in columns]
        query = f"SELECT {', '.join(listed)} FROM {_SOURCE}"
        is_new = create and (head.replace or not engine.has_table(table))
        if is_new and make_table(engine, duck, head, table, f"AS {query}"):
            return Result.counts(inserted=len(frame))
    if head.replace:
        with engine.connect("change") as duck:
            duck.execute(f"DELETE FROM {engine.table(table)}")
    return Result.counts(inserted=_insert(engine, table, names, source, query))


def _cast_as_inferred(column: str, duck_type: Any) -> str:
    """Cast a column to the type that Snowflake would infer for it."""
    if duck_type.id in ("list", "array", "struct", "map"):
        return f"CAST(json_normalize(to_json({column})) AS JSON)"
    name = str(duck_type)
    stored_as = "TIMESTAMP" if name.startswith("TIMESTAMP_") else "VARCHAR" if duck_type.id == "enum" else name
    return f"CAST({column} AS {Column.of('', stored_as).type})"
