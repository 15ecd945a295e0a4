"""What the catalog shows of a SQL app: its function, and the functions of the same database that it calls."""

from typing import Any

from evalhouse_core.app_code import AppCode
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import unquote_identifier
from evalhouse_core.self_contained import find_sql_calls
from evalhouse_core.text import digest_text
from evalhouse_procedures.storage.function_catalog import digest_function, find_functions, qualify_function
from evalhouse_procedures.storage.store import Store


def read_sql_code(store: Store, app_function: str) -> AppCode:
    """The app's code. A function that the catalog does not list, such as a built-in, counts by its name."""
    try:
        database, schema, name = qualify_function(store, app_function)
    except InvalidArgumentError:  # With no current schema, only a built-in could be called by this name.
        return AppCode(fingerprint=digest_text(app_function.upper()))
    overloads = rows = find_functions(store, database, {(schema, name)})
    parts, seen = {}, {(schema, name)}
    while rows:
        for row in rows:
            parts[f"{row['FUNCTION_SCHEMA']}.{row['FUNCTION_NAME']}{row['ARGUMENT_SIGNATURE']}"] = digest_function(row)
        called = {callee for row in rows for callee in _find_callees(row)} - seen
        seen |= called
        rows = find_functions(store, database, called) if called else []
    # Whoever can read the run can read this, so a secure function's body is left out.
    bodies = sorted(row["FUNCTION_DEFINITION"] or "" for row in overloads if row.get("IS_SECURE") != "YES")
    fingerprint = digest_text(repr([database, schema, name, sorted(parts.items())]))
    return AppCode(fingerprint=fingerprint, parts=parts, definition="\n".join(bodies) or None)


def _find_callees(function: dict[str, Any]) -> set[tuple[str, str]]:
    """The schema and name of each function that a SQL body calls. A bare name is in the caller's own schema."""
    body = function["FUNCTION_DEFINITION"] if function["FUNCTION_LANGUAGE"].upper() == "SQL" else None
    calls = ([function["FUNCTION_SCHEMA"], *map(unquote_identifier, parts)] for parts in find_sql_calls(body or ""))
    return {(call[-2], call[-1]) for call in calls}
