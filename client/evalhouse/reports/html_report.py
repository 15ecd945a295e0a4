"""A comparison as one HTML file, with no script and nothing to load."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from evalhouse.atomic_file import open_atomically
from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse.reports import findings
from evalhouse.reports.rendering import render_macro
from evalhouse_core.errors import InvalidArgumentError, LimitExceededError
from evalhouse_core.version import __version__

MOST_ITEMS = 100
_DEFAULT_SLICINGS = 3


def write_report(
    diff: Comparison, path: str | os.PathLike[str] | None, slice_by: str | Sequence[str] | None, worst: int
) -> str | None:
    """Write the report to a path, or return it. `RunDiff.to_html` describes the arguments."""
    if type(worst) is not int or not 0 <= worst <= MOST_ITEMS:
        raise InvalidArgumentError(f"worst cannot be {worst!r}: give 0 to {MOST_ITEMS}. The CSV export has every row.")
    if path is None:
        return _render_report(diff, slice_by, worst)
    with open_atomically(path) as file:
        file.write(_render_report(diff, slice_by, worst).encode())
    return None


def _render_report(diff: Comparison, slice_by: str | Sequence[str] | None, worst: int) -> str:
    metrics = findings.rank_metrics(diff)
    page = render_macro(
        "report.page",
        diff,
        metrics=metrics,
        changes=findings.merge_summaries([diff]),
        definitions=findings.fetch_differing_definitions(diff),
        slicings=_fetch_slicings(diff, slice_by),
        examples={metric.metric_name: _fetch_examples(diff, metric, worst) for metric in metrics},
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by Evalhouse {__version__}",
    )
    return str(page).strip()


def _fetch_slicings(diff: Comparison, slice_by: str | Sequence[str] | None) -> dict[str, list[findings.Row]]:
    if slice_by is not None:
        named = [slice_by] if isinstance(slice_by, str) else slice_by
        return {name: findings.fetch_slices(diff, name) for name in named}
    slicings = {}
    columns = findings.fetch_metadata_columns(diff.request.house, diff.request.app_name, diff.run_a)
    for name in [name for name, suitable in columns.items() if suitable][:_DEFAULT_SLICINGS]:
        with suppress(LimitExceededError):  # The sample showed few values, but the whole run has too many.
            slicings[name] = findings.fetch_slices(diff, name)
    return slicings


def _fetch_examples(diff: Comparison, metric: MetricDiff, worst: int) -> dict[str, list[findings.Row]]:
    present = {"regressed": metric.n_regressed_cases, "lost": metric.lost_coverage}
    return {
        only: findings.fetch_items(diff, metric.metric_name, only, worst) if worst and found else []
        for only, found in present.items()
    }
