"""One round of a monitor: what its task does each time."""

from datetime import datetime, timedelta
from typing import Any

from snowflake.snowpark import Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFinishedError, WarehouseError
from evalhouse_core.scoring_options import Ending
from evalhouse_procedures.ingestion.event_sources import describe_silent_source
from evalhouse_procedures.ingestion.events import import_agent_events
from evalhouse_procedures.ingestion.spans.trace_runs import open_trace_run
from evalhouse_procedures.monitors.monitor_rows import Monitor, load_monitor
from evalhouse_procedures.scoring.scoring_jobs import score_run
from evalhouse_procedures.scoring.usage import credits_spent
from evalhouse_procedures.storage.jobs import select_live_jobs
from evalhouse_procedures.storage.purges import find_last_purge
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.store import Store, now

# Events reach Snowflake's table late and carry no arrival time, so each round reads this far back into the last one.
OVERLAP = timedelta(hours=1)


def run_monitor(session: Session, app_name: str, monitor_name: str, home: str) -> dict[str, Any]:
    """Do one round of a monitor now, as its task does: import the new events, and score them within the day's cap.

    A round that fails is noted in LIST_MONITORS, and the next one covers its events too. An agent or version that has
    never had a span is probably misspelt: the state is then 'failed', with an `error`, and the task goes on.
    """
    store = Store(session, home)
    monitor, began = load_monitor(store, app_name, monitor_name), now()
    try:
        outcome = _run_round(store, monitor, began)
    except Exception as error:
        _update_monitor(store, monitor, LAST_RUN_AT=began, LAST_OUTCOME="failed", LAST_ERROR=str(error)[:2000])
        raise
    ending = {"LAST_ERROR": outcome["error"]} if "error" in outcome else {"LAST_ERROR": None, "DONE_UNTIL": began}
    _update_monitor(store, monitor, LAST_RUN_AT=began, LAST_OUTCOME=outcome["state"], **ending)
    return outcome


def _run_round(store: Store, monitor: Monitor, began: datetime) -> dict[str, Any]:
    config, purged = monitor.config, find_last_purge(store, monitor.app_name, monitor.name)
    since = max(_window_start(monitor), purged or datetime.min)  # A purged run's events are not imported again.
    run = open_trace_run(store, monitor.app_name, monitor.name, config.source.agent_version)
    imported = import_agent_events(store, run, config.source.model_copy(update={"since": since}))
    outcome = {"monitor_name": monitor.name, "imported": imported, "state": Ending.FINISHED.value}
    # Raising would get the task suspended, though the agent may only be waiting for its first request.
    if not imported["spans"] and (problem := describe_silent_source(store, config.source)):
        return outcome | {"state": "failed", "error": problem}
    if not select_records(store, [run.run_id]).filter(F.col("STARTED_AT") >= F.lit(since)).count():
        return outcome
    if select_live_jobs(store).filter(run.rows).count():
        raise NotFinishedError(f"Run {run.run_name!r} is being scored already, so this round could pass the daily cap.")
    midnight = datetime.combine(began.date(), datetime.min.time())
    spent, interval = credits_spent(store, [run.run_id], midnight), began - (monitor.done_until or since)
    later = max(0.0, 1 - (began + interval - midnight) / timedelta(days=1))
    scored = score_run(store, run, config.metrics, config.scoring(spent, since, later))
    if errors := [f"{metric['metric']}: {metric['error']}" for metric in scored["metrics"] if metric["error"]]:
        raise WarehouseError(f"Monitor {monitor.name!r} could not score {'; '.join(errors)}")
    return outcome | scored


def _window_start(monitor: Monitor) -> datetime:
    """The start of the round's window. Older records are not scored, or a backlog would use up each day's cap."""
    first = monitor.config.source.since or monitor.created_at - OVERLAP
    return first if monitor.done_until is None else max(first, monitor.done_until - OVERLAP)


def _update_monitor(store: Store, monitor: Monitor, **values: object) -> None:
    store.table("MONITORS").update({name: F.lit(value) for name, value in values.items()}, monitor.row)
