"""The form in which tracing and file import hand a span over for upload."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class FinishedSpan(NamedTuple):
    """One span. Every field is plain JSON, so `FinishedSpan(*json.loads(json.dumps(span)))` gives it back."""

    trace_id: str  # 32 hexadecimal digits
    span_id: str  # 16 hexadecimal digits
    parent_span_id: str | None
    name: str
    start_ns: int  # since the Unix epoch
    end_ns: int
    attributes: Mapping[str, Any]
    status: str = "UNSET"  # UNSET, OK or ERROR
    status_message: str | None = None
    kind: str = "INTERNAL"
    events: Sequence[Mapping[str, Any]] = ()  # each has a name and attributes
    resource: Mapping[str, Any] | None = None
    scope: str | None = None
    dropped_attributes: int = 0
