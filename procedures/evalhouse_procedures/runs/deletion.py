"""DELETE_RUN: forget a run's name, and on request everything that it stored."""

from typing import Any

from snowflake.snowpark import Session
from snowflake.snowpark import functions as F

from evalhouse_core.names import split_pinned_runs
from evalhouse_core.tables import TABLES
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.jobs import stop_jobs
from evalhouse_procedures.storage.judge_replies import forget_replies
from evalhouse_procedures.storage.runs import match_names, run_not_found_error, run_replaced_error
from evalhouse_procedures.storage.store import Store, now


def delete_run(session: Session, app_name: str, run_name: str, purge: bool | None, home: str) -> dict[str, Any]:
    """Delete a run, which frees its name. Its records, spans and scores stay in the tables.

    With `purge` they go too, as do the judge's replies that no other run uses, and whatever earlier deleted runs of
    that name left behind.
    """
    store = Store(session, home)
    app_name, pinned = split_pinned_runs(app_name)
    with store.locked():
        found = store.table("RUNS").filter(match_names(app_name, [run_name])).collect()
        if pinned and any(row["DELETED_AT"] is None and row["RUN_ID"] not in pinned for row in found):
            raise run_replaced_error(app_name, run_name)
        run_ids = [row["RUN_ID"] for row in found if purge or row["DELETED_AT"] is None]
        if not run_ids or not set(pinned) <= set(run_ids):
            raise run_not_found_error(store, app_name, run_name)
        theirs = is_in("RUN_ID", run_ids)
        if purge:
            for name, table in TABLES.items():
                if table.by_run:
                    store.table(name).delete(theirs)
            forget_replies(store)
        else:
            store.table("RUNS").update({"DELETED_AT": F.lit(now())}, theirs)
            stop_jobs(store, theirs)
    return {"run_name": run_name, "purged": bool(purge)}
