"""Run a scoring job, and report what it did."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

from evalhouse.connection import RunRef
from evalhouse.scoring.callables import score_locally
from evalhouse.scoring.job_progress import show_job_progress
from evalhouse.scoring.metric import Metric
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.scoring_options import Ending

MetricLike = str | Metric | Mapping[str, Any]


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


def run_scoring_job(run: RunRef, metrics: Sequence[MetricLike], options: Mapping[str, Any]) -> ScoringReport:
    """Score a run: first in the warehouse, then here for Python callables. `options` are fields of `ScoringOptions`."""
    asked = attach_specs(metrics)
    local = [(it, spec) for it, spec in asked if isinstance(it, Metric) and callable(it.implementation)]
    remote = [_get_name(spec) for it, spec in asked if not (isinstance(it, Metric) and callable(it.implementation))]
    # A call whose answer is lost is sent again. With the same id, the two share one cap on credits.
    options = {**options, "request_id": uuid.uuid4().hex}
    with show_job_progress(run, remote if options["wait"] else []):
        summary = run.call("COMPUTE_METRICS", metrics=[spec for _, spec in asked], options=options)
    if job_id := summary.get("client_job_id"):
        more = score_locally(run, job_id, local, options["sample"])
        summary["metrics"] += more["metrics"]
        summary["warnings"] += more["warnings"]
        summary["state"] = more["state"] if more["state"] == Ending.CANCELLED else summary["state"]
    for text in summary["warnings"]:
        warnings.warn(text, ScoringWarning, stacklevel=3)
    return ScoringReport.from_summary(summary)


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


def _get_name(spec: str | Mapping[str, Any]) -> str:
    return spec if isinstance(spec, str) else str(spec.get("name") or spec.get("builtin"))
