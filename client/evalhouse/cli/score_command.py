"""The commands that score a run, and that bring back its replaced results."""

import warnings
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evalhouse.cli.flags import AppName, HouseFlags, MaxCredits, UseCache
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_result, print_warning
from evalhouse.cli.user_code import parse_metric_argument
from evalhouse_core.errors import InvalidArgumentError

if TYPE_CHECKING:
    from evalhouse.comparison.pair_verdict import PairVerdict
    from evalhouse.scoring.scoring_report import ScoringReport, SharedScoringReport

_INCOMPLETE_EXIT = 1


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
    max_credits: MaxCredits = None,
    replace: Annotated[bool, Option("--replace", help="Set these metrics' results aside first.")] = False,
    use_cache: UseCache = True,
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
    from evalhouse.scoring.computing import ScoringWarning

    if others and (estimate or not wait):
        raise InvalidArgumentError("--with goes with neither --estimate nor --no-wait. Those take one run.")
    asked = [parse_metric_argument(text) for text in metrics]
    options: dict[str, Any] = {"replace": replace, "use_cache": use_cache, "sample": sample, "must_pass": must_pass}
    with where.open_app(app_name) as app, warnings.catch_warnings():
        if estimate:
            print_frame(app.get_run(run_name).estimate_metrics(asked, **options), output)
            return
        warnings.simplefilter("ignore", ScoringWarning)
        report: ScoringReport | SharedScoringReport
        if others:
            report = app.score_runs([run_name, *others], asked, max_credits=max_credits, **options)
            figures = vars(report) | {"runs": {name: vars(each) for name, each in report.runs.items()}}
        else:
            report = app.get_run(run_name).compute_metrics(asked, wait=wait, max_credits=max_credits, **options)
            figures = vars(report)
    finish_job(report, figures, output)


def finish_job(report: "ScoringReport | SharedScoringReport | PairVerdict", figures: object, output: Format) -> None:
    """Print what a job did and its warnings, and exit with 1 if it is not complete."""
    print_result(figures, report, output)
    for text in report.warnings:
        print_warning(text)
    if not report.complete:
        raise Exit(_INCOMPLETE_EXIT)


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
    with where.open_app(app_name) as app:
        run = app.get_run(run_name)
        if metric is not None:
            run.restore_metric(metric, version)
        print_frame(run.get_metric_versions().drop(columns="definition"), output)
