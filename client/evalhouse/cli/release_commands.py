"""The commands that move an alias, and that show promotions, verdicts and history."""

import uuid
from itertools import compress
from typing import Annotated

from typer import Argument, Option, Typer

from evalhouse.cli.flags import AppName, HouseFlags, expand_flag_groups
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_json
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
    if output is Format.JSON:
        print_json(done)
    else:
        before = f", after {done['previous']!r}" if done["previous"] else ""
        print(f"{alias!r} points at run {done['run_name']!r}{before}.")


def history(
    app_name: AppName,
    alias: _Alias = DEFAULT_ALIAS,
    metrics: Annotated[
        list[str] | None, Option("--metric", "-m", metavar="NAME", help="Only this metric; repeatable.")
    ] = None,
    releases: Annotated[int, Option(help="How many of the last releases to show.")] = 20,
    confidence: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Show each metric over an alias's releases, on the cases that they share."""
    from evalhouse.app import App

    with where.open() as house:
        app = App(app_name=app_name, connector=house)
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
    from evalhouse.app import App

    with where.open() as house:
        found = App(app_name=app_name, connector=house).verdicts(run_name)
    print_frame(found if output is Format.JSON else found.drop(columns=["reason", "verdict_id"]), output)


def _undo(
    app_name: AppName, alias: _Alias = DEFAULT_ALIAS, *, where: HouseFlags, output: FormatOption = Format.TABLE
) -> None:
    """Point an alias back at the run before."""
    with where.open() as house:
        done = house.call("UNDO_PROMOTION", app_name=app_name, alias=alias, request_id=uuid.uuid4().hex)
    if output is Format.JSON:
        print_json(done)
    else:
        now = f"points at run {done['run_name']!r} again" if done["run_name"] else "is gone"
        print(f"The promotion of {done['undone']!r} was undone. {alias!r} {now}.")


def _drop(app_name: AppName, alias: _Alias, *, where: HouseFlags) -> None:
    """Remove an alias and end its history. Its runs stay."""
    with where.open() as house:
        house.call("DROP_ALIAS", app_name=app_name, alias=alias, request_id=uuid.uuid4().hex)
    print(f"{alias!r} is gone.")


def _list(
    app_name: AppName,
    alias: Annotated[str | None, Argument(help="Only this alias.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the promotions, oldest first."""
    with where.open() as house:
        print_frame(house.frame("GET_PROMOTIONS", app_name=app_name, alias=alias), output)


group = Typer(no_args_is_help=True, rich_markup_mode=None, help="List promotions, undo one, or drop an alias.")
for _command in (_list, _undo, _drop):
    group.command(_command.__name__.strip("_"))(expand_flag_groups(_command))
