"""Ingestion of logged results: store a source's rows as records, all or none."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.ingestion.expected_answers import count_matches, match_records
from evalhouse_procedures.ingestion.relabelling import (
    add_new_hashes,
    count_outdated,
    move_scores,
    select_imported_hashes,
    select_relabelled,
    warn_of_outdated,
)
from evalhouse_procedures.ingestion.source_tables import (
    Source,
    check_source,
    copy_source,
    find_new_rows,
    score_names,
    select_batches,
    select_totals,
)
from evalhouse_procedures.storage.dataset_versions import load_run_dataset
from evalhouse_procedures.storage.expressions import by_metric
from evalhouse_procedures.storage.jobs import resume
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.record_writes import join_conversations, save_records, save_results
from evalhouse_procedures.storage.records import COLUMNS, add_blanks, imported_result, select_records
from evalhouse_procedures.storage.run_metrics import (
    bind_metrics,
    load_metrics,
    make_imported_bindings,
    read_metrics,
    select_bindings,
    select_versions,
)
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.store import Store, fetch_together


@dataclass(frozen=True)
class _Addition:
    """The rows of a source that a run lacks.

    Attributes:
        held: How many records the run has already.
        bound: The run's rows of RUN_METRICS.
        turns: If the run has conversations, the new records and the stored turns of theirs, with their keys.
    """

    source: Source
    rows: DataFrame
    held: int
    added: int
    bound: list[Row]
    turns: DataFrame | None

    @property
    def records(self) -> DataFrame:
        return self.rows if self.turns is None else self.turns


def ingest_logs(store: Store, run: StoredRun, origin: str | InlineRows | None, append: bool) -> dict[str, Any]:
    """Store the rows that the run lacks, with their imported scores, and return the counts."""
    names = score_names(run)
    metrics = make_imported_bindings(store, run, names) if names else []
    ranges = {metric["METRIC"]: (metric["MIN_SCORE"], metric["MAX_SCORE"]) for metric in metrics}
    matches: dict[str, Any] = {}
    with copy_source(store, run, origin, ranges) as copy:
        if run.config.expected_from is not None:
            new, matches = _ingest_with_answers(store, run, copy, append, metrics)
        else:
            with lock_run(store, run, *_select_state(store, run, copy)) as state:
                if (new := _find_addition(store, run, copy, append, state)).added:
                    _save(store, run, new, metrics, new.rows, new.records)
    resume(store, run)
    refresh_levels(store, run, new.bound)
    return {"run_name": run.run_name, "records_added": new.added, "records": new.held + new.added, **matches}


def _ingest_with_answers(
    store: Store, run: StoredRun, copy: DataFrame, append: bool, metrics: list[dict[str, Any]]
) -> tuple[_Addition, dict[str, Any]]:
    """Match the new rows to the dataset's cases outside the lock, and again if another caller wrote meanwhile."""
    dataset, queries = load_run_dataset(store, run), _select_state(store, run, copy)
    while True:
        state = fetch_together(*queries)
        if not (new := _find_addition(store, run, copy, append, state)).added:
            return new, {}
        records = add_blanks(new.records).select(list(COLUMNS))
        with store.scratch(add_new_hashes(match_records(store, run, dataset, records))) as changes:
            counts, warnings = count_matches(run, dataset, changes, must_match=not new.held)
            with lock_run(store, run, *queries[1:]) as now:
                if list(map(Counter, now)) != list(map(Counter, state[1:])):
                    continue
                if new.turns is not None and new.held and new.bound:  # A stored turn may match only now.
                    move_scores(store, run, read_metrics(new.bound), changes)
                scored = new.rows.drop("CONTENT_HASH").join(select_imported_hashes(changes), "RECORD_ID")
                _save(store, run, new, metrics, scored, select_relabelled(changes))
            if metrics:
                warnings += warn_of_outdated(load_metrics(store, run), count_outdated(store, run, changes))
        return new, {"unmatched": counts["unmatched"], "warnings": warnings}


def _select_state(store: Store, run: StoredRun, copy: DataFrame) -> list[DataFrame]:
    stored = select_records(store, [run.run_id])
    return [_count_source(copy, stored), select_batches(stored), select_bindings(store, run.run_id)]


def _find_addition(store: Store, run: StoredRun, copy: DataFrame, append: bool, state: list[list[Row]]) -> _Addition:
    (totals,), batches, bound = state
    source, stored = check_source(run, copy, totals), select_records(store, [run.run_id])
    rows, held, added = find_new_rows(stored, run, source, append, batches, int(totals["SHARED"]))
    has_turns = "record_root.conversation_id" in run.config.dataset_spec
    turns = join_conversations(store, run, rows, with_stored=held > 0) if has_turns else None
    return _Addition(source, rows, held, added, bound, turns)


def _save(
    store: Store, run: StoredRun, new: _Addition, metrics: list[dict[str, Any]], scored: DataFrame, records: DataFrame
) -> None:
    """Store the records, and the imported scores in `scored`. Call it under the write lock."""
    bind_metrics(store, metrics, bound=new.bound)
    save_results(
        store, run, _select_scores(store, scored, new.source, metrics) if metrics else None, new.turns, new.bound
    )
    save_records(store, run, records, replaces=new.turns is not None and new.held > 0)


def _count_source(rows: DataFrame, stored: DataFrame) -> DataFrame:
    """The source's totals, and SHARED: how many of its rows are stored already."""
    ids = stored.select(F.col("RECORD_ID").alias("STORED_ID"))
    joined = rows.select("RECORD_ID", "ROW_INDEX", "PROBLEM").join(
        ids, F.col("RECORD_ID") == F.col("STORED_ID"), "left"
    )
    return select_totals(joined, F.count("STORED_ID").alias("SHARED"))


def _select_scores(store: Store, rows: DataFrame, source: Source, metrics: list[dict[str, Any]]) -> DataFrame:
    score = by_metric({name: F.col(column) for name, column in source.scores.items()})
    absent = F.when(score.is_null(), F.lit("The source has no score for this row."))
    results: DataFrame = rows.cross_join(select_versions(store, metrics)).select(
        "RUN_ID",
        "RECORD_ID",
        "CONTENT_HASH",
        "METRIC",
        "VERSION",
        *imported_result(score, ScoreStatus.NOT_APPLICABLE, absent),
    )
    return results
