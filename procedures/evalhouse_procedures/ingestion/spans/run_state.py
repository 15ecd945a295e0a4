"""A summary of all that a batch's records are derived from, to tell under the lock whether they still hold."""

from typing import NamedTuple

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import Mode
from evalhouse_procedures.storage.expressions import TEXT, semi_join, sum_hashes, union
from evalhouse_procedures.storage.purges import select_purges
from evalhouse_procedures.storage.runs import StoredRun, select_live_runs, select_namesakes
from evalhouse_procedures.storage.store import Store


class RunState(NamedTuple):
    """What a run holds that bears on some spans. Writes to its other records leave this as it is.

    Attributes:
        spans: How many stored spans belong to the traces and records that those spans may touch.
        records: How many of those records are stored.
        facts: For each table that is read, the number of such rows and a value that changes with them.
    """

    has_run: bool
    has_metrics: bool
    spans: int
    records: int
    facts: dict[str, tuple[int, str | None]]


def read_state(store: Store, run: StoredRun, spans: DataFrame, is_new: bool) -> RunState:
    """Read the state in one statement, with no UDF. For a run that `is_new`, see whether its name is still free."""
    runs = select_namesakes(store, run.app_name, [run.run_name]) if is_new else select_live_runs(store, run.rows)
    parts = {
        "run": (runs, F.max("DATASET_VERSION")),
        "purges": (select_purges(store, run.app_name, run.run_name), F.max("PURGED_AT")),
        "registered": (store.table("METRICS"), F.max("REGISTERED_AT")),
    }
    if not is_new:
        stored = store.table("SPANS").filter(run.rows)
        ids = [spans, spans.select(F.col("TRACE_ID").alias("RECORD_ID")), semi_join(stored, "TRACE_ID", spans)]
        related = run.rows & F.col("RECORD_ID").isin(union([each.select("RECORD_ID") for each in ids]))
        parts |= {
            "metrics": (store.table("RUN_METRICS").filter(run.rows), sum_hashes("METRIC", "VERSION")),
            "spans": (store.table("SPANS").filter(related), F.max("BATCH_ID")),
            "records": (store.table("RECORDS").filter(related), F.max("CONTENT_HASH")),
        }
        if run.config.mode is Mode.APP_INVOCATION:
            parts["planned"] = store.table("PLANNED_RECORDS").filter(related), F.max("BATCH_ID")
    totals = [
        rows.agg(F.count(F.lit(1)).alias("N"), mark.alias("MARK")).select(
            F.lit(name).alias("PART"), "N", F.col("MARK").cast(TEXT).alias("MARK_TEXT")
        )
        for name, (rows, mark) in parts.items()
    ]
    facts = {name: (int(count), mark) for name, count, mark in union(totals).collect()}
    found, metrics, span_count, records = (facts.get(name, (0,))[0] for name in ("run", "metrics", "spans", "records"))
    return RunState(found > 0, metrics > 0, span_count, records, facts)
