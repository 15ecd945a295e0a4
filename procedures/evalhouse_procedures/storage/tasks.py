"""Snowflake tasks that call one of our procedures. A task runs with the role that made it."""

import re
from collections.abc import Sequence

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import check_identifier, quote_literal
from evalhouse_procedures.storage.store import Store

_LONGEST_TIMEOUT_MS = 7 * 24 * 3600 * 1000  # A task is stopped after one hour unless it says otherwise.
_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600}
_SCHEDULE = re.compile(r"(\d{1,9}) (SECOND|MINUTE|HOUR)S?|USING CRON( \S+){6}")


def check_schedule(schedule: str) -> None:
    """Refuse a schedule that a task would not take."""
    found = _SCHEDULE.fullmatch(schedule.upper())
    if not found or (found[1] and not 10 <= int(found[1]) * _SECONDS[found[2]] <= 8 * 24 * 3600):
        raise InvalidArgumentError(
            f"schedule cannot be {schedule!r}: give SECONDS, MINUTES or HOURS, from 10 seconds to 8 days, "
            "or five cron fields and a time zone, such as 'USING CRON 0 * * * * UTC'."
        )


def create_task(
    store: Store,
    name: str,
    procedure: str,
    arguments: Sequence[str],
    schedule: str | None = None,
    warehouse: str | None = None,
) -> None:
    """Make a suspended task that calls `procedure` with the arguments and our home. It is DDL: not under the lock.

    It runs on `warehouse`, or else on the session's; with neither, it is serverless.
    """
    settings = [f"USER_TASK_TIMEOUT_MS = {_LONGEST_TIMEOUT_MS}"]
    if schedule:
        settings.insert(0, f"SCHEDULE = {quote_literal(schedule)}")
    if warehouse := warehouse or store.session.get_current_warehouse():
        settings.insert(0, f"WAREHOUSE = {check_identifier(warehouse, 'warehouse')}")
    call = f"CALL {store.name(procedure)}({', '.join(map(quote_literal, [*arguments, store.home]))})"
    store.sql(f"CREATE TASK {store.name(name)} {' '.join(settings)} AS {call}").collect()


def drop_task(store: Store, name: str) -> None:
    """Drop a task, if it is there. A run that has begun is completed."""
    store.sql(f"DROP TASK IF EXISTS {store.name(name)}").collect()


def task_states(store: Store, prefix: str) -> dict[str, str]:
    """The state of each task of our schema that this role can see, and whose name starts with the prefix."""
    rows = store.sql(f"SHOW TASKS LIKE {quote_literal(prefix + '%')} IN SCHEMA {store.home}").collect()
    return {row["name"]: row["state"] for row in rows if row["name"].startswith(prefix)}
