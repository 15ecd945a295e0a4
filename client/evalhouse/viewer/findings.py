"""What the viewer and the report show of a comparison, and in which order. The warehouse supplies every figure."""

from collections.abc import Iterable, Mapping
from typing import Any

from evalhouse.comparison import ConfigIdentityMatch, MetricDiff, RunDiff
from evalhouse.comparison.results import rows_of
from evalhouse.house import House
from evalhouse_core.verdicts import Verdict

_URGENCY = {Verdict.WORSE.value: 0, Verdict.BETTER.value: 1, Verdict.UNCLEAR.value: 2}
_MOST_SLICES = 30


def _gain(row: Mapping[str, Any]) -> float:
    return float(row["mean_delta"] or 0) * (1 if row["higher_is_better"] else -1)


def ranked(diff: RunDiff) -> list[MetricDiff]:
    """The metrics that got worse, then better, then the rest; within each, the hardest hit first."""
    return sorted(
        diff.metrics.values(),
        key=lambda metric: (_URGENCY[metric.verdict], (metric.n_improved - metric.n_regressed) / (metric.n_pairs or 1)),
    )


def changes(diffs: Iterable[RunDiff]) -> list[dict[str, Any]]:
    """The summaries' rows, each with its candidate as `run`, and a metric's rows together."""
    diffs = list(diffs)
    order = [metric.metric_name for diff in diffs for metric in ranked(diff)]
    rows = [row | {"run": diff.run_b} for diff in diffs for row in rows_of(diff.summary())]
    return sorted(rows, key=lambda row: order.index(row["metric"]))


def differing_definitions(diff: RunDiff) -> list[ConfigIdentityMatch]:
    """The metrics that the runs defined differently. Nothing is fetched when the summary shows none."""
    if all(metric.config_match != "different" for metric in diff.metrics.values()):
        return []
    matches = diff.config_identity_match(include_params=True).values()
    return list({match.metric: match for match in matches if not match.match}.values())


def metadata_columns(house: House, app_name: str, run_name: str) -> dict[str, bool]:
    """A run's metadata columns, each with whether it has few enough values to make telling slices."""
    columns = house.frame("LIST_METADATA", app_name=app_name, run_name=run_name)
    return {
        column["name"]: 1 < column["distinct_values"] <= min(_MOST_SLICES, column["records"] // 2)
        for column in rows_of(columns)
    }


def slices(diff: RunDiff, column: str) -> list[dict[str, Any]]:
    """Every metric's slices: those proven worse, then the rest from the largest loss to the largest gain."""
    return sorted(rows_of(diff.slices(column)), key=lambda row: (row["verdict"] != Verdict.WORSE, _gain(row)))


def items(diff: RunDiff, metric: str, only: str, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    """A page of a metric's 'regressed', 'improved' or 'lost' items, the largest change first."""
    sort = {"regressed": "worst", "improved": "best"}.get(only, "row")
    return rows_of(diff.items_df(metric, only=only, sort=sort, limit=limit, offset=offset, details=True))
