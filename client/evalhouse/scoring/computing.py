"""Run a scoring job: in the warehouse, and then here for Python callables."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard, TypeVar

from evalhouse.procedure_arguments import make_request_id
from evalhouse.run_ref import RunRef
from evalhouse.scoring.callables import abandon_job, score_locally
from evalhouse.scoring.metric import Metric
from evalhouse.scoring.progress_polling import show_job_progress
from evalhouse.scoring.scoring_report import ScoringReport, SharedScoringReport
from evalhouse_core.errors import InvalidArgumentError, NotFinishedError
from evalhouse_core.names import pin_runs
from evalhouse_core.scoring_options import Ending

MetricLike = str | Metric | Mapping[str, Any]
_Report = TypeVar("_Report", ScoringReport, SharedScoringReport)


class ScoringWarning(UserWarning):
    """A metric failed on some records or altogether, or the job stopped early."""


def run_scoring_job(run: RunRef, metrics: Sequence[MetricLike], options: Mapping[str, Any]) -> ScoringReport:
    """Score a run: first in the warehouse, then here for Python callables. `options` are fields of `ScoringOptions`."""
    asked = attach_specs(metrics)
    remote = [get_spec_name(spec) for it, spec in asked if not _is_callable(it)]
    with show_job_progress(run, remote if options["wait"] else []):
        summary = run.call(
            "COMPUTE_METRICS", metrics=[spec for _, spec in asked], options={**options, "request_id": make_request_id()}
        )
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
        options={**options, "request_id": make_request_id()},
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
