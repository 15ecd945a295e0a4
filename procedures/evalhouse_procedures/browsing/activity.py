"""GET_ACTIVITY: whether anything is being written, so that a reader can tell if its answers belong together."""

from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.text import digest_text
from evalhouse_procedures.storage.call_arguments import parse_ids
from evalhouse_procedures.storage.cases import IS_RECORD
from evalhouse_procedures.storage.expressions import TEXT, aggregate, flag, hash_to_number, is_in, project
from evalhouse_procedures.storage.jobs import select_live_jobs
from evalhouse_procedures.storage.store import Store, fetch_together


def get_activity(session: Session, run_ids: Any, home: str) -> dict[str, Any]:
    """Return marks that change when stored rows do, and the work in progress, all as of one moment.

    `written_at` changes with any write, and `labels` with any label or declared scale. `jobs` has the kind of each busy
    run's job, by the run's id. For each of `run_ids`, `runs` has its `records`, its `metrics` with their levels,
    and a `revision`, which changes with its records, scores and definitions.
    """
    store, ids = Store(session, home), parse_ids(run_ids, "run_ids") or []
    latest = _to_exact_text(F.max("LABELLED_AT"))
    labels = store.table("LABELS").agg(F.count("SCORE").alias("GIVEN"), latest.alias("LATEST"))
    registered = store.table("METRICS").agg(_to_exact_text(F.max("REGISTERED_AT")).alias("LATEST"))
    written, jobs, (labelled,), (declared,), *parts = fetch_together(
        project(store.table("WRITE_LOCK"), [], {"WRITTEN_AT": _to_exact_text(F.col("TAKEN_AT"))}),
        select_live_jobs(store).select("RUN_ID", "KIND"),
        labels,
        registered,
        *(_select_parts(store, ids) if ids else []),
    )
    runs = {}
    for run_id in ids:
        own = [[row for row in part if row["RUN_ID"] == run_id] for part in parts]
        described = sorted(repr(sorted(row.as_dict().items())) for part in own for row in part)
        runs[run_id] = {
            "records": sum(int(row["TOTAL"]) for row in own[0]),
            "metrics": {row["METRIC"]: row["PARTITION_TYPE"] for row in own[1]},
            "revision": digest_text(repr(described)),
        }
    return {
        "written_at": written[0]["WRITTEN_AT"],
        "labels": f"{labelled['GIVEN']} {labelled['LATEST']} {declared['LATEST']}",
        "jobs": {row["RUN_ID"]: row["KIND"] for row in jobs},
        "runs": runs,
    }


def _to_exact_text(time: Column) -> Column:
    """Unlike a cast, this does not follow the session's format for times, which may leave the fractions out."""
    return F.date_part("epoch_microsecond", time).cast(TEXT)


def _select_parts(store: Store, run_ids: list[str]) -> list[DataFrame]:
    """Totals of the records, the metrics' definitions, totals of the scores, and the runs' own states."""
    records, metrics, pair_metrics, scores, pair_scores, runs = (
        store.table(name).filter(is_in("RUN_ID", run_ids))
        for name in ("RECORDS", "RUN_METRICS", "PAIR_METRICS", "SCORES", "PAIR_SCORES", "RUNS")
    )
    of_records = {
        "TOTAL": (F.sum, flag(IS_RECORD)),
        "CONTENT": (F.sum, hash_to_number(F.col("CONTENT_HASH")) % 1_000_003),
    }
    # Whole numbers add up to the same total in any order.
    of_scores = {"TOTAL": (F.count, F.col("RECORD_ID")), "SUMMED": (F.sum, F.floor(F.col("SCORE") * 1e6))}
    states = {"CANCELLED": F.col("CANCELLED_AT").is_not_null(), "DELETED": F.col("DELETED_AT").is_not_null()}
    states["SETTINGS"] = F.md5(F.col("CONFIG"))
    return [
        aggregate(records, ["RUN_ID"], of_records),
        metrics.select("RUN_ID", "METRIC", "PARTITION_TYPE", "VERSION", "CALL_ID"),
        pair_metrics.select("RUN_ID", "METRIC", "VERSION"),
        *(aggregate(results, ["RUN_ID", "METRIC", "STATUS"], of_scores) for results in (scores, pair_scores)),
        project(runs, ["RUN_ID", "DATASET_VERSION", "LABEL", "DESCRIPTION"], states),
    ]
