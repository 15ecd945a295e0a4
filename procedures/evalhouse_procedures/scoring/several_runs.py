"""SCORE_RUNS: score several runs in one call, which makes each metric the same for all of them."""

from collections.abc import Sequence
from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.errors import ConflictError, InvalidArgumentError, format_names
from evalhouse_core.scoring_options import Ending, ScoringOptions
from evalhouse_procedures.scoring.judge_checks import name_request
from evalhouse_procedures.scoring.judge_requests import find_judges
from evalhouse_procedures.scoring.resolution import resolve_metrics
from evalhouse_procedures.scoring.scoring_jobs import open_client_job, score_prepared
from evalhouse_procedures.scoring.unscored import prepare_metrics
from evalhouse_procedures.scoring.usage import sum_credits
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.run_metrics import find_unbound, make_binding
from evalhouse_procedures.storage.runs import StoredRun, load_runs
from evalhouse_procedures.storage.store import Store, new_id, none_if_sql_null
from evalhouse_udfs.metrics.definitions import NamedMetric


def score_runs(
    session: Session, app_name: str, run_names: Any, metrics: Any, options: Any, home: str
) -> dict[str, Any]:
    """Score several runs with the same metrics, one after another, and return COMPUTE_METRICS' result for each.

    A metric whose code cannot all be read is computed afresh for every record. The runs then count as scored by the
    same metric, until another call adds a result to one of them. Other metrics are resumed as usual. `options` are
    those of COMPUTE_METRICS but for `wait`, and `max_credits` is one cap for all the runs.
    """
    store, names = Store(session, home), none_if_sql_null(run_names)
    if not isinstance(names, list) or not names:
        raise InvalidArgumentError(f"run_names cannot be {names!r:.200}: give a list of runs' names.")
    chosen = parse_object(ScoringOptions, options)
    if not chosen.wait:
        raise InvalidArgumentError("Several runs are scored while you wait, so leave out wait.")
    call_id = new_id()
    chosen = name_request(chosen, call_id)
    runs = list({run.run_id: run for run in load_runs(store, app_name, names)}.values())
    asked = _resolve_for_all(store, runs, none_if_sql_null(metrics))
    prepared = [(run, prepare_metrics(store, run, asked, chosen)) for run in runs]
    for run, own in prepared:  # Whatever can be refused is refused before any run is changed.
        find_unbound(store, [make_binding(run, metric) for metric in own.metrics], chosen.replace)
    results = [score_prepared(store, run, own, chosen, call_id).summary(store) for run, own in prepared]
    for (run, own), result in zip(prepared, results, strict=True):
        result |= open_client_job(store, run, own.metrics, chosen, result["state"])
    return {
        "call_id": call_id,
        "state": next((it["state"] for it in results if it["state"] != Ending.FINISHED), Ending.FINISHED.value),
        "credits": sum_credits(result["credits"] for result in results),
        "runs": results,
    }


def _resolve_for_all(store: Store, runs: Sequence[StoredRun], specs: object) -> list[NamedMetric]:
    """The metrics, unless one would use each run's own judge model and those differ."""
    models = list(dict.fromkeys(run.config.llm_judge_name for run in runs))
    first, *others = (resolve_metrics(store, specs, model) for model in models)
    for other in map(find_judges, others):
        if differing := [name for name, judge in find_judges(first).items() if judge.model != other[name].model]:
            raise ConflictError(
                f"The runs have the judges {format_names(map(str, models))}, so {format_names(differing)} would not "
                "be the same for all. Give the metric a model, or update the runs to one llm_judge_name."
            )
    return first
