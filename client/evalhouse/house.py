"""`connect`, and the installation that it opens."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from snowflake.snowpark import Session

from evalhouse.connection import Connection
from evalhouse.connector_errors import translate_errors
from evalhouse.doctor import diagnose
from evalhouse.tracing.delivery import LiveDelivery
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import DEFAULT_FOLDER, DEFAULT_HOME

if TYPE_CHECKING:
    from evalhouse.dataset import Dataset
    from evalhouse.scoring.metric import Metric


def connect(
    target: str | os.PathLike[str] | Session | None = None,
    *,
    connection_name: str | None = None,
    home: str = DEFAULT_HOME,
    always_upload: bool = False,
) -> "House":
    """Open Evalhouse in a folder (the embedded warehouse), over a Snowpark Session, or by a connection's name.

    With no argument the folder is `.evalhouse`. `home` is the schema that Evalhouse was deployed to.
    `always_upload` keeps a small frame's text out of Snowflake's query history, for more round trips.
    """
    if connection_name is not None:
        if target is not None:
            raise InvalidArgumentError(f"Give either {target!r} or connection_name={connection_name!r}, not both.")

        def log_in() -> Session:
            session: Session = Session.builder.config("connection_name", connection_name).create()
            return session

        with translate_errors(home):
            return House(log_in(), home, owns_session=True, log_in=log_in, always_upload=always_upload)
    if isinstance(target, Session):
        return House(target, home, always_upload=always_upload)
    if not isinstance(target, str | os.PathLike | None):
        raise InvalidArgumentError(
            f"Cannot connect to {target!r}: give a folder, a Snowpark Session or connection_name."
        )
    if home.upper() != DEFAULT_HOME:
        raise InvalidArgumentError(
            f"The embedded warehouse's home is {DEFAULT_HOME}, not {home!r}. Use another folder."
        )

    from evalhouse_deploy.embedded import open_warehouse  # DuckDB loads only where it is used.

    folder = Path(DEFAULT_FOLDER if target is None else target).expanduser().resolve()
    return House(open_warehouse(folder), home, owns_session=True, folder=folder, always_upload=always_upload)


class House(Connection):
    """An open installation. Use it as a context manager, or `close` it."""

    def __init__(self, session: Session, home: str, **options: Any) -> None:
        super().__init__(session, home, **options)
        self.live_delivery = LiveDelivery(self)
        self.pending.append(self.live_delivery.send_if_due)

    def close(self) -> None:
        """Send the live records that wait, and close the session unless the caller supplied it."""
        try:
            self.live_delivery.finish(is_closing=self._owns_session)
        finally:
            super().close()

    def query(self, statement: str) -> pd.DataFrame:
        """Run one SQL statement and fetch its result."""
        result = super().query(statement)
        self.live_delivery.note_statement(statement)
        return result

    def dataset(self, name: str) -> "Dataset":
        """The dataset of that name. Its first `put` makes it."""
        from evalhouse.dataset import Dataset  # The readers of files load only where they are used.

        return Dataset(self, name)

    def list_datasets(self) -> pd.DataFrame:
        """The datasets, each with its newest version and its number of cases."""
        return self.frame("LIST_DATASETS")

    def register_metric(
        self, metric: "str | Metric", definition: Mapping[str, Any] | None = None, *, replace: bool = False
    ) -> dict[str, Any]:
        """Store a `Metric`, or a name and a definition as SQL callers write it, for every run to use.

        `replace` lets an imported score's new direction and range override an earlier declaration in existing runs.
        """
        from evalhouse.scoring.metric import Metric  # The metrics load only where they are used.

        spec = metric.spec() if isinstance(metric, Metric) else {**(definition or {}), "name": metric}
        return dict(self.call("REGISTER_METRIC", name=spec["name"], definition=spec, replace=replace))

    def list_metrics(self) -> pd.DataFrame:
        """The built-in and registered metrics."""
        return self.frame("LIST_METRICS")

    def leaderboard(
        self, app_name: str | None = None, *, label: str | None = None, confidence: float | None = None
    ) -> pd.DataFrame:
        """Each metric's mean, interval and coverage for the runs of an app or a label, with their latency and cost."""
        return self.frame("LEADERBOARD", app_name=app_name, label=label, confidence=confidence)

    def doctor(self, judge: str | None = None, agent: str | None = None, agent_type: str | None = None) -> pd.DataFrame:
        """Check the installation: one row a check, with the fix for each that did not pass."""
        return diagnose(self, judge, agent, agent_type)
