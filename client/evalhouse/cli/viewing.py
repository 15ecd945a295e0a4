"""The commands that show results in a browser."""

from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from evalhouse.cli.common import DEFAULT_HOME, AppName, Connection, Home, Local, make_printable, open_house
from evalhouse.cli.comparing import (
    Baseline,
    Candidate,
    ClusterBy,
    Confidence,
    Directions,
    MatchOn,
    Metrics,
    Tolerance,
    open_pairing,
)
from evalhouse_core.errors import NotFoundError


def report(
    app_name: AppName,
    baseline: Baseline,
    candidate: Candidate,
    file: Annotated[Path, typer.Argument(help="The HTML file to write.")] = Path("report.html"),
    metrics: Metrics = None,
    slice_by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Metadata to slice by; repeatable.", show_default="up to three with few values"
        ),
    ] = None,
    worst: Annotated[int, typer.Option(help="Regressions to show for each metric. 0 leaves records' text out.")] = 10,
    tolerance: Tolerance = 0.0,
    directions: Directions = None,
    match_on: MatchOn = "input",
    cluster_by: ClusterBy = None,
    confidence: Confidence = 0.95,
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Write a comparison as one HTML file, which opens offline."""
    from evalhouse.comparison import RunDiff
    from evalhouse.viewer.report import write_report

    options = {"tolerance": tolerance, "match_on": match_on, "cluster_by": cluster_by, "confidence": confidence}
    runs, place = (app_name, baseline, candidate), (local, connection, home)
    with open_pairing(runs, place, directions, metrics=metrics or None, **options) as pairing:
        write_report(RunDiff(pairing), file, slice_by or None, worst)
    print(make_printable(f"Wrote {file}."))


def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The port.", show_default="the first free one from 8501")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the viewer in a browser.")] = True,
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Browse runs, records and comparisons. The viewer only reads, and serves this machine alone."""
    if find_spec("streamlit") is None:
        raise NotFoundError('The viewer needs Streamlit. In Evalhouse\'s folder, run: pip install ".[ui]"')
    from evalhouse.viewer.server import serve

    with open_house(local, connection, home) as house:
        if connection is not None:  # One login serves every page.
            serve(lambda: nullcontext(house), port, open_browser=browser)
            return
    # A folder admits one process at a time, so each page opens it and closes it again.
    serve(lambda: open_house(house.folder, None, home), port, open_browser=browser)
