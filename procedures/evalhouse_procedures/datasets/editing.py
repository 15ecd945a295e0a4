"""Procedures that make cases of a run's records, remove cases, and delete a dataset."""

import json
from dataclasses import replace
from typing import Any

from snowflake.snowpark import DataFrame, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.dataset_spec import get_field, merge_case_specs
from evalhouse_core.errors import InvalidArgumentError, InvalidDataError, NotFoundError, format_names
from evalhouse_core.names import check_name
from evalhouse_core.record_fields import EXPECTED_COLUMNS, OUTPUT_WITHHELD, RECORD_FIELDS
from evalhouse_procedures.storage.cases import case_key, turn_place
from evalhouse_procedures.storage.dataset_versions import (
    STATE_COLUMNS,
    DatasetVersion,
    add_version,
    dataset_not_found_error,
    load_dataset,
    match_dataset,
    open_dataset,
    select_keyed_cases,
    warn_of_copies,
)
from evalhouse_procedures.storage.deletions import delete_once
from evalhouse_procedures.storage.expressions import aggregate, flag, is_in, project
from evalhouse_procedures.storage.records import COLUMNS, RECORD_ORDER, select_records
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store, none_if_sql_null, now

_SPEC_KEYS = {field.name: str(field.spec_key) for field in RECORD_FIELDS}


def _read_ids(ids: Any, what: str) -> list[str]:
    """One id or a list of them, as text or whole numbers."""
    ids = none_if_sql_null(ids)
    listed = ids if isinstance(ids, list) else [ids]
    if not all(type(it) in (str, int) for it in listed):
        raise InvalidArgumentError(f"{what} cannot be {ids!r:.200}: give a list of ids.")
    return sorted(set(map(str, listed)))


def remove_dataset_cases(session: Session, dataset_name: str, case_ids: Any, home: str) -> dict[str, Any]:
    """Retire cases by their ids, and return the dataset's `version` and counts. Earlier versions keep them.

    An id that the dataset never had is refused. One that is retired already changes nothing.
    """
    store, ids = Store(session, home), _read_ids(case_ids, "case_ids")
    with store.locked():
        dataset, named = load_dataset(store, dataset_name), is_in("CASE_ID", ids)
        states = store.table("DATASET_CASES").filter(dataset.rows & named)
        found = aggregate(states, ["CASE_ID"], {"IS_CURRENT": (F.max, flag(dataset.is_in_force))}).collect()
        if unknown := sorted(set(ids) - {case_id for case_id, _ in found}):
            raise NotFoundError(f"Dataset {dataset_name!r} has no case {format_names(unknown)}. Nothing was removed.")
        return add_version(store, dataset, retire=named, removed=sum(int(current) for _, current in found))


def add_dataset_records(
    session: Session, dataset_name: str, app_name: str, run_name: str, record_ids: Any, added_by: str | None, home: str
) -> dict[str, Any]:
    """Make cases of a run's records, and return the dataset's `version` and counts.

    A case takes the record's input and metadata, and its expected answers if it has any, but never its output. A turn
    brings its whole conversation. What the dataset has already is left as it is. Purging the run erases these cases.
    `added_by` names a person, and is kept with the version.
    """
    store, ids = Store(session, home), _read_ids(record_ids, "record_ids")
    added_by = None if added_by is None else check_name(added_by, "added_by")
    with store.locked():
        run, before = load_run(store, app_name, run_name), open_dataset(store, dataset_name)
        if not ids and not before.version:
            raise InvalidArgumentError(f"record_ids is empty, so dataset {dataset_name!r} was not made.")
        states = _build_states(store, before, _pick_records(store, run, ids))
        spec, added = _describe_states(states, run)
        widened = replace(before, spec=merge_case_specs(before.spec, spec))
        return add_version(store, widened, states=states, added=added, added_by=added_by)


def _pick_records(store: Store, run: StoredRun, ids: list[str]) -> DataFrame:
    """The named records, and the other turns of their conversations."""
    records, named = select_records(store, [run.run_id]), is_in("RECORD_ID", ids)
    picked = records.filter(named | F.col("SESSION_ID").isin(records.filter(named).select("SESSION_ID")))
    keys = dict(map(tuple, picked.select("RECORD_ID", "TEXT_KEY").collect()))
    if unknown := [record_id for record_id in ids if record_id not in keys]:
        raise NotFoundError(f"Run {run.run_name!r} has no record {format_names(unknown)}. Nothing was added.")
    if blank := sorted(record_id for record_id, key in keys.items() if key is None):
        raise InvalidDataError(f"A case needs an input, and record {format_names(blank)} has none. Nothing was added.")
    return picked


def _build_states(store: Store, dataset: DatasetVersion, records: DataFrame) -> DataFrame:
    """The cases that the dataset lacks. Their ids are hashes of their text: a log's own ids may mean other cases."""
    metadata = F.object_delete("METADATA", F.lit(OUTPUT_WITHHELD))
    state = {name: F.col(name) for name in ("INPUT", "TEXT_KEY", *EXPECTED_COLUMNS)} | {
        "CASE_ID": case_key(),
        "SESSION_ID": F.col("CONVERSATION_KEY"),
        "TURN": turn_place(),
        "METADATA": F.when(F.to_json(metadata) != "{}", metadata),
        "SOURCE_RUN_ID": F.col("RUN_ID"),
        "SOURCE_RECORD_ID": F.col("RECORD_ID"),
        **{name: F.lit(None).cast(COLUMNS[name]) for name in ("QUERY_TEXT", "RETRIEVED_CONTEXTS")},
    }
    order = {
        "PLACE": F.row_number().over(Window.order_by(*RECORD_ORDER)),
        "COPY": F.row_number().over(Window.partition_by(case_key()).order_by(*RECORD_ORDER)),
    }
    new = project(records, [], state | order).filter(F.col("COPY") == 1)
    held = select_keyed_cases(store, dataset)
    for own, theirs in (("CASE_ID", "CASE_KEY"), ("CASE_ID", "CASE_ID"), ("SESSION_ID", "SESSION_ID")):
        known = held.filter(F.col(theirs).is_not_null()).select(theirs)
        new = new.filter(F.col(own).is_null() | ~F.col(own).isin(known))
    row_index = F.row_number().over(Window.order_by("PLACE")) + (dataset.next_row_index - 1)
    return project(new, [name for name in STATE_COLUMNS if name != "ROW_INDEX"], {"ROW_INDEX": row_index})


def _describe_states(states: DataFrame, run: StoredRun) -> tuple[dict[str, str], int]:
    """A spec with each field that the states fill, under the run's own column name if it has one; and their count."""
    fields = ("INPUT", "SESSION_ID", *EXPECTED_COLUMNS)
    shapes = project(states, [], {name: flag(F.col(name).is_not_null()) for name in fields} | {
        "TAGS": F.to_json(F.object_keys(F.col("METADATA")))
    })  # fmt: skip
    rows = shapes.group_by(*fields, "TAGS").count().collect()
    keys = {_SPEC_KEYS[name] for row in rows for name in fields if row[name]}
    keys |= {f"metadata.{key}" for row in rows for key in json.loads(row["TAGS"] or "[]")}
    spec = {key: run.config.dataset_spec.get(key, get_field(key).target) for key in sorted(keys)}
    return spec, sum(int(row[-1]) for row in rows)


def delete_dataset(
    session: Session, dataset_name: str, purge: bool | None, request_id: str | None, home: str
) -> dict[str, Any]:
    """Delete a dataset, which frees its name. Its cases stay in the tables, for the runs that were made on it.

    With `purge` they go too, in every version, with those of earlier deleted datasets of that name. A warning then
    names the runs that keep their own copies. `request_id` is as for DELETE_RUN.
    """
    store = Store(session, home)

    def delete() -> dict[str, Any]:
        versions, named = store.table("DATASET_VERSIONS"), match_dataset(dataset_name)
        found = versions.filter(named if purge else named & F.col("DELETED_AT").is_null())
        if not (ids := [row[0] for row in found.select("DATASET_ID").distinct().collect()]):
            raise dataset_not_found_error(store, dataset_name)
        theirs = is_in("DATASET_ID", ids)
        if not purge:
            versions.update({"DELETED_AT": F.lit(now())}, theirs)
            return {"purged": False, "warnings": []}
        store.table("DATASET_CASES").delete(theirs)
        versions.delete(theirs)
        return {"purged": True, "warnings": warn_of_copies(store, theirs)}

    return {"dataset_name": dataset_name} | delete_once(store, request_id, delete)
