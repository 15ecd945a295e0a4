"""The runs that an address names. A link never shows another run in place of one that is gone."""

from collections.abc import Sequence

from evalhouse.reports.findings import Row
from evalhouse.viewer import address
from evalhouse.viewer.cached_reader import Reader
from evalhouse_core.errors import NotFoundError


def list_runs(reader: Reader, app_name: str) -> dict[str, Row]:
    """An app's runs by name, newest first."""
    runs = {run["run_name"]: run for run in reversed(reader.call("GET_RUNS", app_name=app_name))}
    if not runs:
        raise NotFoundError(f"There is no run of an app named {app_name!r}.")
    return runs


def find_named(runs: dict[str, Row], names: Sequence[str]) -> list[Row]:
    """The runs with these names or aliases. A name or an id in the address that no run has is refused."""
    known = {name: run for run in runs.values() for name in (*run["aliases"], run["run_name"])}
    for name in names:
        if name not in known:
            raise NotFoundError(f"This link names the run {name!r}, which was deleted or never existed.")
    if set(address.get_all("id")) - set(map(_shorten_id, runs.values())):
        raise NotFoundError("A run that this link names was deleted. Any run that has its name now is a later one.")
    return [known[name] for name in names]


def pin(runs: Sequence[Row]) -> None:
    """Put the runs' ids in the address."""
    address.fill_in(id=[_shorten_id(run) for run in runs])


def _shorten_id(run: Row) -> str:
    return str(run["run_id"][-8:])
