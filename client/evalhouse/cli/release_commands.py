"""The commands that move an alias, and that show promotions, verdicts and history."""

from itertools import compress
from typing import Annotated

from typer import Argument, Option

from evalhouse.cli.flags import AppName, Confidence, HouseFlags, MetricNames, build_group
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_result
from evalhouse.procedure_arguments import make_request_id
from evalhouse_core.names import DEFAULT_ALIAS

_Alias = Annotated[str, Argument(help="The alias.")]
_HISTORY = ["metric", "run_name", "mean", "ci_lower", "ci_upper", "n_shared", "own_mean", "n_inputs", "coverage"]


def promote(
    app_name: AppName,
    run_name: Annotated[str, Argument(metavar="RUN", help="The run that the alias is to point at.")],
    alias: _Alias = DEFAULT_ALIAS,
    note: Annotated[str | None, Option(help="Free text, kept with the promotion.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Point an alias at a run. The alias then stands for the run's name."""
    with where.open() as house:
        done = house.call("PROMOTE_RUN", app_name=app_name, run_name=run_name, alias=alias, note=note)
    before = f", after {done['previous']!r}" if done["previous"] else ""
    print_result(done, f"{alias!r} points at run {done['run_name']!r}{before}.", output)


def history(
    app_name: AppName,
    alias: _Alias = DEFAULT_ALIAS,
    metrics: MetricNames = None,
    releases: Annotated[int, Option(help="How many of the last releases to show.")] = 20,
    confidence: Confidence = 0.95,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Show each metric over an alias's releases, on the cases that they share."""
    with where.open_app(app_name) as app:
        found = app.history(alias, metrics=metrics or None, releases=releases, confidence=confidence)
    if output is Format.TABLE:
        marks = found[["dataset_changed", "metric_changed"]].to_numpy()
        changed = [", ".join(compress(("dataset", "metric"), row)) for row in marks]
        found = found[_HISTORY].assign(changed=changed)
    print_frame(found, output)


def verdicts(
    app_name: AppName,
    run_name: Annotated[str | None, Argument(metavar="[RUN]", help="Only the verdicts on this run.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the verdicts that were recorded, oldest first. The JSON also has their reasons."""
    with where.open_app(app_name) as app:
        found = app.verdicts(run_name)
    print_frame(found if output is Format.JSON else found.drop(columns=["reason", "verdict_id"]), output)


def _undo(
    app_name: AppName, alias: _Alias = DEFAULT_ALIAS, *, where: HouseFlags, output: FormatOption = Format.TABLE
) -> None:
    """Point an alias back at the run before."""
    with where.open() as house:
        done = house.call("UNDO_PROMOTION", app_name=app_name, alias=alias, request_id=make_request_id())
    now = f"points at run {done['run_name']!r} again" if done["run_name"] else "is gone"
    print_result(done, f"The promotion of {done['undone']!r} was undone. {alias!r} {now}.", output)


def _drop(app_name: AppName, alias: _Alias, *, where: HouseFlags) -> None:
    """Remove an alias and end its history. Its runs stay."""
    with where.open_app(app_name) as app:
        app.drop_alias(alias)
    print(f"{alias!r} is gone.")


def _list(
    app_name: AppName,
    alias: Annotated[str | None, Argument(help="Only this alias.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the promotions, oldest first."""
    with where.open_app(app_name) as app:
        print_frame(app.promotions(alias), output)


group = build_group("List promotions, undo one, or drop an alias.", _list, _undo, _drop)
