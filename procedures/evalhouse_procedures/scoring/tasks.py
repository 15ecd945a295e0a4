"""Snowflake tasks that call one of our procedures. A task runs with the role that made it."""

from collections.abc import Sequence

from evalhouse_procedures.store import Store
from evalhouse_udfs.errors import InvalidArgumentError
from evalhouse_udfs.names import checked_identifier

_LONGEST_TIMEOUT_MS = 7 * 24 * 3600 * 1000  # A task is stopped after one hour unless it says otherwise.
_SECONDS = {"S": 1, "M": 60, "H": 3600}


def check_interval(schedule: str) -> None:
    """Refuse a schedule such as '5 SECONDS', which is outside the range that a task takes."""
    count, unit, *_ = schedule.upper().split()
    if count.isdigit() and not 10 <= int(count) * _SECONDS[unit[0]] <= 8 * 24 * 3600:
        raise InvalidArgumentError(
            f"schedule cannot be {schedule!r}: a task's interval is from 10 seconds to 8 days. For more, use cron."
        )


def sql_text(text: str) -> str:
    """A string literal, for the statements that take no bound values."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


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
        settings.insert(0, f"SCHEDULE = {sql_text(schedule)}")
    if warehouse := warehouse or store.session.get_current_warehouse():
        settings.insert(0, f"WAREHOUSE = {checked_identifier(warehouse, 'warehouse')}")
    call = f"CALL {store.name(procedure)}({', '.join(map(sql_text, [*arguments, store.home]))})"
    store.sql(f"CREATE TASK {store.name(name)} {' '.join(settings)} AS {call}").collect()


def drop_task(store: Store, name: str) -> None:
    """Drop a task, if it is there. A run that has begun is completed."""
    store.sql(f"DROP TASK IF EXISTS {store.name(name)}").collect()


def task_states(store: Store, prefix: str) -> dict[str, str]:
    """The state of each task of our schema that this role can see, and whose name starts with the prefix."""
    rows = store.sql(f"SHOW TASKS LIKE {sql_text(prefix + '%')} IN SCHEMA {store.home}").collect()
    return {row["name"]: row["state"] for row in rows if row["name"].startswith(prefix)}
