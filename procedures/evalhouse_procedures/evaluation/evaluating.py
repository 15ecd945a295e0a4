"""EVALUATE: make a run, score it, and gate it against a baseline, in one call."""

from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.compare_options import CompareOptions, GateOptions
from evalhouse_core.errors import InvalidArgumentError, SameRunError, suggest_name
from evalhouse_core.evaluation_request import (
    GATE_KEYS,
    RUN_KEYS,
    SCORING_KEYS,
    EvaluationSource,
    EvaluationSteps,
    Stage,
    split_options,
)
from evalhouse_core.names import check_name
from evalhouse_core.phrases import format_count
from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_core.validation import validate_model
from evalhouse_core.verdicts import GateVerdict
from evalhouse_procedures.comparison.gating import parse_gate_options, require_pass
from evalhouse_procedures.evaluation.baselines import update_baseline
from evalhouse_procedures.evaluation.candidates import discard_if_refused, fill_run, open_candidate
from evalhouse_procedures.evaluation.early_stopping import clear_cancellation, judge_and_gate
from evalhouse_procedures.evaluation.gate_looks import GateLooks
from evalhouse_procedures.evaluation.gate_mistakes import refuse_gate_mistakes
from evalhouse_procedures.evaluation.joint_scoring import JointScoring
from evalhouse_procedures.evaluation.metric_choice import choose_metrics, refuse_callables
from evalhouse_procedures.releases.aliases import alias_taken_error, promote_run
from evalhouse_procedures.storage.jobs import log
from evalhouse_procedures.storage.runs import StoredRun, index_by_name, list_stored_runs, read_runs, select_named_runs
from evalhouse_procedures.storage.store import Store, none_if_sql_null
from evalhouse_procedures.storage.verdict_rows import record_refusal


def evaluate(
    session: Session,
    app_name: str,
    source: Any,
    metrics: Any,
    against: str | None,
    margins: Any,
    options: Any,
    raise_unless_pass: bool | None,
    home: str,
) -> dict[str, Any]:
    """Make a freshly named run, score it, gate it against the baseline `against`, and keep the verdict.

    `source` has a `table` of logged results, and perhaps the `dataset` with their expected answers; or a SQL
    `function`, or an `agent` and its `agent_version`, with a `dataset` or a `table` of cases; or an existing `run`.
    Its `columns` map any whose names are not the usual ones. The baseline first gets corrected expected answers, and
    the metrics that it lacks or that have changed. If there is none yet, a margin is inconclusive.
    Answers that cannot be scored or paired at all are an error, which is kept as an inconclusive verdict.
    The result is that of `SCORE_AND_GATE`, with the `run`, the judges' `estimate` and `notes`. `options` are those of
    `CHECK_GATE`, and also `stop_early`, `max_credits`, `sample`, `use_cache`, `batch_size`, `promote` (an alias to
    point at the run if it passes), `stop_at_estimate` (return before any judge is called, with no verdict),
    `app_version`, and fields of `RunConfig` such as `run_name`, `label`, `llm_judge_name` and `trials`.
    """
    store, origin = Store(session, home), validate_model(EvaluationSource, none_if_sql_null(source))
    groups = frozenset(EvaluationSteps.model_fields), RUN_KEYS, SCORING_KEYS, GATE_KEYS - {"candidate_app"}
    own, of_run, limits, of_gate = split_options(none_if_sql_null(options) or {}, *groups)
    steps, chosen = validate_model(EvaluationSteps, own), validate_model(ScoringOptions, limits | {"replace": True})
    asked = _parse_gate(none_if_sql_null(margins), of_gate, against)
    if raise_unless_pass and (steps.stop_at_estimate or origin.client):
        raise InvalidArgumentError("raise_unless_pass needs a verdict, so leave out stop_at_estimate.")
    if steps.promote is not None and asked is None:
        raise InvalidArgumentError("promote is for a run that passes, so it needs margins or floors.")
    if steps.promote is not None and steps.promote == of_run.get("run_name"):
        raise InvalidArgumentError(f"{steps.promote!r} cannot be both the run_name and the alias to promote it to.")

    baseline = _find_baseline(store, app_name, against, steps.promote)
    run, is_new = open_candidate(store, app_name, steps.app_version, origin, of_run)
    if baseline and baseline.run_id == run.run_id:
        raise SameRunError(f"Run {run.run_name!r} is the baseline {against!r} itself. Evaluate another run.")
    with discard_if_refused(store, run, is_new):
        runs = [run, baseline] if baseline else [run]
        listed = choose_metrics(store, runs, none_if_sql_null(metrics), asked, replace=True)
        refuse_callables([] if steps.stop_at_estimate else listed)
        refuse_gate_mistakes(runs, listed, asked)
        scoring = JointScoring(store, listed, chosen)
        warnings = fill_run(store, run, origin)
    outcome: dict[str, Any] = {"run": run.metadata(), "baseline_run": None, "notes": [], "warnings": warnings}
    if origin.client:
        return outcome | {"stage": Stage.CREATED.value}

    run = clear_cancellation(store, run)
    with record_refusal(store, baseline, run, asked, chosen.request_id):
        scoring.add_run(run, is_new=is_new)
        if baseline:
            baseline, outcome["notes"] = update_baseline(store, clear_cancellation(store, baseline), run)
            outcome["baseline_run"] = baseline.metadata()
            scoring.add_run(baseline, is_baseline=True)
    outcome["notes"] += scoring.describe_changes()
    estimate, client_jobs = scoring.estimate(scoring.last_end), scoring.score_free()
    outcome["estimate"] = estimate
    if client_jobs or (steps.stop_at_estimate and estimate["calls"]):
        left = {"client_jobs": client_jobs, "call_id": scoring.call_id, "judges": list(scoring.judges)}
        return outcome | left | {"stage": Stage.ESTIMATED.value, "warnings": warnings + scoring.list_warnings()}
    if estimate["calls"]:
        credits = "unknown" if estimate["credits"] is None else f"about {estimate['credits']:.3g}"
        log(store, run, "INFO", f"Judging needs up to {format_count(estimate['calls'], 'call')}. Credits: {credits}.")

    lacking = "" if baseline or against is None else _describe_no_baseline(store, run, against)
    gate = GateLooks(store, baseline, run, asked, lacking)
    with record_refusal(store, baseline, run, asked, chosen.request_id):
        result = judge_and_gate(scoring, gate, stop_early=steps.stop_early, record=True)
    if lacking and lacking not in result["reason"]:
        outcome["notes"].append(lacking)
    if steps.promote is not None and result["verdict"] == GateVerdict.PASS:
        promote_run(session, run.app_name, run.run_name, steps.promote, "It passed its gate.", home)
        outcome["notes"].append(f"The alias {steps.promote!r} now points at run {run.run_name!r}.")
    result = outcome | result | {"stage": Stage.FINISHED.value, "warnings": warnings + result["warnings"]}
    return require_pass(result) if raise_unless_pass else result


def _parse_gate(margins: Any, options: dict[str, Any], against: str | None) -> GateOptions | None:
    """What the gate asks, or None if the call names nothing to gate."""
    if margins in (None, {}) and options.keys() <= CompareOptions.model_fields.keys():
        validate_model(CompareOptions, options)
        return None
    asked = parse_gate_options(margins, options)
    if asked.all_margins and against is None:
        raise InvalidArgumentError("A margin needs a baseline: name a run or an alias as against, such as 'released'.")
    return asked


def _find_baseline(store: Store, app_name: str, against: str | None, promote: str | None) -> StoredRun | None:
    """The run that `against` names. The same statement shows whether a run has the name that is to be an alias."""
    names = [check_name(it, what) for what, it in (("against", against), ("promote", promote)) if it is not None]
    runs = read_runs(select_named_runs(store, app_name, names).collect()) if names else []
    for run in runs:
        if run.run_name == promote:
            raise alias_taken_error(run.app_name, run.run_name)
    return None if against is None else index_by_name(runs).get(against)


def _describe_no_baseline(store: Store, run: StoredRun, against: str) -> str:
    known = [name for other in list_stored_runs(store, run.app_name) for name in other.names]
    return (
        f"App {run.app_name!r} has no baseline {against!r} yet.{suggest_name(against, known)} "
        f"To start from this run, promote {run.run_name!r} to that alias."
    )
