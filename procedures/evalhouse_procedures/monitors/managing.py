"""Making, listing, pausing and dropping monitors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import ConflictError, ForbiddenError, InvalidArgumentError, format_names
from evalhouse_core.names import check_identifier, check_name
from evalhouse_core.text import json_text
from evalhouse_core.validation import validate_arguments
from evalhouse_procedures.ingestion.event_sources import EventSource
from evalhouse_procedures.ingestion.events import check_readable
from evalhouse_procedures.ingestion.spans.trace_runs import open_trace_run
from evalhouse_procedures.monitors.monitor_rows import TASK_PREFIX, Monitor, MonitorConfig, load_monitor, load_monitors
from evalhouse_procedures.monitors.rounds import OVERLAP
from evalhouse_procedures.scoring.judge_checks import load_prices_for_cap
from evalhouse_procedures.scoring.judge_requests import find_judges
from evalhouse_procedures.scoring.resolution import resolve_metrics
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, TIME, make_schema
from evalhouse_procedures.storage.runs import find_runs, match_names
from evalhouse_procedures.storage.settings import default_judge
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store, new_id, none_if_sql_null, now
from evalhouse_procedures.storage.tasks import check_schedule, create_task, drop_task, task_states
from evalhouse_udfs.metrics.definitions import Client

_LISTING = make_schema(
    {
        "app_name monitor_name state agent metrics schedule task_name last_outcome last_error": TEXT,
        "sample_rate max_credits_per_day": NUMBER,
        "last_run_at": TIME,
    }
)


def create_monitor(
    session: Session,
    app_name: str,
    monitor_name: str,
    agent: str,
    metrics: Any,
    agent_type: str | None,
    agent_version: str | None,
    schedule: str | None,
    sample_rate: float | None,
    max_credits_per_day: float | None,
    since: str | None,
    warehouse: str | None,
    home: str,
) -> dict[str, Any]:
    """Start a task that imports an agent's new events into the run `monitor_name`, and scores them.

    `agent`, `agent_type` and `agent_version` are as for IMPORT_EVENTS, and `metrics` as for COMPUTE_METRICS.
    `schedule` is a task's (default '60 MINUTES'). `sample_rate` is the share of records to score (default 1), and
    `max_credits_per_day` caps the judges in each UTC day (default 1). Events are taken from `since` (ISO 8601; default
    an hour ago). The task runs with your role, on `warehouse` or else your current one.
    """
    store = Store(session, home)
    source = validate_arguments(
        EventSource, agent=agent, agent_type=agent_type, agent_version=agent_version, since=since
    )
    if warehouse is not None:
        check_identifier(warehouse, "warehouse")
    limits = {"sample_rate": sample_rate, "max_credits_per_day": max_credits_per_day}
    settings = {"metrics": none_if_sql_null(metrics), "schedule": schedule, "warehouse": warehouse}
    config = validate_arguments(MonitorConfig, source=source, **settings, **limits)
    check_schedule(config.schedule)
    asked = Monitor(new_id(), app_name, check_name(monitor_name, "monitor_name"), config, now())
    _check_metrics(store, asked)
    check_readable(store, config.source.model_copy(update={"since": now() - OVERLAP}))
    open_trace_run(store, app_name, monitor_name, agent_version)
    monitor = _store_monitor(store, asked)
    try:
        return _resume_task(store, monitor)
    except ForbiddenError:
        if monitor is asked:
            store.table("MONITORS").delete(monitor.row)
            drop_task(store, monitor.task)
        raise


def _check_metrics(store: Store, monitor: Monitor) -> None:
    """Refuse metrics that the monitor's task could not compute, since it would fail unseen."""
    runs = find_runs(store, match_names(monitor.app_name, [monitor.name]))
    metrics = resolve_metrics(
        store, monitor.config.metrics, runs[0].config.llm_judge_name if runs else default_judge(store)
    )
    if local := [metric.name for metric in metrics if isinstance(metric.definition, Client)]:
        raise InvalidArgumentError(
            f"A task cannot run the Python metrics {format_names(local)}. Register them as UDFs."
        )
    load_prices_for_cap(store, find_judges(metrics), monitor.config.scoring())


def _store_monitor(store: Store, asked: Monitor) -> Monitor:
    with store.locked():
        monitor = load_monitors(store).get((asked.app_name, asked.name), asked)
        if monitor is asked:
            store.insert(
                "MONITORS",
                MONITOR_ID=asked.monitor_id,
                APP_NAME=asked.app_name,
                MONITOR_NAME=asked.name,
                CONFIG=asked.config.model_dump_json(),
                CREATED_AT=asked.created_at,
            )
    if differing := [name for name, value in asked.config if getattr(monitor.config, name) != value]:
        raise ConflictError(
            f"App {asked.app_name!r} already has a monitor {asked.name!r}, with another {format_names(differing)}. "
            "Drop it and make it again: its records and scores stay."
        )
    return monitor


@contextmanager
def _explain_task_errors(store: Store, monitor: Monitor) -> Iterator[None]:
    try:
        yield
    except SnowparkSQLException as error:
        raise ForbiddenError(
            f"The task of monitor {monitor.name!r} could not be set: {read_failure(error)} That takes the role that "
            f"made the monitor, with CREATE TASK on {store.home}, EXECUTE TASK on the account, and a warehouse."
        ) from None


def _resume_task(store: Store, monitor: Monitor) -> dict[str, Any]:
    config = monitor.config
    with _explain_task_errors(store, monitor):
        if monitor.task not in task_states(store, monitor.task):
            arguments = [monitor.app_name, monitor.name]
            create_task(store, monitor.task, "RUN_MONITOR", arguments, config.schedule, config.warehouse)
        store.sql(f"ALTER TASK {store.name(monitor.task)} RESUME").collect()
    return _describe_state(store, monitor, "started")


def _describe_state(store: Store, monitor: Monitor, state: str) -> dict[str, Any]:
    return {"monitor_name": monitor.name, "task_name": store.name(monitor.task), "state": state}


def resume_monitor(session: Session, app_name: str, monitor_name: str, home: str) -> dict[str, Any]:
    """Start a suspended monitor again. It catches up on the events that it missed, within its daily cap."""
    store = Store(session, home)
    return _resume_task(store, load_monitor(store, app_name, monitor_name))


def suspend_monitor(session: Session, app_name: str, monitor_name: str, home: str) -> dict[str, Any]:
    """Stop a monitor's schedule. A round that has begun is completed."""
    store = Store(session, home)
    monitor = load_monitor(store, app_name, monitor_name)
    with _explain_task_errors(store, monitor):
        store.sql(f"ALTER TASK {store.name(monitor.task)} SUSPEND").collect()
    return _describe_state(store, monitor, "suspended")


def drop_monitor(session: Session, app_name: str, monitor_name: str, home: str) -> dict[str, Any]:
    """Drop a monitor and its task. Its run stays, with the records and scores, until DELETE_RUN."""
    store = Store(session, home)
    monitor = load_monitor(store, app_name, monitor_name)
    with _explain_task_errors(store, monitor):
        drop_task(store, monitor.task)
    store.table("MONITORS").delete(monitor.row)
    return _describe_state(store, monitor, "dropped")


def list_monitors(session: Session, app_name: str | None, home: str) -> DataFrame:
    """List the monitors, or those of an app, with how each one's last round ended.

    `state` is the task's own: 'started' or 'suspended'; or 'unknown' if your role cannot see the task.
    """
    store = Store(session, home)
    found = [row for row in store.table("MONITORS").collect() if app_name in (None, row["APP_NAME"])]
    states = task_states(store, TASK_PREFIX) if found else {}
    rows = []
    for row in found:
        monitor = Monitor.of(row)
        config = monitor.config
        rows.append(
            [
                *(monitor.app_name, monitor.name, states.get(monitor.task, "unknown"), config.source.agent),
                *(json_text(config.metrics), config.schedule, store.name(monitor.task)),
                *(row["LAST_OUTCOME"], row["LAST_ERROR"], config.sample_rate, config.max_credits_per_day),
                row["LAST_RUN_AT"],
            ]
        )
    return store.literal_rows(rows, _LISTING).sort("APP_NAME", "MONITOR_NAME")
