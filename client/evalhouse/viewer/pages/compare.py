"""A baseline against one or more candidates: the verdict first, then the way to its causes."""

import re
from collections.abc import Callable

import streamlit as st

from evalhouse.comparison import MetricDiff, RunDiff
from evalhouse.comparison.pairing import Pairing
from evalhouse.house import House
from evalhouse.viewer import findings
from evalhouse.viewer.pages import controls
from evalhouse.viewer.pages.controls import choice, choices, errors_shown, show
from evalhouse.viewer.report import write_report

PAGE = 10
_NOTHING = {
    "regressed": "No item regressed on this metric.",
    "improved": "No item improved on this metric.",
    "lost": "The candidate has a score wherever the baseline has one.",
}


def draw(house: House, app_name: str) -> None:
    """The comparison that the address names; by default, of the newest run with the one before."""
    names = [run["run_name"] for run in house.call("GET_RUNS", app_name=app_name)][::-1]
    if len(names) < 2:
        show("parts.notice", "A comparison needs two runs of one app.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        baseline = choice("Baseline", "baseline", _same(names), _run_before(names), width=280)
        others = [name for name in names if name != baseline]
        candidates = choices("Candidates", "candidate", others, others[:1])
        popover = st.popover("Options")
    with popover:
        options = _options(house, app_name, baseline)
    if not candidates:
        show("parts.notice", "Choose a candidate.")

    diffs = {}
    for candidate in candidates:
        with errors_shown():
            diffs[candidate] = diff = RunDiff(Pairing(house, app_name, baseline, candidate, options))
            show("comparison.verdict", diff, findings.ranked(diff))
    with popover:
        metrics = sorted({*_lower_is_better(), *(name for diff in diffs.values() for name in diff.metrics)})
        choices("Lower is better for", "lower", metrics, help="This overrides the metrics' stored directions.")
    if diffs:
        _changes(list(diffs.values()))
        with errors_shown():
            _causes(diffs)


def _same(names: list[str]) -> dict[str, str]:
    return {name: name for name in names}


def _run_before(names: list[str]) -> str:
    """The run made before the oldest candidate, or else the oldest run."""
    candidates = st.query_params.get_all("candidate")
    last = max((place for place, name in enumerate(names) if name in candidates), default=0)
    return names[min(last + 1, len(names) - 1)]


def _options(house: House, app_name: str, baseline: str) -> dict[str, object]:
    columns = list(findings.metadata_columns(house, app_name, baseline))
    match_on = choice("Pair records by", "match_on", {"input": "Their input", "input_id": "Their input id"})
    cluster_by = choice(
        "Resample by",
        "cluster_by",
        {"": "Each input on its own", **_same([*columns, "session_id"])},
        help="Choose a column, such as a conversation's id, whose inputs are not independent of each other.",
    )
    return {"match_on": match_on, "cluster_by": cluster_by or None, "metric_directions": _lower_is_better()}


def _lower_is_better() -> dict[str, bool]:
    return dict.fromkeys(filter(None, st.query_params.get_all("lower")), False)


def _changes(diffs: list[RunDiff]) -> None:
    several = len(diffs) > 1
    by = ("metric", "run") if several else ("metric",)
    show("comparison.changes", findings.changes(diffs), diffs[0].confidence, by)
    if several:
        show("parts.aside", "Each candidate is tested on its own. The more you try, the likelier one wins by chance.")


def _causes(diffs: dict[str, RunDiff]) -> None:
    definitions = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        diff = next(iter(diffs.values()))
        if len(diffs) > 1:
            diff = diffs[choice("Candidate", "of", _same(list(diffs)), label_visibility="collapsed", width=200)]
        ranked = [metric.metric_name for metric in findings.ranked(diff)]
        metric = diff.metrics[choice("Metric", "metric", _same(ranked), label_visibility="collapsed", width=220)]
        words = {"regressed": "Regressions", "improved": "Improvements", "lost": "Lost scores", "slices": "Slices"}
        tab = controls.tabs("tab", words)
        st.html("<span></span>")
        _downloads(diff)
    with definitions:
        show("comparison.definitions", diff, findings.differing_definitions(diff))
    if tab == "slices":
        _slices(diff, metric)
    else:
        with controls.fresh("items", controls.page_offset(PAGE)):
            _items(diff, metric, tab)


def _downloads(diff: RunDiff) -> None:
    """A file is made only when it is asked for, since the CSV holds every row."""
    files: dict[str, tuple[str, str, Callable[[], str | bytes | None]]] = {
        "CSV": ("csv", "text/csv", diff.export),
        "report": ("html", "text/html", lambda: write_report(diff, None, None, PAGE)),
    }
    stem = re.sub(r"[^\w.-]+", "-", f"{diff.run_b}-against-{diff.run_a}")[:200]
    for what, (suffix, mime, make) in files.items():
        place = st.empty()
        if place.button(f"Export {what}"):
            data, name = make() or "", f"{stem}.{suffix}"
            place.download_button(f"Save {what}", data, name, mime, type="primary", on_click="ignore")


def _items(diff: RunDiff, metric: MetricDiff, only: str) -> None:
    rows = findings.items(diff, metric.metric_name, only, PAGE + 1, controls.page_offset(PAGE))
    if not rows:
        show("parts.aside", _NOTHING[only])
    for place, row in enumerate(rows[:PAGE]):
        with st.container(border=True, horizontal=True):
            show("comparison.item", row, diff)
            sides = {diff.run_a: row["record_id_a"], diff.run_b: row["record_id_b"]}
            present = {run: record for run, record in sides.items() if record}
            controls.open_button(place, present, metric=metric.metric_name)
    controls.last_pager(PAGE, len(rows), {"regressed": metric.n_regressed, "improved": metric.n_improved}.get(only))


def _slices(diff: RunDiff, metric: MetricDiff) -> None:
    columns = findings.metadata_columns(diff.pairing.house, diff.pairing.app_name, diff.run_a)
    if not columns:
        show("parts.aside", "The baseline has no metadata to slice by. Map a column to METADATA.<name> to get some.")
        return
    column = choice("Slice by", "slice_by", _same(sorted(columns, key=lambda name: not columns[name])), width=280)
    rows = [row for row in findings.slices(diff, column) if row["metric"] == metric.metric_name]
    show("comparison.changes", rows, diff.confidence, ("slice",))
