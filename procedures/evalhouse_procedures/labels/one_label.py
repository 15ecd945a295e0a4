"""ADD_LABEL and ADD_FEEDBACK. They make no temporary table, which an app with its owner's rights may not."""

from typing import Any

from snowflake.snowpark import Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, NotFoundError
from evalhouse_core.names import check_name, split_pinned_runs
from evalhouse_core.text import MAX_TEXT_LENGTH
from evalhouse_procedures.ingestion.spans.trace_runs import open_trace_run
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, make_schema, project
from evalhouse_procedures.storage.label_rows import (
    FEEDBACK,
    check_labeller,
    find_scale,
    save_feedback,
    save_labels,
    select_answers,
)
from evalhouse_procedures.storage.purges import find_last_purge
from evalhouse_procedures.storage.run_metrics import load_registered
from evalhouse_procedures.storage.runs import StoredRun, find_run, load_run, lock_run
from evalhouse_procedures.storage.store import Store

_FEEDBACK_ROW = make_schema({"record_id labeller comment": TEXT, "score": NUMBER})


def add_label(
    session: Session,
    app_name: str,
    run_name: str,
    name: str,
    record_id: str,
    score: float,
    comment: str | None,
    labeller: str | None,
    home: str,
) -> dict[str, Any]:
    """Give one record a label under `name`, as ADD_LABELS does for a table of them."""
    store = Store(session, home)
    labeller = check_labeller(labeller)
    run, scale = load_run(store, app_name, run_name), find_scale(load_registered(store), name)
    if score is None or not scale.lowest <= score <= scale.highest:
        raise InvalidArgumentError(
            f"score cannot be {score}: give {scale.lowest:g} to {scale.highest:g}. {scale.how_to_declare}"
        )
    _check_comment(comment)
    answer = select_answers(store, [run.run_id]).filter(F.col("RECORD_ID") == check_name(record_id, "record_id"))
    given = {"LABELLER": F.lit(labeller), "SCORE": F.lit(score).cast(NUMBER), "COMMENT": F.lit(comment).cast(TEXT)}
    with lock_run(store, run, answer.select("RECORD_ID")) as (found,):
        if not found:
            raise NotFoundError(f"Run {run.run_name!r} has no record {record_id!r}.")
        replaced = save_labels(store, run, name, project(answer, ["RECORD_ID", "CONTENT_KEY", "ANSWER_KEY"], given))
    return {"run_name": run.run_name, "name": name, "labels": 1, "replaced": replaced}


def add_feedback(
    session: Session,
    app_name: str,
    run_name: str,
    record_id: str,
    positive: bool,
    comment: str | None,
    labeller: str | None,
    app_version: str | None,
    home: str,
) -> dict[str, Any]:
    """Store a user's thumb up or down as the label 'feedback', 1 or 0. It replaces that user's earlier one.

    The record need not be stored yet: the label shows once it is. With `app_version`, a live run that does not exist
    yet is made, unless one of that name was purged.
    """
    if not isinstance(positive, bool):
        raise InvalidArgumentError(f"positive cannot be {positive!r:.80}: give TRUE or FALSE.")
    _check_comment(comment)
    labeller = check_labeller(labeller)
    row = [check_name(record_id, "record_id"), labeller, comment, float(positive)]
    store = Store(session, home)
    run = _find_or_open_run(store, app_name, run_name, app_version)
    with lock_run(store, run):
        replaced = save_feedback(store, run, FEEDBACK, store.literal_rows([row], _FEEDBACK_ROW))
    return {"run_name": run.run_name, "name": FEEDBACK, "labels": 1, "replaced": replaced}


def _find_or_open_run(store: Store, app_name: str, run_name: str, app_version: str | None) -> StoredRun:
    if app_version is not None and not split_pinned_runs(app_name)[1]:
        if run := find_run(store, app_name, run_name):
            return run
        if find_last_purge(store, app_name, run_name) is None:
            return open_trace_run(store, app_name, run_name, app_version)
    return load_run(store, app_name, run_name)


def _check_comment(comment: str | None) -> None:
    if comment and len(comment) > MAX_TEXT_LENGTH:
        raise InvalidArgumentError(f"comment is past the limit of {MAX_TEXT_LENGTH:,} characters.")
