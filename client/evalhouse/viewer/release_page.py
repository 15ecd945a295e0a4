"""The history of an alias: each metric over its releases."""

from typing import Any

import streamlit as st

from evalhouse.connection import to_rows
from evalhouse.viewer import address, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import NO_LABEL, add_row, show
from evalhouse.viewer.job_progress import draw_progress
from evalhouse.viewer.named_runs import list_runs
from evalhouse.viewer.run_budget import are_large, count_affordable, offer_the_rest
from evalhouse_core.names import DEFAULT_ALIAS

_MOST_RELEASES = 20


def draw(reader: Reader, app_name: str) -> None:
    """Draw the charts, and below them the releases, newest first."""
    runs = list_runs(reader, app_name)
    aliases = sorted(
        {alias for run in runs.values() for alias in run["aliases"]}, key=lambda it: (it != DEFAULT_ALIAS, it)
    )
    if not aliases:
        show("parts.notice", "No run of this app has been promoted. Use run.promote, or evalhouse promote.")
        return
    bar = add_row()
    with bar:
        show("parts.title", "Releases")
        alias = controls.choose_one("Alias", "alias", aliases, width=220, **NO_LABEL)
    promotions = to_rows(reader.frame("GET_PROMOTIONS", app_name=app_name, alias=alias))[::-1]
    releases = [it for it in promotions if it["withdrawn_at"] is None and it["run_name"] in runs][:_MOST_RELEASES]
    count = count_affordable(reader, [runs[it["run_name"]] for it in releases])
    read = list({it["run_name"]: runs[it["run_name"]] for it in releases[:count]}.values())
    states = reader.watch([run["run_id"] for run in read])
    asked: dict[str, Any] = {"app_name": app_name, "alias": alias, "releases": count}
    if are_large(states) and reader.metrics:
        with bar:
            asked["metrics"] = [controls.choose_one("Metric", "metric", reader.metrics, width=220, **NO_LABEL)]
    with controls.reset_container("history", (asked, reader.revision)):
        if busy := [run for run in read if reader.is_busy(run["run_id"])]:
            draw_progress(reader.host, busy)
        else:
            offer_the_rest(count, len(releases))
            show("releases.history", to_rows(reader.frame("GET_HISTORY", **asked)))
    with st.container(gap=None):
        for place, (release, before) in enumerate(zip(releases, [*releases[1:], None], strict=True)):
            with add_row(key=f"line-{place}"):
                show("releases.promotion", release)
                st.button("Open", key=f"open-{place}", on_click=address.go_to, kwargs={"run": release["run_name"]})
                to = {"view": "compare", "candidate": release["run_name"], "baseline": before and before["run_name"]}
                st.button(
                    "What changed", key=f"compare-{place}", disabled=not before, on_click=address.go_to, kwargs=to
                )
