"""A comparison as one HTML file, with no script and nothing to load."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from evalhouse.atomic_file import open_atomically
from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse.comparison.gate import GateResult
from evalhouse.connection import to_rows
from evalhouse.reports import findings
from evalhouse.reports.headline import Headline, write_headline
from evalhouse.reports.rendering import render_macro
from evalhouse_core.errors import InvalidArgumentError, LimitExceededError
from evalhouse_core.names import DEFAULT_ALIAS
from evalhouse_core.version import __version__

MOST_ITEMS = 100
_DEFAULT_SLICINGS = 3
_MOST_SLICES = 15
_MOST_RELEASES = 10


@dataclass(frozen=True)
class Section:
    """What a report shows of one metric: its slices by column, and lists of its cases by heading."""

    metric: MetricDiff
    slicings: dict[str, list[findings.Row]] = field(default_factory=dict)
    cases: dict[str, list[findings.Row]] = field(default_factory=dict)
    most_slices: int | None = None


def write_report(
    diff: Comparison,
    path: str | os.PathLike[str] | None,
    slice_by: str | Sequence[str] | None,
    worst: int,
    limits: Mapping[str, Any],
) -> str | None:
    """Write the report to a path, or return it. `limits` are for the gate; `RunDiff.to_html` describes the rest."""
    if type(worst) is not int or not 0 <= worst <= MOST_ITEMS:
        raise InvalidArgumentError(f"worst cannot be {worst!r}: give 0 to {MOST_ITEMS}. The CSV export has every row.")

    def render() -> str:
        gate = diff.gate(**limits) if limits else None
        headline = write_headline(diff, gate, limits.get("max_lost"))
        return render_report(diff, headline, gate, fetch_sections(diff, slice_by, worst))

    if path is None:
        return render()
    with open_atomically(path) as file:
        file.write(render().encode())
    return None


def render_report(
    diff: Comparison,
    headline: Headline,
    gate: GateResult | None,
    sections: Sequence[Section],
    with_history: bool = True,
) -> str:
    """The report's HTML: the verdict, the figures and the history, and then the sections."""
    page = render_macro(
        "report.page",
        diff,
        headline=headline,
        gate=gate,
        changes=findings.merge_summaries([diff]),
        definitions=findings.fetch_differing_definitions(diff),
        params=findings.fetch_changed_params(diff),
        sections=sections,
        history=_fetch_history(diff) if with_history else {},
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by Evalhouse {__version__}",
    )
    return str(page).strip()


def _fetch_history(diff: Comparison) -> dict[str, list[findings.Row]]:
    """The compared metrics over the last releases of the baseline's alias, or else of the default one, by alias."""
    house, app_name = diff.request.house, diff.request.app_name
    own = findings.fetch_run(house, app_name, diff.run_a).get("aliases")
    if not own and DEFAULT_ALIAS not in findings.fetch_run(house, app_name, DEFAULT_ALIAS).get("aliases", ()):
        return {}
    alias = own[0] if own and DEFAULT_ALIAS not in own else DEFAULT_ALIAS
    rows = to_rows(house.frame("GET_HISTORY", app_name=app_name, alias=alias, releases=_MOST_RELEASES))
    return {alias: [row for row in rows if row["metric"] in diff.metrics]}


def fetch_sections(diff: Comparison, slice_by: str | Sequence[str] | None, worst: int) -> list[Section]:
    """Each metric's worst slices, its `worst` regressions, and as many of the cases that lost its score."""
    slicings = _fetch_slicings(diff, slice_by)
    return [
        Section(
            metric,
            {name: [row for row in rows if row["metric"] == metric.metric_name] for name, rows in slicings.items()},
            _fetch_examples(diff, metric, worst) if worst else {},
            _MOST_SLICES,
        )
        for metric in findings.rank_metrics(diff)
    ]


def _fetch_slicings(diff: Comparison, slice_by: str | Sequence[str] | None) -> dict[str, list[findings.Row]]:
    if slice_by is not None:
        named = [slice_by] if isinstance(slice_by, str) else slice_by
        return {name: _fetch_all_slices(diff, name) for name in named}
    slicings = {}
    columns = findings.fetch_metadata_columns(diff.request)
    for name in [name for name, suitable in columns.items() if suitable][:_DEFAULT_SLICINGS]:
        with suppress(LimitExceededError):  # The sample showed few values, but the whole run has too many.
            slicings[name] = _fetch_all_slices(diff, name)
    return slicings


def _fetch_all_slices(diff: Comparison, column: str) -> list[findings.Row]:
    try:
        return findings.fetch_slices(diff, column)
    except LimitExceededError:  # Too many rows for one call.
        return [row for metric in diff.metrics for row in findings.fetch_slices(diff, column, metric)]


def _fetch_examples(diff: Comparison, metric: MetricDiff, worst: int) -> dict[str, list[findings.Row]]:
    def fetch(only: str) -> list[findings.Row]:
        return findings.add_conversations(diff, findings.fetch_items(diff, metric.metric_name, only, worst))

    examples = {}
    if metric.n_regressed_cases and (rows := fetch("regressed")):
        examples[f"Worst regressions: {len(rows)} of {metric.n_regressed_cases:,}"] = rows
    if metric.lost_coverage and (rows := fetch("lost")):
        examples[f"Cases that lost a score: the first {len(rows)}"] = rows
    return examples
