"""Find two runs, and refuse a comparison of them that cannot be made, before any score is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.dataset_spec import get_metadata_keys
from evalhouse_core.errors import (
    IncomparableRunsError,
    InvalidArgumentError,
    NotFinishedError,
    NotFoundError,
    SameRunError,
    StoreVersionError,
    format_names,
    suggest_name,
)
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.comparison.cut_trials import find_cut_trials
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.sides import NO_VALUE, Counts, Sides
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.dataset_versions import select_revised
from evalhouse_procedures.storage.pair_results import refuse_pairwise
from evalhouse_procedures.storage.run_counts import load_finished_runs
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store


@dataclass(frozen=True)
class PairedRuns:
    """Two finished runs, how their rows pair up, and every metric that either has.

    Attributes:
        sample_ends: For some metrics, the `sample_key` from which results are to be left out.
        cut_trials: How many trials of its conversations the candidate cut short.
    """

    sides: Sides
    counts: dict[tuple[str, str], Counts]
    metrics: dict[str, MetricPair]
    sample_ends: Mapping[str, str] = field(default_factory=dict)
    cut_trials: int = 0

    def total(self, count: str, partition_type: str | None = None) -> int:
        """Sum one field of `counts` over all slices, and over all partition types unless one is named."""
        return sum(
            getattr(counts, count) for (kind, _), counts in self.counts.items() if partition_type in (None, kind)
        )

    @property
    def repeats(self) -> bool:
        """Whether any case has several records in one run. Without, the queries can skip a sort and a grouping."""
        return bool(self.total("repeated"))

    @property
    def has_clusters(self) -> bool:
        """Whether some cases are resampled together."""
        return bool(self.sides.options.cluster_by or self.sides.splits or self.total("grouped"))

    def find_obstacle(self, metric: MetricPair) -> str | None:
        """Why a metric's rows cannot be paired, if they cannot."""
        kind = metric.partition_type
        if kind is None:
            return f"{metric.name!r} scores a different level (span, trace or session) in each run."
        if self.total("matched", kind):
            return None
        if kind == PartitionType.SPAN:
            return (
                f"{metric.name!r} scores each {kind}, and the runs were made from separately ingested traces. "
                "Make the second run over the first one's stored traces."
            )
        return self.describe_no_pairs(kind)

    def describe_no_pairs(self, kind: str) -> str:
        """What to say when no row of this partition type has a partner."""
        other = "input_id" if self.sides.options.match_on == "input" else "input"
        what = "inputs" if kind == PartitionType.TRACE else "conversations"
        rule = " A turn pairs only within a conversation whose user turns are all the same."
        turns = rule if self.total("grouped", kind) else ""
        return (
            f"Runs {self.sides.baseline.run_name!r} and {self.sides.candidate.run_name!r} share no {what}.{turns} "
            f"Run both over one dataset, or try match_on={other!r}."
        )

    def find_absence(self, *metrics: MetricPair) -> str:
        """Which run lacks which of these metrics; "" if both have them all."""
        lacked: dict[str, list[str]] = {}
        for metric in metrics:
            if not metric.shared:
                lacking = self.sides.baseline if metric.a is None else self.sides.candidate
                lacked.setdefault(lacking.run_name, []).append(metric.name)
        return " ".join(f"Run {run!r} has no scores for {format_names(names)}." for run, names in lacked.items())

    def get_named(self, names: Sequence[str]) -> list[MetricPair]:
        """The metrics with these names. One that neither run has, or that cannot be paired, is refused."""
        for name in names:
            if name not in self.metrics:
                is_alone = self.sides.baseline.run_id == self.sides.candidate.run_id
                if not is_alone:
                    both = f"{self.sides.baseline.run_name!r} and {self.sides.candidate.run_name!r}"
                    refuse_pairwise(self.sides.store, [name], both)
                lacks, have = ("The run has no", "It has") if is_alone else ("Neither run has a", "They have")
                raise NotFoundError(
                    f"{lacks} metric {name!r}.{suggest_name(name, self.metrics)} {have} {format_names(self.metrics)}."
                )
            if obstacle := self.find_obstacle(self.metrics[name]):
                raise IncomparableRunsError(obstacle)
        return [self.metrics[name] for name in sorted(set(names))]

    def choose_metrics(self) -> list[MetricPair]:
        """The metrics that the options name, or else all that can be paired, even if only one run has them."""
        if self.sides.options.metrics:
            return self.get_named(self.sides.options.metrics)
        pairable = [metric for metric in self.metrics.values() if not self.find_obstacle(metric)]
        if any(metric.shared for metric in pairable):
            return pairable
        obstacles = [self.find_obstacle(metric) for metric in self.metrics.values() if metric.shared]
        if obstacles:
            raise IncomparableRunsError(" ".join(dict.fromkeys(filter(None, obstacles))))
        of_a = [name for name, metric in self.metrics.items() if metric.a is not None]
        raise IncomparableRunsError(
            f"The runs share no metrics: {self.sides.baseline.run_name!r} has {format_names(of_a)}, and "
            f"{self.sides.candidate.run_name!r} has {format_names(sorted(self.metrics.keys() - of_a))}. "
            "Compute the same metric for both."
        )

    def choose_shared_metrics(self) -> list[MetricPair]:
        """The chosen metrics that both runs have. One that was named must be in both."""
        chosen = self.choose_metrics()
        if self.sides.options.metrics and (absence := self.find_absence(*chosen)):
            raise IncomparableRunsError(absence)
        return [metric for metric in chosen if metric.shared]


def parse_options(options: Any) -> CompareOptions:
    """Check a procedure's `options` argument."""
    return parse_object(CompareOptions, options)


def find_sides(
    store: Store,
    app_name: str,
    baseline: str,
    candidate: str,
    options: CompareOptions,
    slice_by: str | None = None,
    load: Callable[[Store, str, Sequence[str]], list[StoredRun]] = load_finished_runs,
) -> Sides:
    """The two runs, if they exist and differ. By default they must also be finished."""
    if options.candidate_app in (None, app_name):
        runs = load(store, app_name, [baseline, candidate])
    else:
        names = (app_name, baseline), (str(options.candidate_app), candidate)
        runs = [run for app, name in names for run in load(store, app, [name])]
    if runs[0].run_id == runs[1].run_id:
        raise SameRunError(f"Run {baseline!r} is both the baseline and the candidate. Name two different runs.")
    return Sides(store, runs[0], runs[1], options, slice_by)


def load_metric_pairs(sides: Sides) -> dict[str, MetricPair]:
    """Every metric that either run has, by name."""
    a, b = load_bindings(sides.store, [sides.baseline, sides.candidate], with_pairwise=True)
    directions = sides.options.metric_directions
    return {name: MetricPair(name, a.get(name), b.get(name), directions.get(name)) for name in sorted({*a, *b})}


def pair_runs(
    session: Session,
    home: str,
    app_name: str,
    baseline: str,
    candidate: str,
    options: CompareOptions,
    slice_by: str | None = None,
) -> PairedRuns:
    """Look the runs up and count their rows, in three statements.

    It takes one more if an input has several expected answers, if the runs are on two versions of a dataset, or if
    their conversations pair unevenly.
    """
    return pair_sides(find_sides(Store(session, home), app_name, baseline, candidate, options, slice_by))


def pair_sides(sides: Sides) -> PairedRuns:
    """`pair_runs` for runs that are loaded already."""
    home, options, slice_by = sides.store.home, sides.options, sides.slice_by
    if sides.share_dataset and options.match_on == "input":
        sides = replace(sides, revised=select_revised(sides.store, sides.baseline, sides.candidate))
    pair = PairedRuns(sides, sides.count_rows(), load_metric_pairs(sides))
    if pair.total("unkeyed"):
        raise StoreVersionError(
            f"These runs were stored by an earlier release. Finish the upgrade: CALL {home}.ASSIGN_CASES()."
        )
    if pair.total("mixed"):
        sides = replace(sides, splits=True)
        pair = PairedRuns(sides, sides.count_rows(), pair.metrics)
    for run, count in ((sides.baseline, "rows_a"), (sides.candidate, "rows_b")):
        if not pair.total(count):
            raise NotFinishedError(f"Run {run.run_name!r} has no records yet. Start it first.")
    if options.cluster_by and not pair.total("clustered", PartitionType.TRACE):
        raise no_such_column_error([sides.baseline, sides.candidate], "cluster_by", options.cluster_by)
    if slice_by and all(value == NO_VALUE for _, value in pair.counts):
        raise no_such_column_error([sides.baseline, sides.candidate], "slice_by", slice_by)
    if _may_have_cut_trials(pair):
        sides, cut_trials = find_cut_trials(sides)
        pair = replace(pair, sides=sides, cut_trials=cut_trials)
    return pair


def _may_have_cut_trials(pair: PairedRuns) -> bool:
    """Whether conversations pair unevenly. A run on a dataset knows its own cases, and counts those that wait."""
    if pair.sides.candidate.config.source_type == "DATASET" or not pair.total("grouped", PartitionType.TRACE):
        return False
    return len({pair.total(count, PartitionType.TRACE) for count in ("rows_a", "rows_b", "matched")}) > 1


def no_such_column_error(runs: Sequence[StoredRun], argument: str, name: str) -> InvalidArgumentError:
    """The error for an argument that names metadata which none of the runs' records has."""
    known = sorted({key for run in runs for key in get_metadata_keys(run.config.dataset_spec)})
    return InvalidArgumentError(
        f"{argument} cannot be {name!r}: no record has metadata of that name.{suggest_name(name, known)} "
        f"The METADATA columns: {format_names(known)}."
    )
