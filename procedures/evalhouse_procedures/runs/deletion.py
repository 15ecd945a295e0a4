"""DELETE_RUN: forget a run's name, and on request all that it stored. GET_LAST_PURGE tells clients' spools of that."""

from datetime import UTC
from typing import Any

from snowflake.snowpark import Row, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, format_names
from evalhouse_core.names import alias_write_error, split_pinned_runs
from evalhouse_core.tables import TABLES
from evalhouse_procedures.storage.dataset_versions import (
    CASE_FIELDS,
    SOURCE_COLUMNS,
    add_version,
    find_version,
    warn_of_copies,
)
from evalhouse_procedures.storage.deletions import delete_once
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.jobs import stop_jobs
from evalhouse_procedures.storage.judge_replies import forget_replies
from evalhouse_procedures.storage.promotions import IS_CURRENT, IS_RELEASE, PromotionState, match_alias
from evalhouse_procedures.storage.purges import drop_orphaned_spans, find_last_purge, note_purge
from evalhouse_procedures.storage.runs import match_names, run_not_found_error, run_replaced_error
from evalhouse_procedures.storage.store import Store, now


def delete_run(
    session: Session,
    app_name: str,
    run_name: str,
    purge: bool | None,
    request_id: str | None,
    force: bool | None,
    home: str,
) -> dict[str, Any]:
    """Delete a run, which frees its name. Its records, spans and scores stay in the tables.

    With `purge` they go too, as do the judge's replies that no other run uses, the cases that datasets made from its
    records, whatever earlier deleted runs of that name left behind, and live records that still wait to be sent.
    A call that repeats an earlier one's `request_id` deletes nothing, and gets that one's answer.
    A run that an alias points at is refused. So is an earlier release of an alias, without `force`.
    """
    store = Store(session, home)

    def delete() -> dict[str, Any]:
        removed = remove_run(store, app_name, run_name, purge, force=bool(force))
        if purge:
            note_purge(store, split_pinned_runs(app_name)[0], run_name)
        return removed

    outcome = delete_once(store, request_id, delete)
    if outcome["purged"]:
        drop_orphaned_spans(store)
    return {"run_name": run_name} | outcome


def get_last_purge(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Return when a run of this name was last purged: `purged_at`, in ISO 8601, or null if none was."""
    purged = find_last_purge(Store(session, home), app_name, run_name)
    return {"purged_at": purged and purged.replace(tzinfo=UTC).isoformat()}


def remove_run(
    store: Store, pinned_app: str, run_name: str, purge: bool | None, *, force: bool = False
) -> dict[str, Any]:
    """Mark a run as deleted, or purge its rows. Call it under the write lock."""
    app_name, pinned = split_pinned_runs(pinned_app)
    releases = store.table("PROMOTIONS").filter(IS_RELEASE).select("RUN_ID", "ALIAS", "STATE")
    named = match_names(app_name, [run_name]) | (match_alias(app_name, run_name) & IS_CURRENT)
    found = store.table("RUNS").join(releases, "RUN_ID", "left").filter(named).collect()
    if pinned and any(row["DELETED_AT"] is None and row["RUN_ID"] not in pinned for row in found):
        raise run_replaced_error(app_name, run_name)
    _protect_releases(app_name, run_name, [row for row in found if row["ALIAS"] and row["DELETED_AT"] is None], force)
    run_ids = sorted({row["RUN_ID"] for row in found if purge or row["DELETED_AT"] is None})
    if not run_ids or not set(pinned) <= set(run_ids):
        raise run_not_found_error(store, app_name, run_name)
    theirs = is_in("RUN_ID", run_ids)
    if not purge:
        store.table("RUNS").update({"DELETED_AT": F.lit(now())}, theirs)
        stop_jobs(store, theirs)
        return {"purged": False, "warnings": []}
    for name, table in TABLES.items():
        if table.by_run:
            store.table(name).delete(theirs | is_in("OTHER_RUN_ID", run_ids) if table.by_pair else theirs)
    forget_replies(store)
    return {"purged": True, "warnings": _erase_cases(store, run_ids)}


def _protect_releases(app_name: str, run_name: str, promotions: list[Row], force: bool) -> None:
    """Refuse to delete a run that has these promotions."""
    for row in promotions:
        if row["RUN_NAME"] != run_name:
            raise alias_write_error(app_name, run_name, row["RUN_NAME"])
        if row["STATE"] == PromotionState.CURRENT:
            raise ConflictError(
                f"The alias {row['ALIAS']!r} points at run {run_name!r}, so it was not deleted. "
                "First promote another run, undo the promotion, or drop the alias."
            )
    if promotions and not force:
        raise ConflictError(
            f"Run {run_name!r} is an earlier release of {format_names(sorted({row['ALIAS'] for row in promotions}))}, "
            "which the history shows and an undo can go back to. Pass force to delete it all the same."
        )


def _erase_cases(store: Store, run_ids: list[str]) -> list[str]:
    """Erase in every version the cases that were made from these runs' records, and return the warnings.

    Their ids stay, as retired ones, so that comparisons do not take them for cases that a candidate left out.
    """
    cases, theirs = store.table("DATASET_CASES"), is_in("SOURCE_RUN_ID", run_ids)
    dataset_ids = sorted(row[0] for row in cases.filter(theirs).select("DATASET_ID").distinct().collect())
    if not dataset_ids:
        return []
    warnings = []
    for dataset_id in dataset_ids:
        if dataset := find_version(store.table("DATASET_VERSIONS").filter(F.col("DATASET_ID") == dataset_id)):
            current = cases.filter(dataset.rows & dataset.is_in_force & theirs).count()
            add_version(store, dataset, retire=theirs, removed=current)
            warnings.append(f"The cases that dataset {dataset.name!r} made from the run were erased in every version.")
    key = ["DATASET_ID", "CASE_ID"]
    tried = store.table("RUNS").select("RUN_ID", "DATASET_ID").join(cases.filter(theirs).select(key), "DATASET_ID")
    copies = [
        store.table(name).select("RUN_ID", "CASE_ID").join(tried, ["RUN_ID", "CASE_ID"], "semi").select("RUN_ID")
        for name in ("RECORDS", "PLANNED_RECORDS")
    ]
    warnings += warn_of_copies(store, F.col("RUN_ID").isin(copies[0].union_all(copies[1])))
    cases.update({name: F.lit(None) for name in ("TEXT_KEY", *CASE_FIELDS, *SOURCE_COLUMNS)}, theirs)
    return warnings
