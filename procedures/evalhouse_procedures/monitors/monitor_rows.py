"""A monitor's settings, and its row in MONITORS."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field
from snowflake.snowpark import Column, Row
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFoundError, format_names, suggest_name
from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_core.validation import StrictModel
from evalhouse_procedures.ingestion.event_sources import EventSource
from evalhouse_procedures.storage.store import Store

TASK_PREFIX = "MONITOR_"


class MonitorConfig(StrictModel):
    """What CREATE_MONITOR was asked for."""

    source: EventSource
    metrics: Any
    schedule: str = "60 MINUTES"
    sample_rate: float = Field(default=1.0, gt=0, le=1)
    max_credits_per_day: float = Field(default=1.0, ge=0)
    warehouse: str | None = None

    def scoring(self, spent_today: float = 0.0, since: datetime | None = None, later: float = 0.0) -> ScoringOptions:
        """The scoring options for one round. It is no error if the round's records lack what a metric reads.

        `later` is the share of the day that later rounds cover. They are left that share of half the day's cap.
        """
        left = max(0.0, self.max_credits_per_day * (1 - later / 2) - spent_today)
        options = {"sample": self.sample_rate, "max_credits": left, "since": since, "require_attributes": False}
        return ScoringOptions.model_validate(options | {"sample_by": "record"})


@dataclass(frozen=True)
class Monitor:
    """A row of MONITORS."""

    monitor_id: str
    app_name: str
    name: str
    config: MonitorConfig
    created_at: datetime
    done_until: datetime | None = None

    @classmethod
    def of(cls, row: Row) -> "Monitor":
        config = MonitorConfig(**json.loads(row["CONFIG"]))
        return cls(
            row["MONITOR_ID"], row["APP_NAME"], row["MONITOR_NAME"], config, row["CREATED_AT"], row["DONE_UNTIL"]
        )

    @property
    def task(self) -> str:
        return TASK_PREFIX + self.monitor_id.upper()

    @property
    def row(self) -> Column:
        """Selects this monitor's row."""
        return F.col("MONITOR_ID") == self.monitor_id


def load_monitors(store: Store) -> dict[tuple[str, str], Monitor]:
    """Every monitor, by app and name."""
    return {(monitor.app_name, monitor.name): monitor for monitor in map(Monitor.of, store.table("MONITORS").collect())}


def load_monitor(store: Store, app_name: str, monitor_name: str) -> Monitor:
    """The named monitor, or a refusal that says what exists."""
    monitors = load_monitors(store)
    if (app_name, monitor_name) not in monitors:
        hint = suggest_name(str(monitor_name), [name for app, name in monitors if app == app_name])
        raise NotFoundError(
            f"App {app_name!r} has no monitor {monitor_name!r} in {store.home}.{hint} "
            f"The monitors, by app and name, are {format_names(sorted(monitors))}."
        )
    return monitors[app_name, monitor_name]
