"""A baseline against one or more candidates: the verdicts, then the items and slices behind them."""

import re
from collections.abc import Callable

import streamlit as st

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse.connection import Connection
from evalhouse.reports import findings
from evalhouse.reports.html_report import write_report
from evalhouse.viewer import controls
from evalhouse.viewer.controls import Pager, add_row, choose_many, choose_one, show, show_errors
from evalhouse_core.compare_options import CompareOptions

PAGE = 10
_NOTHING = {
    "regressed": "No case regressed on this metric.",
    "improved": "No case improved on this metric.",
    "lost": "The candidate has a score wherever the baseline has one.",
}


def draw(house: Connection, app_name: str) -> None:
    """Draw the comparison that the URL names; by default, the newest run against the one before it."""
    names = [run["run_name"] for run in house.call("GET_RUNS", app_name=app_name)][::-1]
    if len(names) < 2:
        show("parts.notice", "A comparison needs two runs of one app.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        baseline = choose_one(
            "Baseline", "baseline", names, _find_default_baseline(names), width=280, label_visibility="visible"
        )
        others = [name for name in names if name != baseline]
        candidates = choose_many("Candidates", "candidate", others, others[:1])
        popover = st.popover("Options")
    with popover:
        options = _choose_options(house, app_name, baseline)
    if not candidates:
        show("parts.notice", "Choose a candidate.")

    diffs = {}
    for candidate in candidates:
        with show_errors():
            diffs[candidate] = diff = Comparison(CompareRequest(house, app_name, baseline, candidate, options))
            show("comparison.verdict", diff, findings.rank_metrics(diff))
    with popover:
        metrics = sorted({*_get_directions(), *(name for diff in diffs.values() for name in diff.metrics)})
        choose_many("Lower is better for", "lower", metrics, help="This overrides the metrics' stored directions.")
    if diffs:
        _draw_changes(list(diffs.values()))
        with show_errors():
            _draw_causes(diffs)


def _find_default_baseline(names: list[str]) -> str:
    """The run made before the oldest candidate, or else the oldest run."""
    candidates = st.query_params.get_all("candidate")
    last = max((place for place, name in enumerate(names) if name in candidates), default=0)
    return names[min(last + 1, len(names) - 1)]


def _choose_options(house: Connection, app_name: str, baseline: str) -> CompareOptions:
    columns = list(findings.fetch_metadata_columns(house, app_name, baseline))
    match_on = choose_one(
        "Pair records by",
        "match_on",
        {"input": "Their input", "input_id": "Their input id"},
        label_visibility="visible",
    )
    cluster_by = choose_one(
        "Resample by",
        "cluster_by",
        {"": "Each case or conversation", **{name: name for name in [*columns, "session_id"]}},
        label_visibility="visible",
        help="Choose a column, such as a conversation's id, whose inputs are not independent of each other.",
    )
    chosen = {"match_on": match_on, "cluster_by": cluster_by or None, "metric_directions": _get_directions()}
    return CompareOptions.model_validate(chosen)


def _get_directions() -> dict[str, bool]:
    return dict.fromkeys(filter(None, st.query_params.get_all("lower")), False)


def _draw_changes(diffs: list[Comparison]) -> None:
    several = len(diffs) > 1
    by = ("metric", "run") if several else ("metric",)
    show("comparison.changes", findings.merge_summaries(diffs), diffs[0].confidence, by)
    if several:
        show("parts.aside", "Each candidate is tested on its own. The more you try, the likelier one wins by chance.")


def _draw_causes(diffs: dict[str, Comparison]) -> None:
    definitions = st.container()
    with add_row():
        diff = next(iter(diffs.values()))
        if len(diffs) > 1:
            diff = diffs[choose_one("Candidate", "of", list(diffs), width=200)]
        ranked = [metric.metric_name for metric in findings.rank_metrics(diff)]
        metric = diff.metrics[choose_one("Metric", "metric", ranked, width=220)]
        words = {"regressed": "Regressions", "improved": "Improvements", "lost": "Lost scores", "slices": "Slices"}
        tab = controls.choose_tab("tab", words)
        st.html("<span></span>")
        _draw_downloads(diff)
    with definitions:
        show("comparison.definitions", diff, findings.fetch_differing_definitions(diff))
    if tab == "slices":
        _draw_slices(diff, metric)
    else:
        with controls.reset_container("items", Pager(PAGE).offset):
            _draw_items(diff, metric, tab)


def _draw_downloads(diff: Comparison) -> None:
    """Draw the export buttons. A file is made only on request, since the CSV holds every row."""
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


def _draw_items(diff: Comparison, metric: MetricDiff, only: str) -> None:
    rows = findings.fetch_items(diff, metric.metric_name, only, PAGE + 1, Pager(PAGE).offset)
    if not rows:
        show("parts.aside", _NOTHING[only])
    for place, row in enumerate(rows[:PAGE]):
        with st.container(border=True, horizontal=True):
            show("comparison.item", row, diff)
            sides = {diff.run_a: row["record_id_a"], diff.run_b: row["record_id_b"]}
            present = {run: record for run, record in sides.items() if record}
            controls.draw_open_button(place, present, metric=metric.metric_name)
    Pager(PAGE).draw_below(
        len(rows), {"regressed": metric.n_regressed_cases, "improved": metric.n_improved_cases}.get(only)
    )


def _draw_slices(diff: Comparison, metric: MetricDiff) -> None:
    columns = findings.fetch_metadata_columns(diff.request.house, diff.request.app_name, diff.run_a)
    if not columns:
        show("parts.aside", "The baseline has no metadata to slice by. Map a column to METADATA.<name> to get some.")
        return
    column = choose_one(
        "Slice by",
        "slice_by",
        sorted(columns, key=lambda name: not columns[name]),
        width=280,
        label_visibility="visible",
    )
    rows = [row for row in findings.fetch_slices(diff, column) if row["metric"] == metric.metric_name]
    show("comparison.changes", rows, diff.confidence, ("slice",))
