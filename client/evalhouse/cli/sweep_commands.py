"""The commands that slice one run, and that compare many candidates."""

from typing import Annotated

from typer import Argument, Exit

from evalhouse.cli.compare_flags import CompareFlags, RunNames, open_request
from evalhouse.cli.flags import AppName, Confidence, HouseFlags
from evalhouse.cli.gate_command import EXIT_CODES, LimitFlags
from evalhouse.cli.printing import Format, FormatOption, print_means, print_result
from evalhouse_core.verdicts import GateVerdict


def sweep(
    app_name: AppName,
    baseline: Annotated[str, Argument(help="The run to compare with.")],
    candidates: Annotated[list[str], Argument(metavar="CANDIDATE...", help="All the runs that were tried.")],
    *,
    limits: LimitFlags,
    flags: CompareFlags,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Compare many runs with one, correcting for their number. With limits, exits as `gate` would for the best."""
    from evalhouse.sweep import Sweep

    asked = limits.parse_if_given()
    margins = asked.pop("margins", None)
    with open_request(RunNames(app_name, baseline, candidates[0]), flags, where) as request:
        arguments = request.to_arguments(**asked)
        del arguments["candidate"]
        result = request.house.call("COMPARE_CANDIDATES", candidates=candidates, margins=margins, **arguments)
    print_result(result, Sweep(result), output)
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
    print_means(slices, output)
