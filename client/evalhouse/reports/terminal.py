"""A run and a comparison as plain text."""

import textwrap
from collections.abc import Mapping, Sequence

from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse.comparison.wording import describe_verdict, format_p_value, format_share, format_status
from evalhouse.connection import to_rows
from evalhouse.reports.findings import Row, compute_net_improvement, fetch_items
from evalhouse.text_table import format_table
from evalhouse_core.compare_results import LEFT_OUT
from evalhouse_core.phrases import format_count, format_figure, format_interval, format_level
from evalhouse_core.run_params import format_param
from evalhouse_core.text import make_printable
from evalhouse_core.verdicts import Verdict

_WIDTH = 116
_LONGEST_TEXT = 300
_METRICS_WITH_EXAMPLES = 3
_RESULTS = ("scored", "not_applicable", "failed", "missing")


def format_run(run: Row, board: Sequence[Row]) -> str:
    """A run's status and scores, from what `fetch_overview` returns."""
    facts = [format_status(run["status"]), format_count(run["records"], "record")]
    facts += [f"the app failed on {run['errors']:,}"] if run["errors"] else []
    facts += [f"{run['pending']:,} still to call"] if run["pending"] else []
    lines = [f"{run['run_name']} of {run['app_name']} {run['app_version']}: {', '.join(facts)}"]
    if scores := [_to_score_cells(row, run["metrics"].get(row["metric"], {})) for row in board if row["metric"]]:
        lines.append(format_table(scores[0], map(dict.values, scores), left_aligned=()))
    return make_printable("\n".join(lines))


def _to_score_cells(row: Row, counts: Mapping[str, int]) -> dict[str, str]:
    return {
        "metric": row["metric"],
        "mean": format_figure(row["mean"]),
        "95% interval": format_interval(row["ci_lower"], row["ci_upper"], sign=""),
        "coverage": format_share(row["coverage"] or 0),
        **{format_status(status): f"{counts.get(status, 0):,}" for status in _RESULTS},
    }


def format_comparison(diff: Comparison, worst: int) -> str:
    """The table of changes, each verdict in words, and the `worst` regressions of the hardest-hit metrics."""
    metrics = diff.metrics.values()
    most = max(metrics, key=lambda metric: metric.n_matched)
    counts = f"{format_count(most.n_matched, 'record')} matched, {most.n_new:,} new, {most.n_missing:,} missing"
    counts += f" ({most.n_without_input:,} with no input)" if most.n_without_input else ""
    counts += "".join(
        f"\n  {name}: {' -> '.join(map(format_param, both))}" for name, both in diff.changed_params.items()
    )
    regressed = [metric for metric in metrics if metric.n_regressed_cases and worst]
    regressed.sort(key=lambda metric: (metric.verdict != Verdict.WORSE, compute_net_improvement(metric)))
    parts = [
        f"{diff.run_b} against {diff.run_a}: {counts}",
        format_changes(to_rows(diff.summary()), diff.confidence),
        _format_notes(diff),
        *(_format_regressions(diff, metric, worst) for metric in regressed[:_METRICS_WITH_EXAMPLES]),
    ]
    return make_printable("\n\n".join(parts))


def format_changes(rows: Sequence[Row], confidence: float) -> str:
    """The main columns of `summary()` or `slices()`, as a table."""
    corrected = any(row["corrected_by"] for row in rows)
    cells = [
        {
            "metric": row["metric"] + ("" if row["higher_is_better"] else " (lower is better)"),
            **({"slice": _shorten(row["slice"] or "(none)", 40)} if "slice" in row else {}),
            "verdict": row["verdict"],
            "baseline": format_figure(row["mean_a"]),
            "candidate": format_figure(row["mean_b"]),
            "change": format_figure(row["mean_delta"], "+"),
            f"{format_level(confidence)} interval": format_interval(row["ci_lower"], row["ci_upper"]),
            "p (adj.)": format_p_value(row["p_adjusted"]),
            "cases": f"{row['n_inputs']:,}",
            **{count: f"{row[f'n_{count}_cases']:,}" for count in ("regressed", "improved")},
            **(_to_correction_cells(row) if corrected else {}),
        }
        for row in rows
    ]
    return format_table(cells[0], map(dict.values, cells), left_aligned=("metric", "slice", "verdict"))


def _to_correction_cells(row: Row) -> dict[str, str]:
    labelled = f"{row['n_labelled']:,.0f}" if row["corrected_by"] else "-"
    return {"labelled": labelled, "judge alone": format_figure(row["judge_delta"], "+")}


def _format_notes(diff: Comparison) -> str:
    """Each metric's verdict, the cases behind it, and the warnings."""
    lines = [f"{describe_verdict(metric)} {_describe_left_out(metric)}" for metric in diff.metrics.values()]
    lines += [f"Warning: {warning}" for warning in diff.warnings]
    return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines)


def _describe_left_out(metric: MetricDiff) -> str:
    """The cases behind a verdict, without their number if that is all there is to say: the table has it."""
    is_whole = not metric.n_partly_scored and not any(getattr(metric, name) for name in LEFT_OUT)
    return "No case was left out." if is_whole else metric.cases


def _format_regressions(diff: Comparison, metric: MetricDiff, worst: int) -> str:
    """A metric's worst items, each with both answers and the reason for the candidate's score."""
    items = fetch_items(diff, metric.metric_name, "regressed", worst)
    lines = [f"Worst regressions in {metric.metric_name} ({len(items)} of {metric.n_regressed_cases:,})"]
    for item in items:
        lead = f"  {item['score_a']:.3g} -> {item['score_b']:.3g}  "
        lines.append(_wrap_after(lead, item["input"] or item["input_id"] or ""))
        for label, name in (("baseline", "output_a"), ("candidate", "output_b"), ("why", "explanation_b")):
            if item[name]:
                lines.append(_wrap_after(f"      {label + ':':<11}", item[name]))
    return "\n".join(lines)


def _wrap_after(lead: str, text: str) -> str:
    line = _shorten(text, _LONGEST_TEXT) or "-"
    return textwrap.fill(line, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))


def _shorten(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 3] + "..."
