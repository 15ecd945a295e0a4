"""A comparison in words and plain tables, for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from evalhouse.comparison.results import MetricDiff
from evalhouse_core.compare_options import LOST_ALLOWANCE
from evalhouse_core.verdicts import Verdict

_WIDTH = 116
_LONGEST_TEXT = 300


def figure(value: float | None, sign: str = "") -> str:
    """A number to three significant digits, or whole when it is large; a dash for none."""
    if value is None:
        return "-"
    return format(value, f"{sign},.0f" if 100 <= abs(value) < 1e12 else f"{sign}#.3g") if value else "0"


def interval(lower: float | None, upper: float | None) -> str:
    """An interval on a change."""
    return "-" if lower is None else f"{figure(lower, '+')} to {figure(upper, '+')}"


def sentence(metric: MetricDiff) -> str:
    """What one metric's row means."""
    name, inputs = metric.metric_name, f"{metric.n_inputs:,} input{'' if metric.n_inputs == 1 else 's'}"
    if metric.mean_delta is None:
        return f"{name}: no input has a score in both runs."
    if metric.verdict != Verdict.UNCLEAR:
        moved = "rose" if metric.mean_delta > 0 else "fell"
        return f"{name} is {metric.verdict}: it {moved} by {figure(abs(metric.mean_delta))} on average over {inputs}."
    if metric.lost_coverage > LOST_ALLOWANCE:
        return f"{name} is unclear: no change is proven, and the candidate scored fewer of the inputs."
    if metric.min_detectable is None:
        return f"{name} is unclear: with {inputs} there is too little to tell a change from chance."
    detectable = figure(metric.min_detectable)
    return f"{name} is unclear: no change is proven. With {inputs}, one smaller than {detectable} is easily missed."


def table(rows: Sequence[Mapping[str, Any]], confidence: float) -> str:
    """The main columns of `summary()` or `slices()`."""
    sliced = "slice" in rows[0]
    heads = ["metric", *["slice"] * sliced, "verdict", "baseline", "candidate", "change"]
    lines = [[*heads, f"{confidence * 100:g}% interval", "p (adj.)", "inputs", "regressed", "improved"]]
    for row in rows:
        p = row["p_adjusted"]
        lines.append(
            [
                row["metric"] + ("" if row["higher_is_better"] else " (lower is better)"),
                *([_one_line(row["slice"] or "(none)", 40)] if sliced else []),
                row["verdict"],
                figure(row["mean_a"]),
                figure(row["mean_b"]),
                figure(row["mean_delta"], "+"),
                interval(row["ci_lower"], row["ci_upper"]),
                "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
                *(f"{row[count]:,}" for count in ("n_inputs", "n_regressed", "n_improved")),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = [str.ljust] * (2 + sliced) + [str.rjust] * 8
    return "\n".join(
        "  ".join(align(cell, width) for cell, width, align in zip(line, widths, aligns, strict=True)) for line in lines
    )


def notes(metrics: Sequence[MetricDiff], warnings: Sequence[str]) -> str:
    """Each metric's sentence, the rows that went unscored, and the warnings."""
    lines = []
    for metric in metrics:
        unscored = f" Unscored: {metric.n_unscored_a:,} in the baseline, {metric.n_unscored_b:,} in the candidate."
        lines.append(sentence(metric) + (unscored if metric.n_unscored_a or metric.n_unscored_b else ""))
    lines += [f"Warning: {warning}" for warning in warnings]
    return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines)


def regressions(metric: MetricDiff, items: Sequence[Mapping[str, Any]]) -> str:
    """A metric's worst items, each with both answers and the reason for the candidate's score."""
    lines = [f"Worst regressions in {metric.metric_name} ({len(items)} of {metric.n_regressed:,})"]
    for item in items:
        lead = f"  {item['score_a']:.3g} -> {item['score_b']:.3g}  "
        lines.append(_hanging(lead, item["input"] or item["input_id"] or ""))
        for label, name in (("baseline", "output_a"), ("candidate", "output_b"), ("why", "explanation_b")):
            if item[name]:
                lines.append(_hanging(f"      {label + ':':<11}", item[name]))
    return "\n".join(lines)


def _hanging(lead: str, text: str) -> str:
    return textwrap.fill(
        _one_line(text, _LONGEST_TEXT) or "-", _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead)
    )


def _one_line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 3] + "..."
