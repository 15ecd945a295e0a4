"""Write a small DataFrame as the argument of a CALL."""

from typing import Any

import pandas as pd

from evalhouse_core.inline_rows import MAX_INLINE_ROWS, InlineType, fits_inline

_TYPES: dict[str, InlineType] = {"i": "integer", "f": "float", "b": "boolean"}


def to_inline_rows(frame: pd.DataFrame) -> dict[str, Any] | None:
    """The fields of `InlineRows` for a frame of texts, numbers and booleans; None if it is too large."""
    if len(frame) > MAX_INLINE_ROWS:
        return None
    columns = [(name, _TYPES.get(kind.kind, "text")) for name, kind in frame.dtypes.items()]
    rows = list(zip(*(map(_to_cell, frame[name].tolist()) for name in frame), strict=True))
    return {"columns": columns, "rows": rows} if fits_inline(rows) else None


def _to_cell(value: Any) -> object:
    return None if pd.isna(value) else repr(value) if isinstance(value, float) else value
