"""The commands that compare runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalhouse.cli.common import (
    DEFAULT_HOME,
    AppName,
    Connection,
    Format,
    FormatOption,
    Home,
    Local,
    make_printable,
    open_house,
    pairs,
    print_frame,
    print_json,
)
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.verdicts import GateVerdict

if TYPE_CHECKING:
    from evalhouse.comparison.pairing import Pairing

Baseline = Annotated[str, typer.Argument(help="The run to compare with.")]
Candidate = Annotated[str, typer.Argument(help="The run with the change.")]
Metrics = Annotated[
    list[str] | None, typer.Option("--metric", "-m", metavar="NAME", help="Only this metric; repeatable.")
]
Tolerance = Annotated[float, typer.Option(help="How far an item may worsen before it counts as regressed.")]
Directions = Annotated[
    list[str] | None, typer.Option("--direction", metavar="NAME=higher|lower", help="Which way a metric is better.")
]
MatchOn = Annotated[str, typer.Option(metavar="input|input_id", help="What pairs the records.")]
ClusterBy = Annotated[str | None, typer.Option(metavar="COLUMN", help="Metadata whose inputs are not independent.")]
Confidence = Annotated[float, typer.Option(help="The level of the intervals.")]

_EXIT_CODES = {GateVerdict.PASS: 0, GateVerdict.FAIL: 1, GateVerdict.INCONCLUSIVE: 3}
_RANKED = ["metric", "app_name", "run_name", "mean", "ci_lower", "ci_upper", "coverage"]
_USAGE = ["mean_latency", "mean_tokens", "mean_cost", "cost_currency"]


@contextmanager
def open_pairing(
    runs: tuple[str, str, str],
    place: tuple[Path | None, str | None, str],
    directions: list[str] | None,
    **options: object,
) -> Iterator["Pairing"]:
    """Open (app, baseline, candidate) in (local, connection, home), with a comparison's options."""
    from evalhouse.comparison.pairing import Pairing

    ways = pairs(directions, "--direction")
    for name, way in ways.items():
        if way not in ("higher", "lower"):
            raise InvalidArgumentError(f"--direction cannot be {way!r} for {name!r}: write higher or lower.")
    with open_house(*place) as house:
        yield Pairing(
            house, *runs, {"metric_directions": {name: way == "higher" for name, way in ways.items()}, **options}
        )


def compare(
    app_name: AppName,
    baseline: Baseline,
    candidate: Candidate,
    metrics: Metrics = None,
    slice_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare within each value of this metadata.")
    ] = None,
    worst: Annotated[int, typer.Option(min=0, help="How many of a metric's worst regressions to show.")] = 3,
    tolerance: Tolerance = 0.0,
    directions: Directions = None,
    match_on: MatchOn = "input",
    cluster_by: ClusterBy = None,
    confidence: Confidence = 0.95,
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
    output: FormatOption = Format.TABLE,
) -> None:
    """Say which metrics got better or worse from one run to another."""
    from evalhouse.comparison import RunDiff, wording
    from evalhouse.comparison.results import rows_of

    with open_pairing(
        (app_name, baseline, candidate),
        (local, connection, home),
        directions,
        metrics=metrics or None,
        tolerance=tolerance,
        match_on=match_on,
        cluster_by=cluster_by,
        confidence=confidence,
    ) as pairing:
        diff = RunDiff(pairing)
        slices = diff.slices(slice_by) if slice_by else None
        if output is Format.JSON:
            print_frame(diff.summary() if slices is None else slices, output)
            return
        print(diff.to_text(worst))
        if slices is not None:
            print(make_printable(f"\nBy {slice_by}\n{wording.table(rows_of(slices), confidence)}"))


def gate(
    app_name: AppName,
    baseline: Baseline,
    candidate: Candidate,
    margins: Annotated[
        list[str], typer.Option("--margin", metavar="NAME=LOSS", help="The loss that can be borne; repeatable.")
    ],
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write Markdown, for a pull request.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    max_lost: Annotated[
        float | None, typer.Option(help="The share of scored inputs that the candidate may lose.", show_default="0.01")
    ] = None,
    trust_unknown: Annotated[
        bool, typer.Option("--trust-unknown", help="Accept a metric whose code could not be read.")
    ] = False,
    directions: Directions = None,
    match_on: MatchOn = "input",
    cluster_by: ClusterBy = None,
    confidence: Confidence = 0.95,
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
    output: FormatOption = Format.TABLE,
) -> None:
    """Check that a run is no worse than a margin. Exits 0 (pass), 1 (fail), 3 (inconclusive) or 2 (error)."""
    from evalhouse.comparison.export import whole_file
    from evalhouse.comparison.gate import check_gate

    losses = {name: _number(name, text) for name, text in pairs(margins, "--margin").items()}
    with open_pairing(
        (app_name, baseline, candidate),
        (local, connection, home),
        directions,
        match_on=match_on,
        cluster_by=cluster_by,
        confidence=confidence,
    ) as pairing:
        result = check_gate(pairing, losses, max_lost, trust_unknown)
    for path, render in ((markdown, result.to_markdown), (junit, result.to_junit)):
        if path is not None:
            with whole_file(path) as file:
                file.write(render().encode())
    if output is Format.JSON:
        print_json(asdict(result))
    else:
        print(result)
    raise typer.Exit(_EXIT_CODES[GateVerdict(result.verdict)])


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidArgumentError(f"--margin cannot be {text!r} for {name!r}: write a number such as 0.02.") from None


def export(
    app_name: AppName,
    baseline: Baseline,
    candidate: Candidate,
    file: Annotated[Path | None, typer.Argument(help="The CSV file to write; standard output by default.")] = None,
    row_status: Annotated[str | None, typer.Option(metavar="matched|new|missing", help="Keep only such rows.")] = None,
    scorers: Annotated[
        list[str] | None, typer.Option("--scorer-name", metavar="NAME", help="Keep rows where this metric has a score.")
    ] = None,
    delta_min: Annotated[
        float | None, typer.Option(help="Keep rows whose largest absolute delta is at least this.")
    ] = None,
    delta_max: Annotated[
        float | None, typer.Option(help="Keep rows whose largest absolute delta is at most this.")
    ] = None,
    regressions_only: Annotated[bool, typer.Option("--regressions-only", help="Keep rows that regressed.")] = False,
    sort: Annotated[str | None, typer.Option(metavar="ORDER", help="Such as accuracy__delta_asc.")] = None,
    include_text: Annotated[bool, typer.Option("--include-text", help="Add the input and both outputs.")] = False,
    metrics: Metrics = None,
    tolerance: Tolerance = 0.0,
    directions: Directions = None,
    match_on: MatchOn = "input",
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Write two runs' scores side by side, row by row, as CSV."""
    from evalhouse.comparison.export import stream_rows, whole_file

    filters = {
        "row_status": row_status,
        "scorer_name": scorers or None,
        "delta_min": delta_min,
        "delta_max": delta_max,
        "sort": sort,
        "regressions_only": regressions_only,
        "include_text": include_text,
    }
    with open_pairing(
        (app_name, baseline, candidate),
        (local, connection, home),
        directions,
        metrics=metrics or None,
        tolerance=tolerance,
        match_on=match_on,
    ) as pairing:
        if file is None or str(file) == "-":
            stream_rows(pairing, sys.stdout.buffer, filters)
            return
        with whole_file(file) as target:
            count = stream_rows(pairing, target, filters)
    print(make_printable(f"Wrote {count:,} rows to {file}."))


def leaderboard(
    app_name: Annotated[str | None, typer.Argument(metavar="[APP]", help="The app; all apps by default.")] = None,
    label: Annotated[str | None, typer.Option(help="Only the runs with this label.")] = None,
    confidence: Confidence = 0.95,
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
    output: FormatOption = Format.TABLE,
) -> None:
    """Rank runs by each metric's mean, with its interval and coverage, and their latency, tokens and cost."""
    with open_house(local, connection, home) as house:
        board = house.leaderboard(app_name, label=label, confidence=confidence)
    if output is Format.TABLE:
        mixed = board.groupby("metric")["metric_version"].nunique().gt(1).any()
        board = board[[*_RANKED, *(["metric_version"] if mixed else []), *_USAGE]].dropna(axis="columns", how="all")
    print_frame(board, output)
