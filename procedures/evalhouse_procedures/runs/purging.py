"""Record when runs are purged, and tell clients, whose spools may still hold those runs' text."""

from datetime import UTC
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.names import split_pinned_runs
from evalhouse_procedures.runs.deletion import _delete
from evalhouse_procedures.storage.deletions import delete_once
from evalhouse_procedures.storage.purges import find_last_purge, note_purge
from evalhouse_procedures.storage.store import Store


def delete_run(
    session: Session, app_name: str, run_name: str, purge: bool | None, request_id: str | None, home: str
) -> dict[str, Any]:
    """Delete a run, which frees its name. Its records, spans and scores stay in the tables.

    With `purge` they go too, as do the judge's replies that no other run uses, the cases that datasets made from its
    records, whatever earlier deleted runs of that name left behind, and live records that still wait to be sent.
    A call that repeats an earlier one's `request_id` deletes nothing, and gets that one's answer.
    """
    store = Store(session, home)

    def delete() -> dict[str, Any]:
        answer = _delete(store, app_name, run_name, purge)
        if purge:
            note_purge(store, split_pinned_runs(app_name)[0], run_name)
        return answer

    return {"run_name": run_name} | delete_once(store, request_id, delete)


def get_last_purge(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Return when a run of this name was last purged: `purged_at`, in ISO 8601, or null if none was."""
    purged = find_last_purge(Store(session, home), app_name, run_name)
    return {"purged_at": purged and purged.replace(tzinfo=UTC).isoformat()}
