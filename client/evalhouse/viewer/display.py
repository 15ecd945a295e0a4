"""What a notebook and a terminal show for a run and for a comparison."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from evalhouse.comparison import RunDiff
from evalhouse.comparison.results import rows_of
from evalhouse.comparison.wording import figure
from evalhouse.house import House
from evalhouse.viewer import findings
from evalhouse.viewer.rendering import counted, fragment, share, status_words, style
from evalhouse_core.errors import EvalhouseError
from evalhouse_core.text import make_printable

if TYPE_CHECKING:
    from evalhouse.run import Run

_RESULTS = ("scored", "not_applicable", "failed", "missing")


def overview(house: House, app_name: str, run_name: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What DESCRIBE_RUN says of a run, and its rows of the leaderboard."""
    described = house.call("DESCRIBE_RUN", app_name=app_name, run_name=run_name)
    return described, rows_of(house.frame("LEADERBOARD", app_name=app_name, run_names=[run_name]))


def diff_html(diff: RunDiff) -> str:
    """The verdict and the plot of the changes. It fetches nothing."""
    return str(style() + fragment("comparison.notebook", diff, findings.ranked(diff), findings.changes([diff])))


def run_html(run: "Run") -> str | None:
    """A run's status and scores as they are now; None if it was deleted or its connection is closed."""
    try:
        return str(style() + fragment("runs.notebook", *overview(run.house, run.app_name, run.run_name)))
    except EvalhouseError:
        return None


def run_text(run: "Run") -> str:
    """`run_html` for a terminal; the run's `repr` where that has nothing to show."""
    try:
        described, board = overview(run.house, run.app_name, run.run_name)
    except EvalhouseError:
        return repr(run)
    facts = [status_words(described["status"]), counted(described["records"], "record")]
    facts += [f"the app failed on {described['errors']:,}"] if described["errors"] else []
    facts += [f"{described['pending']:,} still to call"] if described["pending"] else []
    lines = [f"{run.run_name} of {run.app_name} {run.app_version}: {', '.join(facts)}"]
    if scores := [_score_line(row, described["metrics"].get(row["metric"], {})) for row in board if row["metric"]]:
        lines.append(pd.DataFrame(scores).to_string(index=False))
    return make_printable("\n".join(lines))


def _score_line(row: dict[str, Any], results: dict[str, int]) -> dict[str, str]:
    return {
        "metric": row["metric"],
        "mean": figure(row["mean"]),
        "95% interval": "-" if row["ci_lower"] is None else f"{figure(row['ci_lower'])} to {figure(row['ci_upper'])}",
        "coverage": share(row["coverage"] or 0),
        **{status_words(status): f"{results.get(status, 0):,}" for status in _RESULTS},
    }
