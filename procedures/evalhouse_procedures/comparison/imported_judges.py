"""Whether different models judged a metric's imported scores in the two runs."""

from evalhouse_procedures.comparison.metric_pairs import MetricPair


def _get_judges(metric: MetricPair) -> list[str | None]:
    return [side["JUDGE"] if side else None for side in (metric.a, metric.b)]


def describe_unnamed_judge(metric: MetricPair) -> str | None:
    """The problem if only one run names the metric's judge, or None."""
    a, b = _get_judges(metric)
    if (a is None) == (b is None):
        return None
    return (
        f"{metric.name!r} was judged by {a or b} in one run, and the {'baseline' if b else 'candidate'} names no "
        "judge. Import that run again, or pass trust_unknown if you know that its judge was the same."
    )


def describe_judge_change(metric: MetricPair) -> str | None:
    """The warning for a metric whose judges are both known and differ, or None."""
    a, b = _get_judges(metric)
    if a is None or b is None or a == b:
        return None
    return (
        f"{metric.name!r} was judged by {a} in the baseline and by {b} in the candidate, which alone can move its "
        "scores. Evaluate both with one version of the metric."
    )
