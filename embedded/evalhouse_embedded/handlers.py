"""Python handlers: where they come from, and their arguments and results as Snowflake converts them."""

import json
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from evalhouse_deploy.manifest import import_handler
from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.values import SEMI_STRUCTURED, SqlType


class sqlNullWrapper:
    """What a handler gets for a SQL NULL passed as a VARIANT. It is truthy."""

    is_sql_null = True


def load_handler(routine: Entry) -> Callable[..., Any]:
    """A routine's function, from its inline code or from an installed module."""
    handler = routine.options["HANDLER"]
    return _inline(routine.body, handler) if routine.body else import_handler(handler)


@lru_cache(maxsize=128)
def _inline(source: str, handler: str) -> Callable[..., Any]:
    namespace: dict[str, Any] = {"__name__": "main_module"}
    exec(compile(source, "_udf_code.py", "exec"), namespace)
    function: Callable[..., Any] = namespace[handler]
    return function


def from_sql(value: Any, type_: SqlType, *, decimals_as_text: bool = False) -> Any:
    """An argument as the handler gets it. By Snowflake's documentation a decimal within a VARIANT arrives as text."""
    if type_.name not in SEMI_STRUCTURED:
        return value
    if value is None:
        return sqlNullWrapper() if type_.name == "VARIANT" else None
    return json.loads(value, parse_float=str if decimals_as_text else float)


def to_sql(value: Any, type_: SqlType) -> Any:
    """A handler's result as DuckDB holds it."""
    if value is None or isinstance(value, sqlNullWrapper):
        return None
    if type_.name in SEMI_STRUCTURED:
        return as_json(value)
    return str(value) if type_.name == "VARCHAR" else float(value) if type_.name == "FLOAT" else value


def as_json(value: Any) -> str:
    """A value as a VARIANT. Half a surrogate pair, which DuckDB cannot hold, becomes a question mark."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_as_text)
    return text.encode(errors="replace").decode()


def _as_text(value: object) -> str | None:
    if isinstance(value, sqlNullWrapper):
        return None
    if not isinstance(value, Decimal | date | time):
        raise TypeError(f"Object of type {type(value).__name__} is not serializable as a VARIANT")
    return str(value)
