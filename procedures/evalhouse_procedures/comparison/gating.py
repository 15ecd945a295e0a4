"""CHECK_GATE: may the candidate ship? It passes only when nothing known could hide a loss."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.compare_results import GateCheck, describe_cases, describe_correction
from evalhouse_core.errors import GateError, InvalidArgumentError
from evalhouse_core.names import check_name
from evalhouse_core.phrases import format_count, format_figure, format_level, format_share_change
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.looks import find_early_confidence
from evalhouse_core.statistics.ratio_change import UNSEEN_FACTOR, RatioChange
from evalhouse_core.validation import validate_model
from evalhouse_core.verdicts import CaseStatus, ConfigMatch, GateVerdict
from evalhouse_procedures.comparison.added_cases import excuse_added_cases
from evalhouse_procedures.comparison.candidate_limits import CandidateLimits
from evalhouse_procedures.comparison.corrected_gate import decide_corrected, resolve_margins
from evalhouse_procedures.comparison.corrections import CorrectedEvidence, correct_evidence, load_scales
from evalhouse_procedures.comparison.decisions import SAYS, Decision, combine_verdicts, settle
from evalhouse_procedures.comparison.evidence import Evidence, fill_gaps, gather_evidence
from evalhouse_procedures.comparison.log_ratios import PAIRS, read_ratios, select_ratio_cells
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.notices import cut_warning, definition_warning, direction_warning
from evalhouse_procedures.comparison.pairing import PairedRuns, find_sides, pair_sides
from evalhouse_procedures.comparison.pairwise_metrics import PAIRWISE_WAYS_BACK, count_answers, find_order_problems
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.comparison.summary import summarize
from evalhouse_procedures.storage.expressions import round_figure
from evalhouse_procedures.storage.label_rows import LabelScale
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs, load_finished_runs
from evalhouse_procedures.storage.store import Store, fetch_together, none_if_sql_null

MAX_UNFINISHED = 0.1
# Whoever gates on a sample can score more and gate again, so it is held to the level of an early look (Haybittle-Peto).
SAMPLE_CONFIDENCE = find_early_confidence(0.95)

_WAYS_BACK = {
    CaseStatus.CRASHED: "Start the candidate again to retry its crashes.",
    CaseStatus.UNSCORED: "Compute the metric again to score what failed.",
    CaseStatus.MISSING: "Run the candidate on all the baseline's cases.",
    CaseStatus.RELABELLED: "Score both runs against the same expected answers, as update_dataset does.",
    CaseStatus.REWORDED: "Bring the baseline up to date with update_dataset and start, or pass match_on='input_id'. "
    "A conversation needs the same number of turns in both runs.",
}


def check_gate(
    session: Session,
    app_name: str,
    baseline: str | None,
    candidate: str,
    margins: Any,
    options: Any,
    raise_unless_pass: bool | None,
    home: str,
) -> dict[str, Any]:
    """Ask whether the candidate is no worse than the baseline by more than a margin, on each named metric.

    `margins` maps a metric to the loss that can be borne, in the metric's own units; or in its labels', if
    `corrected_by` names it; or as a share of the baseline, such as '10%'. The result has a `verdict` ('pass', 'fail' or
    'inconclusive'), its `reason`, and for each metric an entry in `checks`, `floors` or `must_pass`. `options` are
    those of `COMPARE_RUNS`, and also `floors` (a metric to the worst mean that can be borne), `must_pass` (the metadata
    column that marks the cases which may not fail), `pass_score` (what those need: a number, or one for each metric;
    the best score by default), `max_lost` (the share of the cases that may be crashed, failed, missing, relabelled or
    reworded; 0.01), `new_cases` ('ignore' leaves out the cases that the baseline lacks) and `trust_unknown` (accept a
    metric whose code could not be read). With no `margins`, `baseline` may be NULL. With `raise_unless_pass`, any
    other verdict is the error EH_GATE_NOT_PASSED, which stops a task graph. RECORD_GATE also keeps the verdict.
    """
    asked = parse_gate_options(margins, options)
    result = decide_gate(pair_for_gate(Store(session, home), app_name, baseline, candidate, asked), asked)
    return require_pass(result) if raise_unless_pass else result


def parse_gate_options(margins: Any, options: Any) -> GateOptions:
    """Check a procedure's `margins` and `options` arguments."""
    given, margins = none_if_sql_null(options) or {}, none_if_sql_null(margins)
    if isinstance(given, dict) and "record" in given:
        raise InvalidArgumentError("A gate has no option 'record'. To keep its verdict, call RECORD_GATE.")
    if isinstance(given, dict) and margins is not None:
        if given.get("margins"):
            raise InvalidArgumentError("margins are given twice. Leave them out of the options.")
        given = {**given, "margins": margins}
    return validate_model(GateOptions, given)


def pair_for_gate(store: Store, app_name: str, baseline: str | None, candidate: str, asked: GateOptions) -> PairedRuns:
    """The runs of a gate. With no baseline, the candidate stands on both sides."""
    check_name(candidate, "candidate")
    if baseline is not None:
        return pair_sides(find_sides(store, app_name, baseline, candidate, asked))
    (run,) = load_finished_runs(store, asked.candidate_app or app_name, [candidate])
    return pair_sides(Sides(store, run, run, asked))


def decide_gate(
    runs: PairedRuns,
    asked: GateOptions,
    sample_confidence: float = SAMPLE_CONFIDENCE,
    *,
    counted: Sequence[RunCounts] = (),
    gathered: Sequence[Evidence] = (),
) -> dict[str, Any]:
    """What CHECK_GATE returns. Metrics that were scored on a sample get intervals of at least `sample_confidence`.

    Floors, must-pass cases and relative margins share one statement. A caller that has `counted` both runs, or
    `gathered` some metrics' evidence at these levels of confidence, can pass those.
    """
    sides = runs.sides
    has_baseline = sides.baseline.run_id != sides.candidate.run_id
    if asked.all_margins and not has_baseline:
        raise InvalidArgumentError("A margin needs a baseline. Name one, or gate on floors alone.")
    scales = load_scales(runs) if asked.margins else {}
    asked = resolve_margins(runs, asked, scales)
    gated = runs.get_named(asked.gated_metrics)
    compared = [metric for metric in gated if metric.name in asked.all_margins]
    for metric in compared:
        check_margin_size(metric, scales.get(metric.name), asked)
    progress = list(counted) or count_runs(sides.store, [sides.baseline, sides.candidate])
    progress[0] = excuse_added_cases(sides, progress[0])
    limits = CandidateLimits.of(runs, gated, asked)

    held = {found.metric.name: found for found in gathered}
    if lacking := [metric for metric in compared if metric.name not in held]:
        held |= {found.metric.name: found for found in gather_evidence(runs, lacking, sample_confidence)}
    evidence = correct_evidence(runs, [held[metric.name] for metric in compared], scales)
    ends = {found.metric.name: found.sample_end for found in evidence if found.sample_end}
    relative, with_new = [it for it in compared if it.name in asked.relative_margins], asked.new_cases == "count"
    limits = limits.find_samples(ends, progress[-1])
    queries = limits.select_rows()
    if relative:
        queries["ratios"] = select_ratio_cells(runs, relative, ends, with_new=with_new)
    rows = dict(zip(queries, fetch_together(*queries.values()), strict=True)) if queries else {}

    plain = [it for it in evidence if it.metric.name in asked.margins and not isinstance(it, CorrectedEvidence)]
    filled = fill_gaps(runs, plain, with_new=with_new)
    checks = []
    for found in evidence:
        name = found.metric.name
        if name in asked.relative_margins:
            ways: dict[str, Change] = {**read_ratios(found, rows["ratios"])}
            judged = replace(found, change=ways.pop(PAIRS, None))
        else:
            judged, ways = found, {way: filled[its, way] for its, way in filled if its == name}
        decision = _decide(runs, judged, ways, progress, asked)
        if name in asked.relative_margins and decision.verdict is GateVerdict.PASS:
            decision = _check_total(found, judged, asked.relative_margins[name]) or decision
        checks.append(_build_check(judged, decision, asked))

    parts = {"checks": checks, **limits.check(rows, progress[-1], sample_confidence)}
    every = [check for part in parts.values() for check in part]
    verdict = combine_verdicts(check["verdict"] for check in every)
    reason = " ".join(dict.fromkeys(check["reason"] for check in every if check["verdict"] == verdict))
    names = {"baseline": sides.baseline.run_name if has_baseline else None, "candidate": sides.candidate.run_name}
    return {"verdict": verdict.value, "reason": reason, **names, "confidence": asked.confidence, **parts}


def require_pass(result: dict[str, Any]) -> dict[str, Any]:
    """Return a gate's result if it is a pass, and otherwise raise EH_GATE_NOT_PASSED."""
    if result["verdict"] != GateVerdict.PASS:
        raise GateError(f"The gate's verdict on {result['candidate']!r} is {result['verdict']}. {result['reason']}")
    return result


def check_margin_size(metric: MetricPair, labels: LabelScale | None, asked: GateOptions) -> None:
    """Refuse a margin that anything would pass, or a share where the metric takes none."""
    margin = asked.all_margins[metric.name]
    if metric.name in asked.relative_margins:
        if metric.is_pairwise:
            raise InvalidArgumentError(
                f"{metric.name!r} is a choice between two runs, so its margin cannot be a share."
            )
        if (metric.declared_range[0] or 0) < 0 or (metric.higher_is_better and None not in metric.declared_range):
            raise InvalidArgumentError(
                f"The margin on {metric.name!r} cannot be '{margin * 100:g}%': write a number such as 0.02, in its own "
                "units. A share is for amounts such as latency and cost, and not for a score on a scale."
            )
        if metric.higher_is_better and margin >= 1:
            raise InvalidArgumentError(f"A margin of {margin:.0%} on {metric.name!r} would let anything pass.")
        return
    lowest, highest = (labels.lowest, labels.highest) if labels else metric.declared_range
    if lowest is not None and highest is not None and margin >= highest - lowest:
        scale = "" if labels else metric.describe_scale() or ""
        raise InvalidArgumentError(
            f"A margin of {margin:g} would let anything pass, as {(labels or metric).name!r} runs from {lowest:g} to "
            f"{highest:g}. Give it in the metric's own units, not in percent. {scale}".rstrip()
        )


def _build_check(found: Evidence, decision: Decision, asked: GateOptions) -> dict[str, Any]:
    """A row of `checks`. Its reason ends with the cases that were compared and left out."""
    row, reasons = summarize(found), list(decision.reasons)
    if row["corrected_by"]:
        reasons.append(describe_correction(row))
    elif found.change and (scale := found.metric.describe_scale(asked.margins.get(found.metric.name))):
        reasons.append(scale)
    if found.metric.shared:
        reasons.append(describe_cases(row))
        if asked.new_cases == "ignore" and row["n_new_cases"]:
            reasons.append("The new cases were ignored, as asked.")
    if is_relative := found.metric.name in asked.relative_margins:
        shares = found.change.shares if isinstance(found.change, RatioChange) else (None, None, None)
        row |= zip(("mean_delta", "ci_lower", "ci_upper"), shares, strict=True)
    row |= {
        "margin": asked.all_margins[found.metric.name],
        "relative": is_relative,
        "verdict": decision.verdict.value,
        "reason": " ".join(reasons),
        "more_inputs": decision.more_inputs,
        "confidence": found.change.confidence if found.change else asked.confidence,
    }
    return {field.name: round_figure(row[field.name]) for field in fields(GateCheck)}


def _decide(
    runs: PairedRuns,
    found: Evidence,
    ways: Mapping[str, Change],
    progress: list[RunCounts],
    asked: GateOptions,
) -> Decision:
    metric, change = found.metric, found.change
    if absence := runs.find_absence(metric):
        return Decision(GateVerdict.INCONCLUSIVE, [absence])
    # These make the deltas meaningless, so they rule out a fail as well as a pass.
    if doubts := list(_find_metric_problems(found, asked)):
        return Decision(GateVerdict.INCONCLUSIVE, doubts)
    losses = list(_find_coverage_problems(runs, found, progress, asked))
    if change is None:
        too_few = (
            f"{metric.name!r} needs at least two independent cases scored in both runs, and has {found.n_clusters}."
        )
        if found.n_clusters > 1 and metric.name in asked.relative_margins:
            too_few = f"A relative margin on {metric.name!r} needs two independent cases that are above 0 in both runs."
        return Decision(GateVerdict.INCONCLUSIVE, [*losses, too_few])

    margin = asked.all_margins[metric.name]
    if isinstance(found, CorrectedEvidence) and found.change:
        interval = _describe_interval(metric.name, change, margin)
        return Decision(*decide_corrected(found, found.change, interval, losses, asked))
    if change.check_margin(margin) is GateVerdict.FAIL:
        return Decision(GateVerdict.FAIL, [_describe_interval(metric.name, change, margin), *losses])
    if losses:
        return Decision(GateVerdict.INCONCLUSIVE, losses)
    return _decide_on_intervals(found, change, ways, margin)


def _decide_on_intervals(found: Evidence, change: Change, ways: Mapping[str, Change], margin: float) -> Decision:
    """Pass if the pairs rule out the loss, as they do with the gaps filled either way, and there are enough of them."""
    name = found.metric.name
    reasons = [_describe_interval(name, change, margin)]
    way = min(ways, key=lambda way: ways[way].gain[0], default=None)
    if way and ways[way].check_margin(margin) is not GateVerdict.PASS:
        reasons.append(_describe_gaps(found, way, ways[way]))
    decision = settle(found.metric, reasons, [change, *ways.values()], margin, "The change lies so near the margin")
    if decision.verdict is GateVerdict.PASS:
        decision.reasons.append(_describe_identity(found.metric))
    return decision


def _check_total(found: Evidence, ratios: Evidence, share: float) -> Decision | None:
    """A fail if the plain mean shows the loss. In the geometric one, a few large gains can outweigh many losses."""
    assert found.change is not None
    assert ratios.change is not None
    before = found.tally("MEAN_A") / found.n_inputs
    if before <= 0 or found.change.check_margin(share * before) is not GateVerdict.FAIL:
        return None
    interval = found.change.interval
    mean, lower, upper = (f"{it / before:+.1%}" for it in (found.change.mean, interval.lower, interval.upper))
    reason = (
        f"{found.metric.name!r} changed by {_format_change(ratios.change)[0]} in the geometric mean, but by {mean} in "
        f"total, and the {found.change.confidence * 100:g}% interval of that, {lower} to {upper}, shows a loss of more "
        f"than {share * 100:g}%."
    )
    return Decision(GateVerdict.FAIL, [reason])


def _format_change(change: Change) -> tuple[str, str]:
    """The change and its interval, as text."""
    if isinstance(change, RatioChange):
        mean, lower, upper = map(format_share_change, change.shares)
    else:
        mean, lower, upper = (
            format_figure(it, "+") for it in (change.mean, change.interval.lower, change.interval.upper)
        )
    return mean, f"{lower} to {upper}"


def _describe_gaps(found: Evidence, way: str, filled: Change) -> str:
    interval = _format_change(filled)[1]
    text = f"The cases that only one run scored could hide such a loss: with their gaps given the {way} score"
    if isinstance(filled, RatioChange):
        text = (
            "The cases that only one run scored, or that are 0 in one, have no ratio and could hide such a loss: "
            f"with each as a {UNSEEN_FACTOR:,}-fold change"
        )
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
    (mean, interval), says = _format_change(change), SAYS[change.check_margin(margin)]
    level, loss = f"{format_level(change.confidence)} interval", f"{margin:g}"
    if isinstance(change, RatioChange):
        mean, loss = f"{mean} in the geometric mean", f"{margin * 100:g}%"
    return f"{name!r} changed by {mean}, and the {level}, {interval}, {says} a loss of more than {loss}."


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


def _find_coverage_problems(
    runs: PairedRuns, found: Evidence, progress: list[RunCounts], asked: GateOptions
) -> Iterator[str]:
    name = found.metric.name
    share, due = found.measure_loss(with_new=asked.new_cases == "count")
    if share > asked.max_lost:
        yield (
            f"{name!r} lost coverage: {share:.1%} of its {format_count(due, 'case')} crashed, failed, are missing or "
            f"have changed, and the allowance is {asked.max_lost * 100:g}%."
        )
        ways = _WAYS_BACK | PAIRWISE_WAYS_BACK if found.metric.is_pairwise else _WAYS_BACK
        yield from (advice for status, advice in ways.items() if found.count(status))
        if runs.cut_trials:
            yield cut_warning(runs)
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
                f"Run {run.run.run_name!r} has not answered {run.pending:,} of its dataset's "
                f"{format_count(planned, 'case')}, and the allowance is {asked.max_lost * 100:g}%. Start it again."
            )
        elif unfinished > planned * max(MAX_UNFINISHED, asked.max_lost):
            yield (
                f"Run {run.run.run_name!r} is not fully scored on {name!r}: {unfinished:,} of its "
                f"{format_count(planned, 'record')} crashed, failed or have no result yet. Resume it."
            )
