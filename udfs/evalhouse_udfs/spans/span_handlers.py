"""The handlers of the UDFs that read spans. Each takes and returns JSON text.

A span is packed as an object: `trace`, `record` and `attributes` are its TRACE, RECORD and RECORD_ATTRIBUTES, and
`start` and `end` its times in microseconds since the epoch.
"""

import pandas as pd
from msgspec.json import encode
from pydantic_core import from_json

from evalhouse_udfs.spans.attached_evaluations import build_score_spans
from evalhouse_udfs.spans.attribute_values import drop_none, to_number, to_text
from evalhouse_udfs.spans.conventions import GROUPING
from evalhouse_udfs.spans.ground_truth import unwrap_ground_truth
from evalhouse_udfs.spans.judge_spans import read_score
from evalhouse_udfs.spans.limits import MAX_RECORD_BYTES, MAX_RECORD_SPANS
from evalhouse_udfs.spans.record_builder import build_outline, build_record, describe_span
from evalhouse_udfs.spans.step import Step
from evalhouse_udfs.vectorized import map_text, vectorized

TOO_LARGE = f"Too large: a record may have {MAX_RECORD_SPANS:,} spans and {MAX_RECORD_BYTES // 10**6} MB. See SPANS."
UNREADABLE = "Unreadable: a span of this record is nested too deeply, or its columns are not JSON objects."


def _unpack(spans: str) -> list[Step]:
    """The spans in a packed array; none if one of them cannot be read."""
    try:
        return list(map(Step, from_json(spans, cache_strings="keys")))
    except (ValueError, AttributeError, TypeError):
        return []


def _to_json(value: object) -> str:
    return encode(value).decode()


def _build_record_json(spans: str) -> str | None:
    if spans == "[]":  # SQL packs no spans for a record that is past the limits.
        return _to_json({"error": TOO_LARGE})
    steps = _unpack(spans)
    record = build_record(steps) if steps else {"error": UNREADABLE}
    if record is None:
        return None
    result = encode(record)
    return result.decode() if len(result) <= MAX_RECORD_BYTES else _to_json({"error": TOO_LARGE})


def _describe_span_json(span: str) -> str | None:
    for step in _unpack(f"[{span}]"):
        found = {name: [step.attributes.get(key) for key in keys] for name, keys in GROUPING.items()}
        groups = {name: next((to_text(value) for value in values if value), None) for name, values in found.items()}
        named = {f"has_{name}": True for name in ("named_input", "named_output") if step.fields.get(name) is not None}
        scores = {"score_spans": build_score_spans(step) or None}
        return _to_json(drop_none(describe_span(step) | groups | named | scores))
    return None


@vectorized
def derive_record_fields(batch: pd.DataFrame) -> "pd.Series[str]":
    """The record that an array of packed spans makes; NULL if they hold no request to an LLM app."""
    return map_text(batch[0], _build_record_json)


@vectorized
def derive_record_outline(batch: pd.DataFrame) -> "pd.Series[str]":
    """The ids, name, type and depth of the app's own spans among a record's packed spans, parents before children."""
    return map_text(batch[0], lambda spans: _to_json(build_outline(_unpack(spans))))


@vectorized
def derive_span_fields(batch: pd.DataFrame) -> "pd.Series[str]":
    """One packed span's record, run, type, input, output, contexts, tool calls, tokens, latency and error."""
    return map_text(batch[0], _describe_span_json)


@vectorized
def derive_score_fields(batch: pd.DataFrame) -> "pd.Series[str]":
    """The score and explanation in the packed judge spans of one record and metric, given its lowest possible score."""
    results = (read_score(_unpack(spans), to_number(lowest)) for spans, lowest in zip(batch[0], batch[1], strict=True))
    return pd.Series([_to_json(drop_none(result)) for result in results], dtype=object)


@vectorized
def derive_ground_truth_fields(batch: pd.DataFrame) -> "pd.Series[str]":
    """A Cortex Agent evaluation's ground truth, as JSON with `ground_truth_output` and `ground_truth_tool_calls`."""
    return map_text(batch[0], lambda text: _to_json(unwrap_ground_truth(text)))
