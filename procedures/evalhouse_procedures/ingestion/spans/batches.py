"""Add spans to a run, and bring up to date the records that they touch. All of it happens, or none.

The records are derived outside the write lock, from what the run holds then. Under the lock, one statement checks that
none of that has changed. If it has, they are derived again.
"""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, InvalidDataError, UnavailableError
from evalhouse_core.phrases import format_count
from evalhouse_procedures.ingestion.spans import span_changes
from evalhouse_procedures.ingestion.spans.import_report import describe_unread_text, read_first_record
from evalhouse_procedures.ingestion.spans.imported_scores import prepare_scores
from evalhouse_procedures.ingestion.spans.run_state import RunState, read_state
from evalhouse_procedures.ingestion.spans.score_spans import add_score_spans, may_hold_evaluation, scores_a_session
from evalhouse_procedures.ingestion.spans.trace_runs import find_trace_run
from evalhouse_procedures.storage.expressions import project, semi_join
from evalhouse_procedures.storage.jobs import log
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.record_writes import join_conversations, save_records, save_results
from evalhouse_procedures.storage.run_metrics import bind_metrics
from evalhouse_procedures.storage.runs import StoredRun, insert_run, lock_run, run_not_found_error
from evalhouse_procedures.storage.span_rows import (
    SPAN_KEY,
    attribute,
    has_no_record_id,
    is_app_span,
    is_placed,
    span_key,
)
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.spans.attributes import SpanAttributes

_MOST_ATTEMPTS = 20
_WARNINGS = {
    "incomplete": "Records whose root span has not arrived: {}. They are completed when it does.",
    "dropped_attributes": "Attributes that their tracer dropped: {}. Raise its OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.",
    "other_traces": "Traces with no span of an LLM app, which make no record: {}.",
}


@dataclass
class SpanBatch:
    """Spans on their way into a run.

    Attributes:
        rows: What `add_span_keys` gives, from a table that can be read several times.
        columns: The event table's columns that the rows have.
        count: How many spans there are.
        directions: For each metric that has a result among the spans, whether higher is better.
        of_sessions: Those of the metrics that score whole conversations.
        is_plain: True if no span came twice, and either all or none have a record id.
        has_evaluations: Whether a span may have evaluations attached.
    """

    rows: DataFrame
    columns: list[str]
    count: int = 0
    directions: dict[str, bool | None] = field(default_factory=dict)
    of_sessions: set[str] = field(default_factory=set)
    is_plain: bool = False
    has_evaluations: bool = False


def check_spans(rows: DataFrame, columns: list[str]) -> SpanBatch:
    """Check the spans and drop their repeats, in one statement."""
    kind = F.when(~is_app_span(), attribute(SpanAttributes.SPAN_TYPE))
    values: dict[str, Column] = {
        "SPAN": F.when(is_placed(), span_key()),
        "DIRECTION": F.when(~is_app_span(), F.lower(attribute(SpanAttributes.EVAL_ROOT.HIGHER_IS_BETTER))),
        "RESULT": F.when(kind == SpanAttributes.SpanType.EVAL_ROOT.value, 1),
        "EVALUATED": F.when(may_hold_evaluation(), 1),
        "OF_SESSION": F.when(scores_a_session(), 1),
        "BARE": F.when(has_no_record_id(), 1),
    }
    groups = (
        project(rows, ["METRIC", "RECORD_ID"], values)
        .group_by("METRIC")
        .agg(
            F.count("RECORD_ID").alias("N"),
            F.count("SPAN").alias("PLACED"),
            F.count_distinct("SPAN").alias("DIFFERENT"),
            F.count("BARE").alias("N_BARE"),
            F.count("RESULT").alias("RESULTS"),
            F.count("EVALUATED").alias("EVALUATIONS"),
            F.count("OF_SESSION").alias("OF_SESSIONS"),
            F.min("DIRECTION").alias("LEAST"),
            F.max("DIRECTION").alias("MOST"),
        )
        .collect()
    )
    total, placed_count, different, bare = (
        sum(int(group[name]) for group in groups) for name in ("N", "PLACED", "DIFFERENT", "N_BARE")
    )
    if placed_count < total:
        raise InvalidDataError(
            f"{total - placed_count:,} of {format_count(total, 'span')} came without TIMESTAMP, "
            "or a trace_id and span_id in TRACE. "
            "Nothing was stored."
        )
    if different < total:
        copy = F.row_number().over(Window.partition_by(SPAN_KEY).order_by(F.col("BYTES").desc()))
        rows = rows.with_column("COPY", copy).filter(F.col("COPY") == 1)
    directions = {group["METRIC"]: _read_direction(group) for group in groups if group["RESULTS"]}
    has_evaluations = any(group["EVALUATIONS"] for group in groups)
    of_sessions = {group["METRIC"] for group in groups if group["RESULTS"] and group["OF_SESSIONS"]}
    is_plain = different == total and bare in (0, total)
    return SpanBatch(rows, columns, different, directions, of_sessions, is_plain, has_evaluations)


def _read_direction(group: Row) -> bool | None:
    return {"true": True, "false": False}.get(group["MOST"]) if group["LEAST"] == group["MOST"] else None


def add_spans(store: Store, run: StoredRun, batch: SpanBatch, is_new: bool = False) -> dict[str, Any]:
    """Store the spans that the run lacks, and return the counts. With `is_new`, the run is stored along with them."""
    if batch.has_evaluations:
        batch = check_spans(add_score_spans(store, batch.rows, batch.columns), batch.columns)
    for _ in range(_MOST_ATTEMPTS):
        state = read_state(store, run, batch.rows, is_new)
        if is_new and state.has_run:  # Another caller has made it.
            if found := find_trace_run(store, run.app_name, run.run_name, run.app_version):
                run, is_new = found, False
            continue
        if not (is_new or state.has_run):
            raise run_not_found_error(store, run.app_name, run.run_name)
        if not run.takes_spans:
            raise ConflictError(f"Run {run.run_name!r} holds logged rows, so it takes no spans. Choose another name.")
        with ExitStack() as tables:
            if result := _try_to_add(store, run, batch, state, tables):
                return result
    raise UnavailableError(f"Other callers kept changing the same records of run {run.run_name!r}. Call again.")


def _try_to_add(
    store: Store, run: StoredRun, batch: SpanBatch, state: RunState, tables: ExitStack
) -> dict[str, Any] | None:
    """Derive the records and store them. Returns None, having stored nothing, if the run's state has changed."""
    is_new = not state.has_run
    if batch.is_plain and not state.spans:  # A large import is not copied once more.
        changes = span_changes.mark_new(batch.rows, batch.columns)
    else:
        changes = tables.enter_context(store.scratch(span_changes.find_changes(store, run, batch.rows, batch.columns)))
    counts = Counter(span_changes.count_spans(changes))
    if not counts["spans"]:
        return _build_result(run, counts, [])
    spans = span_changes.select_touched(store, run, changes) if state.spans else changes
    emptied = span_changes.find_emptied(changes, spans) if counts["moved"] else None
    records = tables.enter_context(store.scratch(span_changes.build_touched_records(store, run, spans, emptied)))
    counts.update(span_changes.count_records(records))
    counts["other_traces"] = counts["bare_traces"] - counts["bare_records"]
    if is_new and not counts["records"]:
        raise InvalidDataError(
            f"No span is an LLM app's in a known convention ({format_count(batch.count, 'span')} read), "
            "so nothing was stored. " + describe_unread_text(batch.rows)
        )
    metrics = store.table("RUN_METRICS").filter(run.rows).collect() if state.has_metrics else []
    scores = prepare_scores(store, run, spans, records, batch.directions, batch.of_sessions, metrics, tables)
    kept, warnings = records.filter(F.col("IS_RECORD")), scores.warnings
    turns = join_conversations(store, run, kept, with_stored=not is_new) if counts["turns"] else None
    replaces, removed = state.records > 0 or (turns is not None and not is_new), records.filter(~F.col("IS_RECORD"))
    if counts["without_text"]:
        cause = describe_unread_text(semi_join(spans, "RECORD_ID", kept.filter(span_changes.lacks_text())))
        warnings.append(f"Records with no input or no output: {counts['without_text']}. {cause}")

    with store.locked():
        if read_state(store, run, batch.rows, is_new) != state:
            return None
        if is_new:
            insert_run(store, run)
        span_changes.save_spans(store, run, changes, batch.columns, replaces=counts["moved"] > 0)
        bind_metrics(store, scores.new_metrics, bound=metrics)
        save_results(store, run, scores.rows, turns, metrics, replaces=state.spans > 0)
        save_records(store, run, kept if turns is None else turns, replaces=replaces, removed=removed)
    if counts["dropped_attributes"]:
        with lock_run(store, run):
            log(store, run, "WARN", _WARNINGS["dropped_attributes"].format(counts["dropped_attributes"]))
    first = [Row(**metric) for metric in scores.new_metrics if metric["METRIC"] in batch.of_sessions]
    refresh_levels(store, run, metrics + first, None if first else records)
    made = {"first_record": read_first_record(kept), "run": run.metadata()} if is_new else {}
    return _build_result(run, counts, warnings) | made


def _build_result(run: StoredRun, counts: Counter[str], warnings: list[str]) -> dict[str, Any]:
    reported = {name: counts[name] for name in ("spans", "records", "incomplete", "dropped_attributes")}
    noted = [message.format(counts[name]) for name, message in _WARNINGS.items() if counts[name] > 0]
    return {"run_name": run.run_name, **reported, "warnings": noted + warnings}
