"""Run a scoring job, and report what it did."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeGuard, TypeVar

from evalhouse.connection import RunRef
from evalhouse.scoring.callables import abandon_job, score_locally
from evalhouse.scoring.job_progress import show_job_progress
from evalhouse.scoring.metric import Metric
from evalhouse_core.errors import InvalidArgumentError, NotFinishedError
from evalhouse_core.names import pin_runs
from evalhouse_core.scoring_options import Ending

MetricLike = str | Metric | Mapping[str, Any]
_Report = TypeVar("_Report", "ScoringReport", "SharedScoringReport")


class ScoringWarning(UserWarning):
    """A metric failed on some records or altogether, or the job stopped early."""


class ScoringReport(str):
    """What `compute_metrics` did: a message to print, with the figures behind it.

    Attributes:
        state: "finished", "capped", "cancelled", or "submitted" to a task.
        credits: What the judge calls cost; None if that is unknown.
        metrics: For each metric, its counts of results (`scored`, `not_applicable`, `failed` and `missing`), its
            judge `calls` and `cache_hits`, its `version`, and its `error` if it could not be computed.
        warnings: What went wrong, as the run's log has it.
    """

    state: str
    credits: float | None
    metrics: dict[str, dict[str, Any]]
    warnings: list[str]

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        lines = [f"Scoring of {summary['run_name']!r}: {summary['state']}.", *map(_format_counts, summary["metrics"])]
        if calls := sum(metric["calls"] for metric in summary["metrics"]):
            cost = "unknown" if summary["credits"] is None else f"{summary['credits']:.4g} credits"
            lines.append(f"Judge calls: {calls:,}. Cost: {cost}.")
        report = cls("\n".join(lines))
        report.state, report.credits, report.warnings = summary["state"], summary["credits"], summary["warnings"]
        report.metrics = {metric["metric"]: metric for metric in summary["metrics"]}
        return report

    @property
    def complete(self) -> bool:
        """True unless the job stopped early, or a metric or a result failed."""
        faults = any(metric["error"] or metric.get("failed") for metric in self.metrics.values())
        return self.state in (Ending.FINISHED, Ending.SUBMITTED) and not faults


def _format_counts(metric: Mapping[str, Any]) -> str:
    statuses = ("scored", "not_applicable", "failed", "missing")
    counts = ", ".join(f"{metric[it]:,} {it.replace('_', ' ')}" for it in statuses if metric.get(it))
    return f"  {metric['metric']}: {counts or 'in the background'}"


class SharedScoringReport(str):
    """What `score_runs` did: a message to print, with the figures behind it.

    Attributes:
        runs: Each run's report, by its name.
        state: "finished", or how the first run that stopped early ended.
        credits: What all the judge calls cost; None if that is unknown.
        warnings: The runs' warnings, each after its run's name.
        complete: True if every run's report is.
    """

    runs: dict[str, ScoringReport]
    state: str
    credits: float | None
    warnings: list[str]
    complete: bool

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        runs = {it["run_name"]: ScoringReport.from_summary(it) for it in summary["runs"]}
        report = cls("\n".join(runs.values()))
        report.runs, report.credits = runs, summary["credits"]
        report.state = next((it.state for it in runs.values() if it.state != Ending.FINISHED), summary["state"])
        report.warnings = [f"Run {name!r}: {text}" for name, it in runs.items() for text in it.warnings]
        report.complete = all(it.complete for it in runs.values())
        return report


def run_scoring_job(run: RunRef, metrics: Sequence[MetricLike], options: Mapping[str, Any]) -> ScoringReport:
    """Score a run: first in the warehouse, then here for Python callables. `options` are fields of `ScoringOptions`."""
    asked = attach_specs(metrics)
    remote = [get_spec_name(spec) for it, spec in asked if not _is_callable(it)]
    with show_job_progress(run, remote if options["wait"] else []):
        summary = run.call("COMPUTE_METRICS", metrics=[spec for _, spec in asked], options=_add_request_id(options))
    _score_callables([(run, summary)], asked, options, None)
    return _warn(ScoringReport.from_summary(summary))


def run_shared_job(
    runs: Sequence[RunRef], metrics: Sequence[MetricLike], options: Mapping[str, Any]
) -> SharedScoringReport:
    """Score runs of one app as `run_scoring_job` does one, in a call that makes each metric the same for all."""
    asked, by_name = attach_specs(metrics), {run.run_name: run for run in runs}
    summary = runs[0].house.call(
        "SCORE_RUNS",
        app_name=pin_runs(runs[0].app_name, *(run.run_id for run in runs)),
        run_names=list(by_name),
        metrics=[spec for _, spec in asked],
        options=_add_request_id(options),
    )
    _score_callables([(by_name[it["run_name"]], it) for it in summary["runs"]], asked, options, summary["call_id"])
    return _warn(SharedScoringReport.from_summary(summary))


def finish_client_jobs(
    runs: Sequence[RunRef], jobs: Sequence[Mapping[str, str]], asked: Sequence[tuple[MetricLike, Any]], call_id: str
) -> None:
    """Compute the Python callables for each job that EVALUATE left: a `run_name` and its `client_job_id`."""
    by_name = {run.run_name: run for run in runs}
    summaries: list[dict[str, Any]] = [{**job, "state": Ending.FINISHED, "metrics": [], "warnings": []} for job in jobs]
    _score_callables([(by_name[it["run_name"]], it) for it in summaries], asked, {}, call_id)
    for summary in summaries:
        if summary["state"] == Ending.CANCELLED:
            raise NotFinishedError(f"The scoring of run {summary['run_name']!r} was cancelled. Call again to go on.")
        for text in summary["warnings"]:
            warnings.warn(f"Run {summary['run_name']!r}: {text}", ScoringWarning, stacklevel=3)


def _add_request_id(options: Mapping[str, Any]) -> dict[str, Any]:
    """A call whose answer is lost is sent again. With the same id, the two share one cap on credits and one task."""
    return {**options, "request_id": uuid.uuid4().hex}


def _is_callable(metric: MetricLike) -> TypeGuard[Metric]:
    return isinstance(metric, Metric) and callable(metric.implementation)


def _score_callables(
    summaries: Sequence[tuple[RunRef, dict[str, Any]]],
    asked: Sequence[tuple[MetricLike, Any]],
    options: Mapping[str, Any],
    call_id: str | None,
) -> None:
    """Do the jobs that the warehouse left to this process, and add their outcomes to the runs' summaries."""
    local = [(it, spec) for it, spec in asked if _is_callable(it)]
    part = {name: options[name] for name in options.keys() & {"sample", "must_pass"}}
    waiting = [
        (run, it, {"job_id": it["client_job_id"], "call_id": call_id}) for run, it in summaries if "client_job_id" in it
    ]
    try:
        while waiting:
            run, summary, job = waiting.pop(0)
            more = score_locally(run, job, local, part)
            summary["metrics"] += more["metrics"]
            summary["warnings"] += more["warnings"]
            summary["state"] = more["state"] if more["state"] == Ending.CANCELLED else summary["state"]
    finally:
        for run, _, job in waiting:
            abandon_job(run, job, local)


def _warn(report: _Report) -> _Report:
    for text in report.warnings:
        warnings.warn(text, ScoringWarning, stacklevel=4)
    return report


def attach_specs(metrics: Sequence[MetricLike]) -> list[tuple[MetricLike, Any]]:
    """Pair each metric with its definition as the procedures take it."""
    listed = [metrics] if isinstance(metrics, str | Metric | Mapping) else list(metrics)
    for metric in listed:
        if not isinstance(metric, str | Metric | Mapping):
            raise InvalidArgumentError(
                f"{metric!r:.200} is not a metric. Give a name, or wrap a function in evalhouse.Metric."
            )
        if isinstance(metric, Mapping) and metric.get("kind") == "client":
            raise InvalidArgumentError("A metric of the kind 'client' is made with evalhouse.Metric.")
    return [(metric, metric.spec() if isinstance(metric, Metric) else metric) for metric in listed]


def get_spec_name(spec: str | Mapping[str, Any]) -> str:
    """The name under which a metric's results are stored."""
    return spec if isinstance(spec, str) else str(spec.get("name") or spec.get("builtin"))
