"""Rows from Python, loaded through Arrow: `write_pandas`, and the bulk INSERT behind `create_dataframe`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from evalhouse_embedded.definitions import Head
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import not_covered, sql_error
from evalhouse_embedded.names import Name, identifier
from evalhouse_embedded.plans import count, counted
from evalhouse_embedded.queries import insert_target, insertion
from evalhouse_embedded.results import Column, Result, columns_of
from evalhouse_embedded.syntax import Statement, parse
from evalhouse_embedded.tables import make_table
from evalhouse_embedded.translation import Translation

_SOURCE = "loaded_rows"


def insert_rows(engine: Engine, sql: str, rows: Sequence[Sequence[Any]]) -> Result:
    """`INSERT INTO t VALUES (?, ...)` for many rows at once."""
    engine.require_writable("INSERT")
    statement = Statement(sql, [None] * len(rows[0]))
    tree = parse(statement.tokens)
    if tree.key != "insert" or [cell.key for row in tree.expression.expressions for cell in row.expressions] != [
        "null"
    ] * len(rows[0]):
        raise not_covered("executemany of anything but INSERT ... VALUES (?, ...)")
    table, names = insert_target(Translation(engine), tree)
    source = pa.table({f"c{place}": _array(values) for place, values in enumerate(zip(*rows, strict=True))})
    return counted(inserted=_insert(engine, table, names, source, f"FROM {_SOURCE}"))


def _array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])


def _insert(engine: Engine, table: Name, names: Sequence[str], source: pa.Table, query: str) -> int:
    # A temporary table in memory is written outside the transaction, which can write to one database only.
    apart = engine.table(table).startswith("scratch.")
    with engine.warehouse.duck.cursor() if apart else engine.duck("append") as duck:
        duck.register(_SOURCE, source)
        return count(duck, insertion(Translation(engine), table, names, query, columns_of(duck, query)))


def write_frame(engine: Engine, frame: pd.DataFrame, names: list[str], head: Head, *, create: bool) -> Result:
    """Append a DataFrame's rows to a table, or with `head.replace` put them in place of its own."""
    engine.require_writable("write_pandas")
    engine.end(commit=True)  # On Snowflake it makes a stage.
    try:
        source = pa.Table.from_pandas(
            frame.set_axis([f"c{place}" for place in range(len(names))], axis=1), preserve_index=False
        )
    except (pa.ArrowException, UnicodeError) as error:
        raise sql_error(f"The DataFrame cannot be written: {error}", 100038, "22000") from None
    table = head.new_name(engine)
    with engine.duck(sources={_SOURCE: source}) as duck:
        types = duck.sql(f"FROM {_SOURCE}").types
        listed = [
            f"{_stored(f'c{place}', type_)} AS {identifier(name)}"
            for place, (name, type_) in enumerate(zip(names, types, strict=True))
        ]
        query = f"SELECT {', '.join(listed)} FROM {_SOURCE}"
        if (
            create
            and (head.replace or not engine.has_table(table))
            and make_table(engine, duck, head, table, f"AS {query}")
        ):
            return counted(inserted=len(frame))
    if head.replace:
        with engine.duck("change") as duck:
            duck.execute(f"DELETE FROM {engine.table(table)}")
    return counted(inserted=_insert(engine, table, names, source, query))


def _stored(column: str, duck_type: Any) -> str:
    """A column in the type that Snowflake infers for it."""
    if duck_type.id in ("list", "array", "struct", "map"):
        return f"CAST(json_normalize(to_json({column})) AS JSON)"
    name = str(duck_type)
    stored_as = "TIMESTAMP" if name.startswith("TIMESTAMP_") else "VARCHAR" if duck_type.id == "enum" else name
    return f"CAST({column} AS {Column.of('', stored_as).type})"
