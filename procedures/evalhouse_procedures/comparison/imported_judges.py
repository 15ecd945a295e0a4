"""Whether different models judged a metric's imported scores in the two runs."""

from evalhouse_procedures.comparison.metric_pairs import MetricPair


def describe_judge_change(metric: MetricPair) -> str | None:
    """The warning for a metric whose judges are both known and differ, or None."""
    a, b = (side["JUDGE"] if side else None for side in (metric.a, metric.b))
    if a is None or b is None or a == b:
        return None
    return (
        f"{metric.name!r} was judged by {a} in the baseline and by {b} in the candidate, which alone can move its "
        "scores. Evaluate both with one version of the metric."
    )
