"""Read OTLP JSON: one request, a list of them or one a line, as collectors and tracing back ends write it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalhouse.importing.otlp_messages import LogRecord, OtlpSpan, Request
from evalhouse.sources.files import json_documents
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse_core.errors import InvalidDataError, LimitExceededError, NotFoundError, format_names
from evalhouse_udfs.spans.limits import MAX_FILE_BYTES

_SIGN = re.compile(
    rb'"(resource_?[sS]pans|resource_?[lL]ogs|resource_?[mM]etrics)"\s*:\s*\[|"(scope|instrumentationLibrary)Spans"\s*:'
)
_WRAPPERS = ("result", "trace", "data")
_OTHER_SIGNALS = ("resourceMetrics", "resource_metrics")


def is_otlp(path: Path) -> bool:
    """Whether a file begins as OTLP JSON does."""
    with path.open("rb") as file:
        head = file.read(65_536)
    return head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[") and bool(_SIGN.search(head))


def read_otlp(path: Path) -> list[FinishedSpan]:
    """Every span in a file. GenAI messages that were exported as log records become events of their spans."""
    spans: list[FinishedSpan] = []
    logged: dict[tuple[str | None, str | None], list[dict[str, Any]]] = defaultdict(list)
    for request in _requests(path):
        for resource in request.resource_spans:
            for scoped in resource.scope_spans:
                spans += [_span(span, resource.resource.attributes, scoped.scope.name) for span in scoped.spans]
        for logs in request.resource_logs:
            for record in (record for scoped_logs in logs.scope_logs for record in scoped_logs.log_records):
                if event := _event(record):
                    logged[record.trace_id, record.span_id].append(event)
    if not spans:
        raise InvalidDataError(f"{path.name} holds no spans.")
    return [
        span._replace(events=[*span.events, *logged[key]]) if (key := (span.trace_id, span.span_id)) in logged else span
        for span in spans
    ]


def _requests(path: Path) -> Iterator[Request]:
    if not path.is_file():
        raise NotFoundError(f"There is no file {str(path)!r}.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise LimitExceededError(
            f"{path.name} takes {size:,} bytes, past the limit of {MAX_FILE_BYTES:,} for a trace file. "
            "Split it, and import the parts into the same run."
        )
    try:
        documents = (one for top in json_documents(path) for one in (top if isinstance(top, list) else [top]))
        for number, document in enumerate(documents, 1):
            yield _request(document, f"{path.name}, request {number}")
    except UnicodeDecodeError as error:
        raise InvalidDataError(
            f"{path.name} is not UTF-8 text (byte {error.start:,}: {error.reason}). "
            "Unpack it if it is compressed, and export JSON instead of protobuf."
        ) from None
    except OSError as error:
        raise InvalidDataError(f"{path.name} cannot be read: {error}") from None


def _request(document: Any, place: str) -> Request:
    if isinstance(document, dict):  # Jaeger and Tempo answer with the request under a key.
        document = next((document[key] for key in _WRAPPERS if isinstance(document.get(key), dict)), document)
    try:
        request = Request.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
        cause = "is missing" if problem["type"] == "missing" else f"is {problem['input']!r:.80}"
        reason = "" if problem["type"] == "missing" else f" {problem['msg'].removeprefix('Value error, ')}."
        raise InvalidDataError(f"{place}: {where or 'the request'} {cause}.{reason} Nothing was stored.") from None
    if document and not request.model_fields_set and document.keys().isdisjoint(_OTHER_SIGNALS):
        raise InvalidDataError(f"{place} is not OTLP: it has no 'resourceSpans', only {format_names(document)}.")
    return request


def _span(span: OtlpSpan, resource: dict[str, Any], scope: str) -> FinishedSpan:
    return FinishedSpan(
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_span_id=span.parent_span_id,
        name=span.name,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes=span.attributes,
        status=span.status.code,
        status_message=span.status.message,
        kind=span.kind,
        events=[{"name": event.name, "attributes": event.attributes} for event in span.events],
        resource=resource,
        scope=scope,
        dropped_attributes=span.dropped_attributes_count,
    )


def _event(record: LogRecord) -> dict[str, Any] | None:
    name = record.event_name or str(record.attributes.get("event.name"))
    body = record.body if isinstance(record.body, dict) else {}
    return {"name": name, "attributes": record.attributes | body} if name.startswith("gen_ai.") else None
