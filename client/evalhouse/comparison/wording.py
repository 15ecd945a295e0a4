"""A comparison's figures and verdicts in words, the same on every page and in a terminal."""

from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse_core.compare_results import describe_correction
from evalhouse_core.phrases import format_count, format_figure
from evalhouse_core.verdicts import Verdict


def format_p_value(p: float | None) -> str:
    """A p-value to three decimals; a dash for none."""
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def format_share(fraction: float) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    return f"{fraction:.0%}" if fraction in (0, 1) else f"{min(max(fraction, 0.001), 0.999):.1%}"


def format_status(status: str) -> str:
    """A status as it is written in a sentence."""
    return status.lower().replace("_", " ")


def describe_verdict(metric: MetricDiff) -> str:
    """One metric's verdict in words, with the judge's own figure if labels corrected it, or else its scale."""
    return f"{_describe_change(metric)} {metric.scale or describe_correction(vars(metric))}".rstrip()


def _describe_change(metric: MetricDiff) -> str:
    name, cases = metric.metric_name, format_count(metric.n_inputs, "case")
    if metric.mean_delta is None:
        return f"{name}: no case has a score in both runs."
    if metric.verdict != Verdict.UNCLEAR:
        moved, size = "rose" if metric.mean_delta > 0 else "fell", format_figure(abs(metric.mean_delta))
        return f"{name} is {metric.verdict}: it {moved} by {size} on average over {cases}."
    if metric.p_value is not None and metric.p_value < 0.05:
        return f"{name} is unclear: no change is proven."
    if metric.min_detectable is None:
        return f"{name} is unclear: with {cases} there is too little to tell a change from chance."
    cases = cases if metric.n_labelled is None else format_count(metric.n_labelled, "labelled case")
    detectable = format_figure(metric.min_detectable)
    return f"{name} is unclear: no change is proven. With {cases}, one smaller than {detectable} is easily missed."
