"""Probes of what lets a write take few round trips."""

from snowflake.snowpark import functions as F

from evalhouse_core.health_checks import expect
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, TRUTH, make_schema
from evalhouse_procedures.storage.store import Store, fetch_together, new_id, now
from evalhouse_procedures.storage.transactions import has_autocommit
from evalhouse_udfs.keys import input_key

_ODD_TEXT = 'it\'s \\n\n"e\u0301" \U0001f642'


def check_commits(store: Store) -> str:
    """Check that a write outside the lock is committed at once, whatever AUTOCOMMIT is."""
    run_id = new_id()
    store.insert("LOGS", RUN_ID=run_id, LOGGED_AT=now(), SEVERITY="INFO", MESSAGE="To be kept.")
    store.sql("ROLLBACK").collect()
    expect("The rows that were committed", store.table("LOGS").delete(F.col("RUN_ID") == run_id).rows_deleted, 1)
    if has_autocommit(store.session):
        return "AUTOCOMMIT is on."
    return "AUTOCOMMIT is off or unknown, so a write outside the lock takes two more round trips."


def check_small_rows(store: Store) -> str:
    """Check that rows travel unchanged as JSON, and that a UDF gives what its handler gives in the procedure."""
    rows = [(_ODD_TEXT, 2**62 + 1, 0.25, True), ("", None, None, False)]
    table = store.packed_rows(rows, make_schema({"words": TEXT, "whole": COUNT, "share": NUMBER, "is_true": TRUTH}))
    keys = table.filter(F.col("IS_TRUE")).select(store.function("INPUT_KEY", F.col("WORDS")).alias("TEXT_KEY"))
    found, (key,) = fetch_together(table, keys)
    expect("Rows sent and fetched as JSON", set(map(tuple, found)), set(rows))
    expect("An input's key", key[0], input_key(_ODD_TEXT))
    return "Rows in a statement, and several results in one, arrive unchanged."
