"""UPDATE_RUN_DATASET: bring a run to its dataset's newest version, with no call of the app."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.record_fields import ANSWER_COLUMNS, CONTENT_COLUMNS
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.ingestion.dataset_rows import select_dataset_rows
from evalhouse_procedures.ingestion.expected_answers import take_expected_answers
from evalhouse_procedures.ingestion.invocations.planned_calls import (
    build_revised_plan,
    revise_plan,
    select_planned,
    select_remaining,
)
from evalhouse_procedures.ingestion.relabelling import (
    RELABELLED_COLUMNS,
    carry_scores,
    has_changed,
    relabel_records,
    warn_of_outdated,
)
from evalhouse_procedures.storage.cases import IS_RECORD
from evalhouse_procedures.storage.dataset_versions import DatasetVersion, load_run_dataset
from evalhouse_procedures.storage.expressions import digest, project
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.records import COLUMNS, select_records
from evalhouse_procedures.storage.run_counts import require_finished
from evalhouse_procedures.storage.run_metrics import load_metrics
from evalhouse_procedures.storage.runs import StoredRun, load_run, lock_run, save_config
from evalhouse_procedures.storage.store import Store


def update_run_dataset(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Give a run the expected answers and metadata of its dataset's newest version, and return its metadata and counts.

    The app is not called. Only the results that read a changed value are outdated (`outdated_scores`), and the next
    COMPUTE_METRICS computes those. In a run that calls the app, the records of `retired` cases are deleted, and new
    and reworded cases are `pending` until the run is started again.
    """
    store = Store(session, home)
    before = load_run(store, app_name, run_name)
    if before.dataset_id is None:
        raise InvalidArgumentError(
            f"Run {run_name!r} has no dataset. Make a run with source_type 'DATASET', or of logs with expected_from."
        )
    dataset = load_run_dataset(store, before, newest=True)
    run = replace(before, config=before.config.with_dataset(dataset.version, dataset.spec))
    outdated: dict[str, int] = {}
    with keep_level_scores(store, before, run, outdated), lock_run(store, before):
        require_finished(store, [replace(run, cancelled=False)])
        save_config(store, run)
        update = take_expected_answers if run.config.expected_from else _update_calls
        counts: dict[str, Any] = dict.fromkeys(("relabelled", "retired", "pending", "unmatched"), 0)
        counts |= update(store, run, dataset)
    outdated |= counts.pop("outdated_scores")
    return {"run": run.metadata(), "dataset_version": dataset.version, **counts, "outdated_scores": outdated}


def _update_calls(store: Store, run: StoredRun, dataset: DatasetVersion) -> dict[str, Any]:
    if (wanted := build_revised_plan(store, run, select_dataset_rows(store, run, dataset))) is None:
        return {"outdated_scores": {}, "warnings": []}
    rows, metrics = _add_new_values(store, run, wanted), load_metrics(store, run)
    relabelled = rows.filter(has_changed()).count()
    outdated = relabel_records(store, run, metrics, rows)
    retired = revise_plan(store, run, wanted)
    pending = select_remaining(store, run).filter(F.col("TRIED").is_null()).count()
    counts = {"relabelled": relabelled, "retired": retired, "pending": pending, "outdated_scores": outdated}
    return counts | {"warnings": warn_of_outdated(metrics, outdated)}


def _add_new_values(store: Store, run: StoredRun, wanted: DataFrame) -> DataFrame:
    """The records that stay, with their new values. Where the case is unchanged, what the spans gave is kept."""
    rows = select_records(store, [run.run_id])
    for prefix, plan in (("WAS", select_planned(store, run)), ("NOW", wanted)):
        values = {f"{prefix}_{name}": F.col(name) for name in RELABELLED_COLUMNS}
        rows = rows.join(project(plan, ["RECORD_ID"], values), "RECORD_ID")
    new = {}
    for name in RELABELLED_COLUMNS:
        was, now = F.col(f"WAS_{name}"), F.col(f"NOW_{name}")
        new[f"NEW_{name}"] = F.when(digest([was]) != digest([now]), now).otherwise(F.col(name))
    return project(rows, list(COLUMNS), new)


@contextmanager
def keep_level_scores(store: Store, before: StoredRun, run: StoredRun, outdated: dict[str, int]) -> Iterator[None]:
    """Rebuild the span and session rows after the block, and keep their scores as the records' are kept."""
    bound = (
        store.table("RUN_METRICS").filter(run.rows & (F.col("PARTITION_TYPE") != PartitionType.TRACE.value)).collect()
    )
    if not bound:
        yield
        return
    refresh_levels(store, before, bound)
    rest = {"REST": digest([F.col(it) for it in CONTENT_COLUMNS if it not in ANSWER_COLUMNS])}
    levels, compared = select_records(store, [run.run_id], None).filter(~IS_RECORD), ("CONTENT_HASH", *ANSWER_COLUMNS)
    with store.scratch(project(levels, ["RECORD_ID", *compared], rest)) as old:
        yield
        refresh_levels(store, run, bound)
        new = project(levels, ["RECORD_ID"], {**rest, **{f"NEW_{name}": F.col(name) for name in compared}})
        with lock_run(store, run):
            outdated |= carry_scores(store, run, load_metrics(store, run), old.join(new, ["RECORD_ID", "REST"]))
