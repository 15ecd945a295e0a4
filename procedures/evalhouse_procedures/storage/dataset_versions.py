"""Rows of DATASET_VERSIONS and DATASET_CASES: finding a version, reading its cases, and writing the next."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.dataset_spec import get_field, get_metadata_keys, normalize_column_name
from evalhouse_core.errors import NotFoundError, format_names, suggest_name
from evalhouse_core.names import check_name
from evalhouse_core.record_fields import ANSWER_COLUMNS, WORDING_COLUMNS
from evalhouse_procedures.storage.cases import add_conversation_keys
from evalhouse_procedures.storage.expressions import (
    TEXT,
    aggregate,
    build_object,
    digest,
    get_value,
    hash_to_number,
    project,
    union,
)
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, new_id, now

CASE_FIELDS = (*WORDING_COLUMNS, *ANSWER_COLUMNS)
SOURCE_COLUMNS = ("SOURCE_RUN_ID", "SOURCE_RECORD_ID")
STATE_COLUMNS = ("CASE_ID", "ROW_INDEX", "TEXT_KEY", *CASE_FIELDS, *SOURCE_COLUMNS)


@dataclass(frozen=True)
class DatasetVersion:
    """A row of DATASET_VERSIONS. Version 0 is a dataset that nothing was put in yet, and is never stored."""

    dataset_id: str
    name: str
    version: int = 0
    cases: int = 0
    next_row_index: int = 0
    spec: dict[str, str] = field(default_factory=dict)
    deleted: bool = False

    @classmethod
    def of(cls, row: Row) -> "DatasetVersion":
        numbers = int(row["VERSION"]), int(row["CASES"]), int(row["NEXT_ROW_INDEX"])
        spec, deleted = json.loads(row["DATASET_SPEC"]), row["DELETED_AT"] is not None
        return cls(row["DATASET_ID"], row["DATASET_NAME"], *numbers, spec, deleted)

    @property
    def rows(self) -> Column:
        """Selects this dataset's rows in any table."""
        return F.col("DATASET_ID") == self.dataset_id

    @property
    def is_in_force(self) -> Column:
        """Selects the dataset's rows of DATASET_CASES that hold in this version."""
        last = F.col("TO_VERSION")
        return (F.col("FROM_VERSION") <= self.version) & (last.is_null() | (last > self.version))

    @property
    def metadata_keys(self) -> list[str]:
        return get_metadata_keys(self.spec)


def select_live_versions(store: Store) -> DataFrame:
    """The versions of the datasets that were not deleted."""
    return store.table("DATASET_VERSIONS").filter(F.col("DELETED_AT").is_null())


def match_dataset(name: str) -> Column:
    """Selects rows of DATASET_VERSIONS by name."""
    return F.col("DATASET_NAME") == check_name(name, "dataset_name")


def find_version(versions: DataFrame, version: int | None = None) -> DatasetVersion | None:
    """The newest of one dataset's rows of DATASET_VERSIONS, up to `version`."""
    rows = versions if version is None else versions.filter(F.col("VERSION") <= version)
    return next(map(DatasetVersion.of, rows.sort(F.col("VERSION").desc()).limit(1).collect()), None)


def open_dataset(store: Store, name: str) -> DatasetVersion:
    """The dataset's newest version, or version 0 if there is no such dataset. Call it under the write lock."""
    return find_version(select_live_versions(store).filter(match_dataset(name))) or DatasetVersion(new_id(), name)


def load_dataset(store: Store, name: str, version: int | None = None) -> DatasetVersion:
    """A version of the named dataset, by default its newest; or a refusal that says what exists."""
    versions = select_live_versions(store).filter(match_dataset(name))
    found = find_version(versions, version)
    if found and version in (None, found.version):
        return found
    if (newest := find_version(versions)) is None:
        raise dataset_not_found_error(store, name)
    raise NotFoundError(f"Dataset {name!r} has no version {version}. Its versions are 1 to {newest.version}.")


def dataset_not_found_error(store: Store, name: str) -> NotFoundError:
    """The error for a missing dataset. It lists those that exist."""
    known = sorted(row[0] for row in select_live_versions(store).select("DATASET_NAME").distinct().collect())
    return NotFoundError(
        f"There is no dataset {name!r} in {store.home}.{suggest_name(name, known)} A dataset is made by its first put. "
        f"Datasets: {format_names(known)}."
    )


def load_run_dataset(store: Store, run: StoredRun, *, newest: bool = False) -> DatasetVersion:
    """The run's version of its dataset, even a deleted one. With `newest`, the newest, unless it was deleted."""
    versions = store.table("DATASET_VERSIONS").filter(F.col("DATASET_ID") == run.dataset_id)
    found = find_version(versions, None if newest else run.dataset_version)
    if found is None or (newest and found.deleted):
        raise NotFoundError(f"The dataset {run.config.dataset!r} of run {run.run_name!r} was deleted. Make a new run.")
    return found


def select_states(store: Store, dataset: DatasetVersion) -> DataFrame:
    """The states of the dataset's cases in all versions, but for those that a purge erased."""
    return store.table("DATASET_CASES").filter(dataset.rows & F.col("INPUT").is_not_null())


def select_dataset_cases(store: Store, dataset: DatasetVersion) -> DataFrame:
    """STATE_COLUMNS of the cases in this version."""
    return select_states(store, dataset).filter(dataset.is_in_force).select(*STATE_COLUMNS)


def select_given(store: Store, dataset: DatasetVersion, runs: Sequence[StoredRun]) -> DataFrame:
    """The version's cases with TOTAL, a hash of all that these runs' apps are given in the case's conversation."""
    parameters = {normalize_column_name(name) for run in runs for name in run.config.app_parameters or ()}
    passed = [
        get_field(key).target
        for key, column in dataset.spec.items()
        if key.startswith("metadata.") and parameters & set(map(normalize_column_name, (get_field(key).target, column)))
    ]
    arguments = build_object({key: get_value(F.col("METADATA"), key) for key in passed})
    given = [*map(F.col, ("CASE_ID", "INPUT", "QUERY_TEXT", "RETRIEVED_CONTEXTS", "SESSION_ID")), arguments]
    whole = Window.partition_by(F.col("SESSION_ID"), F.when(F.col("SESSION_ID").is_null(), F.col("CASE_ID")))
    place = F.row_number().over(whole.order_by("TURN"))
    placed = project(select_dataset_cases(store, dataset), STATE_COLUMNS, {"PLACE": place})
    turn_hash = hash_to_number(digest([F.col("PLACE"), *given]))
    return project(placed, STATE_COLUMNS, {"TOTAL": F.sum(turn_hash).over(whole).cast(TEXT)})


def select_revised(store: Store, *runs: StoredRun) -> DataFrame | None:
    """REVISED_ID of each case whose input to the app differs between the runs' versions. None if no case's can."""
    versions = sorted({run.dataset_version or 0 for run in runs})
    if len(versions) == 1 or all(run.config.source_type != "DATASET" for run in runs):
        return None
    latest = load_run_dataset(store, max(runs, key=lambda run: run.dataset_version or 0))
    given = union(
        [select_given(store, replace(latest, version=it), runs).select("CASE_ID", "TOTAL") for it in versions]
    )
    hashes = aggregate(given, ["CASE_ID"], {"HASHES": (F.count_distinct, F.col("TOTAL"))})
    revised: DataFrame = hashes.filter(F.col("HASHES") > 1).select(F.col("CASE_ID").alias("REVISED_ID"))
    return revised


def select_keyed_cases(store: Store, dataset: DatasetVersion) -> DataFrame:
    """The version's cases with CASE_KEY: the `case_key` of a record that was asked the same."""
    cases, is_turn = select_dataset_cases(store, dataset), F.col("SESSION_ID").is_not_null()
    place = F.row_number().over(Window.partition_by("SESSION_ID").order_by("TURN"))
    turns = project(cases.filter(is_turn), STATE_COLUMNS, {"PLACE": place, "ASKED": F.col("TEXT_KEY")})
    key = F.coalesce("NEW_TURN_KEY", "TEXT_KEY")
    turns = project(add_conversation_keys(turns, ["SESSION_ID"]), STATE_COLUMNS, {"CASE_KEY": key})
    keyed: DataFrame = turns.union_all(project(cases.filter(~is_turn), STATE_COLUMNS, {"CASE_KEY": F.col("TEXT_KEY")}))
    return keyed


def build_metadata(values: Mapping[str, Column]) -> Column:
    """An object of the values that are not NULL, or NULL if none is."""
    packed = build_object(values)
    return F.when(F.to_json(packed) != "{}", packed)


def add_version(
    store: Store,
    before: DatasetVersion,
    *,
    states: DataFrame | None = None,
    added: int = 0,
    changed: int = 0,
    retire: Column | None = None,
    removed: int = 0,
    added_by: str | None = None,
) -> dict[str, Any]:
    """Write the version after `before`, unless nothing changes, and return its counts. Call it under the write lock.

    `states` has STATE_COLUMNS for the added and changed cases. `retire` selects the rows of those that are removed.
    """
    counts = {"added": added, "changed": changed, "removed": removed}
    after = before
    if any(counts.values()):
        sizes = {"cases": before.cases + added - removed, "next_row_index": before.next_row_index + added}
        after = replace(before, version=before.version + 1, **sizes)  # type: ignore[arg-type]
        cases, start = store.table("DATASET_CASES"), F.col("FROM_VERSION")
        if states is not None:
            keys = {"DATASET_ID": F.lit(after.dataset_id), "FROM_VERSION": F.lit(after.version)}
            store.append("DATASET_CASES", project(states, STATE_COLUMNS, keys))
        if changed:
            retire = F.col("CASE_ID").isin(cases.filter(after.rows & (start == after.version)).select("CASE_ID"))
        if retire is not None:
            cases.update({"TO_VERSION": F.lit(after.version)}, before.rows & before.is_in_force & retire)
        store.insert(
            "DATASET_VERSIONS",
            DATASET_ID=after.dataset_id,
            DATASET_NAME=after.name,
            VERSION=after.version,
            CREATED_AT=now(),
            DATASET_SPEC=json.dumps(after.spec),
            ADDED_BY=added_by,
            DELETED_AT=now() if after.deleted else None,
            **{name.upper(): count for name, count in (sizes | counts).items()},
        )
    return {"dataset_name": after.name, "version": after.version, "cases": after.cases, **counts}


def warn_of_copies(store: Store, holds: Column) -> list[str]:
    """A warning that names the runs with these rows of RUNS, if any: they keep their own copy of purged cases."""
    runs = sorted(f"{row['APP_NAME']}/{row['RUN_NAME']}" for row in store.table("RUNS").filter(holds).collect())
    return [f"These runs keep their own copies of the cases until they are purged: {format_names(runs)}."] * bool(runs)
