"""The warnings that go with a comparison's figures."""

from collections.abc import Iterator

from evalhouse_core.compare_options import LOST_ALLOWANCE
from evalhouse_core.errors import format_names, suggest_name
from evalhouse_core.phrases import format_count
from evalhouse_core.verdicts import CaseStatus, ConfigMatch
from evalhouse_procedures.comparison.corrections import CorrectedEvidence
from evalhouse_procedures.comparison.evidence import Evidence
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.pairwise_metrics import find_order_problems


def direction_warning(name: str) -> str:
    """The warning for a metric with no declared direction."""
    return (
        f"Nobody said which way {name!r} points, so higher was assumed to be better. "
        "Register its direction, or pass metric_directions."
    )


def cut_warning(runs: PairedRuns) -> str:
    """The warning for conversations that the candidate cut short."""
    return (
        f"Trials of the candidate's conversations that end where the baseline's go on count as lost: "
        f"{runs.cut_trials:,}."
    )


def definition_warning(found: Evidence) -> str:
    """The warning for a metric that the runs defined differently."""
    if len(set(judges := found.metric.imported_judges)) == 2:
        return (
            f"{found.metric.name!r} was judged by {judges[0]} in the baseline and by {judges[1]} in the candidate, "
            "which alone can move its scores."
        )
    differing = format_names(found.metric.differences)
    return (
        f"The runs used different definitions of {found.metric.name!r} ({differing}), which alone can move its scores."
    )


def warn_about_metric(found: Evidence) -> Iterator[str]:
    """The warnings for one row of the summary."""
    name = found.metric.name
    where = f" in the slice {found.slice!r}" if found.slice else ""
    if found.metric.direction_assumed:
        yield direction_warning(name)
    if found.metric.match is ConfigMatch.DIFFERENT:
        yield definition_warning(found)
    # Gaps that fall on both runs alike are not the candidate's loss.
    net_loss = found.tally("UNCOVERED") - found.tally("GAINED") > LOST_ALLOWANCE * found.tally("COVERED_A")
    if found.lost_coverage > LOST_ALLOWANCE and (net_loss or found.count(CaseStatus.CRASHED, CaseStatus.MISSING)):
        yield (
            f"The candidate lost coverage of {name!r}{where}: it has no score for {found.lost_coverage:.1%} of the "
            f"{format_count(found.tally('COVERED_A'), 'case')} that the baseline scored, and the means leave those out."
        )
    if count := found.count(CaseStatus.RELABELLED):
        yield f"{name!r}{where} leaves out the cases whose expected answers differ between the runs: {count:,}."
    yield from find_order_problems(name, found.orders)
    if isinstance(found, CorrectedEvidence):
        yield from found.warn()
    if found.sample_end:
        yield f"{name!r} was scored on a random sample of the cases. Score the rest for a narrower interval."


def warn_about_runs(runs: PairedRuns) -> Iterator[str]:
    """The warnings that belong to no one metric."""
    options = runs.sides.options
    if runs.cut_trials:
        yield cut_warning(runs)
    for name in sorted(
        options.metric_directions.keys() - runs.metrics.keys() - {*(options.corrected_by or {}).values()}
    ):
        yield f"metric_directions names {name!r}, which neither run has.{suggest_name(name, runs.metrics)}"
    if not options.metrics:
        if absence := runs.find_absence(*runs.metrics.values()):
            yield f"Not compared: {absence}"
        for metric in runs.metrics.values():
            if metric.shared and (reason := runs.find_obstacle(metric)):
                yield f"Not compared: {reason}"
