"""Evalhouse's tables and views: the one list from which the grants, DOCTOR and purging take them."""

from typing import NamedTuple

LAST_MIGRATION = 16


class TableSpec(NamedTuple):
    """What the user role may do to a table beyond reading it, and whether purging a run deletes its rows there.

    With `by_pair`, a row also goes with the run in its OTHER_RUN_ID.
    """

    writes: str = "INSERT, UPDATE, DELETE"
    by_run: bool = False
    by_pair: bool = False


TABLES = {
    "MIGRATIONS": TableSpec(""),
    "SETTINGS": TableSpec("UPDATE"),
    "WRITE_LOCK": TableSpec("UPDATE"),
    "RUNS": TableSpec(by_run=True),
    "RECORDS": TableSpec(by_run=True),
    "RUN_METRICS": TableSpec(by_run=True),
    "SCORES": TableSpec(by_run=True),
    "JOBS": TableSpec(by_run=True),
    "LOGS": TableSpec("INSERT, DELETE", by_run=True),
    "METRICS": TableSpec("INSERT, DELETE"),
    "JUDGE_REPLIES": TableSpec(),
    "JUDGE_PRICES": TableSpec(""),
    "SPANS": TableSpec(by_run=True),
    "PENDING_SPANS": TableSpec("INSERT, DELETE", by_run=True),
    "PLANNED_RECORDS": TableSpec("INSERT, DELETE", by_run=True),
    "MONITORS": TableSpec(),
    "PURGES": TableSpec("INSERT"),
    "DATASET_VERSIONS": TableSpec(),
    "DATASET_CASES": TableSpec(),
    "DELETIONS": TableSpec("INSERT"),
    "REPLACED_METRICS": TableSpec("INSERT, DELETE", by_run=True),
    "REPLACED_SCORES": TableSpec("INSERT, DELETE", by_run=True),
    "APP_CODE": TableSpec("INSERT, DELETE", by_run=True),
    "LABELS": TableSpec("INSERT, DELETE", by_run=True),
    "PAIR_METRICS": TableSpec("INSERT, DELETE", by_run=True, by_pair=True),
    "PAIR_SCORES": TableSpec(by_run=True, by_pair=True),
    "PROMOTIONS": TableSpec(by_run=True),
    "VERDICTS": TableSpec("INSERT, DELETE", by_run=True),
}
VIEWS = (
    "RUN_RECORDS",
    "RUN_SCORES",
    "RUN_REPLACED_SCORES",
    "RUN_LOGS",
    "RUN_SPANS",
    "METRICS_OVER_TIME",
    "RECORD_ANSWERS",
    "RUN_LABELS",
    "RUN_PROMOTIONS",
    "RUN_VERDICTS",
)
