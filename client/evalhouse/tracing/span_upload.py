"""Send spans to a run, as rows in the shape of Snowflake's event tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import PydanticSerializationError, to_json

from evalhouse.connection import Connection
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse_core.errors import LimitExceededError
from evalhouse_core.text import json_text
from evalhouse_udfs.spans.limits import MAX_SPAN_BYTES

_SPANS_PER_UPLOAD = 50_000
_MOST_BYTES_IN_CALL = 900_000  # Snowflake cannot retry a statement of more than 1 MB.
_OBJECT_COLUMNS = ["TRACE", "RECORD", "RECORD_ATTRIBUTES", "RESOURCE_ATTRIBUTES", "SCOPE"]

EncodedSpan = tuple[
    tuple[str, ...], int, int
]  # The JSON of each object column, then the start and end in microseconds.


def send_spans(
    house: Connection, app_name: str, run_name: str, spans: list[FinishedSpan], app_version: str | None = None
) -> dict[str, Any]:
    """Store spans, all or none, and return what INGEST_SPANS does. Sending a span again changes nothing.

    The run must exist, unless `app_version` is given.
    """
    starts = range(0, len(spans) or 1, _SPANS_PER_UPLOAD)  # With no spans, an empty table is uploaded.
    with house.upload(to_event_rows(spans[start : start + _SPANS_PER_UPLOAD]) for start in starts) as table:
        arguments = {"app_name": app_name, "run_name": run_name, "app_version": app_version}
        return dict(house.call("INGEST_SPANS", spans_table=table, **arguments))


def append_spans(house: Connection, spans: list[FinishedSpan], *, must_upload: bool, **names: str) -> dict[str, Any]:
    """Send live spans, and return what APPEND_SPANS does. `names` are its other arguments.

    A small batch travels in the CALL, where the connection allows that.
    """
    rows = to_event_rows(spans)
    text = rows.to_json(orient="records", date_format="iso", date_unit="us", force_ascii=False)
    if house.can_bind_rows and not must_upload and len(text.encode()) <= _MOST_BYTES_IN_CALL:
        return dict(house.call("APPEND_SPANS", spans=text, **names))
    with house.upload(rows) as table:
        return dict(house.call("APPEND_SPANS", spans_table=table, **names))


def to_event_rows(spans: list[FinishedSpan]) -> pd.DataFrame:
    """Spans as an event table holds them, with its objects as JSON text."""
    return tabulate_spans(list(map(encode_span, spans)))


def tabulate_spans(spans: Sequence[EncodedSpan]) -> pd.DataFrame:
    """Encoded spans as an event table's rows."""
    return pd.DataFrame([objects for objects, _, _ in spans], columns=_OBJECT_COLUMNS, dtype="string").assign(
        TIMESTAMP=np.array([end for _, _, end in spans], dtype="datetime64[us]"),
        START_TIMESTAMP=np.array([start for _, start, _ in spans], dtype="datetime64[us]"),
    )


def encode_span(span: FinishedSpan) -> EncodedSpan:
    """The values of a span's row. A span past the size limit is refused."""
    status = {"code": f"STATUS_CODE_{span.status}"} | ({"message": span.status_message} if span.status_message else {})
    record: dict[str, Any] = {"name": span.name, "kind": f"SPAN_KIND_{span.kind}", "status": status}
    if span.parent_span_id:
        record["parent_span_id"] = span.parent_span_id
    if span.events:
        record["events"] = span.events
    if span.dropped_attributes:
        record["dropped_attributes_count"] = span.dropped_attributes
    trace = {"trace_id": span.trace_id, "span_id": span.span_id}
    scope = {"name": span.scope} if span.scope else {}
    objects = [
        encode_json(value) if value else b"{}" for value in (trace, record, span.attributes, span.resource, scope)
    ]
    if (size := sum(map(len, objects))) > MAX_SPAN_BYTES:
        raise LimitExceededError(
            f"Span {span.span_id} ({span.name!r:.100}) of trace {span.trace_id} takes {size:,} bytes, "
            f"past the limit of {MAX_SPAN_BYTES:,}. Nothing was stored."
        )
    return tuple(map(bytes.decode, objects)), span.start_ns // 1000, span.end_ns // 1000


def encode_json(value: Mapping[str, Any] | list[Any]) -> bytes:
    """Compact JSON in UTF-8, as it is uploaded."""
    try:
        return to_json(value, inf_nan_mode="strings")
    except PydanticSerializationError:  # A lone surrogate, or a value that JSON lacks.
        return json_text(value if isinstance(value, list) else dict(value)).encode()
