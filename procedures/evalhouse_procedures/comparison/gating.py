"""CHECK_GATE: may the candidate ship? It passes only when nothing known could hide a loss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.compare_results import GateCheck, describe_cases, describe_correction
from evalhouse_core.errors import GateError, InvalidArgumentError
from evalhouse_core.statistics.change import Change
from evalhouse_core.validation import validate_model
from evalhouse_core.verdicts import CaseStatus, ConfigMatch, GateVerdict
from evalhouse_procedures.comparison.corrected_gate import decide_corrected, resolve_margins
from evalhouse_procedures.comparison.corrections import CorrectedEvidence, correct_evidence, load_scales
from evalhouse_procedures.comparison.evidence import Evidence, fill_gaps, gather_evidence
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.notices import definition_warning, direction_warning
from evalhouse_procedures.comparison.pair_metrics import PAIRWISE_WAYS_BACK, count_answers, find_order_problems
from evalhouse_procedures.comparison.pairing import PairedRuns, pair_runs
from evalhouse_procedures.comparison.summary import summarize
from evalhouse_procedures.storage.expressions import round_figure
from evalhouse_procedures.storage.label_rows import LabelScale
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs
from evalhouse_procedures.storage.store import none_if_sql_null

MIN_CLUSTERS_WITHOUT_RANGE = 200
MAX_UNFINISHED = 0.1
# Whoever gates on a sample can score more and gate again, so it is held to the level of an early look (Haybittle-Peto).
SAMPLE_CONFIDENCE = 0.998

_WAYS_BACK = {
    CaseStatus.CRASHED: "Start the candidate again to retry its crashes.",
    CaseStatus.UNSCORED: "Compute the metric again to score what failed.",
    CaseStatus.MISSING: "Run the candidate on all the baseline's cases.",
    CaseStatus.RELABELLED: "Score both runs against the same expected answers, as update_dataset does.",
    CaseStatus.REWORDED: "Bring the baseline up to date with update_dataset and start, or pass match_on='input_id'.",
}


@dataclass(frozen=True)
class _Decision:
    """A verdict on one metric, the sentences that explain it, and how many more cases would settle it."""

    verdict: GateVerdict
    reasons: list[str]
    more_inputs: int | None = None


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

    `margins` maps a metric to the loss that can be borne, in the metric's own units; or in its labels', if
    `corrected_by` names it. The result has a `verdict`
    ('pass', 'fail' or 'inconclusive'), its `reason`, and one entry in `checks` for each metric. `options` are those of
    `COMPARE_RUNS`, and also `max_lost` (the share of the cases that may be crashed, failed, missing, relabelled or
    reworded; 0.01), `new_cases` ('ignore' leaves out the cases that the baseline lacks) and `trust_unknown` (accept a
    metric whose code could not be read). With `raise_unless_pass`, any other verdict is the error
    EH_GATE_NOT_PASSED, which stops a task graph.
    """
    options = none_if_sql_null(options) or {}
    asked = validate_model(
        GateOptions, {**options, "margins": none_if_sql_null(margins)} if isinstance(options, dict) else options
    )
    runs = pair_runs(session, home, app_name, baseline, candidate, asked)
    scales = load_scales(runs)
    asked = resolve_margins(runs, asked, scales)
    metrics = runs.get_named(list(asked.margins))
    for metric in metrics:
        _check_margin(metric, scales.get(metric.name), asked.margins[metric.name])
    progress = count_runs(runs.sides.store, [runs.sides.baseline, runs.sides.candidate])

    evidence = correct_evidence(runs, gather_evidence(runs, metrics, SAMPLE_CONFIDENCE), scales)
    uncorrected = [found for found in evidence if not isinstance(found, CorrectedEvidence)]
    filled = fill_gaps(runs, uncorrected, with_new=asked.new_cases == "count")
    checks = [_build_check(found, _decide(runs, found, filled, progress, asked), asked) for found in evidence]
    verdicts = {check["verdict"] for check in checks}
    verdict = next(one for one in (GateVerdict.FAIL, GateVerdict.INCONCLUSIVE, GateVerdict.PASS) if one in verdicts)
    reason = " ".join(check["reason"] for check in checks if check["verdict"] == verdict)
    if raise_unless_pass and verdict is not GateVerdict.PASS:
        raise GateError(f"The gate's verdict on {candidate!r} is {verdict.value}. {reason}")
    names = {
        "baseline": runs.sides.baseline.run_name,
        "candidate": runs.sides.candidate.run_name,
        "confidence": asked.confidence,
    }
    return {"verdict": verdict.value, "reason": reason, **names, "checks": checks}


def _check_margin(metric: MetricPair, labels: LabelScale | None, margin: float) -> None:
    lowest, highest = (labels.lowest, labels.highest) if labels else metric.declared_range
    if lowest is not None and highest is not None and margin >= highest - lowest:
        scale = "" if labels else metric.describe_scale() or ""
        raise InvalidArgumentError(
            f"A margin of {margin:g} would let anything pass, as {(labels or metric).name!r} runs from {lowest:g} to "
            f"{highest:g}. Give it in the metric's own units, not in percent. {scale}".rstrip()
        )


def _build_check(found: Evidence, decision: _Decision, asked: GateOptions) -> dict[str, Any]:
    """A row of `checks`. Its reason ends with the cases that were compared and left out."""
    row, reasons = summarize(found), list(decision.reasons)
    if row["corrected_by"]:
        reasons.append(describe_correction(row))
    elif found.change and (scale := found.metric.describe_scale(asked.margins[found.metric.name])):
        reasons.append(scale)
    if found.metric.shared:
        reasons.append(describe_cases(row))
        if asked.new_cases == "ignore" and row["n_new_cases"]:
            reasons.append("The new cases were ignored, as asked.")
    row |= {
        "margin": asked.margins[found.metric.name],
        "verdict": decision.verdict.value,
        "reason": " ".join(reasons),
        "more_inputs": decision.more_inputs,
        "confidence": found.change.confidence if found.change else asked.confidence,
    }
    return {field.name: round_figure(row[field.name]) for field in fields(GateCheck)}


def _decide(
    runs: PairedRuns,
    found: Evidence,
    filled: Mapping[tuple[str, str], Change],
    progress: list[RunCounts],
    asked: GateOptions,
) -> _Decision:
    metric, change = found.metric, found.change
    if absence := runs.find_absence(metric):
        return _Decision(GateVerdict.INCONCLUSIVE, [absence])
    # These make the deltas meaningless, so they rule out a fail as well as a pass.
    if doubts := list(_find_metric_problems(found, asked)):
        return _Decision(GateVerdict.INCONCLUSIVE, doubts)
    losses = list(_find_coverage_problems(found, progress, asked))
    if change is None:
        too_few = (
            f"{metric.name!r} needs at least two independent cases scored in both runs, and has {found.n_clusters}."
        )
        return _Decision(GateVerdict.INCONCLUSIVE, [*losses, too_few])

    margin = asked.margins[metric.name]
    if isinstance(found, CorrectedEvidence) and found.change:
        interval = _describe_interval(metric.name, change, margin)
        return _Decision(*decide_corrected(found, found.change, interval, losses, asked))
    if change.check_margin(margin) is GateVerdict.FAIL:
        return _Decision(GateVerdict.FAIL, [_describe_interval(metric.name, change, margin), *losses])
    if losses:
        return _Decision(GateVerdict.INCONCLUSIVE, losses)
    ways = {way: filled[name, way] for name, way in filled if name == metric.name}
    return _decide_on_intervals(found, change, ways, margin)


def _decide_on_intervals(found: Evidence, change: Change, ways: Mapping[str, Change], margin: float) -> _Decision:
    """Pass if the pairs rule out the loss, as they do with the gaps filled either way, and there are enough of them."""
    name = found.metric.name
    reasons = [_describe_interval(name, change, margin)]
    unsettled = [it for it in (change, *ways.values()) if it.check_margin(margin) is not GateVerdict.PASS]
    if (
        ways
        and (way := min(ways, key=lambda way: ways[way].gain[0]))
        and ways[way].check_margin(margin) is not GateVerdict.PASS
    ):
        reasons.append(_describe_gaps(found, way, ways[way]))
    if any(it.check_margin(margin) is GateVerdict.FAIL for it in unsettled):
        return _Decision(GateVerdict.INCONCLUSIVE, reasons)

    needed = [it.more_inputs_to_settle(margin) for it in unsettled]
    if None in found.metric.declared_range and found.n_clusters < MIN_CLUSTERS_WITHOUT_RANGE:
        reasons.append(
            f"{name!r} has no declared range, so it needs {MIN_CLUSTERS_WITHOUT_RANGE} independent cases and has "
            f"{found.n_clusters}: a smaller sample can miss a rare, large loss. Declaring the range lifts this."
        )
        needed.append(-(-(MIN_CLUSTERS_WITHOUT_RANGE - found.n_clusters) * found.n_inputs // found.n_clusters))
    if not needed:
        return _Decision(GateVerdict.PASS, [*reasons, _describe_identity(found.metric)])
    if None in needed:
        reasons.append("The change lies so near the margin that no likely number of inputs would settle it.")
        return _Decision(GateVerdict.INCONCLUSIVE, reasons)
    more = max(filter(None, needed), default=1)
    return _Decision(GateVerdict.INCONCLUSIVE, [*reasons, f"About {more:,} more inputs would settle it."], more)


def _describe_gaps(found: Evidence, way: str, filled: Change) -> str:
    interval = f"{filled.interval.lower:+.3g} to {filled.interval.upper:+.3g}"
    text = f"The cases that only one run scored could hide such a loss: with their gaps given the {way} score"
    if not found.count(CaseStatus.NEW):
        return f"{text}, the interval is {interval}. List them with only='gap'."
    return (
        f"{text}, and the baseline given the best on new cases, the interval is {interval}. "
        "Run the baseline on the new cases, or pass new_cases='ignore'."
    )


def _describe_identity(metric: MetricPair) -> str:
    if metric.match is ConfigMatch.SAME:
        return "Both runs used the same definition of it."
    what = "How its imported scores were made" if metric.imported else "Its code"
    return f"{what} could not be checked, and was taken to be the same in both runs."


def _describe_interval(name: str, change: Change, margin: float) -> str:
    says = {
        GateVerdict.PASS: "rules out",
        GateVerdict.FAIL: "shows",
        GateVerdict.INCONCLUSIVE: "neither shows nor rules out",
    }[change.check_margin(margin)]
    interval = f"{change.confidence * 100:g}% interval, {change.interval.lower:+.3g} to {change.interval.upper:+.3g}"
    return f"{name!r} changed by {change.mean:+.3g}, and the {interval}, {says} a loss of more than {margin:g}."


def _find_metric_problems(found: Evidence, asked: GateOptions) -> Iterator[str]:
    metric = found.metric
    if metric.match is ConfigMatch.DIFFERENT:
        yield f"{definition_warning(found)} Score both with one."
    if len(metric.imported_judges) == 1 and not asked.trust_unknown:
        yield (
            f"{metric.name!r} was judged by {metric.imported_judges[0]} in one run, and the other names no judge. "
            "Import that run again, or pass trust_unknown if you know that its judge was the same."
        )
    # Whoever imports both runs' scores under one name says that they are one metric. Nobody said so of unread code.
    if metric.match is ConfigMatch.UNKNOWN and not metric.imported and not asked.trust_unknown:
        yield (
            f"The code of {metric.name!r} could not all be read, so it may have changed between the runs. "
            "Score both in one call, with score_runs, or pass trust_unknown if you know that it did not."
        )
    if isinstance(found, CorrectedEvidence):
        yield from found.find_doubts()
    elif metric.direction_assumed:
        yield direction_warning(metric.name)


def _find_coverage_problems(found: Evidence, progress: list[RunCounts], asked: GateOptions) -> Iterator[str]:
    name = found.metric.name
    share, due = found.measure_loss(with_new=asked.new_cases == "count")
    if share > asked.max_lost:
        yield (
            f"{name!r} lost coverage: {share:.1%} of its {due:,} cases crashed, failed, are missing or have changed, "
            f"and the allowance is {asked.max_lost * 100:g}%."
        )
        ways = _WAYS_BACK | PAIRWISE_WAYS_BACK if found.metric.is_pairwise else _WAYS_BACK
        yield from (advice for status, advice in ways.items() if found.count(status))
    yield from find_order_problems(name, found.orders)
    for run in progress:
        results = count_answers(run) if found.metric.is_pairwise else run.metrics()[name]
        if found.sample_end:
            results["missing"] = 0
        crashed = min(run.errors, results["not_applicable"])  # A metric that selects the error scores them.
        unfinished = results["failed"] + results["missing"] + run.pending + crashed
        planned = sum(results.values()) + run.pending
        # A case that waits after update_dataset may be in neither run's records, and is often one that fails.
        if run.run.dataset_id and run.pending > planned * asked.max_lost:
            yield (
                f"Run {run.run.run_name!r} has not answered {run.pending:,} of its dataset's {planned:,} cases, "
                f"and the allowance is {asked.max_lost * 100:g}%. Start it again."
            )
        elif unfinished > planned * max(MAX_UNFINISHED, asked.max_lost):
            yield (
                f"Run {run.run.run_name!r} is not fully scored on {name!r}: {unfinished:,} of its {planned:,} rows "
                "crashed, failed or have no result yet. Resume it."
            )
