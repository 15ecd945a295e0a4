"""A run's metrics over time."""

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_procedures.storage.runs import load_run, match_names
from evalhouse_procedures.storage.store import Store

_COUNTS = ("RECORDS", "ERRORS", "SCORED", "NOT_APPLICABLE", "FAILED")


def get_metrics_over_time(session: Session, app_name: str, run_name: str, grain: str | None, home: str) -> DataFrame:
    """Return a monitor's or any traced run's metrics by the 'day' (the default) or 'hour' in which records started.

    These are its rows of the view METRICS_OVER_TIME. Times are UTC.
    """
    period = (grain or "day").lower()
    if period not in ("day", "hour"):
        raise InvalidArgumentError(f"grain cannot be {grain!r}: give 'day' or 'hour'.")
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    rows = store.table("METRICS_OVER_TIME").filter(match_names(app_name, [run.run_name]) & (F.col("GRAIN") == period))
    columns = ["METRIC", "PERIOD_START", "MEAN_SCORE", "STANDARD_ERROR", "HIGHER_IS_BETTER", *_COUNTS]
    return rows.select(columns).sort("METRIC", "PERIOD_START")
