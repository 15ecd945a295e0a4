"""Fetch and order what the reports and the viewer show. The warehouse supplies every figure."""

from collections.abc import Sequence
from typing import Any

from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import ConfigIdentityMatch, MetricDiff
from evalhouse.connection import Connection, to_rows
from evalhouse_core.verdicts import Verdict

Row = dict[str, Any]

_URGENCY = {Verdict.WORSE.value: 0, Verdict.BETTER.value: 1, Verdict.UNCLEAR.value: 2}
_MOST_SLICES = 30


def fetch_overview(house: Connection, app_name: str, run_name: str) -> tuple[Row, list[Row]]:
    """What DESCRIBE_RUN says of a run, and its rows of the leaderboard."""
    described = house.call("DESCRIBE_RUN", app_name=app_name, run_name=run_name)
    return described, to_rows(house.frame("LEADERBOARD", app_name=app_name, run_names=[run_name]))


def compute_net_improvement(metric: MetricDiff) -> float:
    """The share of cases that improved, less the share that regressed."""
    return (metric.n_improved_cases - metric.n_regressed_cases) / (metric.n_inputs or 1)


def rank_metrics(diff: Comparison) -> list[MetricDiff]:
    """The metrics that got worse, then better, then the rest; within each group, the hardest hit first."""
    return sorted(diff.metrics.values(), key=lambda metric: (_URGENCY[metric.verdict], compute_net_improvement(metric)))


def merge_summaries(diffs: Sequence[Comparison]) -> list[Row]:
    """The rows of several summaries, grouped by metric in ranked order. Each names its candidate as `run`."""
    order = [metric.metric_name for diff in diffs for metric in rank_metrics(diff)]
    rows = [row | {"run": diff.run_b} for diff in diffs for row in to_rows(diff.summary())]
    return sorted(rows, key=lambda row: order.index(row["metric"]))


def fetch_differing_definitions(diff: Comparison) -> list[ConfigIdentityMatch]:
    """The metrics that the runs defined differently. Nothing is fetched when the summary shows none."""
    if all(metric.config_match != "different" for metric in diff.metrics.values()):
        return []
    matches = diff.config_identity_match(include_params=True).values()
    return list({match.metric: match for match in matches if not match.match}.values())


def fetch_metadata_columns(house: Connection, app_name: str, run_name: str) -> dict[str, bool]:
    """A run's metadata columns, each with whether it has few enough values to be worth slicing by."""
    columns = to_rows(house.frame("LIST_METADATA", app_name=app_name, run_name=run_name))
    return {it["name"]: 1 < it["distinct_values"] <= min(_MOST_SLICES, it["records"] // 2) for it in columns}


def fetch_slices(diff: Comparison, column: str) -> list[Row]:
    """Every metric's slices: those proven worse, then the rest from the largest loss to the largest gain."""

    def rank(row: Row) -> tuple[bool, float]:
        return row["verdict"] != Verdict.WORSE, (row["mean_delta"] or 0) * (1 if row["higher_is_better"] else -1)

    return sorted(to_rows(diff.slices(column)), key=rank)


def fetch_items(diff: Comparison, metric: str, only: str, limit: int, offset: int = 0) -> list[Row]:
    """A page of a metric's 'regressed', 'improved' or 'lost' cases, the largest change first."""
    sort = {"regressed": "worst", "improved": "best"}.get(only, "row")
    return to_rows(diff.items_df(metric, by="case", only=only, sort=sort, limit=limit, offset=offset, details=True))
