"""Metrics that are a SQL or Python UDF of the user's own."""

import hashlib
import re

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_core.errors import InvalidArgumentError, NotFoundError, format_names
from evalhouse_core.names import quote_identifier, split_identifier, unquote_identifier
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, TRUTH
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Function

_ARGUMENT_TYPE = re.compile(r'(?:"[^"]*"|[\w$]+) +(\w+)(?:\([^)]*\))?[^,]*')
_CASTS = {"VARCHAR": TEXT, "FLOAT": NUMBER, "BOOLEAN": TRUTH, "ARRAY": T.ArrayType(), "OBJECT": T.MapType()}


def inspect_function(store: Store, definition: Function) -> Function:
    """The definition with the function's full name, its argument types and a digest of its body."""
    database, schema, name = _full_name(store, definition.function)
    wanted = (F.col("FUNCTION_SCHEMA") == schema) & (F.col("FUNCTION_NAME") == name)
    catalog = store.session.table(f"{quote_identifier(database)}.INFORMATION_SCHEMA.FUNCTIONS")
    overloads = [row.as_dict() for row in catalog.filter(wanted).collect()]
    full_name = ".".join(map(quote_identifier, (database, schema, name)))
    if not overloads:
        raise NotFoundError(f"There is no function {full_name}, or this role lacks USAGE on it.")
    count = len(definition.selectors)
    fitting = [row for row in overloads if len(_ARGUMENT_TYPE.findall(row["ARGUMENT_SIGNATURE"])) == count]
    if len(fitting) != 1:
        raise InvalidArgumentError(
            f"The metric has {count} arguments, and exactly one signature of {full_name} must take that many. "
            f"It has {format_names(row['ARGUMENT_SIGNATURE'] for row in overloads)}."
        )
    (found,) = fitting
    content = [found.get(column) for column in ("ARGUMENT_SIGNATURE", "DATA_TYPE", "HANDLER", "FUNCTION_DEFINITION")]
    return definition.replace(
        function=full_name,
        argument_types=[kind.upper() for kind in _ARGUMENT_TYPE.findall(found["ARGUMENT_SIGNATURE"])],
        source=hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        # The body of a secure function is hidden from other roles, and staged code is not in the catalog.
        identified=bool(found["FUNCTION_DEFINITION"]) and found.get("IMPORTS") in (None, "", "[]"),
    )


def call_user_function(store: Store, definition: Function, unscored: DataFrame) -> DataFrame:
    """Add REPLY to unscored rows: what the function returns for each call that the record needs."""
    calls = F.parse_json(store.function("METRIC_CALLS", F.col("DEFINITION"), F.col("SELECTED")))
    each_call = unscored.select("RECORD_ID", calls.alias("CALLS")).join_table_function("flatten", input=F.col("CALLS"))
    kinds = zip(sorted(definition.selectors), definition.argument_types, strict=True)
    result = F.call_function(definition.function, *(_cast_argument(F.col("VALUE")[name], kind) for name, kind in kinds))
    # ARRAY_AGG would drop a bare NULL, and with it the sign that a call gave nothing.
    results = each_call.select("RECORD_ID", "INDEX", F.object_construct(F.lit("result"), result).alias("RESULT"))
    replies = results.group_by("RECORD_ID").agg(F.to_json(F.array_agg("RESULT").within_group("INDEX")).alias("REPLY"))
    joined: DataFrame = unscored.join(replies, "RECORD_ID", "left")
    return joined


def _cast_argument(value: Column, kind: str) -> Column:
    """A VARIANT as the type that the function declares. Snowflake coerces the types that are not listed."""
    return value.cast(_CASTS[kind]) if kind in _CASTS else value


def _full_name(store: Store, name: str) -> tuple[str, str, str]:
    """Qualify a function's name with the caller's current schema, which a later task or caller may not share."""
    parts: list[str | None] = list(split_identifier(name, "function"))
    if len(parts) == 1:
        parts.insert(0, store.session.get_current_schema())
    if len(parts) == 2:
        parts.insert(0, store.session.get_current_database())
    database, schema, function = parts
    if not (database and schema and function):
        raise InvalidArgumentError(f"The session has no current schema, so name {name!r} as DATABASE.SCHEMA.NAME.")
    return unquote_identifier(database), unquote_identifier(schema), unquote_identifier(function)
