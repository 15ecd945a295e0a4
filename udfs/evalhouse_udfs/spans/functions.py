"""The warehouse's functions over spans. Each takes and returns JSON text.

A span is packed as an object: `trace`, `record` and `attributes` are its TRACE, RECORD and RECORD_ATTRIBUTES, and
`start` and `end` its times in microseconds since the epoch.
"""

from typing import Any

import pandas as pd
from msgspec.json import encode
from pydantic_core import from_json

from evalhouse_udfs.spans.conventions import GROUPING
from evalhouse_udfs.spans.limits import MAX_RECORD_BYTES, MAX_RECORD_SPANS
from evalhouse_udfs.spans.record import Record, fields_of, outline_of, record_of
from evalhouse_udfs.spans.scores import result_of
from evalhouse_udfs.spans.step import Step
from evalhouse_udfs.spans.values import number, text
from evalhouse_udfs.vectorized import map_text, vectorized

TOO_LARGE = f"Too large: a record may have {MAX_RECORD_SPANS:,} spans and {MAX_RECORD_BYTES // 10**6} MB. See SPANS."
UNREADABLE = "Unreadable: a span of this record is nested too deeply, or its columns are not JSON objects."


def unpacked(spans: str) -> list[Step]:
    """The spans in a packed array; none if one of them cannot be read."""
    try:
        return list(map(Step, from_json(spans, cache_strings="keys")))
    except (ValueError, AttributeError, TypeError):
        return []


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """A key that is absent reads as SQL NULL, where a JSON null would not."""
    return {name: value for name, value in fields.items() if value is not None}


def _json(value: object) -> str:
    return encode(value).decode()


def _record(spans: str) -> str | None:
    if spans == "[]":
        return _json(Record(error=TOO_LARGE))
    steps = unpacked(spans)
    record = record_of(steps) if steps else Record(error=UNREADABLE)
    if record is None:
        return None
    result = encode(record)
    return result.decode() if len(result) <= MAX_RECORD_BYTES else _json(Record(error=TOO_LARGE))


def _span(span: str) -> str | None:
    for step in unpacked(f"[{span}]"):
        found = {name: [step.attributes.get(key) for key in keys] for name, keys in GROUPING.items()}
        groups = {name: next((text(value) for value in values if value), None) for name, values in found.items()}
        return _json(_present(fields_of(step) | groups))
    return None


@vectorized
def record_fields(batch: pd.DataFrame) -> "pd.Series[str]":
    """The record that an array of packed spans makes; NULL if they hold no request to an LLM app."""
    return map_text(batch[0], _record)


@vectorized
def record_outline(batch: pd.DataFrame) -> "pd.Series[str]":
    """The ids, name, type and depth of the app's own spans among a record's packed spans, parents before children."""
    return map_text(batch[0], lambda spans: _json([_present(fields) for fields in outline_of(unpacked(spans))]))


@vectorized
def span_fields(batch: pd.DataFrame) -> "pd.Series[str]":
    """One packed span's record, run, type, input, output, contexts, tool calls, tokens, latency and error."""
    return map_text(batch[0], _span)


@vectorized
def score_fields(batch: pd.DataFrame) -> "pd.Series[str]":
    """The score and explanation in the packed judge spans of one record and metric, given its lowest possible score."""
    results = (result_of(unpacked(spans), number(lowest)) for spans, lowest in zip(batch[0], batch[1], strict=True))
    return pd.Series([_json(_present(result)) for result in results], dtype=object)
