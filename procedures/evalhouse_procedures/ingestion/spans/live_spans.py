"""APPEND_SPANS and DERIVE_RECORDS: a tracer appends without the write lock, and records are derived once a minute.

Nobody is elected. The writer of a run's oldest pending batch derives the run when that batch is a minute old. If it
has died, the other writers step in between one and two minutes later, each at a time of its own. With many runs that
minute grows, so that their share of the lock does not.
"""

import zlib
from typing import Any

from snowflake.snowpark import DataFrame, Row, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, NotFoundError, WarehouseError
from evalhouse_core.names import check_name, split_pinned_runs
from evalhouse_procedures.ingestion.spans.batches import add_spans, check_spans
from evalhouse_procedures.ingestion.spans.event_rows import EVENT_COLUMNS, read_json, read_table, refuse_bad_values
from evalhouse_procedures.ingestion.spans.trace_runs import find_trace_run, new_trace_run
from evalhouse_procedures.storage.expressions import aggregate, flag, is_in, project
from evalhouse_procedures.storage.promotions import find_aliased
from evalhouse_procedures.storage.purges import select_purges
from evalhouse_procedures.storage.runs import StoredRun, match_names, select_live_runs
from evalhouse_procedures.storage.span_rows import add_span_keys, is_app_span, is_placed
from evalhouse_procedures.storage.store import Store, new_id, now

DERIVE_SECONDS = 60.0
_SECONDS_FOR_EACH_RUN = 30.0


def append_spans(
    session: Session,
    app_name: str,
    app_version: str,
    run_name: str,
    writer: str,
    spans: str | None,
    spans_table: str | None,
    home: str,
) -> dict[str, Any]:
    """Keep a tracer's spans for DERIVE_RECORDS, without the write lock. The Python client calls this.

    Give `spans_table`, as for INGEST_SPANS, or its rows as the text of a JSON array in `spans`. Traces that began
    before a run of this name was last purged are left out. A batch that makes the run or holds scores is derived at
    once. Returns `run_id`, which is null if there is no run, and `derive_in`: the seconds after which this `writer`
    is to call DERIVE_RECORDS, or null if it need not.
    """
    if (spans is None) == (spans_table is None):
        raise InvalidArgumentError("Give either spans or spans_table.")
    store, batch_id, source = Store(session, home), new_id(), spans_table or "spans"
    rows, columns = read_json(store, spans) if spans is not None else read_table(store, source)
    named = match_names(app_name, [run_name]) & (F.col("APP_VERSION") == check_name(app_version, "app_version"))
    stamp = {"BATCH_ID": F.lit(batch_id), "WRITER": F.lit(check_name(writer, "writer")), "APPENDED_AT": F.lit(now())}
    kept = _drop_purged(store, _drop_if_unusual(rows), app_name, run_name)
    placed = kept.cross_join(select_live_runs(store).filter(named).select("RUN_ID"))
    with refuse_bad_values(source):
        store.append("PENDING_SPANS", project(placed, ["RUN_ID", *columns], stamp))

    # Either this sees a purge that raced with the insert, or the purge sees the batch when it looks again.
    query = _select_pending(store, batch_id).with_column("OPEN_TRANSACTION", F.call_function("current_transaction"))
    pending = query.collect()
    if any(row["OPEN_TRANSACTION"] for row in pending):
        raise WarehouseError("The session has an open transaction, whose rollback would lose the spans. End it first.")
    for row in pending:
        if row["HAS_BATCH"] and _takes_traces(row):
            return {"run_id": row["RUN_ID"], "derive_in": _find_next_turn(pending, writer)}
    if any(row["HAS_BATCH"] for row in pending):
        store.table("PENDING_SPANS").delete(F.col("BATCH_ID") == batch_id)
    stored = find_trace_run(store, app_name, run_name, app_version)
    with store.scratch(rows) as sent:
        batch = check_spans(_drop_purged(store, sent, app_name, run_name), columns)
        if batch.count:
            add_spans(store, stored or new_trace_run(store, app_name, run_name, app_version), batch, stored is None)
    run = stored or find_trace_run(store, app_name, run_name, app_version)
    return {"run_id": run and run.run_id, "derive_in": _find_next_turn(pending, writer)}


def derive_records(
    session: Session, app_name: str | None, run_name: str | None, writer: str | None, home: str
) -> dict[str, Any]:
    """Make the records of the live spans that are pending, and return how many `spans` and `records` were stored.

    It takes every run, or those of `app_name` and `run_name`. With a `writer` it takes only the runs whose turn it is
    for that writer, and `derive_in` is as for APPEND_SPANS.
    """
    store = Store(session, home)
    pending, totals = _select_pending(store).collect(), {"spans": 0, "records": 0}
    if orphaned := {row["RUN_ID"] for row in pending if not _takes_traces(row)}:
        store.table("PENDING_SPANS").delete(is_in("RUN_ID", sorted(orphaned)))
    app_name = app_name and split_pinned_runs(app_name)[0]
    chosen = [
        row
        for row, wait in _list_turns(pending, writer or "")
        if app_name in (None, row["APP_NAME"]) and (writer is None or wait <= 0)
    ]
    if run_name is not None:
        others = [row["RUN_ID"] for row in chosen if row["RUN_NAME"] != run_name]
        aliased = find_aliased(store, others, run_name)
        chosen = [row for row in chosen if row["RUN_NAME"] == run_name or row["RUN_ID"] in aliased]
    for row in sorted(chosen, key=lambda row: row["WRITER"] != writer):  # Another's run may be one that keeps failing.
        stored = _derive_run(store, StoredRun.of(row))
        totals = {name: count + stored.get(name, 0) for name, count in totals.items()}
    if writer is None:
        return totals
    return totals | {"derive_in": _find_next_turn(_select_pending(store).collect() if chosen else pending, writer)}


def compute_wait(writer: str, oldest_writer: str, age: float, runs: int) -> float:
    """The seconds until a writer is to derive a run, from its oldest pending batch and how many runs have any."""
    periods = 1 if writer == oldest_writer else 2 + zlib.crc32(writer.encode()) / 2**32
    return periods * max(DERIVE_SECONDS, runs * _SECONDS_FOR_EACH_RUN) - age


def _derive_run(store: Store, run: StoredRun) -> dict[str, Any]:
    """Store the run's pending spans, and then delete them. If that is cut short, the next call skips them."""
    pending = store.table("PENDING_SPANS")
    with store.scratch(pending.filter(run.rows).select("BATCH_ID", *EVENT_COLUMNS)) as taken:
        try:
            stored = add_spans(store, run, check_spans(add_span_keys(taken, EVENT_COLUMNS), EVENT_COLUMNS))
        except NotFoundError:  # The run has just been deleted, and its pending spans go with it.
            stored = {}
        pending.delete(run.rows & F.col("BATCH_ID").isin(taken.select("BATCH_ID")))
    return stored


def _drop_if_unusual(spans: DataFrame) -> DataFrame:
    """No rows, if any is a judge's or lacks its ids. Such a batch can be refused, and its sender must hear of that."""
    unusual = F.max(flag(~is_placed() | ~is_app_span())).over(Window.partition_by())
    return spans.with_column("UNUSUAL", unusual).filter(F.col("UNUSUAL") == 0).drop("UNUSUAL")


def _drop_purged(store: Store, spans: DataFrame, app_name: str, run_name: str) -> DataFrame:
    """Leave out the traces that began before a run of this name was last purged."""
    purges = select_purges(store, app_name, run_name).agg(F.max("PURGED_AT").alias("PURGED"))
    timed = spans.with_column("BEGAN", F.min("START_TIMESTAMP").over(Window.partition_by("TRACE_ID")))
    is_later = F.coalesce(F.col("BEGAN") > F.col("PURGED"), F.lit(True))
    kept: DataFrame = timed.cross_join(purges).filter(is_later).drop("BEGAN", "PURGED")
    return kept


def _select_pending(store: Store, batch_id: str = "") -> DataFrame:
    """For each run and writer with pending spans: the time of the OLDEST, and the run's row unless it was deleted."""
    spans = project(
        store.table("PENDING_SPANS"),
        ["RUN_ID", "WRITER", "APPENDED_AT"],
        {"IN_BATCH": flag(F.col("BATCH_ID") == batch_id)},
    )
    measures = {"OLDEST": (F.min, F.col("APPENDED_AT")), "HAS_BATCH": (F.max, F.col("IN_BATCH"))}
    groups: DataFrame = aggregate(spans, ["RUN_ID", "WRITER"], measures).join(select_live_runs(store), "RUN_ID", "left")
    return groups


def _takes_traces(row: Row) -> bool:
    return row["CONFIG"] is not None and not StoredRun.of(row).config.dataset_spec


def _list_turns(pending: list[Row], writer: str) -> list[tuple[Row, float]]:
    """For each run, the row of its oldest pending batch, and the seconds until the writer is to derive it."""
    newest_first = sorted(filter(_takes_traces, pending), key=lambda row: (row["OLDEST"], row["WRITER"]), reverse=True)
    oldest = {row["RUN_ID"]: row for row in newest_first}.values()
    ages = [(row, (now() - row["OLDEST"]).total_seconds()) for row in oldest]
    return [(row, compute_wait(writer, row["WRITER"], age, len(oldest))) for row, age in ages]


def _find_next_turn(pending: list[Row], writer: str) -> float | None:
    """The seconds until the writer is to derive some run; None if it has no pending spans."""
    if not any(row["WRITER"] == writer and _takes_traces(row) for row in pending):
        return None
    return max(0.0, min(wait for _, wait in _list_turns(pending, writer)))
