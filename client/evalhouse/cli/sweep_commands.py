"""The commands that slice one run, and that compare many candidates."""

from typing import Annotated

from typer import Argument, Exit, Option

from evalhouse.cli.compare_commands import EXIT_CODES, CompareFlags, Confidence, LimitFlags, RunNames, open_request
from evalhouse.cli.flags import AppName, HouseFlags
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_json
from evalhouse_core.verdicts import GateVerdict


def sweep(
    app_name: AppName,
    baseline: Annotated[str, Argument(help="The run to compare with.")],
    candidates: Annotated[list[str], Argument(metavar="CANDIDATE...", help="All the runs that were tried.")],
    *,
    limits: LimitFlags,
    max_lost: Annotated[float | None, Option(help="As for gate.", show_default="0.01")] = None,
    new_cases: Annotated[str | None, Option(metavar="count|ignore", help="As for gate.", show_default="count")] = None,
    trust_unknown: Annotated[bool, Option("--trust-unknown", help="As for gate.")] = False,
    flags: CompareFlags,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Compare many runs with one, correcting for their number. With limits, exits as `gate` would for the best."""
    from evalhouse.sweep import Sweep

    asked = {} if limits == LimitFlags() else limits.parse()
    asked |= {"max_lost": max_lost, "new_cases": new_cases, "trust_unknown": trust_unknown or None}
    margins = asked.pop("margins", None)
    with open_request(RunNames(app_name, baseline, candidates[0]), flags, where) as request:
        arguments = request.to_arguments(**asked)
        del arguments["candidate"]
        result = request.house.call("COMPARE_CANDIDATES", candidates=candidates, margins=margins, **arguments)
    if output is Format.JSON:
        print_json(result)
    else:
        print(Sweep(result))
    verdicts = {gate["verdict"] for gate in result["gates"]}
    for best in (GateVerdict.PASS, GateVerdict.INCONCLUSIVE, GateVerdict.FAIL):
        if best in verdicts:
            raise Exit(EXIT_CODES[best])


def slice(
    app_name: AppName,
    run_name: Annotated[str, Argument(metavar="RUN", help="The run to slice.")],
    column: Annotated[str, Argument(help="The metadata to slice by.")],
    *,
    confidence: Confidence = 0.95,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Show one run's means within each value of a metadata column."""
    with where.open() as house:
        slices = house.frame("SLICE_RUN", app_name=app_name, run_name=run_name, slice_by=column, confidence=confidence)
    print_frame(slices, output)
