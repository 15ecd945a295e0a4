"""The charts' scales. `templates/charts.html` draws on them in plain HTML, so a chart needs no script and no image."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalhouse_core.phrases import format_figure

Row = Mapping[str, Any]
_STEPS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)


@dataclass(frozen=True)
class Scale:
    """An axis from `low` to `high`."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "Scale":
        """The shortest axis that holds the values."""
        known = [value for value in values if value is not None]
        return cls(min(known, default=0), max(known, default=0))

    def percent(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        if self.low == self.high:
            return 50
        return round(min(max((value - self.low) / (self.high - self.low), 0), 1) * 100, 2)


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next((step * unit for step in _STEPS if step * unit >= value), value)


def _round_ends(seen: Scale) -> Scale:
    step = 10.0 ** math.floor(math.log10(max(seen.high - seen.low, abs(seen.high) / 10) or 1))
    high = math.ceil(seen.high / step) * step
    return Scale(min(math.floor(seen.low / step) * step, high - step), high)


def _collect(rows: Iterable[Row], *columns: str) -> list[float]:
    return [row[column] for row in rows for column in columns if row[column] is not None]


def build_change_scales(rows: Sequence[Row]) -> dict[str, Scale]:
    """Each metric's axis for its deltas, centred on zero. Metrics that score from 0 to 1 share one."""
    of_metric = {row["metric"]: [other for other in rows if other["metric"] == row["metric"]] for row in rows}
    reach = {
        metric: max(map(abs, _collect(own, "mean_delta", "ci_lower", "ci_upper")), default=0)
        for metric, own in of_metric.items()
    }
    shares = [
        metric
        for metric, own in of_metric.items()
        if own[0]["higher_is_better"] and all(0 <= mean <= 1 for mean in _collect(own, "mean_a", "mean_b"))
    ]
    reach |= dict.fromkeys(shares, max((reach[metric] for metric in shares), default=0))
    return {metric: Scale(-_round_up(most), _round_up(most)) for metric, most in reach.items()}


def build_mean_scale(rows: Sequence[Row]) -> Scale:
    """The axis for one metric's rows of the leaderboard. It includes zero."""
    seen = Scale.over([0, *_collect(rows, "mean", "ci_lower", "ci_upper")])
    unit = seen.high <= 1 and all(row["higher_is_better"] is not False for row in rows)
    return Scale(seen.low, 1 if unit else _round_up(seen.high))


def place_spans(spans: Sequence[Row]) -> list[tuple[float, float] | None]:
    """Where each span starts and ends, in percent of the record's time; None for one that has no time."""
    starts = [span["started_at"] and span["started_at"].timestamp() for span in spans]
    times = [
        None if start is None else (start, start + (span["latency"] or 0))
        for start, span in zip(starts, spans, strict=True)
    ]
    scale = Scale.over(moment for pair in times if pair for moment in pair)
    return [pair and (scale.percent(pair[0]), scale.percent(pair[1])) for pair in times]


class Point(NamedTuple):
    """A mean on a line chart, `place` percent along it."""

    place: float
    mean: float
    lower: float
    upper: float
    title: str
    label: str = ""
    is_marked: bool = False


def place_periods(periods: Sequence[Row], time_format: str) -> tuple[Scale, list[Point]]:
    """A metric's scored periods by their time, each with a standard error either side, and the axis for them."""
    time, points = Scale.over(period["period_start"].timestamp() for period in periods), []
    for period in periods:
        start, mean, error = period["period_start"], period["mean_score"], period["standard_error"] or 0
        if mean is not None:
            title = f"{start:{time_format}}: {format_figure(mean)}, {period['scored']} of {period['records']} scored"
            points.append(Point(time.percent(start.timestamp()), mean, mean - error, mean + error, title))
    return _fit_points(points)


def place_releases(rows: Sequence[Row]) -> tuple[Scale, list[Point]]:
    """A metric's rows of a history at equal steps, each with its interval, and the axis for them."""
    steps, points = Scale(0, len(rows) - 1), []
    for step, row in enumerate(rows):
        if (mean := row["mean"]) is not None:
            lower, upper = _collect([row], "ci_lower", "ci_upper") or (mean, mean)
            title, changed = (
                f"{row['run_name']}: {format_figure(mean)}",
                row["dataset_changed"] or row["metric_changed"],
            )
            points.append(Point(steps.percent(step), mean, lower, upper, title, str(row["promotion"]), changed))
    return _fit_points(points)


def _fit_points(points: list[Point]) -> tuple[Scale, list[Point]]:
    return _round_ends(Scale.over(end for point in points for end in (point.lower, point.upper))), points


def place_runs(rows: Sequence[Row], price: str) -> tuple[Scale, Scale, list[tuple[int, float, Row]]]:
    """The axes of a sweep, across and up, and each run that belongs on them with its rank and its quality.

    A run belongs if the leaderboard could set it against the first: on shared cases, with the same metric and judge.
    """
    currency = next((row["cost_currency"] for row in rows if row["cost_currency"]), None)
    quality = "mean" if len(rows) == 1 else "shared_mean"
    points = [
        (rank, row[quality], row)
        for rank, row in enumerate(rows, 1)
        if None not in (row[price], row[quality]) and (rank == 1 or row["tied_with_best"] is not None)
        if price != "mean_cost" or row["cost_currency"] == currency
    ]
    across = Scale(0, _round_up(max((row[price] for _, _, row in points), default=0)))
    return across, _round_ends(Scale.over(height for _, height, _ in points)), points
