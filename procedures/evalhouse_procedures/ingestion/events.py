"""IMPORT_EVENTS: a run from the spans that Snowflake holds for an agent or an AI Gateway."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, InvalidArgumentError, format_names
from evalhouse_core.names import DEFAULT_APP_VERSION
from evalhouse_core.validation import validate_arguments
from evalhouse_procedures.ingestion.agent_feedback import import_feedback, is_feedback
from evalhouse_procedures.ingestion.event_sources import (
    CORTEX_AGENT,
    GATEWAY,
    IS_SPAN,
    EventSource,
    explain_denial,
    is_redacted,
    nothing_found_error,
    redaction_error,
    select_events,
)
from evalhouse_procedures.ingestion.native_metrics import note_native_metrics
from evalhouse_procedures.ingestion.spans.batches import SpanBatch, add_spans, check_spans
from evalhouse_procedures.ingestion.spans.event_rows import EVENT_COLUMNS
from evalhouse_procedures.ingestion.spans.span_mapping import (
    SpanMapping,
    attach_mapping,
    check_mapping_fits,
    check_mapping_unchanged,
)
from evalhouse_procedures.ingestion.spans.trace_runs import find_trace_run, new_trace_run
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import TEXT, aggregate, flag, project, union
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.span_rows import add_span_keys, attribute, is_app_span
from evalhouse_procedures.storage.store import Store, fetch_together
from evalhouse_udfs.spans import conventions
from evalhouse_udfs.spans.attributes import SpanAttributes

_LONGEST_REQUEST = timedelta(days=1)
_NO_MAPPING = SpanMapping(input=None, output=None)
_FIRST_LOOK = 100  # spans; nearly always one of them has text, and the rest need not be read
_TEXT_FIELDS = ("root_input", "root_output", "input", "output", "input_messages", "output_messages")


def import_events(
    session: Session,
    app_name: str,
    run_name: str,
    agent: str,
    agent_type: str | None,
    source_run: str | None,
    agent_version: str | None,
    since: str | None,
    until: str | None,
    app_version: str | None,
    mapping: dict[str, Any] | None,
    home: str,
) -> dict[str, Any]:
    """Make or extend a run from an agent's events in Snowflake, with the scores that they hold, and return counts.

    `agent` is DATABASE.SCHEMA.NAME, and `agent_type` is 'EXTERNAL AGENT' (TruLens; the default) or 'CORTEX AGENT'.
    With 'AI GATEWAY', `agent` is the gateway's name, such as SNOWFLAKE.
    `source_run` and `agent_version` choose the records of one run or version, and `since` and `until` those that
    started in a window (ISO 8601; UTC unless an offset is given). Repeating the call adds only what is new.
    Records of several versions are refused unless `agent_version` chooses one. `app_version` defaults to the agent's.
    A Cortex Agent's feedback events become the label 'feedback'. `mapping` is that of INGEST_SPANS.
    """
    store = Store(session, home)
    choice = {"source_run": source_run, "agent_version": agent_version, "since": since, "until": until}
    source = validate_arguments(EventSource, agent=agent, agent_type=agent_type, **choice)
    run = find_trace_run(store, app_name, run_name, app_version)
    named = parse_object(SpanMapping, mapping)
    with _read_events(store, source, run, named, one_version=agent_version is None) as (batch, found, events):
        version = app_version or agent_version or (found if source_run else None)
        if run is None:
            if not batch.count:
                raise nothing_found_error(store, source)
            check_mapping_fits(store, batch.rows, named)
            run = new_trace_run(store, app_name, run_name, version or DEFAULT_APP_VERSION, agent)
            return _add_events(store, run, batch, source, is_new=True) | _add_feedback(store, run, source, events)
        if version and run.app_version.upper() not in (version.upper(), "BASE"):
            raise ConflictError(
                f"Run {run_name!r} belongs to version {run.app_version!r}, and these records to {version!r}. "
                f"Choose another name, or give app_version {run.app_version!r} to add them anyway."
            )
        if named.sources:
            check_mapping_unchanged(store, run, batch.rows, named)
        return _add_events(store, run, batch, source) | _add_feedback(store, run, source, events)


def import_agent_events(store: Store, run: StoredRun, source: EventSource) -> dict[str, Any]:
    """Extend a run with the chosen records, and with late spans of those that it has. There may be none."""
    with _read_events(store, source, run) as (batch, _, events):
        return _add_events(store, run, batch, source) | _add_feedback(store, run, source, events)


def _add_feedback(store: Store, run: StoredRun, source: EventSource, events: DataFrame) -> dict[str, int]:
    return {"feedback": import_feedback(store, run, events)} if source.agent_type == CORTEX_AGENT else {}


def check_readable(store: Store, source: EventSource) -> None:
    """Refuse an agent whose events, or their text, this role cannot read."""
    with _read_events(store, source, None):
        pass


def _add_events(
    store: Store, run: StoredRun, batch: SpanBatch, source: EventSource, is_new: bool = False
) -> dict[str, Any]:
    """Add the spans, and store what they say of Snowflake's own metrics."""
    result = add_spans(store, run, batch, is_new=is_new)
    if batch.directions:
        result["warnings"] += note_native_metrics(store, run, batch.rows, source.agent_type)
    return result


@contextmanager
def _read_events(
    store: Store,
    source: EventSource,
    run: StoredRun | None,
    mapping: SpanMapping = _NO_MAPPING,
    one_version: bool = False,
) -> Iterator[tuple[SpanBatch, str | None, DataFrame]]:
    """The chosen spans, a version that they name, and all the events read. Snowflake's slow function is read once."""
    with ExitStack() as stack:
        with explain_denial(source):
            events = stack.enter_context(store.scratch(_select_candidates(store, source, mapping)))
        rows = events.filter(IS_SPAN)
        chosen = _select_chosen(store, rows, source, run)
        total, kept, with_text, *versions = fetch_together(
            *(part.agg(F.count(F.lit(1)).alias("N")) for part in (rows, chosen)),
            _select_with_text(rows.filter(is_app_span() & _names_choice(source)).limit(_FIRST_LOOK), mapping).limit(1),
            *([_select_versions(store, chosen, source, run).select("VERSION").distinct()] if one_version else []),
        )
        chosen = rows if total == kept else chosen  # That saves each later statement a join.
        if one_version:
            _check_one_version(store, chosen, source, run, {row["VERSION"] for row in versions[0]})
        batch = check_spans(chosen, EVENT_COLUMNS)
        yield batch, with_text[0]["APP_VERSION"] if with_text else _read_version(chosen, source, mapping), events


def _select_versions(
    store: Store, chosen: DataFrame, source: EventSource, run: StoredRun | None, **more: Column
) -> DataFrame:
    """The VERSION, and the greatest of `more`, for each of the chosen records and of those that the run has already.

    A `source_run` names its version, so whether it may join the run is settled by `app_version`.
    """
    parts = [(chosen, F.col("APP_VERSION"))]
    if run and source.source_run is None:
        parts.append((store.table("SPANS").filter(run.rows), attribute(*conventions.VERSIONS)))
    spans = [project(part.filter(is_app_span()), ["RECORD_ID"], {"VERSION": it, **more}) for part, it in parts]
    return aggregate(union(spans), ["RECORD_ID"], {name: (F.max, F.col(name)) for name in ("VERSION", *more)})


def _check_one_version(
    store: Store, chosen: DataFrame, source: EventSource, run: StoredRun | None, found: set[Any]
) -> None:
    """Refuse to mix versions of the app. `found` holds those in `_select_versions`."""
    # A record that names no version is of 'base', unless its root, which may name one, is still to come. A gateway's
    # records have no such root.
    if None in found and len(found) > 1:
        records = _select_versions(store, chosen, source, run, HAS_ROOT=flag(_is_root()))
        unnamed = records.filter(F.col("VERSION").is_null() & (F.col("HAS_ROOT") == 1))
        if source.agent_type == GATEWAY or unnamed.count():
            found.add(DEFAULT_APP_VERSION)
    versions = {name.upper(): name for name in sorted(found - {None})}
    if len(versions) > 1:
        raise InvalidArgumentError(
            f"The run would mix the versions {format_names(versions.values())} of {source.agent}, so nothing was "
            "imported. Choose one with agent_version, and import each into a run of its own."
        )


def _is_root() -> Column:
    is_record_root = attribute(SpanAttributes.SPAN_TYPE) == SpanAttributes.SpanType.RECORD_ROOT.value
    return is_record_root | (F.col("RECORD")["name"].cast(TEXT) == conventions.AGENT_ROOT_NAME)


def _names_choice(source: EventSource) -> Column:
    """Whether a span names the chosen run and version. It is NULL for one that does not say, as many do not."""
    matches = F.lit(True)
    if source.source_run is not None:
        matches &= F.col("RUN_NAME") == source.source_run
    if source.agent_version is not None:  # TruLens reads a missing version as 'base'.
        version, wanted = F.upper("APP_VERSION"), source.agent_version.upper()
        matches &= (F.coalesce(version, F.lit("BASE")) if wanted == "BASE" else version) == wanted
    return matches


def _select_candidates(store: Store, source: EventSource, mapping: SpanMapping) -> DataFrame:
    """The spans that may belong to a chosen record, and the users' feedback, which can come at any later time."""
    events = select_events(store, source, source.since).filter(IS_SPAN | is_feedback())
    possible = F.coalesce(_names_choice(source), F.lit(True))
    if source.until:
        possible &= F.col("TIMESTAMP") < F.lit(source.until + _LONGEST_REQUEST)
    events = attach_mapping(events, mapping) if mapping.sources else events
    rows = add_span_keys(events, [*EVENT_COLUMNS, "RECORD_TYPE", "VALUE"], ["run_name", "app_version"])
    return rows.filter(possible | ~is_app_span() | ~IS_SPAN)


def _select_chosen(store: Store, rows: DataFrame, source: EventSource, run: StoredRun | None) -> DataFrame:
    """All spans of the records that match and started in the window, and of those that the run has."""
    if (source.source_run, source.agent_version, source.since, source.until) == (None, None, None, None):
        return rows
    records = rows.filter(is_app_span() & _names_choice(source))
    if source.since or source.until:
        records = records.group_by("RECORD_ID", "TRACE_ID").agg(F.min("START_TIMESTAMP").alias("STARTED"))
    if source.since:
        records = records.filter(F.col("STARTED") >= F.lit(source.since))
    if source.until:
        records = records.filter(F.col("STARTED") < F.lit(source.until))
    owners = [records, select_records(store, [run.run_id])] if run else [records]
    ids = union([owner.select(F.col(name).alias("ID")) for owner in owners for name in ("RECORD_ID", "TRACE_ID")])
    return rows.filter(F.col("RECORD_ID").isin(ids))


def _select_with_text(spans: DataFrame, mapping: SpanMapping) -> DataFrame:
    """APP_VERSION, for each span that holds a question or an answer."""
    names = [name for field in _TEXT_FIELDS for name in conventions.FIELDS[field]]
    names += [source.partition(":")[0] for source in mapping.sources.values()]
    text = F.coalesce(*(F.call_function("nullif", attribute(name), F.lit("")) for name in names))
    rows = spans.select("APP_VERSION", text.alias("SAID"))
    return rows.filter(~is_redacted(F.col("SAID"))).select("APP_VERSION")


def _read_version(chosen: DataFrame, source: EventSource, mapping: SpanMapping) -> str | None:
    """Return the app version of a span with text. Refuse if none has text: Snowflake redacts it without an error."""
    spans = chosen.filter(is_app_span())
    for row in _select_with_text(spans, mapping).limit(1).collect():
        return None if row[0] is None else str(row[0])
    if spans.filter(_is_root()).limit(1).count():
        raise redaction_error(source, "If their text is in attributes of the app's own, name those in a mapping.")
    return None
