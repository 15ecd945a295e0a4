"""Give a column of Python values one type that the warehouse can load."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import PydanticSerializationError, to_json

from evalhouse_core.dataset_spec import Role
from evalhouse_core.text import json_text, replace_surrogates

TEXT_ROLES = (Role.TEXT, Role.CONTEXTS)
_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "floating": pa.float64(), "mixed-integer-float": pa.float64()}


def to_typed_column(column: "pd.Series[Any]", role: Role) -> "pd.Series[Any]":
    """Numbers stay numbers where the role wants them. All else becomes text, with lists and dicts as JSON."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    wanted = pa.string() if kind == "string" else None if role in TEXT_ROLES else _TYPES.get(kind)
    if wanted == pa.float64() and role is Role.METADATA and column.dtype == np.float64:
        column = column.convert_dtypes()  # pandas holds whole numbers as floats once one is missing.
        wanted = pa.int64() if column.dtype == "Int64" else wanted
    if wanted is not None:
        try:
            return _to_series(pa.array(column, wanted, from_pandas=True))
        except (UnicodeEncodeError, OverflowError, pa.ArrowException):
            pass  # A lone surrogate, or an integer past 64 bits: both are fine as text.
    return _to_series(pa.array([_to_text(cell) for cell in column.tolist()], pa.string()))


def pick_examples(cells: list[Any]) -> list[Any]:
    """A few cells of parsed JSON that `to_typed_column` gives the same type as all of them."""
    whole = [cell for cell in cells if type(cell) is int]
    of_each_type = {type(cell): cell for cell in cells if cell == cell}  # NaN counts as missing.
    return [*of_each_type.values(), *([min(whole), max(whole)] if whole else [])]


def _to_series(values: Any) -> "pd.Series[Any]":
    return pd.Series(pd.arrays.ArrowExtensionArray(values))


def _to_text(cell: object) -> str | None:
    if isinstance(cell, str):
        return replace_surrogates(cell)
    if type(cell) is list and all(type(item) is str for item in cell):  # Contexts: worth the faster encoder.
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
