"""Procedures that list datasets, their versions and their cases, and say what changed between two versions."""

from snowflake.snowpark import Column, DataFrame, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import ANSWER_COLUMNS, EXPECTED_COLUMNS, WORDING_COLUMNS
from evalhouse_procedures.storage.call_arguments import check_page
from evalhouse_procedures.storage.dataset_versions import (
    CASE_FIELDS,
    load_dataset,
    select_dataset_cases,
    select_live_versions,
    select_states,
)
from evalhouse_procedures.storage.expressions import TEXT, digest, project
from evalhouse_procedures.storage.store import Store

_SHOWN = {
    "CONVERSATION_ID": "SESSION_ID",
    **{name: name for name in ("TURN", "INPUT", *ANSWER_COLUMNS, "QUERY_TEXT", "RETRIEVED_CONTEXTS")},
}


def _show(column: str, ending: str = "") -> Column:
    return F.col(column + ending) if column == "TURN" else F.col(column + ending).cast(TEXT)


def list_datasets(session: Session, home: str) -> DataFrame:
    """List the datasets by name, each with its newest version and that version's number of cases."""
    newest = F.max("VERSION").over(Window.partition_by("DATASET_ID"))
    columns = ["DATASET_NAME", "VERSION", "CASES"]
    rows = project(select_live_versions(Store(session, home)), [*columns, "CREATED_AT"], {"NEWEST": newest})
    latest = rows.filter(F.col("VERSION") == F.col("NEWEST"))
    return latest.select(*columns, F.col("CREATED_AT").alias("UPDATED_AT")).sort("DATASET_NAME")


def get_dataset_versions(session: Session, dataset_name: str, home: str) -> DataFrame:
    """List a dataset's versions, oldest first, with how many cases each has, added, changed and removed."""
    store = Store(session, home)
    versions = store.table("DATASET_VERSIONS").filter(load_dataset(store, dataset_name).rows)
    return versions.select("VERSION", "CASES", "ADDED", "CHANGED", "REMOVED", "CREATED_AT", "ADDED_BY").sort("VERSION")


def get_dataset_cases(
    session: Session, dataset_name: str, version: int | None, row_offset: int | None, row_limit: int | None, home: str
) -> DataFrame:
    """Return the cases of a version, by default the newest, in the order in which they were added.

    Lists and metadata are JSON text. A case that was made from a record names it, with its app and run.
    """
    store = Store(session, home)
    sources = {"SOURCE_RUN_ID": F.col("RUN_ID"), "SOURCE_APP": F.col("APP_NAME"), "SOURCE_RUN": F.col("RUN_NAME")}
    cases = select_dataset_cases(store, load_dataset(store, dataset_name, version))
    rows = cases.join(project(store.table("RUNS"), [], sources), "SOURCE_RUN_ID", "left")
    shown = [_show(column).alias(name) for name, column in _SHOWN.items()]
    columns = [F.col("CASE_ID"), *shown, *map(F.col, ("SOURCE_APP", "SOURCE_RUN", "SOURCE_RECORD_ID"))]
    return store.select_sorted(rows, columns, [F.col("ROW_INDEX")], *check_page(row_offset, row_limit))


def diff_dataset(
    session: Session,
    dataset_name: str,
    version_a: int,
    version_b: int | None,
    row_offset: int | None,
    row_limit: int | None,
    home: str,
) -> DataFrame:
    """List the cases that differ between two versions, with their fields in each. `version_b` defaults to the newest.

    `change` is the first that applies of 'added', 'removed', 'reworded' (what the app is given), 'relabelled' (what is
    expected) and 'retagged' (metadata).
    """
    store = Store(session, home)
    a, b = (load_dataset(store, dataset_name, version) for version in (version_a, version_b))
    states, names = select_states(store, a), ("CASE_ID", "ROW_INDEX", *CASE_FIELDS)
    left, right = (
        project(states.filter(own.is_in_force & ~other.is_in_force), [], {f"{it}{end}": F.col(it) for it in names})
        for own, other, end in ((a, b, "_A"), (b, a, "_B"))
    )

    def differs(columns: tuple[str, ...]) -> Column:
        return digest([F.col(f"{it}_A") for it in columns]) != digest([F.col(f"{it}_B") for it in columns])

    change = (
        F.when(F.col("CASE_ID_A").is_null(), F.lit("added"))
        .when(F.col("CASE_ID_B").is_null(), F.lit("removed"))
        .when(differs(WORDING_COLUMNS), F.lit("reworded"))
        .when(differs(EXPECTED_COLUMNS), F.lit("relabelled"))
        .when(differs(("METADATA",)), F.lit("retagged"))
    )
    shown = {name + end: _show(column, end) for name, column in _SHOWN.items() for end in ("_A", "_B")}
    own = {"CASE_ID": F.coalesce("CASE_ID_A", "CASE_ID_B"), "CHANGE": change}
    pairs = left.join(right, F.col("CASE_ID_A") == F.col("CASE_ID_B"), "full")
    rows = project(pairs, [], own | shown | {"PLACE": F.coalesce("ROW_INDEX_A", "ROW_INDEX_B")})
    changed = rows.filter(F.col("CHANGE").is_not_null())
    return store.select_sorted(
        changed, [F.col(name) for name in (*own, *shown)], [F.col("PLACE")], *check_page(row_offset, row_limit)
    )
