"""Read OTLP JSON: one request, a list of them or one a line, as collectors and tracing back ends write it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import pandas as pd
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from evalhouse.importing.otlp_json import OtlpError, OtlpMessage, get_spellings
from evalhouse.sources.json_values import read_json_values
from evalhouse.sources.pieces import Item, cut_pieces, estimate_bytes
from evalhouse.sources.source_files import FileSource, SourceFile, list_files, to_files
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.span_upload import EncodedSpan, encode_span, tabulate_spans
from evalhouse_core.errors import InvalidDataError, format_names
from evalhouse_udfs.spans.conventions import EVALUATED_SPAN, EVALUATION_EVENT, OPENINFERENCE_KIND

_OTLP_KEY = re.compile(
    r'"(resource_?[sS]pans|resource_?[lL]ogs|resource_?[mM]etrics)"\s*:\s*\[|"(scope|instrumentationLibrary)Spans"\s*:'
)
_LOGS_KEYS = get_spellings("resource_logs")
_ESCAPED_LETTER = re.compile(r"\\u00[4-7]")  # JSON may spell a key with these.
_BLOCK, _OVERLAP = 1 << 20, 20
_ENVELOPES = ("result", "trace", "data")
_SIGNALS = {key for signal in ("spans", "logs", "metrics") for key in get_spellings(f"resource_{signal}")}


def is_otlp(source: FileSource) -> bool:
    """Whether a source's first file begins as OTLP JSON does."""
    first, head = list_files(source)[0], ""
    with first.refuse_unreadable(), suppress(UnicodeError), first.open_json() as file:
        head = file.read(65_536)
    return head.lstrip()[:1] in ("{", "[") and bool(_OTLP_KEY.search(head))


def read_otlp(source: FileSource) -> Iterator[FinishedSpan]:
    """Each span in the files. GenAI messages that were exported as log records become events of their spans."""
    files, name = list_files(source), to_files(source).name
    logged: dict[tuple[str | None, str | None], list[dict[str, Any]]] = defaultdict(list)
    for ids, event in _read_signal(filter(_may_hold_logs, files), LogsData, _read_logged_events):
        # They may come after their spans, so they are read first.
        logged[ids].append(event)
    unplaced = {ids for ids, events in logged.items() if any(event["name"] == EVALUATION_EVENT for event in events)}
    span = None
    for span in _read_signal(files, TracesData, _read_spans):
        events = logged.get((span.trace_id, span.span_id))
        unplaced.discard((span.trace_id, span.span_id))
        yield span._replace(events=[*span.events, *events]) if events else span
    if span is None:
        raise InvalidDataError(f"{name} holds no spans.")
    if unplaced:
        warnings.warn(f"{name} has scores for spans that it lacks, which were left out: {len(unplaced)}.", stacklevel=2)


def read_otlp_rows(source: FileSource) -> Iterator[pd.DataFrame]:
    """The files' spans as the rows that INGEST_SPANS takes, a piece at a time."""
    return map(tabulate_spans, cut_pieces(map(encode_span, read_otlp(source)), _measure))


def _measure(span: EncodedSpan) -> int:
    objects = span[0]
    return estimate_bytes(sum(map(len, objects)), len(span) + len(objects))


def _may_hold_logs(file: SourceFile) -> bool:
    """Search the text for the key of log records, which takes a small part of the time that parsing it does."""
    text = ""
    with file.refuse_unreadable(), file.open_json() as opened:
        while block := opened.read(_BLOCK):
            text = text[-_OVERLAP:] + block
            if any(key in text for key in _LOGS_KEYS) or _ESCAPED_LETTER.search(text):
                return True
    return False


def _read_signal(
    files: Iterable[SourceFile], schema: Any, read: Callable[[OtlpMessage], Iterator[Item]]
) -> Iterator[Item]:
    for place, request in chain.from_iterable(map(_read_requests, files)):
        try:
            yield from read(OtlpMessage(schema.DESCRIPTOR, request))
        except OtlpError as error:
            raise InvalidDataError(f"{place}: {error} Nothing was stored.") from None
        if request and _SIGNALS.isdisjoint(request):
            raise InvalidDataError(f"{place} is not OTLP: it has no 'resourceSpans', only {format_names(request)}.")


def _read_requests(file: SourceFile) -> Iterator[tuple[str, Any]]:
    """Each request, after its place in the file as an error names it."""
    listed = (value if isinstance(value, list) else [value] for value, _ in read_json_values(file))
    for number, request in enumerate(chain.from_iterable(listed), 1):
        if isinstance(request, dict):  # Jaeger and Tempo put the request under a key.
            request = next((request[key] for key in _ENVELOPES if isinstance(request.get(key), dict)), request)
        yield f"{file.name}, request {number}", request


def _read_spans(request: OtlpMessage) -> Iterator[FinishedSpan]:
    for group in request.get_children("resource_spans"):
        resource = group.get_child("resource")
        attributes = (resource and resource.get("attributes")) or {}
        for scoped in group.get_children("scope_spans"):
            scope = scoped.get_child("scope")
            name = scope.get("name") if scope else None
            for span in scoped.get_children("spans"):
                yield _read_span(span, attributes, name)


def _read_span(span: OtlpMessage, resource: dict[str, Any], scope: str | None) -> FinishedSpan:
    status, events = span.get_child("status"), span.get_children("events")
    attributes = span.get("attributes") or {}
    if attributes.get(OPENINFERENCE_KIND) == "EVALUATOR" and len(links := span.get_children("links")) == 1:
        attributes[EVALUATED_SPAN] = "/".join(links[0].get(name, required=True) for name in ("trace_id", "span_id"))
    return FinishedSpan(
        trace_id=span.get("trace_id", required=True),
        span_id=span.get("span_id", required=True),
        parent_span_id=span.get("parent_span_id"),
        name=span.get("name") or "",
        start_ns=span.get("start_time_unix_nano", required=True),
        end_ns=span.get("end_time_unix_nano", required=True),
        attributes=attributes,
        status=(status and status.get("code")) or "UNSET",
        status_message=status.get("message") if status else None,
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
