"""The scores that come with spans: what TruLens or Snowflake's own evaluation found."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.metric_names import check_distinct_names, check_metric_names
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, is_in, make_schema
from evalhouse_procedures.storage.records import imported_result
from evalhouse_procedures.storage.run_metrics import make_imported_bindings
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.score_ranges import check_ranges
from evalhouse_procedures.storage.span_rows import SESSION_PREFIX, pack_groups, pack_span
from evalhouse_procedures.storage.store import Store

_METRIC = make_schema({"metric version": TEXT, "min_score": NUMBER})


class ImportedScores(NamedTuple):
    """Rows of SCORES, if the run imports any; the rows of RUN_METRICS that it lacks for them; and warnings."""

    rows: DataFrame | None
    new_metrics: list[dict[str, Any]]
    warnings: list[str]


def prepare_scores(
    store: Store,
    run: StoredRun,
    spans: DataFrame,
    records: DataFrame,
    directions: Mapping[str, bool | None],
    of_sessions: Collection[str],
    held: Sequence[Row],
    tables: ExitStack,
) -> ImportedScores:
    """Read the records' scores from all their spans, into a temporary table that `tables` drops.

    `held` is the run's rows of RUN_METRICS. A score outside its metric's range is refused.
    """
    old = [row.as_dict() for row in held if row["KIND"] == "imported"]
    names, warnings = _find_new_names(sorted(directions), held)
    new = make_imported_bindings(store, run, names, directions, of_sessions) if names else []
    if not (metrics := old + new):
        return ImportedScores(None, [], warnings)
    scores = tables.enter_context(store.scratch(_read_scores(store, spans, records, metrics)))
    check_ranges(scores, metrics, lambda _: [run.run_name])
    return ImportedScores(scores, new, warnings)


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


def _read_scores(store: Store, spans: DataFrame, records: DataFrame, metrics: Sequence[dict[str, Any]]) -> DataFrame:
    spans = spans.filter(is_in("METRIC", [metric["METRIC"] for metric in metrics]))
    key = ["RECORD_ID", "METRIC"]
    # A session's row is made later, and `refresh_levels` then gives its scores the right hash.
    owners = records.filter(F.col("IS_RECORD") | F.col("RECORD_ID").startswith(F.lit(SESSION_PREFIX)))
    groups: DataFrame = (
        pack_groups(spans.select(*key, pack_span().alias("SPAN")), key)
        .join(store.literal_rows([[metric[name] for name in _METRIC.names] for metric in metrics], _METRIC), "METRIC")
        .join(owners.select("RUN_ID", "RECORD_ID", "CONTENT_HASH", "ERROR"), "RECORD_ID")
    )
    kept = ["RUN_ID", *key, "VERSION", "CONTENT_HASH"]
    results = groups.select(
        *kept, "ERROR", F.parse_json(store.function("SCORE_FIELDS", F.col("SPANS"), F.col("MIN_SCORE"))).alias("RESULT")
    )
    score = F.col("RESULT")["score"].cast(NUMBER)
    return results.select(*kept, *imported_result(score, ScoreStatus.FAILED, F.col("RESULT")["explanation"].cast(TEXT)))
