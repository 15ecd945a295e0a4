"""Turn the names and definitions that a caller gives into metrics that are ready to run."""

from collections.abc import Mapping

from evalhouse_core.errors import InvalidArgumentError, LimitExceededError, NotFoundError, format_names, suggest_name
from evalhouse_core.metric_names import check_distinct_names
from evalhouse_core.scoring_options import MAX_METRICS
from evalhouse_procedures.scoring.user_functions import inspect_function
from evalhouse_procedures.storage.run_metrics import load_registered
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.catalog import BUILTINS
from evalhouse_udfs.metrics.definitions import Definition, Function, Imported, Judge, NamedMetric
from evalhouse_udfs.metrics.specs import parse_metric, stamp_version


def resolve_metrics(store: Store, specs: object, judge: str | None) -> list[NamedMetric]:
    """The metrics that a caller asked to compute, by name or by definition, as they would run now."""
    specs = [specs] if isinstance(specs, str | dict) else specs
    if not isinstance(specs, list) or not specs or not all(isinstance(spec, str | dict) for spec in specs):
        raise InvalidArgumentError(f"metrics cannot be {specs!r:.200}: give a list of names or definitions.")
    if len(specs) > MAX_METRICS:
        raise LimitExceededError(f"One call computes at most {MAX_METRICS} metrics, not {len(specs)}. Split it.")
    known = load_registered(store) if any(isinstance(spec, str) and spec not in BUILTINS for spec in specs) else {}
    metrics: dict[str, NamedMetric] = {}
    for spec in specs:
        metric = parse_metric(spec, "client") if isinstance(spec, dict) else _find_metric(spec, known)
        if isinstance(metric.definition, Imported):
            raise InvalidArgumentError(
                f"{metric.name!r} is an imported score, which cannot be computed. "
                f"Bring it with the dataset, as 'SCORE.{metric.name}'."
            )
        metric = metric._replace(definition=complete_definition(store, metric.definition, judge))
        if metrics.setdefault(metric.name, metric).definition.version != metric.definition.version:
            raise InvalidArgumentError(f"Two different metrics are named {metric.name!r}. Rename one.")
    check_distinct_names(metrics)
    return list(metrics.values())


def complete_definition(store: Store, definition: Definition, judge: str | None) -> Definition:
    """Add the default judge model, and the version of the metric's code or prompt."""
    if isinstance(definition, Function):
        return inspect_function(store, definition)
    if isinstance(definition, Judge) and definition.model is None:
        definition = definition.replace(model=judge)
    return stamp_version(definition)


def _find_metric(name: str, known: Mapping[str, Definition]) -> NamedMetric:
    if name in BUILTINS:
        return parse_metric({"name": name}, "builtin")
    if name in known:
        return NamedMetric(name, "registered", known[name])
    choices = [*known, *BUILTINS]
    raise NotFoundError(
        f"There is no metric {name!r:.200}.{suggest_name(name, choices)} There are {format_names(choices, 40)}."
    )
