"""A comparison's figures and verdicts in words, the same on every page and in a terminal."""

from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse_core.compare_results import describe_correction
from evalhouse_core.verdicts import Verdict


def format_figure(value: float | None, sign: str = "") -> str:
    """A number to three significant digits, or whole when it is large; a dash for none."""
    if value is None:
        return "-"
    return format(value, f"{sign},.0f" if 100 <= abs(value) < 1e12 else f"{sign}#.3g") if value else "0"


def format_interval(lower: float | None, upper: float | None, sign: str = "+") -> str:
    """An interval, such as "-0.457 to +0.133". With `sign=""`, positive ends have no plus sign."""
    return "-" if lower is None else f"{format_figure(lower, sign)} to {format_figure(upper, sign)}"


def format_p_value(p: float | None) -> str:
    """A p-value to three decimals; a dash for none."""
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def format_count(count: int, noun: str) -> str:
    """Such as '1 record' or '1,200 records'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
