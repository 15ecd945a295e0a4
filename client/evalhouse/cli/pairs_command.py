"""The command that has a judge choose between two runs' answers."""

import sys
from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from evalhouse.cli.compare_commands import CompareFlags, RunNames, open_request
from evalhouse.cli.flags import HouseFlags, Without
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_json
from evalhouse.cli.score_command import INCOMPLETE_EXIT
from evalhouse_core.text import make_printable


def judge_pairs(
    names: RunNames,
    *,
    criteria: Annotated[str, Option(help="What makes one answer better than another.")],
    name: Annotated[str, Option(help="The name of the metric that the two runs get.")] = "preference",
    model: Annotated[str | None, Option(help="The judge.", show_default="the candidate's")] = None,
    estimate: Annotated[bool, Option("--estimate", help="Show what the judge would cost, and stop.")] = False,
    max_credits: Annotated[float | None, Option(help="Stop before the judge calls could cost more.")] = None,
    replace: Annotated[bool, Option("--replace", help="Drop this metric's results first.")] = False,
    cache: Annotated[bool, Option(help="Reuse the judge's stored replies.")] = True,
    sample: Annotated[float, Option(help="The share of the cases to judge.")] = 1.0,
    flags: Annotated[CompareFlags, Without({"metrics", "tolerance", "metric_directions", "corrected_by"})],
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Have a judge choose between two runs' answers. Exits with 1 if pairs are left failed or undone."""
    from evalhouse.comparison import pair_verdict

    options = {"model": model, "max_credits": max_credits, "replace": replace, "use_cache": cache, "sample": sample}
    with open_request(names, flags, where) as request:
        if estimate:
            print_frame(pair_verdict.estimate_pairs(request, name, criteria, options), output)
            return
        result = pair_verdict.judge_pairs(request, name, criteria, options)
    if output is Format.JSON:
        print_json(asdict(result))
    else:
        print(result)
    for text in result.warnings:
        print(f"Warning: {make_printable(text)}", file=sys.stderr)
    if not result.complete:
        raise Exit(INCOMPLETE_EXIT)
