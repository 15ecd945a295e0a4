"""An app's runs, and its monitors."""

import streamlit as st

from evalhouse.connection import to_rows
from evalhouse.reports.findings import Row
from evalhouse.viewer import address, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import NO_LABEL, Pager, add_row, reset_container, show, show_errors
from evalhouse.viewer.job_progress import draw_progress
from evalhouse.viewer.named_runs import list_runs
from evalhouse.viewer.run_budget import are_large, count_affordable, fetch_board, offer_the_rest

PAGE = 10


def draw(reader: Reader, app_name: str) -> None:
    """Draw the runs, newest first, each with its scores or its job's progress."""
    runs = list(list_runs(reader, app_name).values())
    with show_errors():
        _draw_monitors(reader, app_name)
    pager = Pager(PAGE)
    with add_row():
        show("parts.title", "Runs", "Each metric's mean, with its 95% interval. Compare runs to tell them apart.")
        wanted = controls.enter_text("Find", "find", placeholder="Name, version or label", width=200, **NO_LABEL)
        found = [run for run in runs if wanted.strip().lower() in _list_words(run).lower()]
        rest = found[pager.offset :]
        pager.draw(len(rest), len(found))

    shown = rest[: pager.size]
    idle = [run for run in shown if not reader.is_busy(run["run_id"])]
    read = idle[: count_affordable(reader, idle)]
    states = reader.watch([run["run_id"] for run in read])
    with reset_container("runs", reader.revision):
        if busy := [run for run in shown if run not in idle]:
            draw_progress(reader.host, busy)
            for place, run in enumerate(busy):
                label = "Open the run in progress" if len(busy) == 1 else f"Open run {place + 1} of those in progress"
                st.button(label, on_click=address.go_to, kwargs={"run": run["run_name"]})
        # Finding the cases that large runs share would take as long again, and this page ranks nothing.
        groups = [[run] for run in read] if are_large(states) else [read]
        board = [row for group in groups for row in fetch_board(reader, group)]
        offer_the_rest(len(read), len(idle))
        for place, run in enumerate(idle):
            with st.container(border=True, horizontal=True):
                show("runs.listed", run, board)
                with st.container(width=100 if run in read else "content", horizontal=run not in read):
                    to = {"run": run["run_name"]}
                    st.button("Open", key=f"run-{place}", width=100, on_click=address.go_to, kwargs=to)
                    draw_compare_button(run["run_name"], key=f"compare-{place}", disabled=len(runs) < 2)
        if not rest:
            pager.draw_below(0, None, "No run matches.")


def _list_words(run: Row) -> str:
    return "\n".join([run["run_name"], run["app_version"], run["label"] or "", *run["aliases"]])


def draw_compare_button(run_name: str, *, key: str | None = None, disabled: bool = False) -> None:
    """Draw a button that compares a run, as the candidate, with another."""
    to = {"view": "compare", "candidate": run_name}
    st.button("Compare", key=key, width=100, disabled=disabled, on_click=address.go_to, kwargs=to)


def draw_trends(reader: Reader, app_name: str, run_name: str) -> None:
    """Draw a run's metrics by the day or the hour."""
    grain = controls.choose_tab("grain", {"day": "By day", "hour": "By hour"})
    periods = reader.frame("GET_METRICS_OVER_TIME", app_name=app_name, run_name=run_name, grain=grain)
    show("runs.trends", to_rows(periods), grain)


def _draw_monitors(reader: Reader, app_name: str) -> None:
    monitors = {row["monitor_name"]: row for row in to_rows(reader.frame("LIST_MONITORS", app_name=app_name))}
    if monitors:
        with add_row():
            show("parts.title", "Monitor")
            name = controls.choose_one("Monitor", "monitor", list(monitors), width=280, **NO_LABEL)
        show("runs.monitor", monitors[name])
        draw_trends(reader, app_name, name)
