"""INGEST_SPANS: spans in from a table."""

from contextlib import ExitStack
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.errors import InvalidDataError
from evalhouse_core.statuses import Mode
from evalhouse_procedures.ingestion.native_metrics import note_native_metrics
from evalhouse_procedures.ingestion.spans.batches import add_spans, check_spans
from evalhouse_procedures.ingestion.spans.event_rows import read_table, refuse_bad_values
from evalhouse_procedures.ingestion.spans.span_mapping import (
    SpanMapping,
    attach_mapping,
    check_mapping_fits,
    check_mapping_unchanged,
)
from evalhouse_procedures.ingestion.spans.trace_runs import find_trace_run, new_trace_run
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import semi_join
from evalhouse_procedures.storage.runs import StoredRun, load_run_to_fill
from evalhouse_procedures.storage.store import Store


def ingest_spans(
    session: Session,
    app_name: str,
    run_name: str,
    spans_table: str,
    app_version: str | None,
    mapping: dict[str, Any] | None,
    home: str,
) -> dict[str, Any]:
    """Add the spans in a table or view to a run, and return how many were new and how many records they touched.

    `spans_table` has an event table's columns TIMESTAMP, START_TIMESTAMP, TRACE, RECORD and RECORD_ATTRIBUTES, and may
    have RESOURCE_ATTRIBUTES, SCOPE and RECORD_TYPE. Objects may be JSON text. Times may be ISO 8601 text, UTC unless
    it has an offset, or whole numbers of seconds to nanoseconds since 1970. A span that the run has already is skipped.
    With `app_version`, a run that does not exist is made, and the result has that `run` and its `first_record`.
    `mapping` names where the `input` and the `output` are: an attribute, or `attribute:path` with a JMESPath into its
    JSON.
    """
    store = Store(session, home)
    if app_version is None:
        stored: StoredRun | None = load_run_to_fill(store, app_name, run_name)
    else:
        stored = find_trace_run(store, app_name, run_name, app_version)
    run = stored or new_trace_run(store, app_name, run_name, str(app_version))
    spans, columns = read_table(store, spans_table)
    named = parse_object(SpanMapping, mapping)
    spans = attach_mapping(spans, named) if named.sources else spans
    with ExitStack() as stack:
        with refuse_bad_values(spans_table):
            batch = check_spans(stack.enter_context(store.scratch(spans)), columns)
        if stored is None and not batch.count:
            raise InvalidDataError(f"{spans_table} holds no spans, so run {run_name!r} was not made.")
        if stored is None:
            check_mapping_fits(store, batch.rows, named)
        elif named.sources:
            check_mapping_unchanged(store, stored, batch.rows, named)
        result = add_spans(store, run, batch, is_new=stored is None)
        if stored and stored.config.mode is Mode.LOG_INGESTION:  # A judge's spans may have come before their record's.
            spans = semi_join(store.table("SPANS").filter(run.rows), "RECORD_ID", batch.rows)
            result["warnings"] += note_native_metrics(store, run, spans)
        elif batch.directions:
            result["warnings"] += note_native_metrics(store, run, batch.rows)
        return result
