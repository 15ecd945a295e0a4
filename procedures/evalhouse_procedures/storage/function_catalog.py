"""What Snowflake's catalog says of the user's own functions."""

from collections.abc import Collection
from typing import Any

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import quote_identifier, split_identifier, unquote_identifier
from evalhouse_core.text import digest_text
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.store import Store


def qualify_function(store: Store, name: str) -> tuple[str, str, str]:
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


def find_functions(store: Store, database: str, names: Collection[tuple[str, str]]) -> list[dict[str, Any]]:
    """The catalog's rows, one for each overload, of the functions with these schemas and names."""
    catalog = store.session.table(f"{quote_identifier(database)}.INFORMATION_SCHEMA.FUNCTIONS")
    wanted = is_in("FUNCTION_SCHEMA", [schema for schema, _ in names]) & is_in("FUNCTION_NAME", [it for _, it in names])
    rows = catalog.filter(wanted).collect()
    return [row.as_dict() for row in rows if (row["FUNCTION_SCHEMA"], row["FUNCTION_NAME"]) in names]


def digest_function(row: dict[str, Any]) -> str:
    """A digest of a function's signature and body."""
    content = [row.get(column) for column in ("ARGUMENT_SIGNATURE", "DATA_TYPE", "HANDLER", "FUNCTION_DEFINITION")]
    return digest_text(repr(content))
