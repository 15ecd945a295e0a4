"""Mark a handler as a vectorized Snowflake function."""

from collections.abc import Callable
from typing import TypeVar

import pandas as pd

Handler = TypeVar("Handler", bound=Callable[[pd.DataFrame], object])


def vectorized(handler: Handler) -> Handler:
    """Have Snowflake call the handler with batches: a DataFrame whose columns are numbered from 0."""
    vars(handler)["_sf_vectorized_input"] = pd.DataFrame  # `_snowflake.vectorized` exists on the server only.
    return handler


def map_text(column: "pd.Series[str]", function: Callable[[str], str | None]) -> "pd.Series[str]":
    """Apply a function to each text of a column. NULL gives NULL."""
    results = [function(text) if isinstance(text, str) else None for text in column.tolist()]
    return pd.Series(results, dtype=object)
