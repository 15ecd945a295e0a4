"""The progress of the jobs on some runs. It keeps itself up to date, and draws the page again when a job ends."""

from collections.abc import Sequence

import streamlit as st

from evalhouse.reports.findings import Row
from evalhouse.viewer.controls import show, show_errors
from evalhouse.viewer.host import Host

_SECONDS = 4


@st.fragment(run_every=_SECONDS)
def draw_progress(host: Host, runs: Sequence[Row]) -> None:
    """Draw how far each of these busy runs has come."""
    with show_errors(), host.connect() as house:
        jobs = house.call("GET_ACTIVITY")["jobs"]
        if any(run["run_id"] not in jobs for run in runs):
            st.rerun()
        for run in runs:
            with st.container(border=True):
                show("runs.working", house.call("DESCRIBE_RUN", app_name=run["app_name"], run_name=run["run_name"]))
