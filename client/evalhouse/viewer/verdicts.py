"""Compare and gate a page's candidates, and draw the verdicts."""

from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.gate import GateResult
from evalhouse.reports.findings import Row, rank_metrics
from evalhouse.reports.headline import Headline, write_headline, write_refusal
from evalhouse.sweep import Sweep
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.compare_settings import Settings, make_request
from evalhouse.viewer.controls import show
from evalhouse.viewer.gate_limits import Limits, read_limits
from evalhouse.viewer.job_progress import draw_progress
from evalhouse.viewer.recorded_gate import add_recorded_verdict
from evalhouse_core.errors import EvalhouseError
from evalhouse_core.names import pin_runs
from evalhouse_core.verdicts import ConfigMatch, GateVerdict

_MOST_REASONS = 3
_MARGIN_HINT = (
    "A margin of 0 accepts no loss, which even an equal candidate cannot show. Set each metric's margin to the loss "
    "that you can bear, such as 0.02; or 10% for an amount such as latency."
)


@dataclass(frozen=True)
class Gated:
    """One candidate's comparison, what its gate asks, and the verdict."""

    diff: Comparison
    limits: Limits
    gate: GateResult | None
    headline: Headline


def draw_jobs(reader: Reader, runs: list[Row]) -> bool:
    """Draw the progress of any job on these runs, in place of a verdict. False if there is none."""
    if busy := [run for run in runs if reader.is_busy(run["run_id"])]:
        show("parts.notice", "There is no verdict while a job works on these runs. It will show when the job ends.")
        draw_progress(reader.host, busy)
    return bool(busy)


def draw_verdicts(
    reader: Reader, baseline: Row, candidates: list[Row], baseline_metrics: dict[str, str], settings: Settings
) -> list[Gated]:
    """Draw each candidate's headline. With several, the verdicts are corrected for their number."""
    # The cases are read once for the summary and the gate, unless the summary has further metrics to gate.
    limits = read_limits(baseline_metrics, [], settings.must_pass)
    diffs, _, _ = _compare(reader, baseline, candidates, settings, limits)
    ranked = [metric.metric_name for metric in rank_metrics(diffs[0])]
    compared = [name for name in ranked if all(name in diff.metrics for diff in diffs)]
    limits = read_limits(baseline_metrics, compared, settings.must_pass)
    limits.write_address()
    diffs, gates, refusal = _compare(reader, baseline, candidates, settings, limits)
    found = []
    with st.container(gap=None):
        for candidate, diff in zip(candidates, diffs, strict=True):
            gate, max_lost = gates.get(diff.run_b), settings.gate_options["max_lost"]
            headline = write_refusal(diff, refusal) if refusal else write_headline(diff, gate, max_lost)
            headline = add_recorded_verdict(_add_notes(headline, gate, len(diffs)), reader, candidate)
            show("comparison.verdict", headline, diff.warnings, _MOST_REASONS)
            found.append(Gated(diff, limits, gate, headline))
    return found


def _compare(
    reader: Reader, baseline: Row, candidates: list[Row], settings: Settings, limits: Limits
) -> tuple[list[Comparison], dict[str, GateResult], str | None]:
    """Each candidate's comparison; and the gates by name, or why the limits were refused."""
    asked, refusal = limits.to_arguments(), None
    try:
        sweep = _fetch_sweep(reader, baseline, candidates, settings, **(asked | settings.gate_options if asked else {}))
    except EvalhouseError as error:
        sweep, refusal = _fetch_sweep(reader, baseline, candidates, settings), error.message
    rows = sweep.summary().set_index("candidate")
    requests = [make_request(reader, baseline, candidate, settings.options) for candidate in candidates]
    return [Comparison(it, rows.loc[[it.candidate]].reset_index(drop=True)) for it in requests], sweep.gates, refusal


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
    needs_hint = any(not check.margin and check.config_match != ConfigMatch.DIFFERENT for check in unsettled)
    notes = [_MARGIN_HINT] if needs_hint else []
    notes += [f"Corrected for trying {candidates} candidates."] if candidates > 1 else []
    return replace(headline, notes=[*notes, *headline.notes])
