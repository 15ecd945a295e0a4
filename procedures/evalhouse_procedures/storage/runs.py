"""Rows of RUNS: finding, loading and inserting them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, NotFoundError, format_names, suggest_name
from evalhouse_core.names import DEFAULT_ALIAS, alias_write_error, check_name, split_pinned_runs
from evalhouse_core.run_config import RunConfig
from evalhouse_core.statuses import Mode
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.promotions import IS_CURRENT, join_aliases
from evalhouse_procedures.storage.settings import default_judge
from evalhouse_procedures.storage.store import Store, fetch_together, new_id, now

_IS_LIVE = F.col("DELETED_AT").is_null()
_CONFIG_COLUMNS = {"run_name", "description", "label", "dataset_version"}


@dataclass(frozen=True)
class StoredRun:
    """A row of RUNS, and the aliases that point at it."""

    run_id: str
    app_name: str
    app_version: str
    config: RunConfig
    created_at: datetime
    cancelled: bool = False
    dataset_id: str | None = None
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, row: Row) -> "StoredRun":
        fields = json.loads(row["CONFIG"]) | {name: row[name.upper()] for name in _CONFIG_COLUMNS}
        cancelled = row["CANCELLED_AT"] is not None
        identity = row["RUN_ID"], row["APP_NAME"], row["APP_VERSION"]
        return cls(*identity, RunConfig(**fields), row["CREATED_AT"], cancelled, row["DATASET_ID"])

    @property
    def run_name(self) -> str:
        return self.config.run_name

    @property
    def names(self) -> tuple[str, ...]:
        """The run's own name, then its aliases."""
        return self.run_name, *self.aliases

    @property
    def dataset_version(self) -> int | None:
        return self.config.dataset_version

    @property
    def may_have_turns(self) -> bool:
        """Whether the run's source can hold conversations."""
        return self.dataset_id is not None or "record_root.conversation_id" in self.config.dataset_spec

    @property
    def takes_spans(self) -> bool:
        """False for a run of logged rows."""
        return not self.config.dataset_spec or self.config.mode is Mode.APP_INVOCATION

    @property
    def rows(self) -> Column:
        """Selects this run's rows in any table."""
        return F.col("RUN_ID") == self.run_id

    def metadata(self) -> dict[str, Any]:
        """What the procedures return for a run."""
        identity = {"run_id": self.run_id, "app_name": self.app_name, "app_version": self.app_version}
        more = {"created_at": self.created_at.isoformat(), "aliases": list(self.aliases)}
        return identity | self.config.model_dump(mode="json") | more


def select_live_runs(store: Store, condition: Column | None = None) -> DataFrame:
    """The runs that were not deleted, or those of them that meet a condition."""
    return store.table("RUNS").filter(_IS_LIVE if condition is None else _IS_LIVE & condition)


def find_runs(store: Store, condition: Column) -> list[StoredRun]:
    """The runs that meet a condition on RUNS, oldest first."""
    return read_runs(join_aliases(store, select_live_runs(store, condition)).collect())


def read_runs(rows: Iterable[Row]) -> list[StoredRun]:
    """The runs in rows of `join_aliases`, oldest first."""
    runs: dict[str, StoredRun] = {}
    for row in rows:
        run = runs.get(row["RUN_ID"]) or StoredRun.of(row)
        runs[run.run_id] = replace(run, aliases=tuple(sorted({*run.aliases, row["ALIAS"]} - {None})))
    return sorted(runs.values(), key=lambda run: (run.created_at, run.run_id))


def list_stored_runs(store: Store, app_name: str | None, label: str | None = None) -> list[StoredRun]:
    """The runs of an app, of a label, of both, or of neither: all of them."""
    wanted, app_name = F.lit(True), app_name and split_pinned_runs(app_name)[0]
    for column, value in (("APP_NAME", app_name), ("LABEL", label)):
        if value is not None:
            wanted &= F.col(column) == value
    return find_runs(store, wanted)


def match_names(app_name: str, run_names: Sequence[str]) -> Column:
    """Selects runs by their own names."""
    names = [check_name(name, "run_name") for name in run_names]
    return (F.col("APP_NAME") == split_pinned_runs(app_name)[0]) & is_in("RUN_NAME", names)


def select_named_runs(store: Store, app_name: str, names: Sequence[str]) -> DataFrame:
    """The rows of `join_aliases` for the runs of `select_namesakes`."""
    return join_aliases(store, select_namesakes(store, app_name, names))


def select_namesakes(store: Store, app_name: str, names: Sequence[str]) -> DataFrame:
    """The runs that have one of these names, as their own or as an alias."""
    own, in_app = match_names(app_name, names), F.col("APP_NAME") == split_pinned_runs(app_name)[0]
    aliased = store.table("PROMOTIONS").filter(IS_CURRENT & in_app & is_in("ALIAS", names)).select("RUN_ID")
    return select_live_runs(store, own | F.col("RUN_ID").isin(aliased))


def index_by_name(runs: Sequence[StoredRun]) -> dict[str, StoredRun]:
    """One app's runs under each of their names."""
    return {name: run for run in reversed(runs) for name in run.names}


def find_run(store: Store, app_name: str, name: str) -> StoredRun | None:
    """The run with that name or alias, if any."""
    return index_by_name(read_runs(select_named_runs(store, app_name, [name]).collect())).get(name)


def find_run_to_fill(store: Store, app_name: str, run_name: str) -> StoredRun | None:
    """The run of that name, if any, for a call that makes the run or adds records to it. An alias is refused."""
    run = find_run(store, app_name, run_name)
    return run and _require_own_name(run, run_name)


def load_run_to_fill(store: Store, app_name: str, run_name: str) -> StoredRun:
    """`load_run` for a call that adds or replaces records. An alias is refused."""
    return _require_own_name(load_run(store, app_name, run_name), run_name)


def _require_own_name(run: StoredRun, name: str) -> StoredRun:
    if name != run.run_name:
        raise alias_write_error(run.app_name, name, run.run_name)
    return run


def load_runs(store: Store, app_name: str, run_names: Sequence[str]) -> list[StoredRun]:
    """The runs with these names or aliases, in that order, in one statement.

    They must include those that `pin_runs` named.
    """
    app_name, pinned = split_pinned_runs(app_name)
    if pinned and len(set(pinned)) == len(set(run_names)):  # By id is the cheaper query. By name explains a failure.
        found = index_by_name(find_runs(store, (F.col("APP_NAME") == app_name) & is_in("RUN_ID", pinned)))
        if {found[name].run_id if name in found else None for name in run_names} == set(pinned):
            return [found[name] for name in run_names]
    found = index_by_name(read_runs(select_named_runs(store, app_name, run_names).collect()))
    for name in run_names:
        if name not in found:
            raise run_not_found_error(store, app_name, name)
    if set(pinned) - {run.run_id for run in found.values()}:
        replaced = [name for name in run_names if found[name].run_id not in pinned]
        raise run_replaced_error(app_name, (replaced or run_names)[0])
    return [found[name] for name in run_names]


def load_run(store: Store, app_name: str, run_name: str) -> StoredRun:
    """The named run, or a refusal that says what exists."""
    return load_runs(store, app_name, [run_name])[0]


def run_not_found_error(store: Store, app_name: str, run_name: str) -> NotFoundError:
    """The error for a missing run. It lists the runs that exist."""
    rows = join_aliases(store, select_live_runs(store)).select("APP_NAME", "RUN_NAME", "ALIAS").collect()
    known = sorted({(app, run) for app, run, _ in rows})
    siblings = [run for app, run in known if app == app_name]
    aliases = sorted(alias for app, _, alias in rows if app == app_name and alias)
    elsewhere = [app for app, run in known if run == run_name]
    message = f"App {app_name!r} has no run {run_name!r} in {store.home}.{suggest_name(run_name, siblings + aliases)}"
    if aliases:
        message += f" Its aliases are {format_names(aliases)}."
    elif siblings and run_name == DEFAULT_ALIAS:
        message += " Promote a run to make that alias."
    if elsewhere:
        message += f" A run of that name exists under {format_names(elsewhere)}."
    if siblings:
        return NotFoundError(f"{message} Its runs are {format_names(siblings)}.")
    return NotFoundError(f"{message} Apps with runs: {format_names(dict.fromkeys(app for app, _ in known))}.")


def run_replaced_error(app_name: str, run_name: str) -> NotFoundError:
    """The error for a pinned run that was deleted, and whose name another run has taken."""
    return NotFoundError(
        f"This run {run_name!r} of app {app_name!r} was deleted. Another run has its name now: get_run returns that."
    )


@contextmanager
def lock_run(store: Store, run: StoredRun, *queries: DataFrame) -> Iterator[list[list[Row]]]:
    """Hold the write lock for a run that still exists, so that nothing is written after it was purged.

    Yields the rows of the queries, which are read under the lock in the same round trip: see `fetch_together`.
    """
    with store.locked():
        found, *answers = fetch_together(select_live_runs(store, run.rows).select("DATASET_VERSION"), *queries)
        if not found:
            raise NotFoundError(
                f"Run {run.run_name!r} of app {run.app_name!r} was deleted while this call worked on it."
            )
        if found[0]["DATASET_VERSION"] != run.dataset_version:
            raise ConflictError(f"Run {run.run_name!r} was updated to another dataset version meanwhile. Call again.")
        yield answers


def new_run(store: Store, app_name: str, app_version: str, config: RunConfig) -> StoredRun:
    """Build a run without storing it. One that names no judge gets the default."""
    if config.llm_judge_name is None:
        config = config.model_copy(update={"llm_judge_name": default_judge(store)})
    return StoredRun(new_id(), check_name(app_name, "app_name"), check_name(app_version, "app_version"), config, now())


def insert_run(store: Store, run: StoredRun) -> None:
    """Store a new run. Call it under the write lock, having seen that the name is free."""
    identity = {"RUN_ID": run.run_id, "APP_NAME": run.app_name, "APP_VERSION": run.app_version}
    store.insert(
        "RUNS", **identity, CREATED_AT=run.created_at, DATASET_ID=run.dataset_id, **_config_columns(run.config)
    )


def save_config(store: Store, run: StoredRun) -> None:
    """Store a run's changed configuration. Call it under the write lock."""
    store.table("RUNS").update({name: F.lit(value) for name, value in _config_columns(run.config).items()}, run.rows)


def _config_columns(config: RunConfig) -> dict[str, object]:
    columns = {name.upper(): getattr(config, name) for name in sorted(_CONFIG_COLUMNS)}
    return columns | {"CONFIG": config.model_dump_json(exclude=_CONFIG_COLUMNS)}
