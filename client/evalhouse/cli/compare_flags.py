"""The arguments and flags of every command that takes two runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evalhouse.cli.flags import AppName, Confidence, HouseFlags, MetricNames, parse_pairs
from evalhouse_core.errors import InvalidArgumentError

if TYPE_CHECKING:
    from evalhouse.comparison.compare_request import CompareRequest


@dataclass(frozen=True)
class RunNames:
    """The arguments that name the two runs."""

    app_name: AppName
    baseline: Annotated[str, Argument(help="The run to compare with.")]
    candidate: Annotated[str, Argument(help="The run with the change.")]


@dataclass(frozen=True)
class CompareFlags:
    """The fields of `CompareOptions`, as flags. Reading them from that model would make `--help` load pydantic."""

    metrics: MetricNames = None
    tolerance: Annotated[float, Option(help="How far an item may worsen before it counts as regressed.")] = 0.0
    metric_directions: Annotated[
        list[str] | None, Option("--direction", metavar="NAME=higher|lower", help="Which way a metric is better.")
    ] = None
    match_on: Annotated[str, Option(metavar="input|input_id", help="What pairs the records.")] = "input"
    cluster_by: Annotated[str | None, Option(metavar="COLUMN", help="Metadata whose cases are not independent.")] = None
    confidence: Confidence = 0.95
    corrected_by: Annotated[
        list[str] | None, Option(metavar="METRIC=LABELS", help="Correct a judge with people's labels; repeatable.")
    ] = None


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
