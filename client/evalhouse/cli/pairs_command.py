"""The command that has a judge choose between two runs' answers."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from evalhouse.cli.compare_flags import CompareFlags, RunNames, open_request
from evalhouse.cli.flags import HouseFlags, MaxCredits, UseCache, Without
from evalhouse.cli.printing import Format, FormatOption, print_frame
from evalhouse.cli.score_command import finish_job


def judge_pairs(
    names: RunNames,
    *,
    criteria: Annotated[str, Option(help="What makes one answer better than another.")],
    name: Annotated[str, Option(help="The name of the metric that the two runs get.")] = "preference",
    model: Annotated[str | None, Option(help="The judge.", show_default="the candidate's")] = None,
    estimate: Annotated[bool, Option("--estimate", help="Show what the judge would cost, and stop.")] = False,
    max_credits: MaxCredits = None,
    replace: Annotated[bool, Option("--replace", help="Drop this metric's results first.")] = False,
    use_cache: UseCache = True,
    sample: Annotated[float, Option(help="The share of the cases to judge.")] = 1.0,
    flags: Annotated[CompareFlags, Without({"metrics", "tolerance", "metric_directions", "corrected_by"})],
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Have a judge choose between two runs' answers. Exits with 1 if pairs are left failed or undone."""
    from evalhouse.comparison import pair_verdict

    options = {"model": model, "max_credits": max_credits, "replace": replace, "use_cache": use_cache, "sample": sample}
    with open_request(names, flags, where) as request:
        if estimate:
            print_frame(pair_verdict.estimate_pairs(request, name, criteria, options), output)
            return
        result = pair_verdict.judge_pairs(request, name, criteria, options)
    finish_job(result, asdict(result), output)
