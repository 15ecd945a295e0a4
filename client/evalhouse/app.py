"""An app and its runs."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from evalhouse.house import House, connect
from evalhouse.run import Run
from evalhouse.traces import importing
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import check_name
from evalhouse_core.run_config import RunConfig
from evalhouse_core.validation import validate_model


class App:
    """One version of an app. Runs belong to the app's name, so every version sees them all.

    Args:
        app: The object to call and trace, or None for results that were logged already.
        app_name: The same for all versions.
        app_version: Stored with each run that this object adds.
        connector: What `connect` returned. By default, the embedded warehouse in `.evalhouse`.
        main_method: What a run calls for each row.
    """

    def __init__(
        self,
        app: object = None,
        *,
        app_name: str,
        app_version: str = "base",
        connector: House | None = None,
        main_method: Callable[..., Any] | None = None,
    ) -> None:
        if not isinstance(connector, House | None):
            raise InvalidArgumentError(f"connector cannot be {connector!r}: pass what evalhouse.connect returns.")
        self.app = app
        self.app_name = check_name(app_name, "app_name")
        self.app_version = check_name(app_version, "app_version")
        self.main_method = main_method
        self.house = connector or connect()

    def __repr__(self) -> str:
        return f"App({self.app_name!r}, version {self.app_version!r})"

    def add_run(self, run_config: RunConfig) -> Run:
        """Make a run. Adding the same configuration again gives the same run."""
        config = validate_model(RunConfig, run_config).model_dump(mode="json", exclude_none=True)
        return Run(
            self, self.house.call("CREATE_RUN", app_name=self.app_name, app_version=self.app_version, config=config)
        )

    def get_run(self, run_name: str) -> Run:
        """The app's run of that name, whichever version made it."""
        return Run(self, self.house.call("GET_RUN", app_name=self.app_name, run_name=check_name(run_name, "run_name")))

    def list_runs(self) -> list[Run]:
        """The app's runs, oldest first."""
        return [Run(self, metadata) for metadata in self.house.call("GET_RUNS", app_name=self.app_name)]

    import_traces = importing.import_traces
    import_events = importing.import_events
    copy_traces = importing.copy_traces

    def leaderboard(self, *, label: str | None = None, confidence: float | None = None) -> pd.DataFrame:
        """Each run's mean, interval and coverage for each metric, with its latency, tokens and cost."""
        return self.house.leaderboard(self.app_name, label=label, confidence=confidence)
