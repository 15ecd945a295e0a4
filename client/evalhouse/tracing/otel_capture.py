"""Capture the OpenTelemetry spans that other libraries make inside a record.

The process's global provider is never set or replaced, and no span of ours becomes the parent of one of the user's.
"""

import threading
import weakref
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.masking import SecretMasker
from evalhouse.tracing.open_record import OpenRecord, TracePosition, current_position, make_id
from evalhouse_udfs.spans.attributes import SpanAttributes


def tracer_provider() -> TracerProvider:
    """The provider to give an instrumentor, so that its spans join the record in which they start.

    It samples everything and drops no attribute::

        LangChainInstrumentor().instrument(tracer_provider=eh.tracer_provider())
    """
    return _provider


def watch_global_provider() -> None:
    """Also capture what instrumentors send to the user's own provider. Its exporters still get all of it."""
    provider = trace.get_tracer_provider()
    if isinstance(provider, TracerProvider) and provider is not _provider:
        with _watching:
            _add_capture_once(provider)


def _convert_span(span: ReadableSpan, record: OpenRecord, parent_id: str | None) -> FinishedSpan:
    """Convert an SDK span, and move it into the record's trace."""
    assert span.context is not None
    attributes: Any = span.attributes  # Its `copy` is several times faster than reading it key by key.
    masker = record.masker
    return FinishedSpan(
        trace_id=record.trace_id,
        span_id=trace.format_span_id(span.context.span_id),
        parent_span_id=parent_id,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        attributes=_mask_attributes(attributes.copy(), masker) | {SpanAttributes.RECORD_ID: record.record_id},
        status=span.status.status_code.name,
        status_message=span.status.description and masker.mask_error(span.status.description),
        kind=span.kind.name,
        events=[{"name": it.name, "attributes": _mask_attributes(it.attributes or {}, masker)} for it in span.events],
        scope=span.instrumentation_scope.name if span.instrumentation_scope else None,
        dropped_attributes=span.dropped_attributes,
    )


def _mask_attributes(attributes: Mapping[str, Any], masker: SecretMasker) -> dict[str, Any]:
    """Mask the secrets in a library's attributes. Numbers hold none, and retrieved documents are kept as they are."""
    masked = dict(attributes)
    for key, value in masked.items():
        if isinstance(value, str) and key.startswith("exception."):
            masked[key] = masker.mask_error(value)
        elif isinstance(value, str | tuple) and not key.endswith("document.content"):
            masked[key] = masker.mask_value(key, value)
    return masked


class _Placement(NamedTuple):
    position: TracePosition
    parent_id: str | None


class _CaptureProcessor(SpanProcessor):
    """Puts each span of another library in the record in which it, or its parent, started."""

    def __init__(self) -> None:
        self._open: dict[int, _Placement] = {}

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        position = current_position.get()
        parent = self._open.get(span.parent.span_id) if span.parent else None
        if span.parent and parent and position in (None, parent.position):
            place = _Placement(parent.position, trace.format_span_id(span.parent.span_id))
        elif position and not position.record.closed:
            place = _Placement(position, position.span_id)
        else:
            return
        span_id = span.get_span_context().span_id
        self._open[span_id] = place
        weakref.finalize(span, self._open.pop, span_id, None)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context and (place := self._open.get(span.context.span_id)):
            record = place.position.record
            record.add(_convert_span(span, record, place.parent_id))


class _UnseededIds(IdGenerator):
    """The SDK's own ids come from `random`, and would repeat in an app that seeds it."""

    def generate_span_id(self) -> int:
        return int(make_id(8), 16)

    def generate_trace_id(self) -> int:
        return int(make_id(16), 16)


@cache
def _add_capture_once(provider: TracerProvider) -> None:
    provider.add_span_processor(_capture)


_watching = threading.Lock()
_capture = _CaptureProcessor()
_provider = TracerProvider(
    sampler=ALWAYS_ON,
    resource=Resource.get_empty(),
    shutdown_on_exit=False,
    id_generator=_UnseededIds(),
    span_limits=SpanLimits(
        max_span_attributes=SpanLimits.UNSET,
        max_span_attribute_length=SpanLimits.UNSET,
    ),
)
# OTEL_SDK_DISABLED is set to silence other libraries' telemetry. It must not empty an evaluation.
_provider._disabled = False
_add_capture_once(_provider)
