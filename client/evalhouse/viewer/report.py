"""A comparison as one HTML file, with no script and nothing to load."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from evalhouse.comparison import MetricDiff, RunDiff
from evalhouse.comparison.export import whole_file
from evalhouse.viewer import findings
from evalhouse.viewer.rendering import macro
from evalhouse_core.errors import InvalidArgumentError, LimitExceededError
from evalhouse_core.version import __version__

MOST_ITEMS = 100
_DEFAULT_SLICINGS = 3


def write_report(
    diff: RunDiff, path: str | os.PathLike[str] | None, slice_by: str | Sequence[str] | None, worst: int
) -> str | None:
    """Write the report to a path, or return it. `RunDiff.to_html` describes the arguments."""
    if type(worst) is not int or not 0 <= worst <= MOST_ITEMS:
        raise InvalidArgumentError(f"worst cannot be {worst!r}: give 0 to {MOST_ITEMS}. The CSV export has every row.")
    if path is None:
        return _report(diff, slice_by, worst)
    with whole_file(path) as file:
        file.write(_report(diff, slice_by, worst).encode())
    return None


def _report(diff: RunDiff, slice_by: str | Sequence[str] | None, worst: int) -> str:
    metrics = findings.ranked(diff)
    page = macro(
        "report.page",
        diff,
        metrics=metrics,
        changes=findings.changes([diff]),
        definitions=findings.differing_definitions(diff),
        slicings=_slicings(diff, slice_by),
        examples={metric.metric_name: _examples(diff, metric, worst) for metric in metrics},
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by Evalhouse {__version__}",
    )
    return str(page).strip()


def _slicings(diff: RunDiff, slice_by: str | Sequence[str] | None) -> dict[str, list[dict[str, Any]]]:
    if slice_by is not None:
        return {name: findings.slices(diff, name) for name in ([slice_by] if isinstance(slice_by, str) else slice_by)}
    slicings = {}
    columns = findings.metadata_columns(diff.pairing.house, diff.pairing.app_name, diff.run_a)
    for name in [name for name, telling in columns.items() if telling][:_DEFAULT_SLICINGS]:
        with suppress(LimitExceededError):  # The sample showed few values, but the whole run has too many.
            slicings[name] = findings.slices(diff, name)
    return slicings


def _examples(diff: RunDiff, metric: MetricDiff, worst: int) -> dict[str, list[dict[str, Any]]]:
    present = {"regressed": metric.n_regressed, "lost": metric.lost_coverage}
    return {
        only: findings.items(diff, metric.metric_name, only, worst) if worst and any_there else []
        for only, any_there in present.items()
    }
