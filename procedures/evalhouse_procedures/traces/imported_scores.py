"""The scores that come with spans: what TruLens or Snowflake's own evaluation found."""

from collections.abc import Mapping, Sequence

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_procedures.records import TEXT, imported_result, records_of
from evalhouse_procedures.runs import StoredRun
from evalhouse_procedures.scoring.definitions import bind, check_imported_scores, imported_metrics
from evalhouse_procedures.store import Store
from evalhouse_procedures.traces.rows import gathered, packed, sharing
from evalhouse_udfs.errors import InvalidArgumentError
from evalhouse_udfs.metrics.names import check_distinct, check_names
from evalhouse_udfs.statuses import ScoreStatus


def replace_scores(
    store: Store, run: StoredRun, touched: DataFrame, directions: Mapping[str, bool | None], held: Sequence[Row]
) -> list[str]:
    """Read the touched records' scores from their judges' spans again, and return any warnings.

    `held` is the run's rows of RUN_METRICS. Call it under the lock, once the records are up to date.
    """
    metrics = [row.as_dict() for row in held if row["KIND"] == "imported"]
    names, warnings = _new_names(sorted(directions), held)
    if names:
        new = imported_metrics(store, run, names, directions)
        bind(store, new)
        metrics += new
    if metrics:
        theirs = F.col("METRIC").isin([metric["METRIC"] for metric in metrics])
        store.table("SCORES").delete(run.rows & theirs & F.col("RECORD_ID").isin(touched.select("RECORD_ID")))
        store.append(
            "SCORES", _scores(store, run, sharing(store.table("SPANS").filter(run.rows & theirs), "RECORD_ID", touched))
        )
        check_imported_scores(store, [run.run_id], metrics)
    return warnings


def _new_names(names: Sequence[str], held: Sequence[Row]) -> tuple[list[str], list[str]]:
    """The names to add. Events cannot be edited, so a name that cannot be used leaves out that score alone."""
    kinds = {row["METRIC"]: row["KIND"] for row in held}
    new: list[str] = []
    warnings = []
    for name in names:
        if name in kinds:
            if kinds[name] != "imported":
                warnings.append(f"The scores named {name!r} were left out: the run has computed a metric of that name.")
            continue
        try:
            check_names([name])
            check_distinct([*kinds, *new, name])
            new.append(name)
        except InvalidArgumentError as error:
            warnings.append(f"The scores named {name!r:.200} were left out: {error.message}")
    return new, warnings


def _scores(store: Store, run: StoredRun, spans: DataFrame) -> DataFrame:
    key = ["RECORD_ID", "METRIC"]
    groups: DataFrame = (
        gathered(spans.select(*key, packed().alias("SPAN")), key)
        .join(store.table("RUN_METRICS").filter(run.rows).select("METRIC", "VERSION", "MIN_SCORE"), "METRIC")
        .join(records_of(store, [run.run_id]).select("RUN_ID", "RECORD_ID", "CONTENT_HASH", "ERROR"), "RECORD_ID")
    )
    kept = ["RUN_ID", *key, "VERSION", "CONTENT_HASH"]
    results = groups.select(
        *kept, "ERROR", F.parse_json(store.function("SCORE_FIELDS", F.col("SPANS"), F.col("MIN_SCORE"))).alias("RESULT")
    )
    score = F.col("RESULT")["score"].cast(T.DoubleType())
    return results.select(*kept, *imported_result(score, ScoreStatus.FAILED, F.col("RESULT")["explanation"].cast(TEXT)))
