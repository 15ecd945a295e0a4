"""The commands that slice one run, and that compare many candidates."""

from typing import Annotated

from typer import Argument

from evalhouse.cli.compare_commands import Confidence
from evalhouse.cli.flags import AppName, HouseFlags
from evalhouse.cli.printing import Format, FormatOption, print_frame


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
