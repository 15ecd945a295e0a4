"""The tabs below a comparison's verdict. Each count in them is a link to its cases."""

from typing import Any

import pandas as pd
import streamlit as st

from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse.comparison.gate import GateResult
from evalhouse.reports import findings
from evalhouse.reports.charts import build_change_scales
from evalhouse.reports.findings import CASE_LISTS, Row
from evalhouse.reports.html_report import Section, fetch_sections
from evalhouse.viewer import address, controls
from evalhouse.viewer.address import Value
from evalhouse.viewer.compare_exports import Shown
from evalhouse.viewer.controls import Pager, add_row, show
from evalhouse.viewer.gate_limits import Limits
from evalhouse_core.compare_results import GateCheck, MustPassCheck
from evalhouse_core.errors import LimitExceededError

CASES_A_PAGE = 10
SLICES_A_PAGE = 20
_IS = "="  # Begins a slice's value in the address, so that the slice with no value has a name too.


def draw_metrics(diff: Comparison, limits: Limits, gate: GateResult | None) -> Shown:
    """Draw each metric's change, its limits, and what the gate made of them."""
    show("comparison.definitions", diff, findings.fetch_differing_definitions(diff))
    rows = {row["metric"]: row for row in findings.merge_summaries([diff])}
    scales, checks, table = build_change_scales(list(rows.values())), gate.all_checks if gate is not None else [], []
    for place, name in enumerate(limits.metrics):
        own = [check for check in checks if check.metric == name]
        with st.container(border=True, gap=None):
            if name in rows:
                margin = next((it.margin for it in own if isinstance(it, GateCheck) and not it.relative), None)
                show("comparison.figures", rows[name], scales[name], diff.confidence, margin)
            else:
                show("parts.aside", f"{name} was not compared.")
            for check in own:
                show("comparison.check_reason", check)
                if isinstance(check, MustPassCheck):
                    _draw_must_pass_cases(place, diff.run_b, check)
            with add_row():
                with add_row(gap="small"):
                    if name in rows:
                        _draw_case_links(f"metric-{place}", rows[name], slice=None)
                with add_row(width="content", gap="small"):
                    limits.draw_boxes(place, name)
        asked = {kind: texts.get(name) or None for kind, texts in limits.texts.items()}
        said = {"gate": ", ".join(it.verdict for it in own), "gate_reason": " ".join(it.reason for it in own)}
        table.append(rows.get(name, {"metric": name}) | asked | said)
    show("comparison.params", findings.fetch_changed_params(diff))
    return Shown(
        "metrics", lambda: [pd.DataFrame(table)], lambda: fetch_sections(diff, None, CASES_A_PAGE), with_history=True
    )


def _draw_must_pass_cases(place: int, run_name: str, check: MustPassCheck) -> None:
    for number, case in enumerate(check.cases):
        with add_row(key=f"line-{place}-{number}"):
            show("comparison.must_pass_case", case)
            if case.record_id:
                controls.draw_open_button(f"{place}-{number}", {run_name: case.record_id}, metric=check.metric)


def _draw_case_links(key: str, row: Row, **more: Value) -> None:
    """Draw a link for each list of cases that a row of the summary, or of the slices, counts."""
    labels = {
        only: f"{row[column]:,} {words}" if column else "Lost scores"
        for only, (words, column) in CASE_LISTS.items()
        if row[column or "lost_coverage"]
    }
    for place, (only, label) in enumerate(labels.items()):
        controls.draw_link(label, f"{place}-{key}", tab="cases", metric=row["metric"], only=only, **more)


def _choose_metric(diff: Comparison) -> MetricDiff:
    ranked = [metric.metric_name for metric in findings.rank_metrics(diff)]
    return diff.metrics[controls.choose_one("Metric", "metric", ranked, width=250)]


def draw_cases(diff: Comparison) -> Shown:
    """Draw one of a metric's lists of cases, in all the slices or in one."""
    with add_row(vertical_alignment="bottom"):
        metric = _choose_metric(diff)
        lists = {only: words.capitalize() for only, (words, _) in CASE_LISTS.items()}
        only = controls.choose_one("Cases", "only", lists, width=220)
        within, where = _read_slice()
        if within:
            show("parts.aside", f"Only the cases{where}.")
            controls.draw_link("Show all", "all", slice=None)
    name, pager, (words, column) = metric.metric_name, Pager(CASES_A_PAGE), CASE_LISTS[only]
    with controls.reset_container("cases", (name, only, within, pager.offset)):
        rows = findings.fetch_items(diff, name, only, pager.size + 1, offset=pager.offset, **within)
        shown = findings.add_conversations(diff, rows[: pager.size])
        for place, row in enumerate(shown):
            with st.container(border=True, gap=None):
                show("comparison.item", row, diff)
                with add_row(horizontal_alignment="right"):
                    sides = {diff.run_a: row["record_id_a"], diff.run_b: row["record_id_b"]}
                    controls.draw_open_button(place, {run: record for run, record in sides.items() if record})
        # With repeats, an input that has several ids counts several times but is listed once.
        is_plain = metric.n_pairs == metric.n_inputs == metric.n_clusters
        total = getattr(metric, column) if column and is_plain and not within else None
        pager.draw_below(len(rows), total, f"No case{where} is on the list “{words}” for {name}.")

    selection, arguments = findings.select_cases(only, **within), diff.request.to_arguments()
    heading = f"Cases{where} on the list “{words}”: {pager.offset + 1:,} to {pager.offset + len(shown):,}"
    return Shown(
        f"{name}-{only}",
        lambda: diff.request.house.batches("COMPARE_ITEMS", metric=name, selection=selection, **arguments),
        lambda: [Section(metric, cases={heading: shown} if shown else {})],
    )


def _read_slice() -> tuple[dict[str, Any], str]:
    """The slice that the address names, as part of a selection and in words."""
    column, value = address.get("slice_by"), address.get("slice")
    if not (column and value):
        return {}, ""
    value = value.removeprefix(_IS)
    where = f" whose {column} is “{value}”" if value else f" with no {column}"
    return {"slice_by": column, "slice": value or None}, where


def draw_slices(diff: Comparison) -> Shown | None:
    """Draw a metric's change within each value of a metadata column, the worst first."""
    columns = findings.fetch_metadata_columns(diff.request)
    if not columns:
        show("parts.aside", "These runs have no metadata to slice by. Map a column to METADATA.<name> to get some.")
        return None
    with add_row():
        metric, suitable_first = _choose_metric(diff), sorted(columns, key=lambda name: not columns[name])
        column = controls.choose_one("Slice by", "slice_by", suitable_first, clears=("slice",), width=250)
    pager = Pager(SLICES_A_PAGE)
    with controls.reset_container("slices", (metric.metric_name, column, pager.offset)):
        try:
            rows = findings.fetch_slices(diff, column, metric.metric_name)
        except LimitExceededError as error:
            show("parts.notice", error.message, "warning")
            return None
        scale, rest = build_change_scales(rows).get(metric.metric_name), rows[pager.offset :]
        for place, row in enumerate(rest[: pager.size]):
            with st.container(border=True, gap=None, key=f"slice-{place}"):
                show("comparison.figures", row, scale, diff.confidence)
                with add_row():
                    _draw_case_links(f"in-{place}", row, slice=_IS + (row["slice"] or ""))
        pager.draw_below(len(rest), len(rows), "There are no slices.")
    name = f"{metric.metric_name}-by-{column}"
    return Shown(name, lambda: [pd.DataFrame(rows)], lambda: [Section(metric, slicings={column: rows})])
