"""Procedures that make, get, change and cancel a run."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from snowflake.snowpark import Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, InvalidArgumentError, format_names
from evalhouse_core.names import check_name
from evalhouse_core.run_config import RunConfig
from evalhouse_core.validation import validate_model
from evalhouse_procedures.storage.dataset_versions import load_dataset
from evalhouse_procedures.storage.jobs import stop_jobs
from evalhouse_procedures.storage.runs import (
    StoredRun,
    insert_run,
    list_stored_runs,
    load_run,
    load_run_to_fill,
    new_run,
    save_config,
    select_namesakes,
)
from evalhouse_procedures.storage.settings import select_default_judge
from evalhouse_procedures.storage.store import Store, fetch_together, none_if_sql_null, now


def create_run(session: Session, app_name: str, app_version: str, config: Any, home: str) -> dict[str, Any]:
    """Make a run and return its metadata.

    `config` holds the fields of `RunConfig`. Repeating the call returns the same run; a name that is taken by a run
    of another version or configuration is refused.
    """
    asked = validate_model(RunConfig, none_if_sql_null(config))
    return make_run(Store(session, home), app_name, app_version, asked)[0].metadata()


def make_run(
    store: Store, app_name: str, app_version: str, asked: RunConfig, *, is_fresh: bool = False
) -> tuple[StoredRun, bool]:
    """CREATE_RUN's run, and whether it is new. A fresh name is one that nobody else can have, so it needs no lock."""
    with nullcontext() if is_fresh else store.locked():
        namesakes = select_namesakes(store, app_name, [asked.run_name]).select("RUN_ID")
        existing, (judge,) = fetch_together(namesakes, select_default_judge(store))
        if not existing:
            judged = asked.model_copy(update={"llm_judge_name": asked.llm_judge_name or judge["VALUE"]})
            run = _attach_dataset(store, new_run(store, app_name, app_version, judged))
            insert_run(store, run)
            return run, True
        run = load_run_to_fill(store, app_name, asked.run_name)
    stored = run.metadata()
    derived = {"app_parameters", *(["dataset_spec"] if asked.source_type == "DATASET" else [])}
    wanted = {"app_version": app_version} | asked.model_dump(mode="json", exclude_none=True, exclude=derived)
    if differing := [name for name, value in wanted.items() if stored[name] != value]:
        raise ConflictError(
            f"App {app_name!r} already has a run {asked.run_name!r}, with another {format_names(differing)}. "
            "Choose another name, or delete that run."
        )
    return run, False


def _attach_dataset(store: Store, run: StoredRun) -> StoredRun:
    """The run with the id and the version of the dataset that it names, if it names one."""
    config = run.config
    if config.dataset is None:
        return run
    dataset = load_dataset(store, config.dataset, config.dataset_version)
    if config.source_type == "DATASET" and (unknown := config.dataset_spec.keys() - dataset.spec.keys()):
        raise InvalidArgumentError(
            f"Dataset {dataset.name!r} has no {format_names(sorted(unknown))}. A run takes all its fields: "
            "leave out dataset_spec."
        )
    return replace(run, config=config.with_dataset(dataset.version, dataset.spec), dataset_id=dataset.dataset_id)


def get_run(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Return a run's metadata: its id, app, version, configuration and `aliases`."""
    return load_run(Store(session, home), app_name, run_name).metadata()


def get_runs(session: Session, app_name: str, home: str) -> list[dict[str, Any]]:
    """Return the metadata of each of an app's runs, oldest first."""
    return [run.metadata() for run in list_stored_runs(Store(session, home), app_name)]


def update_run(
    session: Session,
    app_name: str,
    run_name: str,
    description: str | None,
    label: str | None,
    llm_judge_name: str | None,
    params: Any,
    home: str,
) -> dict[str, Any]:
    """Change a run's description, label, judge or params, and return its metadata.

    NULL keeps a value; an empty text clears a description or a label, and an empty object the params.
    Scores keep the judge that made them.
    """
    store = Store(session, home)
    changes = {"description": description, "label": label, "llm_judge_name": llm_judge_name or None}
    with store.locked():
        run = load_run(store, app_name, run_name)
        fields = run.config.model_dump() | {name: new or None for name, new in changes.items() if new is not None}
        fields |= {} if none_if_sql_null(params) is None else {"params": params}
        run = replace(run, config=RunConfig(**fields))
        save_config(store, run)
    return run.metadata()


def set_default_judge(session: Session, model: str, home: str) -> dict[str, Any]:
    """Set the judge model that new runs store when they name none."""
    value = F.lit(check_name(model, "model"))
    Store(session, home).table("SETTINGS").update({"VALUE": value}, F.col("NAME") == "default_judge")
    return {"default_judge": model}


def cancel_run(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Stop the work on a run after the batches in flight, and return its metadata.

    What is stored stays. START_RUN or COMPUTE_METRICS resumes the run.
    """
    store = Store(session, home)
    with store.locked():
        run = load_run(store, app_name, run_name)
        store.table("RUNS").update({"CANCELLED_AT": F.lit(now())}, run.rows)
        stop_jobs(store, run.rows)
    return run.metadata()
