"""The scores that come with spans: what TruLens or Snowflake's own evaluation found."""

from collections.abc import Mapping, Sequence

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.metric_names import check_distinct_names, check_metric_names
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.records import imported_result, select_records
from evalhouse_procedures.storage.run_metrics import bind_metrics, check_imported_scores, make_imported_bindings
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.span_rows import pack_groups, pack_span, semi_join
from evalhouse_procedures.storage.store import Store


def replace_scores(
    store: Store, run: StoredRun, touched: DataFrame, directions: Mapping[str, bool | None], held: Sequence[Row]
) -> list[str]:
    """Read the touched records' scores from their judges' spans again, and return any warnings.

    `held` is the run's rows of RUN_METRICS. Call it under the lock, once the records are up to date.
    """
    metrics = [row.as_dict() for row in held if row["KIND"] == "imported"]
    names, warnings = _find_new_names(sorted(directions), held)
    if names:
        new = make_imported_bindings(store, run, names, directions)
        bind_metrics(store, new)
        metrics += new
    if metrics:
        theirs = F.col("METRIC").isin([metric["METRIC"] for metric in metrics])
        store.table("SCORES").delete(run.rows & theirs & F.col("RECORD_ID").isin(touched.select("RECORD_ID")))
        store.append(
            "SCORES",
            _read_scores(store, run, semi_join(store.table("SPANS").filter(run.rows & theirs), "RECORD_ID", touched)),
        )
        check_imported_scores(store, [run.run_id], metrics)
    return warnings


def _find_new_names(names: Sequence[str], held: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Return the new metric names, and a warning for each invalid one: the user cannot edit events to rename it."""
    kinds = {row["METRIC"]: row["KIND"] for row in held}
    new: list[str] = []
    warnings = []
    for name in names:
        if name in kinds:
            if kinds[name] != "imported":
                warnings.append(f"The scores named {name!r} were left out: the run has computed a metric of that name.")
            continue
        try:
            check_metric_names([name])
            check_distinct_names([*kinds, *new, name])
            new.append(name)
        except InvalidArgumentError as error:
            warnings.append(f"The scores named {name!r:.200} were left out: {error.message}")
    return new, warnings


def _read_scores(store: Store, run: StoredRun, spans: DataFrame) -> DataFrame:
    key = ["RECORD_ID", "METRIC"]
    groups: DataFrame = (
        pack_groups(spans.select(*key, pack_span().alias("SPAN")), key)
        .join(store.table("RUN_METRICS").filter(run.rows).select("METRIC", "VERSION", "MIN_SCORE"), "METRIC")
        .join(select_records(store, [run.run_id]).select("RUN_ID", "RECORD_ID", "CONTENT_HASH", "ERROR"), "RECORD_ID")
    )
    kept = ["RUN_ID", *key, "VERSION", "CONTENT_HASH"]
    results = groups.select(
        *kept, "ERROR", F.parse_json(store.function("SCORE_FIELDS", F.col("SPANS"), F.col("MIN_SCORE"))).alias("RESULT")
    )
    score = F.col("RESULT")["score"].cast(T.DoubleType())
    return results.select(*kept, *imported_result(score, ScoreStatus.FAILED, F.col("RESULT")["explanation"].cast(TEXT)))
