"""REGISTER_METRIC and LIST_METRICS."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.metric_names import check_distinct_names
from evalhouse_procedures.scoring.resolution import complete_definition
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, TRUTH, make_schema
from evalhouse_procedures.storage.run_metrics import definition_columns, load_registered
from evalhouse_procedures.storage.runs import select_live_runs
from evalhouse_procedures.storage.score_ranges import declare_range, is_undeclared
from evalhouse_procedures.storage.store import Store, none_if_sql_null, now
from evalhouse_udfs.metrics.catalog import BUILTINS
from evalhouse_udfs.metrics.definitions import Client, Definition, Imported, NamedMetric
from evalhouse_udfs.metrics.specs import parse_metric

_LISTING = make_schema(
    {
        "metric scope kind partition_type": TEXT,
        "higher_is_better": TRUTH,
        "min_score max_score": NUMBER,
        "needs definition": TEXT,
    }
)


def register_metric(session: Session, name: str, definition: Any, replace: bool | None, home: str) -> dict[str, Any]:
    """Store a definition under a name, which COMPUTE_METRICS then accepts, and return it with its version.

    `definition` has `criteria` or `prompt` for a judge, `function` for a UDF, `builtin` to adapt a built-in, or
    `'kind': 'imported'` with a direction and range. Registering a name again makes a new version; runs keep the one
    that scored them, which for a judge also covers the run's model. An imported score's declaration also reaches the
    runs that imported it with none, and with `replace` those that have an earlier one.
    """
    store = Store(session, home)
    if not isinstance(fields := none_if_sql_null(definition), dict):
        raise InvalidArgumentError(f"definition cannot be {fields!r:.200}: give an object.")
    chosen = parse_metric(fields | {"name": name}, "registered").definition
    if isinstance(chosen, Client):
        raise InvalidArgumentError(f"{name!r} is a Python callable, which the warehouse cannot keep. Make it a UDF.")
    if name in BUILTINS and not isinstance(chosen, Imported):
        raise InvalidArgumentError(f"{name!r} is a built-in metric. Register your own under another name.")
    chosen = complete_definition(store, chosen, None)
    with store.locked():
        check_distinct_names([*load_registered(store), name])
        store.table("METRICS").delete((F.col("METRIC") == name) & (F.col("VERSION") == chosen.version))
        row = {"METRIC": name, "VERSION": chosen.version, "KIND": chosen.kind, "DEFINITION": chosen.as_json()}
        store.insert("METRICS", **row, REGISTERED_AT=now())
        declared = _declare(store, name, chosen, bool(replace)) if isinstance(chosen, Imported) else 0
    shown = chosen.model_dump(mode="json", exclude_none=True)
    return {"name": name, "version": chosen.version, "definition": shown, "runs_declared": declared}


def _declare(store: Store, name: str, definition: Definition, replace: bool) -> int:
    """Apply a direction and range to runs that imported this score earlier. Returns the number of runs."""
    imported = (F.col("METRIC") == name) & (F.col("KIND") == "imported")
    live = select_live_runs(store).select("RUN_ID")
    bindings = store.table("RUN_METRICS").filter(imported).join(live, "RUN_ID").collect()
    chosen = [row for row in bindings if replace or is_undeclared(row, definition.higher_is_better)]
    for level in sorted({row["PARTITION_TYPE"] for row in chosen}):  # What the scores are of stays as it was imported.
        run_ids = [row["RUN_ID"] for row in chosen if row["PARTITION_TYPE"] == level]
        declare_range(store, run_ids, [name], definition_columns(definition.replace(partition_type=level)))
    return len(chosen)


def list_metrics(session: Session, home: str) -> DataFrame:
    """List the built-in and registered metrics, with what each needs of a record."""
    store = Store(session, home)
    # A built-in with a required parameter can be shown only with some value for it.
    examples = {"regex_match": {"parameters": {"pattern": "..."}}}
    metrics = [parse_metric({"name": name, **examples.get(name, {})}, "builtin") for name in BUILTINS]
    metrics += [NamedMetric(name, "registered", definition) for name, definition in load_registered(store).items()]
    return store.literal_rows([_to_row(metric) for metric in metrics], _LISTING).sort("SCOPE", "METRIC")


def _to_row(metric: NamedMetric) -> list[object]:
    needs = ", ".join(str(selector) for selector in metric.definition.selectors.values() if not selector.optional)
    row = {"METRIC": metric.name, "SCOPE": metric.scope, "NEEDS": needs} | definition_columns(metric.definition)
    return [row[name] for name in _LISTING.names]
