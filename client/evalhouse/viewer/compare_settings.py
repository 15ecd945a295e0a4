"""What a comparison's address holds: its runs and its options, with the widgets that set them."""

from dataclasses import dataclass
from typing import Any

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.reports import findings
from evalhouse.reports.findings import Row
from evalhouse.run_diff import PinnedRequest
from evalhouse.viewer import address, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.named_runs import find_named, pin
from evalhouse_core.compare_options import LOST_ALLOWANCE, CompareOptions
from evalhouse_core.errors import NotFoundError
from evalhouse_core.names import DEFAULT_ALIAS

_DEFAULT_LABELS = "human"
_OF_THE_RUNS = ("id", "of", "slice")  # What the address says that holds only for the runs that it names.


@dataclass(frozen=True)
class Settings:
    """How the runs are compared, what the gate may overlook, and the name of the labels that can correct a judge."""

    options: CompareOptions
    gate_options: dict[str, Any]
    must_pass: str | None
    labels: str


def find_pair(runs: dict[str, Row]) -> tuple[Row, list[Row]]:
    """The baseline and the candidates. By default, the newest run against the released one, or the one before it."""
    if len(runs) < 2:
        raise NotFoundError("A comparison needs two runs of one app.")
    first = address.get_all("baseline")[:1]
    asked = find_named(runs, [*first, *address.get_all("candidate")])
    named, candidates = asked[: len(first)], asked[len(first) :]
    newest_first = list(runs.values())
    if not named:
        candidates = candidates or newest_first[:1]
        last = max(map(newest_first.index, candidates))
        released = [run for run in newest_first if DEFAULT_ALIAS in run["aliases"]]
        named = [run for run in (*released, *newest_first[last:], *newest_first[::-1]) if run not in candidates]
    baseline = (named or candidates)[0]
    candidates = list({run["run_id"]: run for run in candidates if run is not baseline}.values())
    address.fill_in(baseline=baseline["run_name"], candidate=[run["run_name"] for run in candidates])
    pin([baseline, *candidates])
    return baseline, candidates


def draw_run_choices(runs: dict[str, Row], baseline: Row) -> None:
    """Draw the boxes that choose the baseline and the candidates."""
    controls.choose_one("Baseline", "baseline", list(runs), clears=_OF_THE_RUNS, width=250)
    controls.choose_many("Candidates", "candidate", list(runs), clears=_OF_THE_RUNS, but=baseline["run_name"])


def make_request(reader: Reader, baseline: Row, candidate: Row, options: CompareOptions) -> CompareRequest:
    """The request for two runs, which no later run of the same name can stand in for."""
    names = baseline["app_name"], baseline["run_name"], candidate["run_name"]
    return PinnedRequest(reader.house, *names, options, baseline["run_id"], candidate["run_id"])


def choose_settings(reader: Reader, baseline: Row, candidate: Row) -> Settings:
    """Draw the options. Each label has the name by which the warehouse's messages know it."""
    corrected = controls.choose_many("Judges to correct with labels (corrected_by)", "corrected", reader.metrics)
    labels = controls.enter_text("The labels' name", "labels", _DEFAULT_LABELS)
    directed = list(dict.fromkeys([*reader.metrics, labels]))
    directions = {
        name: way == "higher"
        for way in ("higher", "lower")
        for name in controls.choose_many(f"{way.title()} is better for (metric_directions)", way, directed)
    }
    columns = findings.fetch_metadata_columns(make_request(reader, baseline, candidate, CompareOptions()))
    clusters = {
        "": "Each case or conversation",
        **{name: name for name in [*columns, "session_id", *address.get_all("cluster_by")]},
    }
    pairings = {"input": "Their input", "input_id": "Their input id"}
    chosen = {
        "match_on": controls.choose_one("Pair records by (match_on)", "match_on", pairings),
        "cluster_by": controls.choose_one("Resample by (cluster_by)", "cluster_by", clusters) or None,
        "confidence": controls.enter_number("Level of the intervals", "confidence", 0.95, 0.5, 0.999, format="%g"),
        "metric_directions": directions,
        "corrected_by": dict.fromkeys(corrected, labels) or None,
    }
    marks = {"": "None", **{name: name for name in [*columns, *address.get_all("must_pass")]}}
    must_pass = controls.choose_one("Column that marks the must-pass cases (must_pass)", "must_pass", marks)
    allowance = "Share of the cases that may be lost (max_lost)"
    gate_options = {
        "max_lost": controls.enter_number(allowance, "max_lost", LOST_ALLOWANCE, 0.0, 0.99, format="%g"),
        "new_cases": "ignore" if controls.toggle("Ignore new cases (new_cases)", "ignore_new") else "count",
        "trust_unknown": controls.toggle("Trust metrics whose code is unread (trust_unknown)", "trust_unknown"),
    }
    return Settings(CompareOptions.model_validate(chosen), gate_options, must_pass or None, labels)
