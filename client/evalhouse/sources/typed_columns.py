"""Give a column of Python values one type that the warehouse can load."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import PydanticSerializationError, to_json

from evalhouse_core.dataset_spec import Role
from evalhouse_core.text import json_text, replace_surrogates
from evalhouse_udfs.cell_paths import EXPECTED_KEY, OUTPUT_KEY, CellPath, CellSources, unwrap_output

TEXT_ROLES = (Role.TEXT, Role.CONTEXTS)
_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "floating": pa.float64(), "mixed-integer-float": pa.float64()}


def to_typed_column(column: "pd.Series[Any]", role: Role) -> "pd.Series[Any]":
    """Numbers stay numbers where the role wants them. All else becomes text, with lists and dicts as JSON."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if role is Role.NUMBER and (kind.startswith("timedelta") or column.dtype.kind == "m"):
        column, kind = pd.to_timedelta(column).dt.total_seconds(), "floating"
    wanted = pa.string() if kind == "string" else None if role in TEXT_ROLES else _TYPES.get(kind)
    if wanted == pa.float64() and role is Role.METADATA and column.dtype == np.float64:
        column = column.convert_dtypes()  # pandas holds whole numbers as floats once one is missing.
        wanted = pa.int64() if column.dtype == "Int64" else wanted
    if wanted is not None:
        try:
            return to_arrow_series(pa.array(column, wanted, from_pandas=True))
        except (UnicodeEncodeError, OverflowError, pa.ArrowException):
            pass  # A lone surrogate, or an integer past 64 bits: both are fine as text.
    return to_arrow_series(pa.array([_to_text(cell) for cell in _list_cells(column)], pa.string()))


def _list_cells(column: "pd.Series[Any]") -> list[Any]:
    """Arrow lists its own lists much faster than pandas does."""
    is_arrow_list = isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type is list
    return list(pa.array(column).to_pylist() if is_arrow_list else column.tolist())


def read_nested(sources: CellSources, columns: Mapping[str, "pd.Series[Any]"]) -> dict[str, "pd.Series[Any]"]:
    """For each key, its column, or what its path finds in each row of the columns."""
    return {key: _follow(it, columns) if isinstance(it, CellPath) else columns[it] for key, it in sources.items()}


def _follow(path: CellPath, columns: Mapping[str, "pd.Series[Any]"]) -> "pd.Series[Any]":
    names = list(path.columns.values())
    rows = zip(*(map(to_plain, columns[name]) for name in names), strict=True)
    return pd.Series([path.read(dict(zip(names, row, strict=True))) for row in rows], dtype=object)


def unwrap_outputs(columns: dict[str, "pd.Series[Any]"]) -> dict[str, "pd.Series[Any]"]:
    """The columns, with the answer in place of each output that is a wrapper around one."""
    outputs = columns.get(OUTPUT_KEY)
    if outputs is None or outputs.dtype.kind != "O" or pd.api.types.infer_dtype(outputs, skipna=True) == "string":
        return columns
    pairs = zip(outputs, columns.get(EXPECTED_KEY, [None] * len(outputs)), strict=True)
    answers = [unwrap_output(output, expected) for output, expected in pairs]
    return columns | {OUTPUT_KEY: pd.Series(answers, dtype=object)}


def to_plain(cell: Any) -> Any:
    """A cell of a DataFrame or of Parquet, as parsed JSON."""
    if isinstance(cell, dict | list | tuple | np.ndarray):
        return json.loads(json_text(cell))
    return None if pd.isna(cell) else cell


def pick_examples(cells: list[Any]) -> list[Any]:
    """A few cells of parsed JSON that `to_typed_column` gives the same type as all of them."""
    whole = [cell for cell in cells if type(cell) is int]
    of_each_type = {type(cell): cell for cell in cells if cell == cell}  # NaN counts as missing.
    return [*of_each_type.values(), *([min(whole), max(whole)] if whole else [])]


def to_arrow_series(values: Any) -> "pd.Series[Any]":
    """An Arrow array as a Series, with no copy."""
    return pd.Series(pd.arrays.ArrowExtensionArray(values))


def _to_text(cell: object) -> str | None:
    if isinstance(cell, str):
        return replace_surrogates(cell)
    if type(cell) is list and set(map(type, cell)) <= {str}:  # Contexts: worth the faster encoder.
        with suppress(PydanticSerializationError):
            return to_json(cell).decode()
    if isinstance(cell, set | frozenset):
        return json_text(sorted(cell, key=str))
    if isinstance(cell, list | tuple | np.ndarray | dict | bool | np.bool_):
        return json_text(cell)
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return None
    if isinstance(cell, float | np.floating):
        return None if math.isnan(cell) else str(cell).removesuffix(".0")
    return cell.decode(errors="replace") if isinstance(cell, bytes) else replace_surrogates(str(cell))
