"""One run: its scores' distributions, and its records a page at a time."""

from typing import Any

import streamlit as st

from evalhouse.connection import to_rows
from evalhouse.reports.findings import Row, fetch_overview
from evalhouse.viewer import address, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import NO_LABEL, Pager, add_row, show
from evalhouse.viewer.job_progress import draw_progress
from evalhouse.viewer.named_runs import find_named, list_runs, pin
from evalhouse.viewer.run_list_page import draw_compare_button, draw_trends

PAGE = 25
_STATUSES = {"scored": "scored", "failed": "failed", "not_applicable": "not applicable", "missing": "not computed"}
_FAILURES = {
    "none": "All",
    "any": "Failures only",
    "app": "App failed",
    "tool": "Tool failed",
    "metric": "Metric failed",
}
_UNFILTERED = dict.fromkeys(("tab", "search", "failed", "metric", "status", "sort"))


def draw(reader: Reader, app_name: str) -> None:
    """Draw the run that the address names."""
    (run,) = find_named(list_runs(reader, app_name), [address.get("run")])
    address.fill_in(run=run["run_name"])
    pin([run])
    (state,) = reader.watch([run["run_id"]]).values()
    names: dict[str, Any] = {"app_name": app_name, "run_name": run["run_name"]}
    with controls.reset_container("overview", reader.revision):
        if reader.is_busy(run["run_id"]):
            draw_progress(reader.host, [run])
        else:
            _draw_scores(reader, names, run["aliases"])
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        tab = controls.choose_tab("tab", {"records": "Records", "time": "Over time", "logs": "Logs"})
        draw_compare_button(run["run_name"])
    if tab == "time":
        draw_trends(reader, **names)
    elif tab == "logs":
        show("runs.logs", to_rows(reader.frame("GET_RUN_LOGS", **names)))
    elif state["records"]:
        _draw_records(reader, names)


def _draw_scores(reader: Reader, names: dict[str, Any], aliases: list[str]) -> None:
    run, board = fetch_overview(reader.house, **names)
    bins = to_rows(reader.frame("GET_SCORE_DISTRIBUTION", **names))
    show("runs.summary", run | {"aliases": aliases}, board)  # They move with no change to the run.
    if run["errors"]:
        controls.draw_link(
            f"Show the {run['errors']:,} on which the app failed", "app", **_UNFILTERED | {"failed": "app"}
        )
    chosen = [row for row in board if row["metric"] == address.get("metric")]  # Alone, so that its records are in view.
    with st.container(horizontal=True):
        for place, row in enumerate(chosen or [row for row in board if row["metric"]]):
            with st.container(border=True, width=232, gap=None):
                show("runs.scores", row, [it for it in bins if it["metric"] == row["metric"]])
                _draw_result_links(place, row, run["metrics"].get(row["metric"], {}))


def _draw_result_links(place: int, row: Row, counts: dict[str, int]) -> None:
    worst_first = f"{row['metric']}_{'desc' if row['higher_is_better'] is False else 'asc'}"
    with add_row(gap="small"):
        for status, words in _STATUSES.items():
            if counts.get(status):
                label = "Worst first" if status == "scored" else f"{counts[status]:,} {words}"
                to = {"metric": row["metric"], "status": status, "sort": worst_first if status == "scored" else None}
                controls.draw_link(label, f"{status}-{place}", **_UNFILTERED | to)


def _draw_records(reader: Reader, names: dict[str, Any]) -> None:
    pager, selection = Pager(PAGE), _choose_records(reader.metrics)
    with controls.reset_container("records", (reader.revision, selection, pager.offset)):
        found = reader.call("FIND_RECORDS", selection=selection | {"limit": PAGE, "offset": pager.offset}, **names)
        rest = max(found["total"] - pager.offset, 0)
        with add_row():
            if metric := selection["metric"]:
                show("parts.aside", f"Records where {metric} is {_STATUSES[selection['status']]}.")
                controls.draw_link("Show all", "all", metric=None, status=None)
            else:
                controls.add_space()
            pager.draw(rest, found["total"])
        with st.container(gap=None):
            for place, row in enumerate(found["records"]):
                with add_row(key=f"line-{place}"):
                    show("runs.record_line", row, found["metrics"])
                    controls.draw_open_button(place, {names["run_name"]: row["record_id"]})
        pager.draw_below(rest, found["total"], "No record matches.")


def _choose_records(metrics: list[str]) -> dict[str, Any]:
    """Draw the search, the filter and the order, and return them as a selection of FIND_RECORDS."""
    orders = {"": "In the source's order"} | {
        f"{column}_{direction}": f"{column}, {end} first"
        for column in (*metrics, "latency")
        for direction, end in (("asc", "lowest"), ("desc", "highest"))
    }
    with add_row():
        search = controls.enter_text("Search", "search", placeholder="Search inputs, outputs and errors", **NO_LABEL)
        sort = controls.choose_one("Sort", "sort", orders, width=260, **NO_LABEL)
        failed = controls.choose_tab("failed", _FAILURES)
    return {
        "search": search,
        "failed": None if failed == "none" else failed,
        "metric": controls.read_choice("metric", ["", *metrics]) or None,
        "status": controls.read_choice("status", list(_STATUSES)),
        "sort": sort or None,
    }
