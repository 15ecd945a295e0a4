"""Rows of METRICS and RUN_METRICS: registered definitions, and the definition that each run's metric is bound to."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, format_names
from evalhouse_core.metric_names import check_distinct_names, check_metric_names
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, TRUTH, is_in, make_schema
from evalhouse_procedures.storage.pair_results import PAIRWISE, select_pair_bindings
from evalhouse_procedures.storage.replaced_results import set_results_aside
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Code, Definition, Imported, NamedMetric, load_definition

_BINDING = make_schema(
    {
        "run_id metric version scope kind partition_type definition call_id judge judge_server": TEXT,
        "higher_is_better identified": TRUTH,
        "min_score max_score": NUMBER,
    }
)


def load_registered(store: Store) -> dict[str, Definition]:
    """The newest definition under each registered name."""
    rows = sorted(store.table("METRICS").collect(), key=lambda row: row["REGISTERED_AT"])
    return {name: load_definition(text) for name, text in {row["METRIC"]: row["DEFINITION"] for row in rows}.items()}


def make_imported_bindings(
    store: Store,
    run: StoredRun,
    names: Sequence[str],
    directions: Mapping[str, bool | None] | None = None,
    of_sessions: Collection[str] = (),
) -> list[dict[str, Any]]:
    """Rows of RUN_METRICS for scores made elsewhere: with the registered direction and range, or else the run's."""
    check_metric_names(names)
    known = {name: Imported(**scale.model_dump()) for name, scale in (run.config.score_scales or {}).items()}
    known |= {name: found for name, found in load_registered(store).items() if isinstance(found, Imported)}
    bindings = []
    for name in names:
        definition = known.get(name, Imported(higher_is_better=(directions or {}).get(name)))
        level = PartitionType.SESSION if name in of_sessions else PartitionType.TRACE
        bindings.append(make_binding(run, NamedMetric(name, "imported", definition.replace(partition_type=level))))
    return bindings


def make_binding(run: StoredRun, metric: NamedMetric, call_id: str | None = None) -> dict[str, Any]:
    """The row of RUN_METRICS that ties a metric to a run. `call_id` names a call that scores several runs."""
    row = {"RUN_ID": run.run_id, "METRIC": metric.name, "SCOPE": metric.scope}
    return row | definition_columns(metric.definition) | {"CALL_ID": None if metric.definition.identified else call_id}


def definition_columns(definition: Definition) -> dict[str, Any]:
    """The columns of RUN_METRICS that follow from the definition."""
    return {
        "VERSION": definition.version,
        "KIND": definition.kind,
        "PARTITION_TYPE": definition.partition_type.value,
        "HIGHER_IS_BETTER": definition.higher_is_better,
        "MIN_SCORE": definition.min_score,
        "MAX_SCORE": definition.max_score,
        "IDENTIFIED": definition.identified,
        "DEFINITION": definition.as_json(),
    }


def load_metrics(store: Store, run: StoredRun) -> dict[str, NamedMetric]:
    """The run's metrics, by name."""
    return read_metrics(select_bindings(store, run.run_id).collect())


def read_metrics(bound: Sequence[Row]) -> dict[str, NamedMetric]:
    """The metrics in rows of `select_bindings`, by name."""
    return {
        row["METRIC"]: NamedMetric(row["METRIC"], row["SCOPE"], load_definition(row["DEFINITION"])) for row in bound
    }


def select_bindings(store: Store, run_id: str) -> DataFrame:
    """What `bind_metrics` and `refresh_levels` need to know of a run's rows of RUN_METRICS."""
    bindings = store.table("RUN_METRICS").filter(F.col("RUN_ID") == run_id)
    return bindings.select("METRIC", "VERSION", "SCOPE", "KIND", "PARTITION_TYPE", "DEFINITION", "JUDGE_SERVER")


def select_versions(store: Store, rows: Sequence[dict[str, Any]]) -> DataFrame:
    """METRIC and VERSION of rows of RUN_METRICS that may not be stored yet."""
    return store.literal_rows([(row["METRIC"], row["VERSION"]) for row in rows], make_schema({"metric version": TEXT}))


def bind_metrics(
    store: Store, rows: Sequence[dict[str, Any]], replace: bool = False, bound: Sequence[Row] | None = None
) -> list[str]:
    """Add the rows of RUN_METRICS that one run lacks, and return the names of the metrics that they replaced.

    A replaced metric's results are set aside. Call it under the write lock. `bound` is the rows of `select_bindings`,
    if they were read under this lock already.
    """
    new, replaced = find_unbound(store, rows, replace, bound)
    if replaced:
        set_results_aside(store, rows[0]["RUN_ID"], replaced)
    if new:
        store.append(
            "RUN_METRICS", store.literal_rows([[row.get(name) for name in _BINDING.names] for row in new], _BINDING)
        )
    return replaced


def find_unbound(
    store: Store, rows: Sequence[dict[str, Any]], replace: bool, bound: Sequence[Row] | None = None
) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows to insert, and the names of the metrics that they replace.

    Without `replace`, a row that contradicts the run's definition is refused, unless an upgrade changed it.
    A row with a CALL_ID always replaces, since earlier results may come from other code.
    """
    if not rows:
        return [], []
    if bound is None:
        bound = select_bindings(store, rows[0]["RUN_ID"]).collect()
    held = {row["METRIC"]: row for row in bound}
    check_distinct_names([*held, *(row["METRIC"] for row in rows)])
    replaced = []
    for row in rows:
        if (old := held.get(row["METRIC"])) is None:
            continue
        if replace or _is_upgrade(old, row):
            replaced.append(row["METRIC"])
        elif old["VERSION"] != row["VERSION"] and not old["KIND"] == row["KIND"] == "imported":
            raise _conflict_error(old, row)
        elif row.get("JUDGE_SERVER") and old["JUDGE_SERVER"] not in (None, row["JUDGE_SERVER"]):
            raise ConflictError(
                f"The run's metric {row['METRIC']!r} has results from another judge server. Set EVALHOUSE_JUDGE_URL as "
                "it was, pass replace to set them aside, or give this metric another name."
            )
        elif row.get("CALL_ID"):
            replaced.append(row["METRIC"])
    return [row for row in rows if row["METRIC"] not in held or row["METRIC"] in replaced], replaced


def _is_upgrade(old: Row, new: dict[str, Any]) -> bool:
    """True if the user's definition is as it was, and a release of Evalhouse has changed its version.

    A built-in's code or the sentence splitter is new, or the user's code is now known to have an unreadable part.
    """
    before, after = (load_definition(row["DEFINITION"]) for row in (old, new))
    if before.splitter != after.splitter:
        before = before.replace(splitter=after.splitter)
        if before == after:
            return True
    if not (isinstance(before, Code) and isinstance(after, Code)):
        return before.identified and before.replace(identified=False) == after
    return (before.builtin, before.parameters) == (after.builtin, after.parameters) and before.source != after.source


def _conflict_error(old: Row, new: dict[str, Any]) -> ConflictError:
    name = old["METRIC"]
    if new["KIND"] == "imported":
        return ConflictError(f"The run has computed a metric {name!r} already. Import the score under another name.")
    before, after = (load_definition(row["DEFINITION"]).model_dump() for row in (old, new))
    changed = [key for key in after if key in before and before[key] != after[key]]
    cause = (
        "imported scores"
        if old["KIND"] == "imported"
        else f"results from a definition with another {format_names(changed)}"
    )
    return ConflictError(
        f"The run's metric {name!r} has {cause}. Pass replace to set them aside, or give this metric another name."
    )


def select_shared_calls(store: Store, run: StoredRun) -> DataFrame:
    """The CALL_ID of each of the run's metrics that has one. With none, `note_results` has nothing to do."""
    return store.table("RUN_METRICS").filter(run.rows & F.col("CALL_ID").is_not_null()).select("CALL_ID")


def note_results(store: Store, run: StoredRun, results: DataFrame, call_id: str | None) -> None:
    """Clear the CALL_ID of each metric that gets a result from another call. Call it under the write lock."""
    other = run.rows & F.col("CALL_ID").is_not_null() & (F.col("CALL_ID") != (call_id or ""))
    names = results.select(F.col("METRIC").alias("SCORED")).distinct()
    store.table("RUN_METRICS").update({"CALL_ID": F.lit(None)}, other & (F.col("METRIC") == F.col("SCORED")), names)


def load_bindings(store: Store, runs: Sequence[StoredRun], *, with_pairwise: bool = False) -> list[dict[str, Row]]:
    """For each run, its rows of RUN_METRICS by metric.

    Among these runs a metric also counts as IDENTIFIED if all of them have all their results from one call.
    `with_pairwise` adds two runs' pairwise metrics, but for any whose name one of them has since given to its own.
    """
    found: dict[str, dict[str, Row]] = {run.run_id: {} for run in runs}
    bindings = store.table("RUN_METRICS").filter(is_in("RUN_ID", found))
    rows = (bindings.union_all(select_pair_bindings(store, list(found))) if with_pairwise else bindings).collect()
    own = {row["METRIC"].casefold() for row in rows if row["KIND"] != PAIRWISE}
    rows = [row for row in rows if row["KIND"] != PAIRWISE or row["METRIC"].casefold() not in own]
    sharing = Counter((row["METRIC"], row["CALL_ID"]) for row in rows if row["CALL_ID"])
    for row in rows:
        together = 1 < sharing[row["METRIC"], row["CALL_ID"]] == len(found)
        found[row["RUN_ID"]][row["METRIC"]] = Row(**row.as_dict() | {"IDENTIFIED": True}) if together else row
    return [found[run.run_id] for run in runs]
