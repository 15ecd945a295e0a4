"""The bar above every page, and which page an address leads to."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import streamlit as st

from evalhouse.reports.rendering import render_style
from evalhouse.viewer import (
    address,
    compare_page,
    dataset_page,
    record_page,
    release_page,
    review_page,
    run_list_page,
    run_page,
    sweep_page,
)
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import NO_LABEL, add_row, add_space, reset_container, show, show_errors
from evalhouse.viewer.host import SNOWSIGHT

host = SNOWSIGHT
"""`evalhouse ui` sets another."""

_PAGES: dict[str, Callable[[Reader, str], None]] = {
    "runs": run_list_page.draw,
    "run": run_page.draw,
    "record": record_page.draw,
    "compare": compare_page.draw,
    "review": review_page.draw,
    "sweep": sweep_page.draw,
    "releases": release_page.draw,
    "datasets": dataset_page.draw,
}
_IN_THE_BAR = {
    "runs": "Runs",
    "compare": "Compare runs",
    "sweep": "Sweep",
    "releases": "Releases",
    "datasets": "Datasets",
}
_MOST_REDRAWS = 2


def draw() -> None:
    """Draw the page that the address names. If its runs changed meanwhile, draw it again."""
    st.set_page_config(page_title="Evalhouse", layout="wide")
    st.html(str(render_style("viewer.css")))
    address.read_from_browser()
    answers, redraws = st.session_state.setdefault("answers", {}), st.session_state.pop("redraws", 0)
    bar, notices, is_consistent = add_row(), st.container(), True
    with ExitStack() as stack:
        reader, app_name = Reader(host, stack, answers), None
        with notices, show_errors():
            apps = list(reader.frame("LIST_APPS")["app_name"])
            app_name = address.get("app") or next(iter(apps), "")
            address.fill_in(app=app_name)
            with bar:
                _draw_top_bar(apps, app_name)
        bar.button("Refresh", on_click=answers.clear, help="Read everything again.")
        if app_name is not None:
            view = _choose_view()
            with reset_container("page", (app_name, view)), show_errors():
                _draw_page(reader, app_name, view)
                is_consistent = reader.is_consistent()
    if not is_consistent and redraws < _MOST_REDRAWS:
        st.session_state["redraws"] = redraws + 1
        st.rerun()
    with notices:
        if not is_consistent:
            show("parts.notice", "These runs keep changing, so the figures below may not agree. Refresh.", "warning")
        if rejected := address.list_rejected():
            show("parts.notice", f"The address has {', '.join(rejected)}, which is no choice here.", "warning")
    address.write_to_browser()


def _draw_top_bar(apps: list[str], app_name: str) -> None:
    st.html('<b style="font-size:1.25rem">Evalhouse</b>', width="content")
    st.session_state["app"] = app_name if app_name in apps else None
    look: dict[str, Any] = {**NO_LABEL, "width": 170, "placeholder": "No app"}
    st.selectbox("App", apps, key="app", on_change=lambda: address.go_to(app=st.session_state.app), **look)
    for view, label in _IN_THE_BAR.items():
        st.button(label, type="tertiary", on_click=address.go_to, kwargs={"view": None if view == "runs" else view})
    add_space()


def _choose_view() -> str:
    if address.get("record"):
        return "record"
    return address.get("view") if address.get("view") in _PAGES else "run" if address.get("run") else "runs"


def _draw_page(reader: Reader, app_name: str, view: str) -> None:
    if app_name or view == "datasets":
        _PAGES[view](reader, app_name)
    else:
        show(
            "parts.notice",
            f"There are no runs here yet. To make two, run this and refresh: evalhouse demo {host.flags}",
        )
