"""Computing, pricing and registering metrics: thin functions over the procedures."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from evalhouse.scoring.callables import score_here
from evalhouse.scoring.metric import Metric
from evalhouse.scoring.progress import watching
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.scoring_options import Ending

if TYPE_CHECKING:
    from evalhouse.house import House
    from evalhouse.run import Run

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
    def of(cls, summary: Mapping[str, Any]) -> Self:
        lines = [f"Scoring of {summary['run_name']!r}: {summary['state']}.", *map(_line, summary["metrics"])]
        if calls := sum(metric["calls"] for metric in summary["metrics"]):
            cost = "unknown" if summary["credits"] is None else f"{summary['credits']:.4g} credits"
            lines.append(f"Judge calls: {calls:,}. Cost: {cost}.")
        report = cls("\n".join(lines))
        report.state, report.credits, report.warnings = summary["state"], summary["credits"], summary["warnings"]
        report.metrics = {metric["metric"]: metric for metric in summary["metrics"]}
        return report

    @property
    def complete(self) -> bool:
        """Whether the job did not stop early, and no metric or result failed."""
        faults = any(metric["error"] or metric.get("failed") for metric in self.metrics.values())
        return self.state in (Ending.FINISHED, Ending.SUBMITTED) and not faults


def _line(metric: Mapping[str, Any]) -> str:
    statuses = ("scored", "not_applicable", "failed", "missing")
    counts = ", ".join(f"{metric[it]:,} {it.replace('_', ' ')}" for it in statuses if metric.get(it))
    return f"  {metric['metric']}: {counts or 'in the background'}"


def compute_metrics(
    run: "Run",
    metrics: Sequence[MetricLike],
    *,
    replace: bool = False,
    wait: bool = True,
    max_credits: float | None = None,
    use_cache: bool = True,
    sample: float = 1.0,
    batch_size: int | None = None,
) -> ScoringReport:
    """Score the run's records. Only missing and failed results are computed, so repeating the call resumes it.

    Args:
        metrics: Names of built-in or registered metrics, and `Metric`s.
        replace: Discard these metrics' results first. A metric whose definition has changed needs it.
        wait: False hands the job to a task and returns. Python callables still run here, before it returns.
        max_credits: Stop before the judge calls of this job could cost more.
        use_cache: False asks the judge again even where an earlier reply is stored.
        sample: The share of the records to score. The same ones are chosen every time.
        batch_size: Judge calls in a batch; by default it follows the judge's speed.
    """
    asked = _with_specs(metrics)
    local = [(it, spec) for it, spec in asked if isinstance(it, Metric) and callable(it.implementation)]
    remote = [_name(spec) for it, spec in asked if not (isinstance(it, Metric) and callable(it.implementation))]
    options: dict[str, object] = {"replace": replace, "wait": wait, "max_credits": max_credits, "use_cache": use_cache}
    options |= {"sample": sample, "batch_size": batch_size}
    options["request_id"] = uuid.uuid4().hex  # A call whose answer is lost is sent again, and must not spend again.
    with watching(run, remote if wait else []):
        summary = run.call("COMPUTE_METRICS", metrics=[spec for _, spec in asked], options=options)
    if job_id := summary.get("client_job_id"):
        more = score_here(run, job_id, local, sample)
        summary["metrics"] += more["metrics"]
        summary["warnings"] += more["warnings"]
        summary["state"] = more["state"] if more["state"] == Ending.CANCELLED else summary["state"]
    for text in summary["warnings"]:
        warnings.warn(text, ScoringWarning, stacklevel=2)
    return ScoringReport.of(summary)


def estimate_metrics(
    run: "Run", metrics: Sequence[MetricLike], *, replace: bool = False, use_cache: bool = True, sample: float = 1.0
) -> pd.DataFrame:
    """The judge calls, cache hits, tokens and credits that `compute_metrics` would need. Nothing is spent."""
    options = {"replace": replace, "use_cache": use_cache, "sample": sample}
    return run.frame("ESTIMATE_METRICS", metrics=[spec for _, spec in _with_specs(metrics)], options=options)


def register_metric(
    house: "House", metric: Metric | str, definition: Mapping[str, Any] | None = None, *, replace: bool = False
) -> dict[str, Any]:
    """Store a `Metric`, or a name with a definition as SQL callers write it, and return it with its version.

    `replace` lets an imported score's new direction and range override an earlier declaration in existing runs.
    """
    spec = metric.spec() if isinstance(metric, Metric) else {**(definition or {}), "name": metric}
    return dict(house.call("REGISTER_METRIC", name=spec["name"], definition=spec, replace=replace))


def _with_specs(metrics: Sequence[MetricLike]) -> list[tuple[MetricLike, Any]]:
    listed = [metrics] if isinstance(metrics, str | Metric | Mapping) else list(metrics)
    for metric in listed:
        if not isinstance(metric, str | Metric | Mapping):
            raise InvalidArgumentError(
                f"{metric!r:.200} is not a metric. Give a name, or wrap a function in evalhouse.Metric."
            )
        if isinstance(metric, Mapping) and metric.get("kind") == "client":
            raise InvalidArgumentError("A metric of the kind 'client' is made with evalhouse.Metric.")
    return [(metric, metric.spec() if isinstance(metric, Metric) else metric) for metric in listed]


def _name(spec: str | Mapping[str, Any]) -> str:
    return spec if isinstance(spec, str) else str(spec.get("name") or spec.get("builtin"))
