"""The command that goes from an app to a verdict, as a file in the user's repository describes."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalhouse.cli.flags import HouseFlags, MaxCredits
from evalhouse.cli.gate_command import VerdictFlags, exit_with_verdict
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.text import make_printable


def evaluate(
    file: Annotated[Path, Argument(help="The app, its cases, the metrics and the gate.")] = Path("evalhouse.yml"),
    app_version: Annotated[str | None, Option(help="Stored with the run, such as a commit.")] = None,
    run_name: Annotated[
        str | None, Option(metavar="NAME", help="Name the run, or resume it.", show_default="the time")
    ] = None,
    max_credits: MaxCredits = None,
    promote: Annotated[str | None, Option(metavar="ALIAS", help="Point this alias at the run, if it passes.")] = None,
    *,
    shown: VerdictFlags,
    where: HouseFlags,
) -> None:
    """Run an app, score it and gate it. Exits 0 (pass), 1 (fail), 3 (inconclusive) or 2 (error).

    The file's keys are the arguments of `evalhouse.evaluate`. A flag overrides the key of its name.
    """
    from evalhouse import evaluation
    from evalhouse.cli.evaluation_file import read_evaluation_file

    flags = {"app_version": app_version, "run_name": run_name, "max_credits": max_credits, "promote": promote}
    try:
        settings = read_evaluation_file(file)
        settings |= {name: value for name, value in flags.items() if value is not None}
        with where.open(create=True) as house:
            result = evaluation.evaluate(**settings, connector=house)
    except SystemExit as stop:  # Its exit code would be taken for a verdict.
        raise InvalidArgumentError(f"The app or a metric called sys.exit({stop.code!r}) before the verdict.") from None
    for note in result.notes:
        print(make_printable(note), file=sys.stderr)
    exit_with_verdict(result.gate, shown)
