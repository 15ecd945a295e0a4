"""JUDGE_PAIRS and ESTIMATE_PAIRS."""

from dataclasses import replace
from functools import partial
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.compare_results import describe_cases
from evalhouse_core.errors import IncomparableRunsError, InvalidArgumentError, InvalidDataError
from evalhouse_core.metric_names import check_distinct_names, check_metric_names
from evalhouse_core.names import check_name
from evalhouse_core.pair_options import PairOptions
from evalhouse_core.phrases import format_count
from evalhouse_core.scoring_options import Ending
from evalhouse_core.statuses import JobKind, PartitionType
from evalhouse_core.validation import validate_model
from evalhouse_procedures.comparison.evidence import gather_evidence
from evalhouse_procedures.comparison.pairing import PairedRuns, find_sides, load_metric_pairs, pair_sides
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.comparison.summary import build_summary_rows
from evalhouse_procedures.pairwise.answer_pairs import select_answer_pairs, select_unjudged
from evalhouse_procedures.pairwise.pair_storage import bind_pair_metric, check_pair_binding, save_pair_results
from evalhouse_procedures.scoring.job_reports import STOPPED
from evalhouse_procedures.scoring.judge_checks import load_prices_for_cap, name_request, probe_models
from evalhouse_procedures.scoring.judge_requests import ESTIMATE_SCHEMA, add_prompts, estimate_requests, find_judges
from evalhouse_procedures.scoring.judging import Judging
from evalhouse_procedures.scoring.request_plans import number_requests
from evalhouse_procedures.scoring.scoring_jobs import closing_job
from evalhouse_procedures.scoring.usage import sum_credits, sum_usage
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import round_figure
from evalhouse_procedures.storage.jobs import Job, log, resume
from evalhouse_procedures.storage.pair_results import OrderCounts
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import load_runs
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.catalog import BUILTINS
from evalhouse_udfs.metrics.definitions import NamedMetric, PairJudge
from evalhouse_udfs.metrics.pair_prompts import stamp_pair_judge

_FIGURES = ("verdict", "mean_delta", "ci_lower", "ci_upper", "p_value")


def judge_pairs(
    session: Session, app_name: str, baseline: str, candidate: str, name: str, criteria: str, options: Any, home: str
) -> dict[str, Any]:
    """Have a judge choose between two runs' answers to each case, in both orders, and return who won how often.

    Orders that disagree make a tie, and identical answers tie with no call. The result has the candidate's `wins`,
    `ties` and `losses`, a `verdict` with its interval, `order_agreement` and `longer_win_rate`. From then on `name` is
    a metric of these two runs, in which a win scores 1, a tie 0.5 and a loss 0. Repeating the call resumes it.
    `options` may hold `model` (by default the candidate's judge), `temperature` and `max_tokens`; `replace`,
    `max_credits`, `use_cache`, `sample` and `batch_size`, as in COMPUTE_METRICS; and `match_on`, `cluster_by`,
    `confidence` and `candidate_app`, as in COMPARE_RUNS.
    """
    store = Store(session, home)
    runs, metric, asked = _prepare(store, app_name, baseline, candidate, name, criteria, options)
    sides, chosen, judges = runs.sides, name_request(asked.scoring), find_judges([metric])
    prices = load_prices_for_cap(store, judges, chosen)
    with store.scratch(select_answer_pairs(runs)) as pairs:
        requests = add_prompts(store, select_unjudged(runs, pairs, metric, chosen), judges, chosen)
        with number_requests(store, judges, requests, chosen) as plan:
            probe_models(store, plan.called, chosen, prices, sides.candidate)
            bind_pair_metric(sides, metric, pairs, chosen.replace)
            resume(store, sides.baseline)
            with closing_job(Job.open(store, sides.candidate, JobKind.SCORING), sides.candidate) as job:
                save = partial(save_pair_results, sides, metric, pairs)
                judging = Judging(job, sides.candidate, plan, chosen, prices, other_run=sides.baseline, save=save)
                ending = judging.work(is_lease_new=True)
    usage = sum_usage(store, judging.own & sides.candidate.rows) if plan.called else []
    return _report(runs, name, ending, judging.errors.get(name)) | {
        "calls": sum(each.calls for each in usage),
        "cache_hits": plan.cache_hits.get(name, 0),
        "credits": sum_credits(each.credits for each in usage),
    }


def estimate_pairs(
    session: Session, app_name: str, baseline: str, candidate: str, name: str, criteria: str, options: Any, home: str
) -> DataFrame:
    """Return what JUDGE_PAIRS would spend, given the same arguments. No judge is called.

    The columns are those of ESTIMATE_METRICS. A pair of answers counts twice among RECORDS, once for each order.
    """
    store = Store(session, home)
    runs, metric, asked = _prepare(store, app_name, baseline, candidate, name, criteria, options)
    unjudged, judges = select_unjudged(runs, select_answer_pairs(runs), metric, asked.scoring), find_judges([metric])
    requests = add_prompts(store, unjudged, judges, asked.scoring)
    return store.literal_rows(estimate_requests(store, [requests], judges), ESTIMATE_SCHEMA)


def _prepare(
    store: Store, app_name: str, baseline: str, candidate: str, name: str, criteria: str, options: Any
) -> tuple[PairedRuns, NamedMetric, PairOptions]:
    """Refuse whatever can be refused before anything is written or spent."""
    asked = parse_object(PairOptions, options)
    check_metric_names([check_name(name, "name")])
    if name in BUILTINS:
        raise InvalidArgumentError(f"{name!r} is a built-in metric. Give this one another name, such as 'preference'.")
    runs = pair_sides(find_sides(store, app_name, baseline, candidate, asked.comparing, load=load_runs))
    fields = {"criteria": criteria, "model": runs.sides.candidate.config.llm_judge_name} | asked.pick(PairJudge)
    metric = NamedMetric(name, "pair", stamp_pair_judge(validate_model(PairJudge, fields)))
    check_distinct_names([*runs.metrics, name])
    check_pair_binding(runs, metric, asked.scoring.replace)
    if not runs.total("matched", PartitionType.TRACE):
        raise IncomparableRunsError(runs.describe_no_pairs(PartitionType.TRACE))
    _require_answers(runs.sides)
    return runs, metric, asked


def _require_answers(sides: Sides) -> None:
    """Refuse a run with no outputs. Two such runs would tie on every case, and pass any gate."""
    answered = select_records(sides.store, sides.run_ids).filter(F.col("OUTPUT") != "").select("RUN_ID").distinct()
    found = {row["RUN_ID"] for row in answered.collect()}
    for run in (sides.baseline, sides.candidate):
        if run.run_id not in found:
            raise InvalidDataError(
                f"No record of run {run.run_name!r} has an output, so there is nothing to judge. "
                "Supply it in the dataset_spec or the traces; or, if the app failed, start the run again."
            )


def _report(runs: PairedRuns, name: str, ending: Ending, error: str | None) -> dict[str, Any]:
    """The metric's row of COMPARE_RUNS as a match's result. What went wrong is also written to the candidate's log."""
    sides = runs.sides
    metric = load_metric_pairs(sides)[name]
    runs = replace(runs, metrics={name: metric})
    (found,) = gather_evidence(runs, [metric], for_gate=False)
    (row,), orders = build_summary_rows([(runs, found)]), found.orders or OrderCounts()
    faults = [f"Metric {name!r} failed: {error:.2000}"] if error else []
    faults += [STOPPED[ending]] if ending in STOPPED else []
    if orders.failed:
        faults.append(
            f"The judge of {name!r} failed on {format_count(orders.failed, 'pair')}. Repeat the call to try again."
        )
    for text in faults:
        log(sides.store, sides.candidate, "WARN", text)
    wins, losses = row["n_improved_cases"], row["n_regressed_cases"]
    return {
        "name": name,
        "baseline": sides.baseline.run_name,
        "candidate": sides.candidate.run_name,
        "wins": wins,
        "ties": row["n_inputs"] - wins - losses,
        "losses": losses,
        **{figure: round_figure(row[figure]) for figure in _FIGURES},
        "confidence": sides.options.confidence,
        "judged": orders.judged,
        "order_agreement": orders.agreed / orders.judged if orders.judged else None,
        "longer_win_rate": orders.longer_won / orders.unequal if orders.unequal else None,
        "cases": describe_cases(row),
        "state": ending.value,
        "complete": not faults,
        "warnings": [*faults, *(row["warning"] or "").splitlines()],
    }
