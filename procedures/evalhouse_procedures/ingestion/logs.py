"""Ingestion of logged results: store a source's rows as records, all or none."""

from typing import Any

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.ingestion.expected_answers import take_expected_answers
from evalhouse_procedures.ingestion.source_tables import (
    Source,
    check_source,
    copy_source,
    find_new_rows,
    score_names,
    select_batches,
    select_totals,
)
from evalhouse_procedures.storage.cases import assign_turns
from evalhouse_procedures.storage.dataset_versions import load_run_dataset
from evalhouse_procedures.storage.expressions import TEXT, by_metric, make_schema
from evalhouse_procedures.storage.histories import discard_outdated
from evalhouse_procedures.storage.jobs import resume
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.records import COLUMNS, imported_result, select_records
from evalhouse_procedures.storage.run_metrics import bind_metrics, make_imported_bindings, select_bindings
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.store import Store


def ingest_logs(store: Store, run: StoredRun, origin: str | InlineRows | None, append: bool) -> dict[str, Any]:
    """Store the rows that the run lacks, with their imported scores, and return the counts."""
    names = score_names(run)
    metrics = make_imported_bindings(store, run, names) if names else []
    ranges = {metric["METRIC"]: (metric["MIN_SCORE"], metric["MAX_SCORE"]) for metric in metrics}
    matches: dict[str, Any] = {}
    stored = select_records(store, [run.run_id])
    with (
        copy_source(store, run, origin, ranges) as copy,
        lock_run(
            store, run, _count_source(copy, stored), select_batches(stored), select_bindings(store, run.run_id)
        ) as ((totals,), batches, bound),
    ):
        source = check_source(run, copy, totals)
        resume(store, run)
        rows, held, added = find_new_rows(stored, run, source, append, batches, int(totals["SHARED"]))
        if added:
            if metrics:
                bind_metrics(store, metrics, bound=bound)
                store.append("SCORES", _select_scores(store, rows, source, metrics))
            store.append("RECORDS", rows.select(list(COLUMNS)))
            if run.may_have_turns:
                assign_turns(store, stored)
                discard_outdated(store, run, bound)
            if run.config.expected_from is not None:
                found = take_expected_answers(store, run, load_run_dataset(store, run))
                matches = {name: found[name] for name in ("unmatched", "warnings")}
    refresh_levels(store, run, bound)
    return {"run_name": run.run_name, "records_added": added, "records": held + added, **matches}


def _count_source(rows: DataFrame, stored: DataFrame) -> DataFrame:
    """The source's totals, and SHARED: how many of its rows are stored already."""
    ids = stored.select(F.col("RECORD_ID").alias("STORED_ID"))
    joined = rows.select("RECORD_ID", "PROBLEM").join(ids, F.col("RECORD_ID") == F.col("STORED_ID"), "left")
    return select_totals(joined, F.count("STORED_ID").alias("SHARED"))


def _select_scores(store: Store, rows: DataFrame, source: Source, metrics: list[dict[str, Any]]) -> DataFrame:
    versions = store.literal_rows(
        [(it["METRIC"], it["VERSION"]) for it in metrics], make_schema({"metric version": TEXT})
    )
    score = by_metric({name: F.col(column) for name, column in source.scores.items()})
    absent = F.when(score.is_null(), F.lit("The source has no score for this row."))
    results: DataFrame = rows.cross_join(versions).select(
        "RUN_ID",
        "RECORD_ID",
        "CONTENT_HASH",
        "METRIC",
        "VERSION",
        *imported_result(score, ScoreStatus.NOT_APPLICABLE, absent),
    )
    return results
