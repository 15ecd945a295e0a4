"""A reference to a stored run, for the layers below the public `Run`."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from evalhouse.connection import Connection
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import pin_runs
from evalhouse_core.run_config import RunConfig


class RunRef:
    """A stored run and the connection to it. `metadata` is what GET_RUN returns.

    Procedures get `pinned_app` as the app's name, so that they never take a later run of the same name for this one.
    """

    def __init__(self, house: Connection, metadata: Mapping[str, Any]) -> None:
        self.house = house
        self._load(metadata)

    def _load(self, metadata: Mapping[str, Any]) -> None:
        self.run_id: str = metadata["run_id"]
        self.app_name: str = metadata["app_name"]
        self.app_version: str = metadata["app_version"]
        self.config = RunConfig(**{name: metadata[name] for name in RunConfig.model_fields if name in metadata})
        self.run_name = self.config.run_name
        self.pinned_app = pin_runs(self.app_name, self.run_id)

    def call(self, procedure: str, **arguments: object) -> Any:
        """`Connection.call` for a procedure that takes this run."""
        return self.house.call(procedure, app_name=self.pinned_app, run_name=self.run_name, **arguments)

    def frame(self, procedure: str, **arguments: Any) -> pd.DataFrame:
        """`Connection.frame` for a procedure that takes this run."""
        return self.house.frame(procedure, app_name=self.pinned_app, run_name=self.run_name, **arguments)

    def batches(self, procedure: str, **arguments: Any) -> Iterator[pd.DataFrame]:
        """`Connection.batches` for a procedure that takes this run."""
        return self.house.batches(procedure, app_name=self.pinned_app, run_name=self.run_name, **arguments)


def check_run_belongs(run: RunRef, app_name: str, house: Connection) -> None:
    """Refuse a run of another app or installation, where its name could stand for a different run."""
    if (run.app_name, run.house.address) != (app_name, house.address):
        raise InvalidArgumentError(f"{run!r} is not a run of the app {app_name!r} in {house.address}.")
