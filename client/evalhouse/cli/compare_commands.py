"""The commands that compare runs."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalhouse.atomic_file import open_atomically
from evalhouse.cli.compare_flags import CompareFlags, RunNames, open_request
from evalhouse.cli.flags import Confidence, HouseFlags, Without
from evalhouse.cli.gate_command import LimitFlags
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_means
from evalhouse.terminal_output import escape_for_terminal
from evalhouse_core.phrases import format_count
from evalhouse_core.text import make_printable

_RANKED = ["metric", "app_name", "run_name", "mean", "ci_lower", "ci_upper", "coverage"]
_USAGE = ["mean_latency", "p95_latency", "mean_tokens", "mean_cost", "cost_currency"]


@dataclass(frozen=True)
class ExportFlags:
    """The fields of `ExportFilters`, as flags."""

    row_status: Annotated[str | None, Option(metavar="matched|new|missing", help="Keep only such rows.")] = None
    scorer_name: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep rows where this metric has a score.")
    ] = None
    delta_min: Annotated[float | None, Option(help="Keep rows whose largest absolute delta is at least this.")] = None
    delta_max: Annotated[float | None, Option(help="Keep rows whose largest absolute delta is at most this.")] = None
    regressions_only: Annotated[bool, Option("--regressions-only", help="Keep rows that regressed.")] = False
    sort: Annotated[str | None, Option(metavar="ORDER", help="Such as accuracy__delta_asc.")] = None
    include_text: Annotated[bool, Option("--include-text", help="Add the input and both outputs.")] = False


def compare(
    names: RunNames,
    *,
    slice_by: Annotated[
        str | None, Option(metavar="COLUMN", help="Compare within each value of this metadata.")
    ] = None,
    worst: Annotated[int, Option(min=0, help="How many of a metric's worst regressions to show.")] = 3,
    flags: CompareFlags,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Say which metrics got better or worse from one run to another."""
    from evalhouse.connection import to_rows
    from evalhouse.reports.terminal import format_changes
    from evalhouse.run_diff import RunDiff

    with open_request(names, flags, where) as request:
        diff = RunDiff(request)
        slices = diff.slices(slice_by) if slice_by else None
        if output is Format.JSON:
            print_frame(diff.summary() if slices is None else slices, output)
            return
        print(diff.to_text(worst))
        if slices is not None:
            print(make_printable(f"\nBy {slice_by}\n{format_changes(to_rows(slices), diff.confidence)}"))


def export(
    names: RunNames,
    *,
    file: Annotated[Path | None, Argument(help="The CSV file to write; standard output by default.")] = None,
    filters: ExportFlags,
    flags: Annotated[CompareFlags, Without({"cluster_by", "confidence", "corrected_by"})],
    where: HouseFlags,
) -> None:
    """Write two runs' scores side by side, row by row, as CSV."""
    with open_request(names, flags, where) as request:
        if file is None or str(file) == "-":
            with escape_for_terminal(sys.stdout.buffer) as target:
                request.export_csv(target, asdict(filters))
            return
        with open_atomically(file) as target:
            count = request.export_csv(target, asdict(filters))
    print(make_printable(f"Wrote {format_count(count, 'row')} to {file}."))


def report(
    names: RunNames,
    *,
    file: Annotated[Path, Argument(help="The HTML file to write.")] = Path("report.html"),
    slice_by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Metadata to slice by; repeatable.", show_default="up to three with few values"),
    ] = None,
    worst: Annotated[int, Option(help="Regressions to show for each metric. 0 leaves records' text out.")] = 10,
    limits: LimitFlags,
    flags: CompareFlags,
    where: HouseFlags,
) -> None:
    """Write a comparison as one HTML file, which opens offline. With limits, it leads with the gate's verdict."""
    from evalhouse.run_diff import RunDiff

    asked = limits.parse_if_given()
    with open_request(names, flags, where) as request:
        RunDiff(request).to_html(file, slice_by=slice_by, worst=worst, **asked)
    print(make_printable(f"Wrote {file}."))


def leaderboard(
    *,
    app_name: Annotated[str | None, Argument(metavar="[APP]", help="The app; all apps by default.")] = None,
    label: Annotated[str | None, Option(help="Only the runs with this label.")] = None,
    confidence: Confidence = 0.95,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Rank runs on the cases that they share, with each one's mean, interval, coverage, latency, tokens and cost."""
    from evalhouse_core.run_params import format_params

    with where.open() as house:
        board = house.leaderboard(app_name, label=label, confidence=confidence)
    if output is Format.TABLE:
        mixed = [it for it in ("metric_version", "judge") if board.groupby("metric")[it].nunique().gt(1).any()]
        shared = ["shared_mean", "n_shared"] if (board["n_shared"] < board["n_inputs"]).any() else []
        columns = [
            *_RANKED,
            *shared,
            *mixed,
            *_USAGE,
            "tied_with_best",
            "on_frontier",
            "params",
        ]
        board["params"] = board["params"].map(lambda text: format_params(json.loads(text)), na_action="ignore")
        board = board[columns].dropna(axis="columns", how="all").assign(metric=board["metric"], scale=board["scale"])
    print_means(board, output)
