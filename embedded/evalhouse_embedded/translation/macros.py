"""Turns SQL functions into DuckDB macros.

Each process makes a macro in memory when it first needs it. A second copy, in the file, serves the stored views.
"""

from duckdb import DuckDBPyConnection
from sqlglot import exp

from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.database.result_sets import Column, convert_columns, find_columns
from evalhouse_embedded.dialect.casts import Value, parse_type
from evalhouse_embedded.dialect.identifiers import identifier
from evalhouse_embedded.dialect.sql_errors import compilation_error
from evalhouse_embedded.dialect.syntax import parse_text
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.translation.translator import Translation


def ensure_macro(caller: Translation, function: Entry) -> None:
    """Create the function's macro, unless this process has done so already."""
    engine = caller.engine
    if function.key in caller.expanding:
        raise compilation_error(f"Detected a cycle in SQL UDF: {function.name}")
    if function.key not in engine.warehouse.macros:
        caller.reusable = False
        with engine.connect() as duck:
            create_macro(engine, duck, function, caller.expanding)


def create_macro(
    engine: Engine, duck: DuckDBPyConnection, function: Entry, expanding: tuple[str, ...] = (), *, is_new: bool = False
) -> None:
    """Make or replace a function's macro. A body that DuckDB cannot plan is refused, and the old macro stays."""
    types = [parse_type(argument.type) for argument in function.arguments]
    names = [f"__argument_{place}" for place in range(len(types))]
    translation = Translation(engine, inside=function.name)
    translation.expanding = (*expanding, function.key)
    for argument, name, type_ in zip(function.arguments, names, types, strict=True):
        translation.parameters[argument.name] = Value(name, type_.kind)
    typed_nulls = [f"CAST(NULL AS {type_.stored_as}) AS {name}" for name, type_ in zip(names, types, strict=True)]
    nulls = ", ".join([*typed_nulls, "1"])
    tree = parse_text(function.body)
    if function.returns == "TABLE":
        query = translation.sql(tree)
        declared = [Column(column.name, parse_type(column.type).stored_as) for column in function.columns]
        given = find_columns(duck, f"SELECT body.* FROM (SELECT {nulls}), ({query}) AS body")
        body = f"TABLE {convert_columns(query, given, declared, named=True)}"
    else:
        tree = exp.Subquery(this=tree) if isinstance(tree, exp.Query) else tree
        body = translation.value(tree).cast(parse_type(function.returns)).sql
        find_columns(duck, f"SELECT {body} FROM (SELECT {nulls})")
    definition = f"{identifier(function.key)}({', '.join(names)}) AS {body}"
    if engine.holds_write_lock:
        # Make it temporary: the transaction cannot see another connection's new macro, and may roll back its own.
        duck.execute(f"CREATE OR REPLACE TEMP MACRO {definition}")
        return
    with engine.warehouse.macro_lock:
        if is_new or not engine.warehouse.storage.read_only:
            mode = "OR REPLACE MACRO" if is_new else "MACRO IF NOT EXISTS"
            duck.execute(f"CREATE {mode} warehouse.main.{definition}")
        duck.execute(f"CREATE OR REPLACE MACRO scratch.main.{definition}")
        engine.warehouse.macros[function.key] = body
