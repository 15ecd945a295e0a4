"""CONTEXT_LIST: read a cell of contexts, and take the text out of each document as tracing does."""

import msgspec
import pandas as pd

from evalhouse_core.text import json_text
from evalhouse_udfs.contexts import parse_list
from evalhouse_udfs.spans.attribute_values import read_contexts
from evalhouse_udfs.vectorized import map_text, vectorized

_TEXTS = msgspec.json.Decoder(list[str])


@vectorized
def context_lists(batch: pd.DataFrame) -> "pd.Series[str]":
    """The contexts in a cell, as a JSON list of strings."""
    return map_text(batch[0], _as_json)


def _as_json(cell: str) -> str:
    try:
        _TEXTS.decode(cell)  # The usual cell is such a list already, and need not be written again.
    except (msgspec.DecodeError, UnicodeError):
        items = parse_list(stripped) if (stripped := cell.strip())[:1] + stripped[-1:] == "[]" else None
        return json_text(read_contexts(cell if items is None else items))
    return cell
