"""SQL functions as DuckDB macros. A macro is made when its function is first called, which keeps installing quick."""

import duckdb
from sqlglot import exp

from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import compilation_error
from evalhouse_embedded.names import identifier
from evalhouse_embedded.results import Column, columns_of, converted
from evalhouse_embedded.syntax import parse_text
from evalhouse_embedded.translation import Translation
from evalhouse_embedded.values import Value, kind_of, named_type


def ensure(caller: Translation, function: Entry) -> None:
    """Have the function's macro there for the statement that is being translated."""
    engine = caller.engine
    if function.key in caller.expanding:
        raise compilation_error(f"Detected a cycle in SQL UDF: {function.name}")
    if function.key not in engine.warehouse.macros:
        caller.reusable = False
        with engine.duck() as duck:
            create(engine, duck, function, caller.expanding)


def create(engine: Engine, duck: duckdb.DuckDBPyConnection, function: Entry, expanding: tuple[str, ...] = ()) -> None:
    """Make or replace a function's macro. A body that DuckDB cannot plan is refused, and the old macro stays."""
    types = [named_type(argument.type) for argument in function.arguments]
    names = [f"__argument_{place}" for place in range(len(types))]
    translation = Translation(engine, inside=function.name, expanding=(*expanding, function.key))
    for argument, name, type_ in zip(function.arguments, names, types, strict=True):
        translation.parameters[argument.name] = Value(name, kind_of(type_))
    nulls = ", ".join(
        [*(f"CAST(NULL AS {type_.stored_as}) AS {name}" for name, type_ in zip(names, types, strict=True)), "1"]
    )
    tree = parse_text(function.body)
    if function.returns == "TABLE":
        query = translation.sql(tree)
        declared = [Column(column.name, named_type(column.type).stored_as) for column in function.columns]
        given = columns_of(duck, f"SELECT body.* FROM (SELECT {nulls}), ({query}) AS body")
        body = f"TABLE {converted(query, given, declared, named=True)}"
    else:
        tree = exp.Subquery(this=tree) if isinstance(tree, exp.Query) else tree
        body = translation.value(tree).cast(named_type(function.returns)).sql
        columns_of(duck, f"SELECT {body} FROM (SELECT {nulls})")
    definition = f"MACRO {identifier(function.key)}({', '.join(names)}) AS {body}"
    if engine.writing:
        # A transaction sees no macro made after its start, and one of its own would go with a rollback.
        duck.execute(f"CREATE OR REPLACE TEMP {definition}")
        return
    with engine.warehouse.macro_lock:
        duck.execute(f"CREATE OR REPLACE {definition}")
        engine.warehouse.macros.add(function.key)
