"""The command that scores a run."""

import json
import runpy
import sys
import warnings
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
    open_app,
    print_frame,
    print_json,
)
from evalhouse_core.errors import InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    from evalhouse.scoring.computing import MetricLike

INCOMPLETE_EXIT = 1


def score(
    app_name: AppName,
    run_name: Annotated[str, typer.Argument(metavar="RUN", help="The run to score.")],
    metrics: Annotated[
        list[str],
        typer.Argument(
            metavar="METRIC...",
            help="A built-in or registered name, a definition in JSON, or FILE.py:NAME for a function or a Metric.",
        ),
    ],
    estimate: Annotated[bool, typer.Option("--estimate", help="Show what the judges would cost, and stop.")] = False,
    max_credits: Annotated[float | None, typer.Option(help="Stop before the judge calls could cost more.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Discard these metrics' results first.")] = False,
    cache: Annotated[bool, typer.Option(help="Reuse the judge's stored replies.")] = True,
    sample: Annotated[float, typer.Option(help="The share of the records to score.")] = 1.0,
    wait: Annotated[bool, typer.Option(help="Wait for the job, or hand it to a task.")] = True,
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
    output: FormatOption = Format.TABLE,
) -> None:
    """Compute metrics for a run. Exits with 1 if results are left failed or undone; repeat it to resume."""
    from evalhouse.scoring.computing import ScoringWarning, compute_metrics, estimate_metrics

    asked = [_metric(text) for text in metrics]
    with open_app(app_name, local, connection, home) as app, warnings.catch_warnings():
        run = app.get_run(run_name)
        if estimate:
            print_frame(estimate_metrics(run, asked, replace=replace, use_cache=cache, sample=sample), output)
            return
        warnings.simplefilter("ignore", ScoringWarning)
        report = compute_metrics(
            run, asked, replace=replace, wait=wait, max_credits=max_credits, use_cache=cache, sample=sample
        )
    if output is Format.JSON:
        print_json(vars(report))
    else:
        print(make_printable(report))
    for text in report.warnings:
        print(f"Warning: {make_printable(text)}", file=sys.stderr)
    if not report.complete:
        raise typer.Exit(INCOMPLETE_EXIT)


def _metric(text: str) -> "MetricLike":
    from evalhouse.scoring.metric import Metric

    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except json.JSONDecodeError as error:
            raise InvalidArgumentError(f"The definition {text!r:.200} is not JSON: {error}.") from None
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        return text
    sys.path.insert(0, str(Path(file).resolve().parent))  # As when Python runs the file: it can import its neighbours.
    found = runpy.run_path(file).get(name)
    if not isinstance(found, Metric) and not callable(found):
        raise NotFoundError(f"{file} has no function or Metric named {name!r}.")
    return found if isinstance(found, Metric) else Metric(found, name=name)
