"""Ingestion of logged results: store a source's rows as records, all or none."""

from typing import Any

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.ingestion.expected_answers import take_expected_answers
from evalhouse_procedures.ingestion.source_tables import Source, find_new_rows, read_source, score_names
from evalhouse_procedures.storage.cases import assign_turns
from evalhouse_procedures.storage.dataset_versions import load_run_dataset
from evalhouse_procedures.storage.expressions import union
from evalhouse_procedures.storage.jobs import resume
from evalhouse_procedures.storage.records import COLUMNS, imported_result, select_records
from evalhouse_procedures.storage.run_metrics import bind_metrics, make_imported_bindings
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.store import Store


def ingest_logs(store: Store, run: StoredRun, source_table: str | None, append: bool) -> dict[str, Any]:
    """Store the rows that the run lacks, with their imported scores, and return the counts."""
    names = score_names(run)
    metrics = make_imported_bindings(store, run, names) if names else []
    ranges = {metric["METRIC"]: (metric["MIN_SCORE"], metric["MAX_SCORE"]) for metric in metrics}
    matches: dict[str, Any] = {}
    with read_source(store, run, source_table, ranges) as source, lock_run(store, run):
        resume(store, run)
        rows, held, added = find_new_rows(select_records(store, [run.run_id]), run, source, append)
        if added:
            if metrics:
                bind_metrics(store, metrics)
                store.append("SCORES", union([_select_scores(rows, source, metric) for metric in metrics]))
            store.append("RECORDS", rows.select(list(COLUMNS)))
            if run.may_have_turns:
                assign_turns(store, select_records(store, [run.run_id]))
            if run.config.expected_from is not None:
                found = take_expected_answers(store, run, load_run_dataset(store, run))
                matches = {name: found[name] for name in ("unmatched", "warnings")}
    return {"run_name": run.run_name, "records_added": added, "records": held + added, **matches}


def _select_scores(rows: DataFrame, source: Source, metric: dict[str, Any]) -> DataFrame:
    score = F.col(source.scores[metric["METRIC"]])
    absent = F.when(score.is_null(), F.lit("The source has no score for this row."))
    return rows.select(
        "RUN_ID",
        "RECORD_ID",
        "CONTENT_HASH",
        F.lit(metric["METRIC"]).alias("METRIC"),
        F.lit(metric["VERSION"]).alias("VERSION"),
        *imported_result(score, ScoreStatus.NOT_APPLICABLE, absent),
    )
