"""What a scoring job did, as a message with the figures behind it."""

from collections.abc import Mapping
from typing import Any, Self

from evalhouse.procedure_results import describe_spending
from evalhouse_core.scoring_options import Ending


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
            lines.append(describe_spending(calls, summary["credits"]))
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
