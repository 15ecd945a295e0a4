"""Measure spans, to cut batches and to keep an oversized span from failing a whole upload."""

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.span_upload import encode_json
from evalhouse_udfs.spans.attributes import SpanAttributes
from evalhouse_udfs.spans.limits import MAX_SPAN_BYTES

BATCH_BYTES = 12_000_000
_SPAN_OVERHEAD = 1_000  # Bytes allowed for what the upload adds to a span.


def fit_size_limit(spans: list[FinishedSpan]) -> tuple[list[FinishedSpan], int]:
    """Return a record's spans and their rough size in bytes. An oversized span is emptied, and fails the record."""
    sizes = list(map(_measure, spans))
    if max(sizes) <= MAX_SPAN_BYTES:
        return spans, sum(sizes)
    error = f"The span {spans[sizes.index(max(sizes))].name!r} is past the limit of {MAX_SPAN_BYTES:,} bytes."
    spans = [_empty_span(span) if size > MAX_SPAN_BYTES else span for span, size in zip(spans, sizes, strict=True)]
    spans = [_add_error(span, error) if span.parent_span_id is None else span for span in spans]
    return spans, sum(map(_measure, spans))


def _measure(span: FinishedSpan) -> int:
    return _SPAN_OVERHEAD + len(encode_json(span._asdict()))


def _empty_span(span: FinishedSpan) -> FinishedSpan:
    kept = {key: span.attributes.get(key) for key in (SpanAttributes.RECORD_ID, SpanAttributes.SPAN_TYPE)}
    return span._replace(attributes=kept, events=(), status_message=None, dropped_attributes=len(span.attributes) - 2)


def _add_error(root: FinishedSpan, error: str) -> FinishedSpan:
    return root._replace(attributes={**root.attributes, SpanAttributes.RECORD_ROOT.ERROR: error})
