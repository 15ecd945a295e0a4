"""Python functions, plain and vectorized, as DuckDB functions over Arrow."""

import inspect
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from evalhouse_embedded.database.object_catalogue import Catalogue, Entry
from evalhouse_embedded.database.python_handlers import from_sql, load_handler, to_sql
from evalhouse_embedded.dialect.casts import SEMI_STRUCTURED, SqlType, parse_type
from evalhouse_embedded.dialect.identifiers import encode_case
from evalhouse_embedded.dialect.sql_errors import handler_error, missing_error, wrap_for_duckdb

_PANDAS = {"VARCHAR": pd.StringDtype(), "BIGINT": pd.Int64Dtype(), "BOOLEAN": pd.BooleanDtype()}
_ARROW = {"VARCHAR": pa.string(), "JSON": pa.string(), "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_()}


class UdfRegistry:
    """The Python functions that DuckDB knows. It forgets them when it closes, so they are registered at each start."""

    def __init__(self, duck: duckdb.DuckDBPyConnection, catalogue: Catalogue) -> None:
        self._duck = duck
        self._catalogue = catalogue
        self._registered: set[str] = set()

    def follow_catalogue(self, outdated: list[Entry]) -> None:
        """Remove the outdated functions, and register those in the catalogue that DuckDB does not know."""
        for function in outdated:
            self.remove(function)
        for function in self._catalogue.all("FUNCTION"):
            if function.language == "PYTHON" and function.key not in self._registered:
                self.register(function)

    def register(self, function: Entry) -> None:
        self.remove(function)
        types = [parse_type(argument.type) for argument in function.arguments]
        # An imported handler runs on one thread at a time. The rest do DuckDB's work instead of contending for the GIL.
        lock = nullcontext() if function.body else threading.Lock()

        def run(*columns: pa.ChunkedArray) -> pa.Array:
            if not self._catalogue.find("FUNCTION", function.name):
                raise wrap_for_duckdb(missing_error("Function", function.name))
            try:
                with lock:
                    return _apply(function, types, columns)
            except Exception as error:
                raise wrap_for_duckdb(handler_error(error, function.name.name, function.options["HANDLER"])) from None

        # The last argument is a filler: DuckDB needs one column to say how many rows there are.
        takes = [*(type_.stored_as for type_ in types), "BOOLEAN"]
        returns = parse_type(function.returns).stored_as
        add_function(self._duck, encode_case(function.key), run, takes, "VARCHAR" if returns == "JSON" else returns)
        self._registered.add(function.key)

    def remove(self, function: Entry) -> None:
        if function.key in self._registered:
            self._duck.remove_function(encode_case(function.key))
            self._registered.remove(function.key)


def add_function(
    duck: duckdb.DuckDBPyConnection, name: str, function: Callable[..., pa.Array], takes: list[str], returns: str
) -> None:
    """Register a function over Arrow columns. It is given NULLs too, and DuckDB never skips or repeats a row."""
    parameters = [inspect.Parameter(f"a{place}", inspect.Parameter.POSITIONAL_ONLY) for place in range(len(takes))]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    duck.create_function(name, function, takes, returns, type="arrow", null_handling="special", side_effects=True)  # type: ignore[call-overload]


def _apply(function: Entry, types: list[SqlType], columns: tuple[pa.ChunkedArray, ...]) -> pa.Array:
    handler, returns, rows = load_handler(function), parse_type(function.returns), len(columns[-1])
    if hasattr(handler, "_sf_vectorized_input"):
        frame = pd.DataFrame(dict(enumerate(map(_to_series, columns, types))), index=pd.RangeIndex(rows))
        size = getattr(handler, "_sf_max_batch_size", None) or rows
        cut = (frame.iloc[start : start + size].reset_index(drop=True) for start in range(0, rows, size))
        batches = cut if size < rows else [frame]
        values = pd.concat([_check_length(handler(batch), len(batch)) for batch in batches])
        if returns.name not in SEMI_STRUCTURED:
            return pa.array(values, _ARROW.get(returns.stored_as), from_pandas=True)
        returned = values.astype(object).where(values.notna(), None).tolist()
    else:
        lists = [_to_objects(column, type_) for column, type_ in zip(columns, types, strict=False)]
        returned = [handler(*(column[row] for column in lists)) for row in range(rows)]
    return pa.array([to_sql(value, returns) for value in returned], _ARROW.get(returns.stored_as))


def _to_objects(column: pa.ChunkedArray, type_: SqlType) -> list[Any]:
    return [from_sql(value, type_) for value in column.to_pylist()]


def _to_series(column: pa.ChunkedArray, type_: SqlType) -> "pd.Series[Any]":
    if type_.name in SEMI_STRUCTURED:
        return pd.Series(_to_objects(column, type_), dtype=object)
    series: pd.Series[Any] = column.to_pandas(types_mapper=lambda _: _PANDAS.get(type_.stored_as))
    return series


def _check_length(returned: Any, rows: int) -> "pd.Series[Any]":
    if len(returned) != rows:
        raise ValueError(f"Expected {rows} rows in the output given {rows} rows in the input, but got {len(returned)}.")
    series: pd.Series[Any] = pd.Series(returned)
    return series
