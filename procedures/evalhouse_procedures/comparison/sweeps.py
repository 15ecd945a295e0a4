"""COMPARE_CANDIDATES: many candidates against one baseline, with the verdicts corrected for their number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.compare_options import CompareOptions, GateOptions
from evalhouse_core.errors import InvalidArgumentError, LimitExceededError, SameRunError
from evalhouse_core.phrases import format_count
from evalhouse_core.statistics.significance import correct_confidence
from evalhouse_procedures.comparison.corrections import correct_evidence, load_scales
from evalhouse_procedures.comparison.evidence import Evidence, gather_evidence
from evalhouse_procedures.comparison.gating import SAMPLE_CONFIDENCE, decide_gate, parse_gate_options
from evalhouse_procedures.comparison.pairing import PairedRuns, pair_sides, parse_options
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.comparison.summary import COLUMNS, build_summary_rows, gather_summary_evidence
from evalhouse_procedures.storage.expressions import round_figure
from evalhouse_procedures.storage.run_counts import RunCounts, count_runs, load_finished_runs
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, none_if_sql_null

MAX_CANDIDATES = 50
_HIGHEST_LEVEL = 0.999  # Beyond it, too few of the bootstrap's draws lie in an interval's tail.
_HIGHEST_SAMPLE_LEVEL = 0.9998


def compare_candidates(
    session: Session, app_name: str, baseline: str, candidates: Any, margins: Any, options: Any, home: str
) -> dict[str, Any]:
    """Compare up to 50 candidates with one baseline, and gate each if `margins` or floors are given.

    `summary` has the rows of `COMPARE_RUNS` for each `candidate`, with `p_adjusted` and `verdict` corrected over all
    of them. `gates` has the result of `CHECK_GATE` for each, at the level `gate_confidence`, which is raised so that
    passing any worse candidate is as unlikely as passing one alone. `options` are those of both procedures.
    """
    store, given = Store(session, home), none_if_sql_null(options) or {}
    has_gate = none_if_sql_null(margins) is not None or (
        isinstance(given, dict) and not given.keys() <= CompareOptions.model_fields.keys()
    )
    asked = parse_gate_options(margins, given) if has_gate else parse_options(given)
    if asked.candidate_app is not None:
        raise InvalidArgumentError("The candidates of a sweep belong to the baseline's app. Leave out candidate_app.")
    reference, *others = _load_sweep(store, app_name, baseline, none_if_sql_null(candidates))
    level = correct_confidence(asked.confidence, len(others))
    if has_gate and level > _HIGHEST_LEVEL:
        raise LimitExceededError(
            f"Gating {format_count(len(others), 'candidate')} at a confidence of {asked.confidence:g} "
            f"needs intervals of {level:g}, "
            f"and the highest is {_HIGHEST_LEVEL:g}. Name fewer candidates, or lower the confidence."
        )
    pairs = [pair_sides(Sides(store, reference, other, asked)) for other in others]
    if isinstance(asked, GateOptions):
        of_baseline, *counts = count_runs(store, [reference, *others])
        results = [_gate(runs, asked, len(others), [of_baseline, own]) for runs, own in zip(pairs, counts, strict=True)]
        gates, evidence = [gate for gate, _ in results], [found for _, found in results]
    else:
        gates, evidence = [], list(map(gather_summary_evidence, pairs))
    tests = [(runs, found) for runs, its in zip(pairs, evidence, strict=True) for found in its]
    summary = [
        {"candidate": runs.sides.candidate.run_name} | {name: round_figure(row[name]) for name in COLUMNS}
        for (runs, _), row in zip(tests, build_summary_rows(tests), strict=True)
    ]
    levels = {"confidence": asked.confidence, "gate_confidence": level if has_gate else None}
    return {
        "baseline": reference.run_name,
        **levels,
        "columns": ["candidate", *COLUMNS],
        "summary": summary,
        "gates": gates,
    }


def _load_sweep(store: Store, app_name: str, baseline: str, candidates: object) -> list[StoredRun]:
    """The baseline, and then each candidate once, under whichever names it was given."""
    if not isinstance(candidates, list) or not candidates:
        raise InvalidArgumentError(f"candidates cannot be {candidates!r:.200}: give a list of runs' names.")
    if len(candidates) > MAX_CANDIDATES:
        raise LimitExceededError(f"One call compares at most {MAX_CANDIDATES} candidates, not {len(candidates)}.")
    reference, *others = load_finished_runs(store, app_name, [baseline, *candidates])
    distinct = {run.run_id: run for run in others}
    if reference.run_id in distinct:
        raise SameRunError(f"Run {reference.run_name!r} is both the baseline and a candidate. Leave it out of those.")
    return [reference, *distinct.values()]


def _gate(
    runs: PairedRuns, asked: GateOptions, count: int, counted: Sequence[RunCounts]
) -> tuple[dict[str, Any], list[Evidence]]:
    """One candidate's gate, with Bonferroni's correction for `count` candidates, and the evidence for its summary.

    The cases are read once for both. The summary's intervals are not widened.
    """
    runs.get_named(asked.gated_metrics)  # Its refusal says more than that the runs share no metric.
    strict = asked.model_copy(update={"confidence": correct_confidence(asked.confidence, count)})
    sample_level = min(correct_confidence(SAMPLE_CONFIDENCE, count), _HIGHEST_SAMPLE_LEVEL)
    strict_runs = replace(runs, sides=replace(runs.sides, options=strict))
    gathered = gather_evidence(strict_runs, runs.choose_shared_metrics(), sample_level)
    gate = decide_gate(strict_runs, strict, sample_level, counted=counted, gathered=gathered)
    plain = [replace(it, change=it.change and replace(it.change, confidence=asked.confidence)) for it in gathered]
    return gate, correct_evidence(runs, plain, load_scales(runs))
