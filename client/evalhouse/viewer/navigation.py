"""The bar above every page, and which page a URL leads to."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import streamlit as st
from snowflake.snowpark.context import get_active_session

from evalhouse.connection import Connection
from evalhouse.reports.rendering import render_style
from evalhouse.viewer import compare_page, record_dialog, run_list_page, run_page
from evalhouse.viewer.cached_reader import Opener, open_reader
from evalhouse.viewer.controls import add_row, reset_container, set_url, show, show_errors


def _open_in_snowsight() -> AbstractContextManager[Connection]:
    """Snowflake gives an app a session in the schema that it was deployed to."""
    session = get_active_session()
    return nullcontext(Connection(session, session.get_fully_qualified_current_schema()))


opener: Opener = _open_in_snowsight
"""How pages reach the warehouse. `evalhouse ui` sets it."""


def draw() -> None:
    """Draw the page that the URL names."""
    st.set_page_config(page_title="Evalhouse", layout="wide")
    st.html(str(render_style("viewer.css")))
    answers = st.session_state.setdefault("answers", {})
    bar = add_row()
    with open_reader(opener, answers) as house:
        app_name = None
        with show_errors():
            apps = list(house.frame("LIST_APPS")["app_name"])
            app_name = st.query_params.get("app") or next(iter(apps), None)
            if app_name is None:
                show("parts.notice", "There are no runs here yet. Make some with evalhouse ingest or evalhouse demo.")
            else:
                with bar:
                    _draw_top_bar(apps, app_name)
        bar.button("Refresh", on_click=answers.clear, help="Results are kept for a minute. This reads them again.")
        if app_name is not None:
            _draw_page(house, app_name)


def _draw_top_bar(apps: list[str], app_name: str) -> None:
    st.html('<b style="font-size:1.25rem">Evalhouse</b>', width="content")
    st.session_state["app"] = app_name if app_name in apps else None
    look: dict[str, Any] = {"label_visibility": "collapsed", "width": 280}
    st.selectbox("App", apps, key="app", on_change=lambda: set_url(app=st.session_state.app), **look)
    st.button("Runs", on_click=set_url, kwargs={"app": app_name})
    st.button("Compare runs", on_click=set_url, kwargs={"app": app_name, "view": "compare"})
    st.html("<span></span>")


def _draw_page(house: Connection, app_name: str) -> None:
    with st.container():
        if "record" in st.query_params:
            record_dialog.draw(house, app_name)
    view = "compare" if st.query_params.get("view") == "compare" else "run" if "run" in st.query_params else "runs"
    with reset_container("page", (app_name, view)), show_errors():
        {"compare": compare_page.draw, "run": run_page.draw, "runs": run_list_page.draw}[view](house, app_name)
