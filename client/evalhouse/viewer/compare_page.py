"""A baseline against one or more candidates: the gate first, and then the metrics, cases and slices behind it."""

import streamlit as st

from evalhouse.reports.findings import merge_summaries
from evalhouse.viewer import address, compare_settings, compare_tabs, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.compare_exports import Shown, draw_exports
from evalhouse.viewer.controls import NO_LABEL, add_row, show
from evalhouse.viewer.named_runs import list_runs
from evalhouse.viewer.recorded_gate import adopt_last_gate
from evalhouse.viewer.verdicts import Gated, draw_jobs, draw_verdicts


def draw(reader: Reader, app_name: str) -> None:
    """Draw the comparison that the address names."""
    runs = list_runs(reader, app_name)
    baseline, candidates = compare_settings.find_pair(runs)
    bar = add_row(vertical_alignment="bottom")
    with bar:
        compare_settings.draw_run_choices(runs, baseline)
    if not candidates:
        show("parts.notice", "Choose a candidate.")
        return
    if draw_jobs(reader, [baseline, *candidates]):
        return
    states = reader.watch([run["run_id"] for run in (baseline, *candidates)])
    adopt_last_gate(reader, candidates[0])
    with bar, st.popover("Options"):
        settings = compare_settings.choose_settings(reader, baseline, candidates[0])

    with controls.reset_container("comparison", (baseline["run_id"], reader.revision, settings.options)):
        found = draw_verdicts(reader, baseline, candidates, states[baseline["run_id"]]["metrics"], settings)
        if len(found) > 1:
            rows = merge_summaries([it.diff for it in found])
            show("comparison.changes", rows, settings.options.confidence, ("metric", "run"))
        _draw_causes(reader, {it.diff.run_b: it for it in found})


def _draw_causes(reader: Reader, found: dict[str, Gated]) -> None:
    bar = add_row()
    with bar:
        tab = controls.choose_tab("tab", {"metrics": "Metrics", "cases": "Cases", "slices": "Slices"})
        name = next(iter(found))
        if len(found) > 1:
            name = controls.choose_one("Candidate", "of", list(found), clears=("slice",), width=200, **NO_LABEL)
        controls.add_space()
        if reader.host.find_writer():
            to = {"view": "review", "candidate": name, "tab": None, "of": None}
            st.button("Review", on_click=address.update, kwargs=to, help="Label random cases, to correct a judge.")
    chosen = found[name]
    shown: Shown | None
    with controls.reset_container("causes", (name, tab)):
        if tab == "metrics":
            shown = compare_tabs.draw_metrics(chosen.diff, chosen.limits, chosen.gate)
        else:
            shown = (compare_tabs.draw_cases if tab == "cases" else compare_tabs.draw_slices)(chosen.diff)
    if shown:
        with bar:
            draw_exports(chosen, shown)
