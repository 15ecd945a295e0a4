"""The commands that compare runs."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evalhouse.atomic_file import open_atomically
from evalhouse.cli.flags import AppName, HouseFlags, Without, parse_pairs
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_json
from evalhouse.terminal_output import escape_for_terminal
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.text import make_printable
from evalhouse_core.verdicts import GateVerdict

if TYPE_CHECKING:
    from evalhouse.comparison.compare_request import CompareRequest
    from evalhouse.comparison.gate import GateResult

Confidence = Annotated[float, Option(help="The level of the intervals.")]

EXIT_CODES = {GateVerdict.PASS: 0, GateVerdict.FAIL: 1, GateVerdict.INCONCLUSIVE: 3}
_RANKED = ["metric", "app_name", "run_name", "mean", "ci_lower", "ci_upper", "coverage"]
_USAGE = ["mean_latency", "p95_latency", "mean_tokens", "mean_cost", "cost_currency"]


@dataclass(frozen=True)
class RunNames:
    """The arguments that name the two runs."""

    app_name: AppName
    baseline: Annotated[str, Argument(help="The run to compare with.")]
    candidate: Annotated[str, Argument(help="The run with the change.")]


@dataclass(frozen=True)
class CompareFlags:
    """The fields of `CompareOptions`, as flags. Reading them from that model would make `--help` load pydantic."""

    metrics: Annotated[
        list[str] | None, Option("--metric", "-m", metavar="NAME", help="Only this metric; repeatable.")
    ] = None
    tolerance: Annotated[float, Option(help="How far an item may worsen before it counts as regressed.")] = 0.0
    metric_directions: Annotated[
        list[str] | None, Option("--direction", metavar="NAME=higher|lower", help="Which way a metric is better.")
    ] = None
    match_on: Annotated[str, Option(metavar="input|input_id", help="What pairs the records.")] = "input"
    cluster_by: Annotated[str | None, Option(metavar="COLUMN", help="Metadata whose inputs are not independent.")] = (
        None
    )
    confidence: Confidence = 0.95
    corrected_by: Annotated[
        list[str] | None, Option(metavar="METRIC=LABELS", help="Correct a judge with people's labels; repeatable.")
    ] = None


@dataclass(frozen=True)
class ExportFlags:
    """The fields of `ExportFilters`, as flags."""

    row_status: Annotated[str | None, Option(metavar="matched|new|missing", help="Keep only such rows.")] = None
    scorer_name: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep rows where this metric has a score.")
    ] = None
    delta_min: Annotated[float | None, Option(help="Keep rows whose largest absolute delta is at least this.")] = None
    delta_max: Annotated[float | None, Option(help="Keep rows whose largest absolute delta is at most this.")] = None
    regressions_only: Annotated[bool, Option("--regressions-only", help="Keep rows that regressed.")] = False
    sort: Annotated[str | None, Option(metavar="ORDER", help="Such as accuracy__delta_asc.")] = None
    include_text: Annotated[bool, Option("--include-text", help="Add the input and both outputs.")] = False


@contextmanager
def open_request(names: RunNames, flags: CompareFlags, where: HouseFlags) -> Iterator["CompareRequest"]:
    """Open the installation, and yield the request that the flags describe."""
    from evalhouse.comparison.compare_request import CompareRequest
    from evalhouse_core.compare_options import CompareOptions
    from evalhouse_core.validation import validate_model

    directions = {}
    for name, way in parse_pairs(flags.metric_directions, "--direction").items():
        if way not in ("higher", "lower"):
            raise InvalidArgumentError(f"--direction cannot be {way!r} for {name!r}: write higher or lower.")
        directions[name] = way == "higher"
    pairs = {"metric_directions": directions, "corrected_by": parse_pairs(flags.corrected_by, "--corrected-by") or None}
    options = validate_model(CompareOptions, asdict(flags) | pairs)
    with where.open() as house:
        yield CompareRequest(house, **asdict(names), options=options)


def compare(
    names: RunNames,
    *,
    slice_by: Annotated[
        str | None, Option(metavar="COLUMN", help="Compare within each value of this metadata.")
    ] = None,
    worst: Annotated[int, Option(min=0, help="How many of a metric's worst regressions to show.")] = 3,
    flags: CompareFlags,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Say which metrics got better or worse from one run to another."""
    from evalhouse.connection import to_rows
    from evalhouse.reports.terminal import format_changes
    from evalhouse.run_diff import RunDiff

    with open_request(names, flags, where) as request:
        diff = RunDiff(request)
        slices = diff.slices(slice_by) if slice_by else None
        if output is Format.JSON:
            print_frame(diff.summary() if slices is None else slices, output)
            return
        print(diff.to_text(worst))
        if slices is not None:
            print(make_printable(f"\nBy {slice_by}\n{format_changes(to_rows(slices), diff.confidence)}"))


@dataclass(frozen=True)
class LimitFlags:
    """What a gate asks of the candidate."""

    margins: Annotated[
        list[str] | None,
        Option("--margin", metavar="NAME=LOSS", help="The loss that can be borne, such as 0.02 or 10%; repeatable."),
    ] = None
    floors: Annotated[
        list[str] | None, Option("--floor", metavar="NAME=MEAN", help="The worst mean that can be borne; repeatable.")
    ] = None
    must_pass: Annotated[
        str | None, Option(metavar="COLUMN", help="The metadata that marks the cases which may not fail.")
    ] = None
    pass_score: Annotated[
        list[str] | None,
        Option(metavar="NAME=SCORE", help="What those cases need; repeatable.", show_default="the best score"),
    ] = None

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
        return {"margins": None, "must_pass": self.must_pass, **read}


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
    max_lost: Annotated[
        float | None, Option(help="The share of the cases that may be lost or changed.", show_default="0.01")
    ] = None,
    new_cases: Annotated[
        str, Option(metavar="count|ignore", help="Whether the cases that the baseline lacks count.")
    ] = "count",
    trust_unknown: Annotated[
        bool, Option("--trust-unknown", help="Accept a metric whose code could not be read.")
    ] = False,
    flags: Annotated[CompareFlags, Without({"metrics", "tolerance"})],
    shown: VerdictFlags,
    where: HouseFlags,
) -> None:
    """Hold a run to margins, floors and must-pass cases. Exits 0 (pass), 1 (fail), 3 (inconclusive) or 2 (error)."""
    from evalhouse.comparison.gate import SingleRunRequest, check_gate
    from evalhouse.comparison.scored_gate import score_and_gate

    if max_credits is not None and not score:
        raise InvalidArgumentError("--max-credits caps the judging of --score. Without that, a gate spends nothing.")
    asked: dict[str, Any] = limits.parse()
    asked |= {"max_lost": max_lost, "new_cases": new_cases, "trust_unknown": trust_unknown}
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
    if shown.output is Format.JSON:
        print_json(asdict(result))
    else:
        print(result)
    raise Exit(EXIT_CODES[GateVerdict(result.verdict)])


def _parse_number(flag: str, name: str, text: str) -> float | str:
    try:
        return text if flag == "--margin" and text.endswith("%") else float(text)
    except ValueError:
        raise InvalidArgumentError(f"{flag} cannot be {text!r} for {name!r}: write a number such as 0.02.") from None


def export(
    names: RunNames,
    *,
    file: Annotated[Path | None, Argument(help="The CSV file to write; standard output by default.")] = None,
    filters: ExportFlags,
    flags: Annotated[CompareFlags, Without({"cluster_by", "confidence", "corrected_by"})],
    where: HouseFlags,
) -> None:
    """Write two runs' scores side by side, row by row, as CSV."""
    with open_request(names, flags, where) as request:
        if file is None or str(file) == "-":
            with escape_for_terminal(sys.stdout.buffer) as target:
                request.export_csv(target, asdict(filters))
            return
        with open_atomically(file) as target:
            count = request.export_csv(target, asdict(filters))
    print(make_printable(f"Wrote {count:,} rows to {file}."))


def report(
    names: RunNames,
    *,
    file: Annotated[Path, Argument(help="The HTML file to write.")] = Path("report.html"),
    slice_by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Metadata to slice by; repeatable.", show_default="up to three with few values"),
    ] = None,
    worst: Annotated[int, Option(help="Regressions to show for each metric. 0 leaves records' text out.")] = 10,
    limits: LimitFlags,
    max_lost: Annotated[float | None, Option(help="As for gate.", show_default="0.01")] = None,
    new_cases: Annotated[str, Option(metavar="count|ignore", help="As for gate.")] = "count",
    trust_unknown: Annotated[bool, Option("--trust-unknown", help="As for gate.")] = False,
    flags: CompareFlags,
    where: HouseFlags,
) -> None:
    """Write a comparison as one HTML file, which opens offline. With limits, it leads with the gate's verdict."""
    from evalhouse.run_diff import RunDiff

    allowed = {"max_lost": max_lost, "new_cases": new_cases, "trust_unknown": trust_unknown}
    asked = {} if limits == LimitFlags() else limits.parse() | allowed
    with open_request(names, flags, where) as request:
        RunDiff(request).to_html(file, slice_by=slice_by, worst=worst, **asked)
    print(make_printable(f"Wrote {file}."))


def leaderboard(
    *,
    app_name: Annotated[str | None, Argument(metavar="[APP]", help="The app; all apps by default.")] = None,
    label: Annotated[str | None, Option(help="Only the runs with this label.")] = None,
    confidence: Confidence = 0.95,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Rank runs on the cases that they share, with each one's mean, interval, coverage, latency, tokens and cost."""
    from evalhouse_core.run_params import format_params

    with where.open() as house:
        board = house.leaderboard(app_name, label=label, confidence=confidence)
    if output is Format.TABLE:
        mixed = board.groupby("metric")["metric_version"].nunique().gt(1).any()
        shared = ["shared_mean", "n_shared"] if (board["n_shared"] < board["n_inputs"]).any() else []
        columns = [
            *_RANKED,
            *shared,
            *(["metric_version"] if mixed else []),
            *_USAGE,
            "tied_with_best",
            "on_frontier",
            "params",
        ]
        board["params"] = board["params"].map(lambda text: format_params(json.loads(text)), na_action="ignore")
        board = board[columns].dropna(axis="columns", how="all")
    print_frame(board, output)
