"""Making, finding and changing runs."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F

from evalhouse_procedures.store import Store, among, given, new_id, now
from evalhouse_udfs.errors import ConflictError, NotFoundError, listing, nearest
from evalhouse_udfs.names import checked_name
from evalhouse_udfs.run_config import RunConfig
from evalhouse_udfs.validation import validated

_CONFIG_COLUMNS = {"run_name", "description", "label"}


@dataclass(frozen=True)
class StoredRun:
    """A row of RUNS."""

    run_id: str
    app_name: str
    app_version: str
    config: RunConfig
    created_at: datetime
    cancelled: bool = False

    @classmethod
    def of(cls, row: Row) -> "StoredRun":
        fields = json.loads(row["CONFIG"]) | {name: row[name.upper()] for name in _CONFIG_COLUMNS}
        cancelled = row["CANCELLED_AT"] is not None
        return cls(
            row["RUN_ID"], row["APP_NAME"], row["APP_VERSION"], RunConfig(**fields), row["CREATED_AT"], cancelled
        )

    @property
    def run_name(self) -> str:
        return self.config.run_name

    @property
    def rows(self) -> Column:
        """Selects this run's rows in any table."""
        return F.col("RUN_ID") == self.run_id

    def metadata(self) -> dict[str, Any]:
        """What the procedures return for a run."""
        identity = {"run_id": self.run_id, "app_name": self.app_name, "app_version": self.app_version}
        return identity | self.config.model_dump(mode="json") | {"created_at": self.created_at.isoformat()}


def live_runs(store: Store) -> DataFrame:
    """The runs that were not deleted."""
    return store.table("RUNS").filter(F.col("DELETED_AT").is_null())


def find_runs(store: Store, condition: Column) -> list[StoredRun]:
    """The runs that meet a condition on RUNS, oldest first."""
    runs = [StoredRun.of(row) for row in live_runs(store).filter(condition).collect()]
    return sorted(runs, key=lambda run: (run.created_at, run.run_id))


def runs_of(store: Store, app_name: str | None, label: str | None = None) -> list[StoredRun]:
    """The runs of an app, of a label, of both, or of neither: all of them."""
    wanted = F.lit(True)
    for column, value in (("APP_NAME", app_name), ("LABEL", label)):
        if value is not None:
            wanted &= F.col(column) == value
    return find_runs(store, wanted)


def named(app_name: str, run_names: Sequence[str]) -> Column:
    """Selects runs by name."""
    names = [checked_name(name, "run_name") for name in run_names]
    return (F.col("APP_NAME") == checked_name(app_name, "app_name")) & among("RUN_NAME", names)


def load_runs(store: Store, app_name: str, run_names: Sequence[str]) -> list[StoredRun]:
    """The named runs in the order asked for, in one statement."""
    found = {run.run_name: run for run in reversed(find_runs(store, named(app_name, run_names)))}
    for name in run_names:
        if name not in found:
            raise not_found(store, app_name, name)
    return [found[name] for name in run_names]


def load_run(store: Store, app_name: str, run_name: str) -> StoredRun:
    """The named run, or a refusal that says what exists."""
    return load_runs(store, app_name, [run_name])[0]


def not_found(store: Store, app_name: str, run_name: str) -> NotFoundError:
    """Say what was looked for, and what is there."""
    known = sorted(tuple(row) for row in live_runs(store).select("APP_NAME", "RUN_NAME").collect())
    siblings = [run for app, run in known if app == app_name]
    elsewhere = [app for app, run in known if run == run_name]
    message = f"App {app_name!r} has no run {run_name!r} in {store.home}.{nearest(run_name, siblings)}"
    if elsewhere:
        message += f" A run of that name exists under {listing(elsewhere)}."
    if siblings:
        return NotFoundError(f"{message} Its runs are {listing(siblings)}.")
    return NotFoundError(f"{message} Apps with runs: {listing(dict.fromkeys(app for app, _ in known))}.")


@contextmanager
def writing(store: Store, run: StoredRun) -> Iterator[None]:
    """Hold the write lock for a run that still exists, so that nothing is written after it was purged."""
    with store.locked():
        if not live_runs(store).filter(run.rows).collect():
            raise NotFoundError(
                f"Run {run.run_name!r} of app {run.app_name!r} was deleted while this call worked on it."
            )
        yield


def new_run(store: Store, app_name: str, app_version: str, config: RunConfig) -> StoredRun:
    """A run that is not stored yet, with its judge settled."""
    if config.llm_judge_name is None:
        config = config.model_copy(update={"llm_judge_name": default_judge(store)})
    return StoredRun(
        new_id(), checked_name(app_name, "app_name"), checked_name(app_version, "app_version"), config, now()
    )


def insert_run(store: Store, run: StoredRun) -> None:
    """Store a new run. Call it under the write lock, having seen that the name is free."""
    store.insert(
        "RUNS",
        RUN_ID=run.run_id,
        APP_NAME=run.app_name,
        APP_VERSION=run.app_version,
        CREATED_AT=run.created_at,
        **_config_columns(run.config),
    )


def _config_columns(config: RunConfig) -> dict[str, str | None]:
    columns = {name.upper(): getattr(config, name) for name in sorted(_CONFIG_COLUMNS)}
    return columns | {"CONFIG": config.model_dump_json(exclude=_CONFIG_COLUMNS)}


def default_judge(store: Store) -> str:
    """The judge of a run that names none. The variable serves the embedded warehouse; Snowflake never has it."""
    if model := os.environ.get("EVALHOUSE_JUDGE_MODEL"):
        return model
    return str(store.table("SETTINGS").filter(F.col("NAME") == "default_judge").collect()[0]["VALUE"])


def create_run(session: Session, app_name: str, app_version: str, config: Any, home: str) -> dict[str, Any]:
    """Make a run and return its metadata.

    `config` holds the fields of `RunConfig`. Repeating the call returns the same run; a name that is taken by a run
    of another version or configuration is refused.
    """
    store = Store(session, home)
    asked = validated(RunConfig, given(config))
    run = new_run(store, app_name, app_version, asked)
    with store.locked():
        existing = find_runs(store, named(app_name, [run.run_name]))
        if not existing:
            insert_run(store, run)
            return run.metadata()
    stored = existing[0].metadata()
    wanted = {"app_version": app_version} | asked.model_dump(mode="json", exclude_none=True)
    if differing := [name for name, value in wanted.items() if stored[name] != value]:
        raise ConflictError(
            f"App {app_name!r} already has a run {run.run_name!r}, with another {listing(differing)}. "
            "Choose another name, or delete that run."
        )
    return stored


def get_run(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Return a run's metadata: its id, app, version and configuration."""
    return load_run(Store(session, home), app_name, run_name).metadata()


def get_runs(session: Session, app_name: str, home: str) -> list[dict[str, Any]]:
    """Return the metadata of each of an app's runs, oldest first."""
    return [run.metadata() for run in runs_of(Store(session, home), app_name)]


def update_run(
    session: Session,
    app_name: str,
    run_name: str,
    description: str | None,
    label: str | None,
    llm_judge_name: str | None,
    home: str,
) -> dict[str, Any]:
    """Change a run's description, label or judge, and return its metadata.

    NULL keeps a value; an empty text clears a description or a label. Scores keep the judge that made them.
    """
    store = Store(session, home)
    changes = {"description": description, "label": label, "llm_judge_name": llm_judge_name or None}
    with store.locked():
        run = load_run(store, app_name, run_name)
        fields = run.config.model_dump() | {name: new or None for name, new in changes.items() if new is not None}
        config = RunConfig(**fields)
        store.table("RUNS").update({name: F.lit(value) for name, value in _config_columns(config).items()}, run.rows)
    return run.metadata() | config.model_dump(mode="json")


def set_default_judge(session: Session, model: str, home: str) -> dict[str, Any]:
    """Set the judge model that new runs store when they name none."""
    value = F.lit(checked_name(model, "model"))
    Store(session, home).table("SETTINGS").update({"VALUE": value}, F.col("NAME") == "default_judge")
    return {"default_judge": model}
