"""Loads Python handlers, and converts their arguments and results as Snowflake does."""

import json
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from typing import Any

from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.dialect.casts import SEMI_STRUCTURED, SqlType


class sqlNullWrapper:
    """What a handler gets for a SQL NULL passed as a VARIANT. It is truthy."""

    is_sql_null = True


def load_handler(routine: Entry) -> Any:
    """Return a routine's Python function, from its inline code or else from an installed module."""
    handler = routine.options["HANDLER"]
    module, _, name = handler.rpartition(".")
    return _run_inline_code(routine.body)[handler] if routine.body else getattr(import_module(module), name)


@lru_cache(maxsize=128)
def _run_inline_code(source: str) -> dict[str, Any]:
    namespace = {"__name__": "main_module"}
    exec(compile(source, "_udf_code.py", "exec"), namespace)
    return namespace


def from_sql(value: Any, type_: SqlType, *, decimals_as_text: bool = False) -> Any:
    """Convert an argument for a handler. Snowflake documents that a decimal in a VARIANT arrives as text."""
    if type_.name not in SEMI_STRUCTURED:
        return value
    if value is None:
        return sqlNullWrapper() if type_.name == "VARIANT" else None
    return json.loads(value, parse_float=str if decimals_as_text else float)


def to_sql(value: Any, type_: SqlType) -> Any:
    """Convert a handler's result to the value that DuckDB stores."""
    if value is None or isinstance(value, sqlNullWrapper):
        return None
    if type_.name in SEMI_STRUCTURED:
        return as_json(value)
    return str(value) if type_.name == "VARCHAR" else float(value) if type_.name == "FLOAT" else value


def as_json(value: Any) -> str:
    """Serialize a value as a VARIANT. A lone surrogate, which DuckDB cannot hold, becomes a question mark."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_as_text)
    return text.encode(errors="replace").decode()


def _as_text(value: object) -> str | None:
    if isinstance(value, sqlNullWrapper):
        return None
    if not isinstance(value, Decimal | date | time):
        raise TypeError(f"Object of type {type(value).__name__} is not serializable as a VARIANT")
    return str(value)
