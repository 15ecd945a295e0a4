"""Rows of APP_CODE: the code that a run has called."""

from typing import Any

from evalhouse_core.app_code import AppCode
from evalhouse_core.statuses import Mode
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store


def load_code(store: Store, run: StoredRun) -> AppCode | None:
    """The code that the run called last, or None if none was stored."""
    rows = store.table("APP_CODE").filter(run.rows).collect()
    return AppCode.model_validate_json(max(rows, key=lambda row: row["STARTED_AT"])["CODE"]) if rows else None


def describe_code(store: Store, run: StoredRun) -> list[dict[str, Any]]:
    """Each version of the app's code from which the run may have answers, oldest first."""
    rows = store.table("APP_CODE").filter(run.rows).collect() if run.config.mode is Mode.APP_INVOCATION else []
    return [
        AppCode.model_validate_json(row["CODE"]).model_dump(exclude={"parts"})
        | {"started_at": row["STARTED_AT"].isoformat(), "answers_kept": int(row["ANSWERS_KEPT"])}
        for row in sorted(rows, key=lambda row: row["STARTED_AT"])
    ]
