"""The command that gates a run, and the flags and exit codes that other commands share with it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evalhouse.atomic_file import open_atomically
from evalhouse.cli.compare_flags import CompareFlags, RunNames, open_request
from evalhouse.cli.flags import AppName, HouseFlags, Without, parse_pairs
from evalhouse.cli.printing import Format, FormatOption, print_result
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.verdicts import GateVerdict

if TYPE_CHECKING:
    from evalhouse.comparison.gate import GateResult

EXIT_CODES = {GateVerdict.PASS: 0, GateVerdict.FAIL: 1, GateVerdict.INCONCLUSIVE: 3}


@dataclass(frozen=True)
class LimitFlags:
    """What a gate asks of the candidate, and what it may overlook."""

    margins: Annotated[
        list[str] | None,
        Option("--margin", metavar="NAME=LOSS", help="The loss that can be borne, such as 0.02 or 10%; repeatable."),
    ] = None
    floors: Annotated[
        list[str] | None, Option("--floor", metavar="NAME=MEAN", help="The worst mean that can be borne; repeatable.")
    ] = None
    must_pass: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The metadata that marks the cases which may not fail.")
    ] = None
    pass_score: Annotated[
        list[str] | None,
        Option(metavar="NAME=SCORE", help="What those cases need; repeatable.", show_default="the best score"),
    ] = None
    max_lost: Annotated[
        float | None, Option(help="The share of the cases that may be lost or changed.", show_default="0.01")
    ] = None
    new_cases: Annotated[
        str, Option(metavar="count|ignore", help="Whether the cases that the baseline lacks count.")
    ] = "count"
    trust_unknown: Annotated[bool, Option("--trust-unknown", help="Accept a metric whose code could not be read.")] = (
        False
    )

    def parse(self) -> dict[str, Any]:
        """The arguments of `RunDiff.gate`."""
        pairs = {"margins": "--margin", "floors": "--floor", "pass_score": "--pass-score"}
        read = {
            field: {name: _parse_number(flag, name, text) for name, text in parse_pairs(values, flag).items()}
            for field, flag in pairs.items()
            if (values := getattr(self, field))
        }
        if not read:
            raise InvalidArgumentError("A gate needs a --margin or a --floor.")
        if len(self.must_pass or ()) > 1:
            raise InvalidArgumentError(
                "--must-pass names one column. Mark all the cases that may not fail in that one."
            )
        return asdict(self) | read | {"must_pass": self.must_pass[0] if self.must_pass else None}

    def parse_if_given(self) -> dict[str, Any]:
        """As `parse`, for a command that gates only on request. With none of the flags, there are no arguments."""
        return {} if self == LimitFlags() else self.parse()


@dataclass(frozen=True)
class VerdictFlags:
    """How a gate's result is shown."""

    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write Markdown, for a pull request.")] = None
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None
    output: FormatOption = Format.TABLE


def gate(
    app_name: AppName,
    baseline: Annotated[str, Argument(help="The run to compare with; or the only run, for a gate with no --margin.")],
    candidate: Annotated[str | None, Argument(help="The run with the change.")] = None,
    *,
    limits: LimitFlags,
    record: Annotated[bool, Option("--record", help="Keep the verdict, for `evalhouse verdicts`.")] = False,
    score: Annotated[
        bool, Option("--score", help="Score what is lacking first, and stop the judges once the gate is settled.")
    ] = False,
    max_credits: Annotated[float | None, Option(help="With --score, stop before judging could cost more.")] = None,
    flags: Annotated[CompareFlags, Without({"metrics", "tolerance"})],
    shown: VerdictFlags,
    where: HouseFlags,
) -> None:
    """Hold a run to margins, floors and must-pass cases. Exits 0 (pass), 1 (fail), 3 (inconclusive) or 2 (error)."""
    from evalhouse.comparison.gate import SingleRunRequest, check_gate
    from evalhouse.comparison.scored_gate import score_and_gate

    if max_credits is not None and not score:
        raise InvalidArgumentError("--max-credits caps the judging of --score. Without that, a gate spends nothing.")
    asked = limits.parse()
    with open_request(RunNames(app_name, baseline, baseline if candidate is None else candidate), flags, where) as both:
        request = SingleRunRequest(**vars(both)) if candidate is None else both
        ask = score_and_gate if score else check_gate
        result = ask(request, record=record, max_credits=max_credits, **asked)
    exit_with_verdict(result, shown)


def exit_with_verdict(result: "GateResult", shown: VerdictFlags) -> None:
    """Write and print a gate's result, and end the command with its verdict's exit code."""
    for path, render in ((shown.markdown, result.to_markdown), (shown.junit, result.to_junit)):
        if path is not None:
            with open_atomically(path) as file:
                file.write(render().encode())
    print_result(asdict(result), result, shown.output)
    raise Exit(EXIT_CODES[GateVerdict(result.verdict)])


def _parse_number(flag: str, name: str, text: str) -> float | str:
    try:
        return text if flag == "--margin" and text.endswith("%") else float(text)
    except ValueError:
        raise InvalidArgumentError(f"{flag} cannot be {text!r} for {name!r}: write a number such as 0.02.") from None
