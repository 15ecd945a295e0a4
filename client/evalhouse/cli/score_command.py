"""The commands that score a run, and that bring back its replaced results."""

import json
import runpy
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evalhouse.cli.flags import AppName, HouseFlags
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_json
from evalhouse_core.errors import InvalidArgumentError, NotFoundError
from evalhouse_core.text import make_printable

if TYPE_CHECKING:
    from evalhouse.scoring.computing import MetricLike

INCOMPLETE_EXIT = 1


def score(
    app_name: AppName,
    run_name: Annotated[str, Argument(metavar="RUN", help="The run to score.")],
    metrics: Annotated[
        list[str],
        Argument(
            metavar="METRIC...",
            help="A built-in or registered name, a definition in JSON, or FILE.py:NAME for a function or a Metric.",
        ),
    ],
    others: Annotated[
        list[str] | None,
        Option("--with", metavar="RUN", help="Score this run too, by the very same metrics."),
    ] = None,
    estimate: Annotated[bool, Option("--estimate", help="Show what the judges would cost, and stop.")] = False,
    max_credits: Annotated[float | None, Option(help="Stop before the judge calls could cost more.")] = None,
    replace: Annotated[bool, Option("--replace", help="Set these metrics' results aside first.")] = False,
    cache: Annotated[bool, Option(help="Reuse the judge's stored replies.")] = True,
    sample: Annotated[float, Option(help="The share of the records to score.")] = 1.0,
    must_pass: Annotated[
        str | None, Option(metavar="COLUMN", help="Metadata that marks cases to score first, in any sample.")
    ] = None,
    wait: Annotated[bool, Option(help="Wait for the job, or hand it to a task.")] = True,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Compute metrics for a run. Exits with 1 if results are left failed or undone; repeat it to resume."""
    from evalhouse.app import App
    from evalhouse.scoring.computing import ScoringReport, ScoringWarning, SharedScoringReport

    if others and (estimate or not wait):
        raise InvalidArgumentError("--with goes with neither --estimate nor --no-wait. Those take one run.")
    if must_pass and (others or estimate):
        raise InvalidArgumentError("--must-pass goes with neither --with nor --estimate.")
    asked = [parse_metric_argument(text) for text in metrics]
    options: dict[str, Any] = {"replace": replace, "use_cache": cache, "sample": sample}
    with where.open() as house, warnings.catch_warnings():
        app = App(app_name=app_name, connector=house)
        if estimate:
            print_frame(app.get_run(run_name).estimate_metrics(asked, **options), output)
            return
        warnings.simplefilter("ignore", ScoringWarning)
        report: ScoringReport | SharedScoringReport
        if others:
            report = app.score_runs([run_name, *others], asked, max_credits=max_credits, **options)
            figures = vars(report) | {"runs": {name: vars(each) for name, each in report.runs.items()}}
        else:
            report = app.get_run(run_name).compute_metrics(
                asked, wait=wait, max_credits=max_credits, must_pass=must_pass, **options
            )
            figures = vars(report)
    if output is Format.JSON:
        print_json(figures)
    else:
        print(make_printable(report))
    for text in report.warnings:
        print(f"Warning: {make_printable(text)}", file=sys.stderr)
    if not report.complete:
        raise Exit(INCOMPLETE_EXIT)


def restore(
    app_name: AppName,
    run_name: Annotated[str, Argument(metavar="RUN", help="The run whose results were replaced.")],
    metric: Annotated[str | None, Argument(help="The metric. Leave it out to list the versions.")] = None,
    version: Annotated[str, Argument(help="A version or a score set from that list.")] = "",
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Put a metric's replaced results back in use, and list the run's versions. Nothing is computed."""
    from evalhouse.app import App

    with where.open() as house:
        run = App(app_name=app_name, connector=house).get_run(run_name)
        if metric is not None:
            run.restore_metric(metric, version)
        print_frame(run.get_metric_versions().drop(columns="definition"), output)


def parse_metric_argument(text: str, folder: Path = Path()) -> "MetricLike":
    """A metric from its name, its definition in JSON, or FILE.py:NAME, where the file's path starts from `folder`."""
    from evalhouse.scoring.metric import Metric

    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except json.JSONDecodeError as error:
            raise InvalidArgumentError(f"The definition {text!r:.200} is not JSON: {error}.") from None
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        return text
    found = load_from_file(folder / file, name)
    if not isinstance(found, Metric) and not callable(found):
        raise NotFoundError(f"{file} has no function or Metric named {name!r}.")
    return found if isinstance(found, Metric) else Metric(found, name=name)


def load_from_file(file: Path, name: str) -> Any:
    """Run a Python file, and return what it has under a name, or None."""
    sys.path.insert(0, str(file.resolve().parent))  # As when Python runs the file: it can import its neighbours.
    return runpy.run_path(str(file)).get(name)
