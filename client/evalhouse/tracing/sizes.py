"""Estimate the size of spans, to cut batches and to keep an oversized span from failing a whole upload."""

import json

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.limits import MAX_SPAN_BYTES

BATCH_BYTES = 12_000_000
_SPAN_OVERHEAD = 1_000
_LIMIT = MAX_SPAN_BYTES - _SPAN_OVERHEAD
_WIDEST_ESCAPE = 12  # bytes of JSON for one character


def fit_size_limit(spans: list[FinishedSpan]) -> tuple[list[FinishedSpan], int]:
    """Return a record's spans and their rough size in bytes. An oversized span is emptied, and fails the record."""
    sizes = [_estimate_size(span) for span in spans]
    if max(sizes) * _WIDEST_ESCAPE <= MAX_SPAN_BYTES:
        return spans, sum(sizes)
    too_large = {span.span_id: span.name for span in spans if len(json.dumps(span, default=str)) > _LIMIT}
    if too_large:
        error = f"The span {next(iter(too_large.values()))!r} is past the limit of {MAX_SPAN_BYTES:,} bytes."
        spans = [_empty_span(span) if span.span_id in too_large else span for span in spans]
        spans = [_add_error(span, error) if span.parent_span_id is None else span for span in spans]
    return spans, sum(map(_estimate_size, spans))


def _estimate_size(span: FinishedSpan) -> int:
    return _SPAN_OVERHEAD + sum(map(_measure, (*span.attributes.values(), span.status_message, span.events)))


def _measure(value: object) -> int:
    if isinstance(value, list | tuple):
        return len(value) + sum(map(_measure, value))
    return len(value) if isinstance(value, str) else len(repr(value))


def _empty_span(span: FinishedSpan) -> FinishedSpan:
    kept = {key: span.attributes.get(key) for key in (SpanAttributes.RECORD_ID, SpanAttributes.SPAN_TYPE)}
    return span._replace(attributes=kept, events=(), status_message=None, dropped_attributes=len(span.attributes) - 2)


def _add_error(root: FinishedSpan, error: str) -> FinishedSpan:
    return root._replace(attributes={**root.attributes, SpanAttributes.RECORD_ROOT.ERROR: error})
