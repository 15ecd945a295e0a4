"""CHECK_GATE: may the candidate ship? It passes only when nothing known could hide a loss."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.compare_results import GateCheck
from evalhouse_core.errors import GateError, InvalidArgumentError
from evalhouse_core.statistics.change import Change
from evalhouse_core.validation import validate_model
from evalhouse_core.verdicts import ConfigMatch, GateVerdict
from evalhouse_procedures.comparison.evidence import Evidence, gather_evidence
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import RunPair, pair_runs
from evalhouse_procedures.comparison.summary import coverage_warning, definition_warning, direction_warning, summarize
from evalhouse_procedures.storage.expressions import round_figure
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs
from evalhouse_procedures.storage.store import none_if_sql_null

MIN_CLUSTERS_WITHOUT_RANGE = 200
MAX_UNFINISHED = 0.1


_Decision = tuple[GateVerdict, str, int | None]
"""A verdict, its reason, and how many more inputs would settle it."""


def check_gate(
    session: Session,
    app_name: str,
    baseline: str,
    candidate: str,
    margins: Any,
    options: Any,
    raise_unless_pass: bool | None,
    home: str,
) -> dict[str, Any]:
    """Ask whether the candidate is no worse than the baseline by more than a margin, on each named metric.

    `margins` maps a metric to the loss that can be borne, in the metric's own units. The result has a `verdict`
    ('pass', 'fail' or 'inconclusive'), its `reason`, and one entry in `checks` for each metric. `options` are those of
    `COMPARE_RUNS`, and also `max_lost` (the share of the baseline's scored inputs that the candidate may leave
    unscored; 0.01) and `trust_unknown` (accept a metric whose code could not be read). With `raise_unless_pass`,
    any other verdict is the error EH_GATE_NOT_PASSED, which stops a task graph.
    """
    options = none_if_sql_null(options) or {}
    asked = validate_model(
        GateOptions, {**options, "margins": none_if_sql_null(margins)} if isinstance(options, dict) else options
    )
    runs = pair_runs(session, home, app_name, baseline, candidate, asked)
    metrics = runs.get_named(list(asked.margins))
    for metric in metrics:
        _check_margin(metric, asked.margins[metric.name])
    progress = count_runs(runs.sides.store, [runs.sides.baseline, runs.sides.candidate])

    checks: list[dict[str, Any]] = []
    for found in gather_evidence(runs, metrics):
        verdict, reason, more = _decide(runs, found, progress, asked)
        margin = asked.margins[found.metric.name]
        row = summarize(found) | {"margin": margin, "verdict": verdict.value, "reason": reason, "more_inputs": more}
        checks.append({field.name: round_figure(row[field.name]) for field in fields(GateCheck)})
    verdicts = {check["verdict"] for check in checks}
    verdict = next(one for one in (GateVerdict.FAIL, GateVerdict.INCONCLUSIVE, GateVerdict.PASS) if one in verdicts)
    reason = " ".join(check["reason"] for check in checks if check["verdict"] == verdict)
    if raise_unless_pass and verdict is not GateVerdict.PASS:
        raise GateError(f"The gate's verdict on {candidate!r} is {verdict.value}. {reason}")
    names = {"baseline": baseline, "candidate": candidate, "confidence": asked.confidence}
    return {"verdict": verdict.value, "reason": reason, **names, "checks": checks}


def _check_margin(metric: MetricPair, margin: float) -> None:
    lowest, highest = metric.declared_range
    if lowest is not None and highest is not None and margin >= highest - lowest:
        raise InvalidArgumentError(
            f"A margin of {margin:g} would let anything pass, as {metric.name!r} runs from {lowest:g} to {highest:g}. "
            "Give it in the metric's own units, not in percent."
        )


def _decide(runs: RunPair, found: Evidence, progress: list[RunCounts], asked: GateOptions) -> _Decision:
    metric, change = found.metric, found.change
    if absence := runs.find_absence(metric):
        return GateVerdict.INCONCLUSIVE, absence, None
    # These make the deltas meaningless, so they rule out a fail as well as a pass.
    if doubts := list(_find_metric_problems(found, asked)):
        return GateVerdict.INCONCLUSIVE, " ".join(doubts), None
    gaps = list(_find_coverage_problems(found, progress, asked))
    if change is None:
        too_few = (
            f"{metric.name!r} needs at least two independent inputs scored in both runs, and has {found.n_clusters}."
        )
        return GateVerdict.INCONCLUSIVE, " ".join([*gaps, too_few]), None

    margin = asked.margins[metric.name]
    verdict, finding = change.check_margin(margin), _describe_interval(metric.name, change, margin)
    if verdict is GateVerdict.FAIL:
        return verdict, " ".join([finding, *gaps]), None
    if gaps:
        return GateVerdict.INCONCLUSIVE, " ".join(gaps), None
    return _decide_on_sample_size(found, change, margin)


def _decide_on_sample_size(found: Evidence, change: Change, margin: float) -> _Decision:
    name, verdict = found.metric.name, change.check_margin(margin)
    reasons: list[str] = []
    more: int | None = 0
    if verdict is GateVerdict.INCONCLUSIVE:
        reasons, more = [_describe_interval(name, change, margin)], change.more_inputs_to_settle(margin)
    if None in found.metric.declared_range and found.n_clusters < MIN_CLUSTERS_WITHOUT_RANGE:
        reasons.append(
            f"{name!r} has no declared range, so it needs {MIN_CLUSTERS_WITHOUT_RANGE} independent inputs and has "
            f"{found.n_clusters}: a smaller sample can miss a rare, large loss. Declaring the range lifts this."
        )
        lacking = -(-(MIN_CLUSTERS_WITHOUT_RANGE - found.n_clusters) * found.n_inputs // found.n_clusters)
        more = None if more is None else max(more, lacking)
    if not reasons:
        return GateVerdict.PASS, _describe_interval(name, change, margin), None
    if more is None:
        reasons.append("The change lies so near the margin that no likely number of inputs would settle it.")
    else:
        reasons.append(f"About {more:,} more inputs would settle it.")
    return GateVerdict.INCONCLUSIVE, " ".join(reasons), more


def _describe_interval(name: str, change: Change, margin: float) -> str:
    says = {
        GateVerdict.PASS: "rules out",
        GateVerdict.FAIL: "shows",
        GateVerdict.INCONCLUSIVE: "neither shows nor rules out",
    }[change.check_margin(margin)]
    interval = f"{change.confidence * 100:g}% interval, {change.interval.lower:+.3g} to {change.interval.upper:+.3g}"
    return f"{name!r} changed by {change.deltas.mean:+.3g}, and the {interval}, {says} a loss of more than {margin:g}."


def _find_metric_problems(found: Evidence, asked: GateOptions) -> Iterator[str]:
    metric = found.metric
    if metric.match is ConfigMatch.DIFFERENT:
        yield f"{definition_warning(found)} Score both with one."
    # Whoever imports both runs' scores under one name says that they are one metric. Nobody said so of unread code.
    if metric.match is ConfigMatch.UNKNOWN and not metric.imported and not asked.trust_unknown:
        yield (
            f"The code of {metric.name!r} could not all be read, so it may have changed between the runs. "
            "If you know that it did not, pass trust_unknown."
        )
    if metric.direction_assumed:
        yield direction_warning(metric.name)


def _find_coverage_problems(found: Evidence, progress: list[RunCounts], asked: GateOptions) -> Iterator[str]:
    name = found.metric.name
    if found.lost_coverage > asked.max_lost:
        yield f"{coverage_warning(found)} The allowance is {asked.max_lost * 100:g}%."
    for run in progress:
        results = run.metrics()[name]
        crashed = min(run.errors, results["not_applicable"])  # A metric that selects the error scores them.
        unfinished = results["failed"] + results["missing"] + run.pending + crashed
        planned = sum(results.values()) + run.pending
        if unfinished > planned * max(MAX_UNFINISHED, asked.max_lost):
            yield (
                f"Run {run.run.run_name!r} is not fully scored on {name!r}: {unfinished:,} of its {planned:,} rows "
                "crashed, failed or have no result yet. Resume it."
            )
