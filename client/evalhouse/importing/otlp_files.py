"""Read OTLP JSON: one request, a list of them or one a line, as collectors and tracing back ends write it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from evalhouse.importing.otlp_json import OtlpError, OtlpMessage, get_spellings
from evalhouse.sources.files import json_documents
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse_core.errors import InvalidDataError, LimitExceededError, NotFoundError, format_names
from evalhouse_udfs.spans.limits import MAX_FILE_BYTES

_OTLP_KEY = re.compile(
    rb'"(resource_?[sS]pans|resource_?[lL]ogs|resource_?[mM]etrics)"\s*:\s*\[|"(scope|instrumentationLibrary)Spans"\s*:'
)
_ENVELOPES = ("result", "trace", "data")
_SIGNALS = {key for signal in ("spans", "logs", "metrics") for key in get_spellings(f"resource_{signal}")}


def is_otlp(path: Path) -> bool:
    """Whether a file begins as OTLP JSON does."""
    with path.open("rb") as file:
        head = file.read(65_536)
    return head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[") and bool(_OTLP_KEY.search(head))


def read_otlp(path: Path) -> list[FinishedSpan]:
    """Every span in a file. GenAI messages that were exported as log records become events of their spans."""
    spans: list[FinishedSpan] = []
    logged: dict[tuple[str | None, str | None], list[dict[str, Any]]] = defaultdict(list)
    for number, request in enumerate(_read_requests(path), 1):
        place = f"{path.name}, request {number}"
        if isinstance(request, dict):  # Jaeger and Tempo put the request under a key.
            request = next((request[key] for key in _ENVELOPES if isinstance(request.get(key), dict)), request)
        try:
            spans += _read_spans(OtlpMessage(TracesData.DESCRIPTOR, request))
            for ids, event in _read_logged_events(OtlpMessage(LogsData.DESCRIPTOR, request)):
                logged[ids].append(event)
        except OtlpError as error:
            raise InvalidDataError(f"{place}: {error} Nothing was stored.") from None
        if request and _SIGNALS.isdisjoint(request):
            raise InvalidDataError(f"{place} is not OTLP: it has no 'resourceSpans', only {format_names(request)}.")
    if not spans:
        raise InvalidDataError(f"{path.name} holds no spans.")
    return [
        span._replace(events=[*span.events, *logged[key]]) if (key := (span.trace_id, span.span_id)) in logged else span
        for span in spans
    ]


def _read_requests(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise NotFoundError(f"There is no file {str(path)!r}.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise LimitExceededError(
            f"{path.name} takes {size:,} bytes, past the limit of {MAX_FILE_BYTES:,} for a trace file. "
            "Split it, and import the parts into the same run."
        )
    try:
        for document in json_documents(path):
            yield from document if isinstance(document, list) else [document]
    except UnicodeDecodeError as error:
        raise InvalidDataError(
            f"{path.name} is not UTF-8 text (byte {error.start:,}: {error.reason}). "
            "Unpack it if it is compressed, and export JSON instead of protobuf."
        ) from None
    except OSError as error:
        raise InvalidDataError(f"{path.name} cannot be read: {error}") from None


def _read_spans(request: OtlpMessage) -> Iterator[FinishedSpan]:
    for group in request.get_children("resource_spans"):
        resource = group.get_child("resource").get("attributes") or {}
        for scoped in group.get_children("scope_spans"):
            scope = scoped.get_child("scope").get("name")
            yield from (_read_span(span, resource, scope) for span in scoped.get_children("spans"))


def _read_span(span: OtlpMessage, resource: dict[str, Any], scope: str | None) -> FinishedSpan:
    status, events = span.get_child("status"), span.get_children("events")
    return FinishedSpan(
        trace_id=span.get("trace_id", required=True),
        span_id=span.get("span_id", required=True),
        parent_span_id=span.get("parent_span_id"),
        name=span.get("name") or "",
        start_ns=span.get("start_time_unix_nano", required=True),
        end_ns=span.get("end_time_unix_nano", required=True),
        attributes=span.get("attributes") or {},
        status=status.get("code") or "UNSET",
        status_message=status.get("message"),
        kind=span.get("kind") or "UNSPECIFIED",
        events=[{"name": event.get("name") or "", "attributes": event.get("attributes") or {}} for event in events],
        resource=resource,
        scope=scope or "",
        dropped_attributes=span.get("dropped_attributes_count") or 0,
    )


def _read_logged_events(request: OtlpMessage) -> Iterator[tuple[tuple[str | None, str | None], dict[str, Any]]]:
    """Each GenAI log record as a span event, with the ids of its trace and span."""
    scopes = (scoped for group in request.get_children("resource_logs") for scoped in group.get_children("scope_logs"))
    for log in (log for scoped in scopes for log in scoped.get_children("log_records")):
        attributes, body = log.get("attributes") or {}, log.get("body")
        name = log.get("event_name") or str(attributes.get("event.name"))
        if name.startswith("gen_ai."):
            event = {"name": name, "attributes": attributes | (body if isinstance(body, dict) else {})}
            yield (log.get("trace_id"), log.get("span_id")), event
