"""One run: its scores' distributions, and its records a page at a time."""

from typing import Any

import streamlit as st

from evalhouse.comparison.results import rows_of
from evalhouse.house import House
from evalhouse.viewer.display import overview
from evalhouse.viewer.pages.controls import (
    choice,
    fresh,
    last_pager,
    open_button,
    page_offset,
    pager,
    show,
    switch,
    tabs,
    typed,
)
from evalhouse.viewer.pages.runs import compare_button, over_time
from evalhouse_core.record_fields import OVERVIEW_COLUMNS

PAGE = 25


def draw(house: House, app_name: str) -> None:
    """The run that the address names."""
    run_name = st.query_params["run"]
    names: dict[str, Any] = {"app_name": app_name, "run_name": run_name}
    run, board = overview(house, app_name, run_name)
    show("runs.overview", run, board, rows_of(house.frame("GET_SCORE_DISTRIBUTION", **names)))
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        tab = tabs("tab", {"records": "Records", "time": "Over time", "logs": "Logs"})
        compare_button(app_name, run_name)
    if tab == "time":
        over_time(house, app_name, run_name)
    elif tab == "logs":
        show("runs.logs", rows_of(house.frame("GET_RUN_LOGS", **names)))
    elif run["records"]:
        _records(house, names, run)


def _records(house: House, names: dict[str, Any], run: dict[str, Any]) -> None:
    bar, place = st.container(horizontal=True, vertical_alignment="center"), fresh("records", page_offset(PAGE))
    with bar:
        search = typed("Search", "search", placeholder="Search inputs and outputs", label_visibility="collapsed")
        failed_only = switch("Failures only", "failed")
        selection = {"sort": st.query_params.get("sort") or None, "search": search or None, "failed_only": failed_only}
        page = {"row_offset": page_offset(PAGE), "row_limit": PAGE + 1}
        records = house.frame("GET_RECORDS", lower_case=False, **names, **selection, **page)
        rows, metrics = rows_of(records), [name for name in records.columns if name not in OVERVIEW_COLUMNS]
        sort = choice("Sort", "sort", _orders(metrics), label_visibility="collapsed", width=280)
        known_total = None if search or failed_only else run["records"]
        pager(PAGE, len(rows), known_total)
    with place:
        if rows:
            errors = _errors(house, names, rows[:PAGE]) if run["errors"] else {}
            _lines(run["run_name"], rows[:PAGE], metrics, errors, sort.rpartition("_")[0])
        else:
            show("parts.aside", "No record matches.")
        if len(rows) > PAGE:
            last_pager(PAGE, len(rows), known_total)


def _errors(house: House, names: dict[str, Any], rows: list[dict[str, Any]]) -> dict[str, str | None]:
    ids = [row["RECORD_ID"] for row in rows]
    details = house.frame("GET_RECORD_DETAILS", lower_case=False, record_ids=ids, **names)
    return {row["RECORD_ID"]: row["ERROR"] for row in rows_of(details)}


def _lines(
    run_name: str, rows: list[dict[str, Any]], metrics: list[str], errors: dict[str, str | None], sorted_by: str
) -> None:
    with st.container(gap=None):
        with st.container(key="line-heads"):
            show("runs.record_heads", metrics)
        for place, row in enumerate(rows):
            with st.container(key=f"line-{place}", horizontal=True, vertical_alignment="center"):
                show("runs.record_line", row, metrics, errors.get(row["RECORD_ID"]))
                open_button(place, {run_name: row["RECORD_ID"]}, metric=sorted_by)


def _orders(metrics: list[str]) -> dict[str, str]:
    return {"": "In the source's order"} | {
        f"{column}_{direction}": f"{column}, {end} first"
        for column in (*metrics, "latency")
        for direction, end in (("asc", "lowest"), ("desc", "highest"))
    }
