"""The command that scores a run."""

import json
import runpy
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    estimate: Annotated[bool, Option("--estimate", help="Show what the judges would cost, and stop.")] = False,
    max_credits: Annotated[float | None, Option(help="Stop before the judge calls could cost more.")] = None,
    replace: Annotated[bool, Option("--replace", help="Discard these metrics' results first.")] = False,
    cache: Annotated[bool, Option(help="Reuse the judge's stored replies.")] = True,
    sample: Annotated[float, Option(help="The share of the records to score.")] = 1.0,
    wait: Annotated[bool, Option(help="Wait for the job, or hand it to a task.")] = True,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Compute metrics for a run. Exits with 1 if results are left failed or undone; repeat it to resume."""
    from evalhouse.app import App
    from evalhouse.scoring.computing import ScoringWarning

    asked = [_parse_metric(text) for text in metrics]
    with where.open() as house, warnings.catch_warnings():
        run = App(app_name=app_name, connector=house).get_run(run_name)
        if estimate:
            print_frame(run.estimate_metrics(asked, replace=replace, use_cache=cache, sample=sample), output)
            return
        warnings.simplefilter("ignore", ScoringWarning)
        report = run.compute_metrics(
            asked, replace=replace, wait=wait, max_credits=max_credits, use_cache=cache, sample=sample
        )
    if output is Format.JSON:
        print_json(vars(report))
    else:
        print(make_printable(report))
    for text in report.warnings:
        print(f"Warning: {make_printable(text)}", file=sys.stderr)
    if not report.complete:
        raise Exit(INCOMPLETE_EXIT)


def _parse_metric(text: str) -> "MetricLike":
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
