"""ASSIGN_CASES: give their case keys to the records that an earlier release stored."""

from typing import Any

from snowflake.snowpark import Session
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import EXPECTED_COLUMNS
from evalhouse_procedures.storage.cases import (
    IS_CONVERSATION,
    IS_RECORD,
    LACKS_KEYS,
    TURN_KEYS,
    build_expected_key,
    build_text_key,
    select_turn_keys,
)
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.levels import refresh_levels
from evalhouse_procedures.storage.runs import find_runs
from evalhouse_procedures.storage.store import Store


def assign_cases(session: Session, home: str) -> dict[str, Any]:
    """Work out the cases of the runs that an earlier release stored, and return how many runs that was.

    No score changes. Deploying calls it, and so does opening an embedded warehouse after an upgrade.
    """
    store = Store(session, home)
    records = store.table("RECORDS")
    expected = build_expected_key({name: F.col(name) for name in EXPECTED_COLUMNS})
    unkeyed = records.filter(LACKS_KEYS | (F.col("EXPECTED_KEY").is_null() & expected.is_not_null()))
    run_ids = [row[0] for row in unkeyed.select("RUN_ID").distinct().collect()]
    if run_ids:
        theirs = is_in("RUN_ID", run_ids)
        text_key = build_text_key(store, F.when(IS_RECORD, F.col("INPUT")))
        with store.locked():
            records.update({"TEXT_KEY": text_key, "EXPECTED_KEY": expected}, theirs)
            records.update(
                {name: F.col(f"NEW_{name}") for name in TURN_KEYS},
                (F.col("RUN_ID") == F.col("KEYED_RUN")) & (F.col("RECORD_ID") == F.col("KEYED_RECORD")),
                select_turn_keys(records.filter(theirs)),
            )
        by_session = store.table("RUN_METRICS").filter(theirs & IS_CONVERSATION).collect()
        for run in find_runs(store, is_in("RUN_ID", {row["RUN_ID"] for row in by_session})):
            refresh_levels(store, run, by_session)
        records.delete(theirs & IS_CONVERSATION & LACKS_KEYS)  # No live run's metric reads these.
    return {"runs": len(run_ids)}
