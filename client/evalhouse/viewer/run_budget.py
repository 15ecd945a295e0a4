"""How many runs a page takes the means of. That takes time with their records, so large runs wait for a click."""

from collections.abc import Mapping, Sequence

from evalhouse.connection import to_rows
from evalhouse.reports.findings import Row
from evalhouse.viewer import address, controls
from evalhouse.viewer.cached_reader import Reader

_FEWEST_RUNS = 2
_RECORDS = 200_000


def count_affordable(reader: Reader, runs: Sequence[Row]) -> int:
    """How many of these runs, from the first, are read at once; all of them if the address asks for that."""
    if len(runs) <= _FEWEST_RUNS or address.get("scores") == "all":
        return len(runs)
    first = reader.watch([run["run_id"] for run in runs[:_FEWEST_RUNS]])
    largest = max(1, *(run["records"] for run in first.values()))
    return min(max(_RECORDS // largest, _FEWEST_RUNS), len(runs))


def are_large(states: Mapping[str, Row]) -> bool:
    """Whether the runs that `Reader.watch` described use up a page's budget."""
    return bool(sum(state["records"] for state in states.values()) >= _RECORDS)


def fetch_board(reader: Reader, runs: Sequence[Row]) -> list[Row]:
    """The leaderboard of some runs of one app."""
    names = [run["run_name"] for run in runs]
    return to_rows(reader.frame("LEADERBOARD", app_name=runs[0]["app_name"], run_names=names)) if runs else []


def offer_the_rest(shown: int, total: int) -> None:
    """Draw a link that reads all the runs, if only some were."""
    if shown < total:
        label = f"These runs are large, so the scores are of the last {shown}. Read all {total}"
        controls.draw_link(label, "scores", scores="all", page=address.get("page"))
