"""One run: its scores' distributions, and its records a page at a time."""

from typing import Any

import streamlit as st

from evalhouse.connection import Connection, to_rows
from evalhouse.reports.findings import fetch_overview
from evalhouse.viewer import controls
from evalhouse.viewer.controls import Pager, add_row, show
from evalhouse.viewer.run_list_page import draw_compare_button, draw_trends
from evalhouse_core.record_fields import OVERVIEW_COLUMNS

PAGE = 25


def draw(house: Connection, app_name: str) -> None:
    """Draw the run that the URL names."""
    run_name = st.query_params["run"]
    names: dict[str, Any] = {"app_name": app_name, "run_name": run_name}
    run, board = fetch_overview(house, app_name, run_name)
    show("runs.overview", run, board, to_rows(house.frame("GET_SCORE_DISTRIBUTION", **names)))
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        tab = controls.choose_tab("tab", {"records": "Records", "time": "Over time", "logs": "Logs"})
        draw_compare_button(app_name, run_name)
    if tab == "time":
        draw_trends(house, app_name, run_name)
    elif tab == "logs":
        show("runs.logs", to_rows(house.frame("GET_RUN_LOGS", **names)))
    elif run["records"]:
        _draw_records(house, names, run)


def _draw_records(house: Connection, names: dict[str, Any], run: dict[str, Any]) -> None:
    pager = Pager(PAGE)
    bar, place = add_row(), controls.reset_container("records", pager.offset)
    with bar:
        search = controls.enter_text(
            "Search",
            "search",
            placeholder="Search inputs and outputs",
        )
        failed_only = controls.toggle("Failures only", "failed")
        selection = {"sort": st.query_params.get("sort") or None, "search": search or None, "failed_only": failed_only}
        page = {"row_offset": pager.offset, "row_limit": PAGE + 1}
        records = house.frame("GET_RECORDS", lower_case=False, **names, **selection, **page)
        rows, metrics = to_rows(records), [name for name in records.columns if name not in OVERVIEW_COLUMNS]
        sort = controls.choose_one("Sort", "sort", _list_orders(metrics), width=280)
        known_total = None if search or failed_only else run["records"]
        pager.draw(len(rows), known_total)
    with place:
        if rows:
            errors = _fetch_errors(house, names, rows[:PAGE]) if run["errors"] else {}
            _draw_lines(run["run_name"], rows[:PAGE], metrics, errors, sort.rpartition("_")[0])
        else:
            show("parts.aside", "No record matches.")
        if len(rows) > PAGE:
            pager.draw_below(len(rows), known_total)


def _fetch_errors(house: Connection, names: dict[str, Any], rows: list[dict[str, Any]]) -> dict[str, str | None]:
    ids = [row["RECORD_ID"] for row in rows]
    details = house.frame("GET_RECORD_DETAILS", lower_case=False, record_ids=ids, **names)
    return {row["RECORD_ID"]: row["ERROR"] for row in to_rows(details)}


def _draw_lines(
    run_name: str, rows: list[dict[str, Any]], metrics: list[str], errors: dict[str, str | None], sorted_by: str
) -> None:
    with st.container(gap=None):
        with st.container(key="line-heads"):
            show("runs.record_heads", metrics)
        for place, row in enumerate(rows):
            with add_row(key=f"line-{place}"):
                show("runs.record_line", row, metrics, errors.get(row["RECORD_ID"]))
                controls.draw_open_button(place, {run_name: row["RECORD_ID"]}, metric=sorted_by)


def _list_orders(metrics: list[str]) -> dict[str, str]:
    return {"": "In the source's order"} | {
        f"{column}_{direction}": f"{column}, {end} first"
        for column in (*metrics, "latency")
        for direction, end in (("asc", "lowest"), ("desc", "highest"))
    }
