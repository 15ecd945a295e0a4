"""Which metrics a job computes: those that it lists, and those that only its gate names."""

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.errors import InvalidArgumentError, NotFoundError
from evalhouse_procedures.ingestion.source_tables import score_names
from evalhouse_procedures.scoring.resolution import complete_definition, resolve_metrics
from evalhouse_procedures.storage.pair_results import refuse_pairwise
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Client, NamedMetric, load_definition

_IN_WAREHOUSE = ("code", "function", "judge")


def list_gated(asked: GateOptions | None) -> set[str]:
    """The metrics that a gate reads. A margin under the name of labels is for the metric that they correct."""
    if asked is None:
        return set()
    corrections = asked.corrected_by or {}
    return {*asked.gated_metrics} - {*corrections.values()} | corrections.keys()


def choose_metrics(
    store: Store, runs: list[StoredRun], specs: object, asked: GateOptions | None, *, replace: bool
) -> list[NamedMetric]:
    """The metrics to compute for all the runs, of which the candidate is first and gives the default judge.

    A gated metric that is not listed keeps the definition that a run has for it. If that is only a baseline's, and
    built in or registered, `replace` takes today's instead. Results that the warehouse cannot make stay as they are.
    """
    judge = runs[0].config.llm_judge_name
    metrics = _resolve(store, specs, judge) if specs else []
    unlisted = sorted(list_gated(asked) - {metric.name for metric in metrics} - {*score_names(runs[0])})
    bindings = load_bindings(store, runs, with_pairwise=True) if unlisted else []
    by_name = []
    for name in unlisted:
        row = next((bound[name] for bound in bindings if name in bound), None)
        is_own = name in bindings[0]
        if row is None or (replace and not is_own and row["SCOPE"] in ("builtin", "registered")):
            by_name.append(name)
        elif row["KIND"] in _IN_WAREHOUSE and not (is_own and row["CALL_ID"] and row["IDENTIFIED"]):
            definition = complete_definition(store, load_definition(row["DEFINITION"]), judge)
            metrics.append(NamedMetric(name, row["SCOPE"], definition))
    return metrics + (_resolve(store, by_name, judge) if by_name else [])


def _resolve(store: Store, specs: object, judge: str | None) -> list[NamedMetric]:
    try:
        return resolve_metrics(store, specs, judge)
    except NotFoundError:
        names = [spec for spec in (specs if isinstance(specs, list) else [specs]) if isinstance(spec, str)]
        refuse_pairwise(store, names, "the baseline and a finished candidate")
        raise


def refuse_callables(metrics: list[NamedMetric]) -> None:
    """Refuse Python callables in a call that no client is going to take over."""
    if local := [metric.name for metric in metrics if isinstance(metric.definition, Client)]:
        raise InvalidArgumentError(f"{local[0]!r} is a Python callable. Compute it first, and leave it out of metrics.")
