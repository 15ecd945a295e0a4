"""What the public classes do with a procedure's result before they return it."""

import json
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd


def show_warnings(result: Mapping[str, Any], stacklevel: int = 3) -> None:
    """Pass the `warnings` in a procedure's result on to whoever called the public method."""
    for warning in result.get("warnings", ()):
        warnings.warn(warning, stacklevel=stacklevel)


def describe_spending(calls: int, credits: float | None) -> str:
    """A job's judge calls and what they cost, as a line of its report."""
    cost = "unknown" if credits is None else f"{credits:.4g} credits"
    return f"Judge calls: {calls:,}. Cost: {cost}."


def parse_json_columns(frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Replace the JSON text in some columns with Python values."""
    for name in columns:
        cells = [json.loads(cell) if isinstance(cell, str) else None for cell in frame[name].tolist()]
        frame[name] = pd.Series(cells, dtype=object)
    return frame
