"""The frame around every page, and which page an address leads to."""

from contextlib import AbstractContextManager, nullcontext

import streamlit as st
from snowflake.snowpark.context import get_active_session

from evalhouse.house import House
from evalhouse.viewer.pages import compare, record, run, runs
from evalhouse.viewer.pages.controls import errors_shown, fresh, go, show
from evalhouse.viewer.pages.reader import Opener, reading
from evalhouse.viewer.rendering import style


def _in_snowsight() -> AbstractContextManager[House]:
    """Snowflake gives an app a session in the schema that it was deployed to."""
    session = get_active_session()
    return nullcontext(House(session, session.get_fully_qualified_current_schema()))


opener: Opener = _in_snowsight
"""How pages reach the warehouse. `evalhouse ui` sets it."""


def draw() -> None:
    """Draw the page that the address names."""
    st.set_page_config(page_title="Evalhouse", layout="wide")
    st.html(str(style("viewer.css")))
    answers = st.session_state.setdefault("answers", {})
    bar = st.container(horizontal=True, vertical_alignment="center")
    with reading(opener, answers) as house:
        app_name = None
        with errors_shown():
            apps = list(house.frame("LIST_APPS")["app_name"])
            app_name = st.query_params.get("app") or next(iter(apps), None)
            if app_name is None:
                show("parts.notice", "There are no runs here yet. Make some with evalhouse ingest or evalhouse demo.")
            else:
                with bar:
                    _places(apps, app_name)
        bar.button("Refresh", on_click=answers.clear, help="Results are kept for a minute. This reads them again.")
        if app_name is not None:
            _page(house, app_name)


def _places(apps: list[str], app_name: str) -> None:
    st.html('<b style="font-size:1.25rem">Evalhouse</b>', width="content")
    st.session_state["app"] = app_name if app_name in apps else None
    st.selectbox(
        "App", apps, key="app", label_visibility="collapsed", width=280, on_change=lambda: go(app=st.session_state.app)
    )
    st.button("Runs", on_click=go, kwargs={"app": app_name})
    st.button("Compare runs", on_click=go, kwargs={"app": app_name, "view": "compare"})
    st.html("<span></span>")


def _page(house: House, app_name: str) -> None:
    with st.container():
        if "record" in st.query_params:
            record.draw(house, app_name)
    view = "compare" if st.query_params.get("view") == "compare" else "run" if "run" in st.query_params else "runs"
    with fresh("page", (app_name, view)), errors_shown():
        {"compare": compare.draw, "run": run.draw, "runs": runs.draw}[view](house, app_name)
