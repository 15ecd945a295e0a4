"""Compare and gate a page's candidates, and draw the verdicts."""

from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.gate import GateResult
from evalhouse.reports.findings import Row, rank_metrics
from evalhouse.reports.headline import Headline, write_headline
from evalhouse.sweep import Sweep
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.compare_settings import Settings, make_request
from evalhouse.viewer.controls import show, show_errors
from evalhouse.viewer.gate_limits import Limits, read_limits
from evalhouse.viewer.recorded_gate import add_recorded_verdict
from evalhouse_core.names import pin_runs
from evalhouse_core.verdicts import ConfigMatch, GateVerdict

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
    headline: Headline


def draw_verdicts(
    reader: Reader, baseline: Row, candidates: list[Row], baseline_metrics: dict[str, str], settings: Settings
) -> list[Gated]:
    """Draw each candidate's headline. With several, the verdicts are corrected for their number."""
    requests = [make_request(reader, baseline, candidate, settings.options) for candidate in candidates]
    if len(candidates) == 1:
        diffs = [Comparison(requests[0])]
    else:
        rows = _fetch_sweep(reader, baseline, candidates, settings).summary().set_index("candidate")
        diffs = [Comparison(it, rows.loc[[it.candidate]].reset_index(drop=True)) for it in requests]
    ranked = [metric.metric_name for metric in rank_metrics(diffs[0])]
    compared = [name for name in ranked if all(name in diff.metrics for diff in diffs)]
    limits, gates, found = read_limits(baseline_metrics, compared, settings.must_pass), dict[str, GateResult](), []
    with st.container(gap=None):
        if asked := limits.to_arguments():
            asked |= settings.gate_options
            with show_errors():
                if len(diffs) == 1:
                    gates = {diffs[0].run_b: diffs[0].gate(**asked)}
                else:
                    gates = _fetch_sweep(reader, baseline, candidates, settings, **asked).gates
        for candidate, diff in zip(candidates, diffs, strict=True):
            gate = gates.get(diff.run_b)
            headline = add_recorded_verdict(_add_notes(write_headline(diff, gate), gate, len(diffs)), reader, candidate)
            show("comparison.verdict", headline, diff.warnings, _MOST_REASONS)
            found.append(Gated(diff, limits, gate, headline))
    return found


def _fetch_sweep(reader: Reader, baseline: Row, candidates: list[Row], settings: Settings, **gate: Any) -> Sweep:
    margins, options = gate.pop("margins", None), settings.options.model_dump() | gate
    result = reader.call(
        "COMPARE_CANDIDATES",
        app_name=pin_runs(baseline["app_name"], *(run["run_id"] for run in (baseline, *candidates))),
        baseline=baseline["run_name"],
        candidates=[run["run_name"] for run in candidates],
        margins=margins,
        options={name: value for name, value in options.items() if value is not None},
    )
    return Sweep(result)


def _add_notes(headline: Headline, gate: GateResult | None, candidates: int) -> Headline:
    unsettled = [it for it in gate.checks if it.verdict == GateVerdict.INCONCLUSIVE] if gate is not None else []
    notes = (
        [_MARGIN_HINT]
        if any(not check.margin and check.config_match != ConfigMatch.DIFFERENT for check in unsettled)
        else []
    )
    notes += [f"Corrected for trying {candidates} candidates."] if candidates > 1 else []
    return replace(headline, notes=[*notes, *headline.notes])
