"""SCORE_AND_GATE: judge two runs in the sampling order, and stop as soon as their gate is settled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from snowflake.snowpark import Column, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, NotFinishedError
from evalhouse_core.evaluation_request import GATE_KEYS, SCORING_KEYS, WHY_STOPPED, split_options
from evalhouse_core.names import check_name
from evalhouse_core.scoring_options import Ending, ScoringOptions
from evalhouse_core.validation import validate_model
from evalhouse_core.verdicts import GateVerdict
from evalhouse_procedures.comparison.gating import parse_gate_options, require_pass
from evalhouse_procedures.comparison.pairing import find_sides
from evalhouse_procedures.evaluation.gate_looks import GateLooks, list_checks
from evalhouse_procedures.evaluation.gate_mistakes import refuse_gate_mistakes
from evalhouse_procedures.evaluation.joint_scoring import ALL_CASES, NO_CASES, JointScoring
from evalhouse_procedures.evaluation.metric_choice import choose_metrics, list_gated, refuse_callables
from evalhouse_procedures.storage.cases import sample_key
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.jobs import resume
from evalhouse_procedures.storage.must_pass_marks import select_marked_keys
from evalhouse_procedures.storage.runs import StoredRun, find_runs, load_run, load_runs
from evalhouse_procedures.storage.store import Store, none_if_sql_null
from evalhouse_procedures.storage.verdict_rows import record_refusal, record_verdict


def score_and_gate(
    session: Session,
    app_name: str,
    baseline: str | None,
    candidate: str,
    margins: Any,
    options: Any,
    raise_unless_pass: bool | None,
    home: str,
) -> dict[str, Any]:
    """Score two runs on the gated metrics, with only as many judge calls as the gate needs, and return its verdict.

    The judges score 48 random cases, then 1.6 times as many at each look, until a 99.8% interval settles the gate.
    Other metrics, crashes and must-pass cases are checked on all cases. The result is that of `CHECK_GATE`, with
    `judging` (its `state`, `cases_judged`, `calls`, `credits`, `calls_saved` and so on) and the worst `regressions`.
    `options` are those of `CHECK_GATE`, and also `metrics` (definitions, or more metrics to score), `record` (keep the
    verdict), `replace` (set aside results of another definition), `max_credits`, `sample`, `use_cache` and
    `batch_size`. Repeating the call resumes it, and a job that was capped on the way reaches the same verdict.
    """
    store, own_keys = Store(session, home), frozenset({"metrics", "record"})
    own, limits, given = split_options(none_if_sql_null(options) or {}, own_keys, SCORING_KEYS | {"replace"}, GATE_KEYS)
    asked, chosen = parse_gate_options(margins, given), validate_model(ScoringOptions, limits)
    check_name(candidate, "candidate")
    if not isinstance(record := own.get("record", False), bool):
        raise InvalidArgumentError(f"record cannot be {record!r:.200}: give TRUE or FALSE.")
    if baseline is not None:
        sides = find_sides(store, app_name, baseline, candidate, asked, load=load_runs)
        runs = [sides.candidate, sides.baseline]
    elif asked.all_margins:
        raise InvalidArgumentError("A margin needs a baseline. Name one, or gate on floors alone.")
    else:
        runs = [load_run(store, asked.candidate_app or app_name, candidate)]
    metrics = choose_metrics(store, runs, own.get("metrics"), asked, replace=chosen.replace)
    refuse_callables(metrics)
    refuse_gate_mistakes(runs, metrics, asked)
    runs = [clear_cancellation(store, run) for run in runs]
    scoring = JointScoring(store, metrics, chosen)
    gate = GateLooks(store, runs[1] if baseline is not None else None, runs[0], asked)
    with record_refusal(store, gate.baseline, gate.candidate, asked if record else None, chosen.request_id):
        for run in runs:
            scoring.add_run(run, is_baseline=run is not runs[0])
        scoring.score_free()
        result = judge_and_gate(scoring, gate, stop_early=True, record=record)
    return require_pass(result) if raise_unless_pass else result


def clear_cancellation(store: Store, run: StoredRun) -> StoredRun:
    """The run, no longer cancelled, so that a cancellation from now on can be told from an earlier one."""
    resume(store, run)
    return replace(run, cancelled=False)


def judge_and_gate(scoring: JointScoring, gate: GateLooks, *, stop_early: bool, record: bool) -> dict[str, Any]:
    """Do the judging, and return the gate's result with `judging`, `regressions` and `warnings`.

    The free metrics must be scored already. A recorded verdict holds none of the records' text.
    """
    _require_not_cancelled(scoring, gate)
    if scoring.judges:
        result, state, ends = _judge(scoring, gate, stop_early and gate.asked is not None)
        result["judging"] = {"state": state, **scoring.sum_up(ends)}
        if state in WHY_STOPPED and result["verdict"] == GateVerdict.INCONCLUSIVE:
            result["reason"] += f" {WHY_STOPPED[state]}"
    else:
        result = gate.look({}) | {"judging": None}
    if record and gate.asked:
        request_id = scoring.options.request_id
        result["verdict_id"] = record_verdict(gate.store, gate.baseline, gate.candidate, gate.asked, result, request_id)
    return result | {"regressions": gate.fetch_regressions(result), "warnings": scoring.list_warnings()}


def _judge(scoring: JointScoring, gate: GateLooks, stop_early: bool) -> tuple[dict[str, Any], str, dict[str, str]]:
    """The gate's result, why the judging ended, and where each judge's sample does.

    Every verdict is on one of the same few prefixes, wherever a cap cut the work short. So no number of resumptions
    gives a worse candidate more chances.
    """
    options, last = scoring.options, scoring.last_end
    # Under one cap, the first run could use it all up, so both go a look at a time.
    in_steps = stop_early or (options.max_credits is not None and scoring.count_runs_to_judge() > 1)
    looks = scoring.find_looks() if in_steps or options.max_credits is not None else []
    stops = [*(end for end in looks if end < last), last]

    def find_reached() -> dict[str, str]:
        judged = scoring.find_judged_ends()
        every = {NO_CASES, *looks, last, ALL_CASES}
        return {name: max(stop for stop in every if stop <= end) for name, end in judged.items()}

    if gate.asked and gate.asked.must_pass:
        scoring.judge_candidate(_is_must_pass(gate, gate.asked.must_pass))
    ends = {name: max(end, stops[0] if in_steps else last) for name, end in find_reached().items()}
    while True:
        scoring.judge_prefix(ends)
        _require_not_cancelled(scoring, gate)
        if scoring.has_stopped:
            ends = {name: min(end, ends[name]) for name, end in find_reached().items()}
            return gate.look(ends), "capped" if scoring.ending is Ending.CAPPED else "failed", ends
        growing = [name for name, end in ends.items() if end < last]
        if not growing:
            return gate.look(ends), "finished", ends
        if stop_early:
            result = gate.look(ends)
            if result["verdict"] != GateVerdict.INCONCLUSIVE:
                return result, "settled", ends
            if not (growing := _choose_unsettled(gate, result, ends, growing)):
                return result, "blocked", ends
        ends = ends | {name: min(stop for stop in stops if stop > ends[name]) for name in growing}


def _choose_unsettled(
    gate: GateLooks, result: Mapping[str, Any], ends: Mapping[str, str], growing: Sequence[str]
) -> list[str]:
    """The judges to go on with: all but the gated ones that have passed. None, if that cannot lead to a pass."""
    unsettled = {check["metric"] for check in list_checks(result) if check["verdict"] != GateVerdict.PASS}
    lacks_baseline = gate.baseline is None and result["checks"]
    must_pass_is_open = any(check["verdict"] != GateVerdict.PASS for check in result["must_pass"])
    if lacks_baseline or must_pass_is_open or unsettled - {*growing} or gate.has_lost_too_much(result, ends):
        return []
    return [name for name in growing if name in unsettled or name not in list_gated(gate.asked)]


def _is_must_pass(gate: GateLooks, column: str) -> Column:
    """Selects the rows of the cases that either run marks, with the rest of their conversations."""
    return sample_key().isin(select_marked_keys(gate.store, gate.run_ids, column))


def _require_not_cancelled(scoring: JointScoring, gate: GateLooks) -> None:
    """No job is open between two looks, so a cancellation then shows only in the run's own row."""
    cancelled = is_in("RUN_ID", gate.run_ids) & F.col("CANCELLED_AT").is_not_null()
    if scoring.ending is Ending.CANCELLED or (scoring.judges and scoring.reports and find_runs(gate.store, cancelled)):
        raise NotFinishedError(f"The scoring of run {gate.candidate.run_name!r} was cancelled. Call again to go on.")
