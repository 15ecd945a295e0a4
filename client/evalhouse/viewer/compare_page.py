"""A baseline against one or more candidates: the gate first, and then the metrics, cases and slices behind it."""

from dataclasses import dataclass

import streamlit as st

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.gate import GateResult
from evalhouse.reports import findings
from evalhouse.reports.headline import write_headline
from evalhouse.viewer import address, compare_settings, compare_tabs, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.compare_exports import Shown, draw_exports
from evalhouse.viewer.compare_settings import Settings
from evalhouse.viewer.controls import NO_LABEL, add_row, show, show_errors
from evalhouse.viewer.gate_limits import Limits, read_limits
from evalhouse.viewer.job_progress import draw_progress
from evalhouse.viewer.named_runs import list_runs
from evalhouse_core.verdicts import GateVerdict

_MOST_REASONS = 3
_MARGIN_HINT = (
    "A margin of 0 accepts no loss, which even an equal candidate cannot show. Set each metric's margin to the loss "
    "that you can bear, such as 0.02 or 10%."
)


@dataclass(frozen=True)
class Gated:
    """One candidate's comparison, what its gate asks, and the verdict."""

    diff: Comparison
    limits: Limits
    gate: GateResult | None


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
    if busy := [run for run in (baseline, *candidates) if reader.is_busy(run["run_id"])]:
        show("parts.notice", "There is no verdict while a job works on these runs. It will show when the job ends.")
        draw_progress(reader.host, busy)
        return
    states = reader.watch([run["run_id"] for run in (baseline, *candidates)])
    metrics = sorted({name for state in states.values() for name in state["metrics"]})
    with bar, st.popover("Options"):
        settings = compare_settings.choose_settings(reader, baseline, candidates[0], metrics)

    with controls.reset_container("comparison", (reader.revision, settings.options)):
        found = {}
        for candidate in candidates:
            with show_errors():
                request = compare_settings.make_request(reader, baseline, candidate, settings.options)
                found[request.candidate] = draw_verdict(request, states[baseline["run_id"]]["metrics"], settings)
        if len(found) > 1:
            _draw_candidates([it.diff for it in found.values()])
        if found:
            _draw_causes(reader, found)


def draw_verdict(request: CompareRequest, baseline_metrics: dict[str, str], settings: Settings) -> Gated:
    """Compare and gate one candidate, and draw the headline."""
    diff, gate = Comparison(request), None
    compared = [metric.metric_name for metric in findings.rank_metrics(diff)]
    limits = read_limits(baseline_metrics, compared, settings.must_pass)
    with st.container(gap=None):
        if asked := limits.to_arguments():
            with show_errors():
                gate = diff.gate(**asked, **settings.gate_options)
        headline = write_headline(diff, gate)
        if gate is not None and any(it.verdict == GateVerdict.INCONCLUSIVE and not it.margin for it in gate.checks):
            headline.notes.insert(0, _MARGIN_HINT)
        show("comparison.verdict", headline, diff.warnings, _MOST_REASONS)
    return Gated(diff, limits, gate)


def _draw_candidates(diffs: list[Comparison]) -> None:
    show("comparison.changes", findings.merge_summaries(diffs), diffs[0].confidence, ("metric", "run"))
    show("parts.aside", "Each candidate is tested on its own. The more you try, the likelier one wins by chance.")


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
            draw_exports(chosen.diff, chosen.gate, shown)
