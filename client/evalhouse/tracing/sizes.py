"""The size of spans: batches are cut by it, and one oversized span must not spoil its batch."""

import json

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.limits import MAX_SPAN_BYTES

BATCH_BYTES = 12_000_000
_ENVELOPE = 1_000
_LIMIT = MAX_SPAN_BYTES - _ENVELOPE
_WIDEST_ESCAPE = 12  # bytes of JSON for one character


def fitted(spans: list[FinishedSpan]) -> tuple[list[FinishedSpan], int]:
    """One record's spans, and about how many bytes they take. A span past the limit fails the record, by name."""
    sizes = [_rough_size(span) for span in spans]
    if max(sizes) * _WIDEST_ESCAPE <= MAX_SPAN_BYTES:
        return spans, sum(sizes)
    too_large = {span.span_id: span.name for span in spans if len(json.dumps(span, default=str)) > _LIMIT}
    if too_large:
        error = f"The span {next(iter(too_large.values()))!r} is past the limit of {MAX_SPAN_BYTES:,} bytes."
        spans = [_emptied(span) if span.span_id in too_large else span for span in spans]
        spans = [_failed(span, error) if span.parent_span_id is None else span for span in spans]
    return spans, sum(map(_rough_size, spans))


def _rough_size(span: FinishedSpan) -> int:
    return _ENVELOPE + sum(map(_length, (*span.attributes.values(), span.status_message, span.events)))


def _length(value: object) -> int:
    if isinstance(value, list | tuple):
        return len(value) + sum(map(_length, value))
    return len(value) if isinstance(value, str) else len(repr(value))


def _emptied(span: FinishedSpan) -> FinishedSpan:
    kept = {key: span.attributes.get(key) for key in (SpanAttributes.RECORD_ID, SpanAttributes.SPAN_TYPE)}
    return span._replace(attributes=kept, events=(), status_message=None, dropped_attributes=len(span.attributes) - 2)


def _failed(root: FinishedSpan, error: str) -> FinishedSpan:
    return root._replace(attributes={**root.attributes, SpanAttributes.RECORD_ROOT.ERROR: error})
