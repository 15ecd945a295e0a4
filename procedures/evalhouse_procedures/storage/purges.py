"""Rows of PURGES: when a run of some name was last purged."""

import hashlib
from datetime import datetime

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.text import json_text
from evalhouse_procedures.storage.store import Store, now


def note_purge(store: Store, app_name: str, run_name: str) -> None:
    """Record that a run is purged now. Call it in the transaction that deletes the run."""
    store.insert("PURGES", NAME_KEY=_hash_names(app_name, run_name), PURGED_AT=now())


def select_purges(store: Store, app_name: str, run_name: str) -> DataFrame:
    """The purges of runs of this name."""
    return store.table("PURGES").filter(F.col("NAME_KEY") == _hash_names(app_name, run_name))


def find_last_purge(store: Store, app_name: str, run_name: str) -> datetime | None:
    """When a run of this name was last purged; None if none was."""
    return max((row["PURGED_AT"] for row in select_purges(store, app_name, run_name).collect()), default=None)


def drop_orphaned_spans(store: Store) -> None:
    """Delete the pending spans of purged runs. Call it after the purge has committed: appends do not wait for it."""
    store.table("PENDING_SPANS").delete(~F.col("RUN_ID").isin(store.table("RUNS").select("RUN_ID")))


def _hash_names(app_name: str, run_name: str) -> str:
    return hashlib.sha256(json_text([app_name, run_name]).encode()).hexdigest()
