"""An app's runs, and its monitors."""

import streamlit as st

from evalhouse.connection import Connection, to_rows
from evalhouse.viewer.controls import Pager, add_row, choose_one, choose_tab, enter_text, set_url, show, show_errors

PAGE = 10


def draw(house: Connection, app_name: str) -> None:
    """Draw the runs, newest first, each with its scores."""
    runs = house.call("GET_RUNS", app_name=app_name)[::-1]
    if not runs:
        show("parts.notice", f"There is no run of an app named {app_name!r}.")
        return
    with show_errors():
        _draw_monitors(house, app_name)

    with add_row():
        show("parts.title", "Runs", "Each metric's mean, with its 95% interval. Compare runs to tell them apart.")
        wanted = enter_text("Find", "find", placeholder="Name, version or label", width=240)
        found = [
            run
            for run in runs
            if any(wanted.lower() in (run[part] or "").lower() for part in ("run_name", "app_version", "label"))
        ]
        rest = found[Pager(PAGE).offset :]
        Pager(PAGE).draw(len(rest), len(found))
    if not rest:
        show("parts.aside", "No run matches.")
        return

    board = to_rows(house.frame("LEADERBOARD", app_name=app_name, run_names=[run["run_name"] for run in rest[:PAGE]]))
    for place, run in enumerate(rest[:PAGE]):
        with st.container(border=True, horizontal=True):
            show("runs.listed", run, board)
            address = {"app": app_name, "run": run["run_name"]}
            st.button("Open", key=f"run-{place}", on_click=set_url, kwargs=address)
            draw_compare_button(app_name, run["run_name"], disabled=len(runs) < 2, key=f"compare-{place}")


def draw_compare_button(app_name: str, run_name: str, *, disabled: bool = False, key: str | None = None) -> None:
    """Draw a button that compares a run, as the candidate, with another."""
    address = {"app": app_name, "view": "compare", "candidate": run_name}
    st.button("Compare", key=key, disabled=disabled, on_click=set_url, kwargs=address)


def draw_trends(house: Connection, app_name: str, run_name: str) -> None:
    """Draw a run's metrics by the day or the hour."""
    grain = choose_tab("grain", {"day": "By day", "hour": "By hour"})
    periods = house.frame("GET_METRICS_OVER_TIME", app_name=app_name, run_name=run_name, grain=grain)
    show("runs.trends", to_rows(periods), grain)


def _draw_monitors(house: Connection, app_name: str) -> None:
    monitors = {row["monitor_name"]: row for row in to_rows(house.frame("LIST_MONITORS", app_name=app_name))}
    if monitors:
        with add_row():
            show("parts.title", "Monitor")
            name = choose_one("Monitor", "monitor", list(monitors), width=280)
        show("runs.monitor", monitors[name])
        draw_trends(house, app_name, name)
