"""Fetch and order what the reports and the viewer show. The warehouse supplies every figure."""

from collections.abc import Sequence
from typing import Any

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import ConfigIdentityMatch, MetricDiff
from evalhouse.connection import Connection, to_rows
from evalhouse_core.compare_results import LEFT_OUT
from evalhouse_core.verdicts import Verdict

Row = dict[str, Any]

CASE_LISTS = {
    "regressed": ("regressed", "n_regressed_cases"),
    "improved": ("improved", "n_improved_cases"),
    "matched": ("compared", "n_inputs"),
    "lost": ("lost a score", None),
    **{status.value: (words, count) for count, (status, words) in LEFT_OUT.items()},
}
"""The lists of a metric's cases, by their `only`: the words for each, and the summary's column that counts it."""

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


def fetch_changed_params(diff: Comparison) -> dict[str, tuple[Any, Any]]:
    """`changed_params` with long values whole. Nothing is fetched when there are none."""
    if not diff.changed_params:
        return {}
    a, b = (fetch_run(diff.request.house, *names).get("params") or {} for names in _list_sides(diff.request))
    return {name: (a.get(name), b.get(name)) for name in diff.changed_params}


def fetch_run(house: Connection, app_name: str, name: str) -> Row:
    """The settings and aliases of the run with this name or alias; empty if there is none."""
    runs = house.call("GET_RUNS", app_name=app_name)
    return next((run for run in runs if name in (run["run_name"], *run["aliases"])), {})


def _list_sides(request: CompareRequest) -> list[tuple[str, str]]:
    """The app's name and the run's, for the baseline and then the candidate."""
    candidate_app = request.options.candidate_app or request.app_name
    return [(request.app_name, request.baseline), (candidate_app, request.candidate)]


def fetch_metadata_columns(request: CompareRequest) -> dict[str, bool]:
    """Either run's metadata columns, each with whether it has few enough values to be worth slicing by."""
    return {
        it["name"]: 1 < it["distinct_values"] <= min(_MOST_SLICES, it["records"] // 2)
        for app_name, run_name in reversed(_list_sides(request))
        for it in to_rows(request.house.frame("LIST_METADATA", app_name=app_name, run_name=run_name))
    }


def fetch_slices(diff: Comparison, column: str, metric: str | None = None) -> list[Row]:
    """One metric's slices, or all: those proven worse, then the rest from the largest loss to the largest gain."""

    def rank(row: Row) -> tuple[bool, float]:
        return row["verdict"] != Verdict.WORSE, (row["mean_delta"] or 0) * (1 if row["higher_is_better"] else -1)

    arguments = diff.request.to_arguments(**({"metrics": [metric]} if metric else {}))
    return sorted(to_rows(diff.request.house.frame("COMPARE_SLICES", slice_by=column, **arguments)), key=rank)


def select_cases(only: str, **more: Any) -> dict[str, Any]:
    """The selection of COMPARE_ITEMS for one of CASE_LISTS, the largest change first."""
    sort = {"regressed": "worst", "improved": "best", "matched": "worst"}.get(only, "row")
    return {"by": "case", "only": only, "sort": sort, "details": True, **more}


def fetch_items(diff: Comparison, metric: str, only: str, limit: int, **more: Any) -> list[Row]:
    """A page of one of a metric's CASE_LISTS. `more` may hold an `offset` and a slice."""
    return to_rows(diff.items_df(metric, **select_cases(only, limit=limit, **more)))


def add_conversations(diff: Comparison, items: list[Row]) -> list[Row]:
    """Give each item `turns_a` and `turns_b`: what was said before its turn, or a whole scored conversation."""
    added = [item | {"is_conversation": False} for item in items]
    for side, (app_name, run_name) in zip("ab", _list_sides(diff.request), strict=True):
        sessions = [item[f"session_id_{side}"] for item in items]
        turns = fetch_conversations(diff.request.house, app_name, run_name, sessions)
        for item, session in zip(added, sessions, strict=True):
            own, record_id = turns.get(session, []), item[f"record_id_{side}"]
            ids, is_whole = [turn["record_id"] for turn in own], record_id == f"session:{session}"
            item[f"turns_{side}"] = own if is_whole else own[: ids.index(record_id) if record_id in ids else 0]
            item["is_conversation"] |= is_whole
    return added


def fetch_conversations(
    house: Connection, app_name: str, run_name: str, session_ids: Sequence[str | None]
) -> dict[str, list[Row]]:
    """The turns of each session, in order. Nothing is fetched if no id is given."""
    found: dict[str, list[Row]] = {}
    if ids := sorted(set(filter(None, session_ids))):
        for turn in to_rows(house.frame("GET_CONVERSATIONS", app_name=app_name, run_name=run_name, session_ids=ids)):
            found.setdefault(turn["session_id"], []).append(turn)
    return found
