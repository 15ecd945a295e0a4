"""DIFF_ROWS and EXPORT_DIFF: every row of both runs, with every metric side by side."""

import operator
import re
import tempfile
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import ExportFilters
from evalhouse_core.csv_export import write_csv
from evalhouse_core.errors import InvalidArgumentError, InvalidFilterError, format_names, suggest_name
from evalhouse_core.names import check_identifier, quote_identifier, unquote_identifier
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.comparison.item_rows import (
    ROW_ORDER,
    ROW_STATUS,
    coalesce_sides,
    get_deltas,
    get_scores,
    is_worse,
    pair_rows,
)
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns, pair_runs, parse_options
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import any_of, rounding_error

_STAGE_FILE = re.compile(r"@(?P<stage>[^/]+)(?P<folder>(?:/[\w=-][\w.=-]*)*)/(?P<file>[\w-][\w.-]*\.csv)")


def diff_rows(
    session: Session, app_name: str, baseline: str, candidate: str, filters: Any, options: Any, home: str
) -> DataFrame:
    """Return the rows of the export: `input_id`, `row_status`, and each metric's two scores and their delta.

    `filters` may hold `row_status` ('matched', 'new' or 'missing'), `scorer_name` (keep rows where one of these has a
    score), `delta_min` and `delta_max` (bounds on the row's largest absolute delta), `regressions_only`, `sort` (a
    column's name and `_asc` or `_desc`) and `include_text` (add the input and both outputs). `options` are those of
    `COMPARE_RUNS`. The columns' names are in lower case, so quote them.
    """
    try:
        asked = parse_object(ExportFilters, filters)
    except InvalidArgumentError as error:
        raise InvalidFilterError(error.message) from None
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options))
    metrics = runs.choose_metrics()

    of_records = _occurrence_columns() if _is_trace_export(runs, metrics) else {"INPUT_ID": F.col("INPUT_ID")}
    columns = {"input_id": coalesce_sides("INPUT_ID"), "row_status": ROW_STATUS}
    sortable = dict(columns)
    if "TARGET_REF" in of_records:
        columns["partition_type"] = F.col("PARTITION_TYPE")
        columns |= {name: coalesce_sides(name.upper()) for name in ("target_ref", "trace_id", "parent_id")}
    for place, (metric, delta) in enumerate(zip(metrics, get_deltas(runs, metrics), strict=True)):
        a, b = get_scores(place)
        triplet = {f"{metric.name}__score_a": a, f"{metric.name}__score_b": b, f"{metric.name}__delta": delta}
        columns |= triplet
        sortable |= triplet
    if asked.include_text:
        of_records |= {"INPUT": F.col("INPUT"), "OUTPUT": F.col("OUTPUT")}
        columns |= {"input": coalesce_sides("INPUT"), "output_a": F.col("OUTPUT_A"), "output_b": F.col("OUTPUT_B")}

    conditions, order = _build_filters(runs, metrics, asked), _parse_sort(sortable, asked.sort)
    rows = pair_rows(runs, metrics, of_records)
    if conditions:
        rows = rows.filter(reduce(operator.and_, conditions))
    named = [value.alias(quote_identifier(name)) for name, value in columns.items()]
    return runs.sides.store.select_sorted(rows, named, [*order, *ROW_ORDER])


def export_diff(
    session: Session,
    app_name: str,
    baseline: str,
    candidate: str,
    stage_file: str,
    filters: Any,
    options: Any,
    home: str,
) -> dict[str, Any]:
    """Write the rows of `DIFF_ROWS` to one CSV file in an internal stage, and return its path and its count of rows.

    `stage_file` looks like '@DB.SCHEMA.STAGE/folder/diff.csv'. A file of that name is replaced.
    """
    target = _STAGE_FILE.fullmatch(stage_file or "")
    if not target:
        raise InvalidArgumentError(f"stage_file cannot be {stage_file!r}: write '@DB.SCHEMA.STAGE/folder/name.csv'.")
    if target["stage"] != "~":
        check_identifier(target["stage"], "The stage in stage_file")
    rows = diff_rows(session, app_name, baseline, candidate, filters, options, home)
    header = pd.DataFrame(columns=[unquote_identifier(name) for name in rows.columns])
    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder, target["file"])
        with local.open("wb") as file:
            count = write_csv(chain([header], rows.to_pandas_batches()), file)
        session.file.put(str(local), f"@{target['stage']}{target['folder']}", auto_compress=False, overwrite=True)
    return {"path": stage_file, "rows": count}


def _is_trace_export(runs: PairedRuns, metrics: Sequence[MetricPair]) -> bool:
    """Whether the rows are occurrences in traces, rather than inputs of a dataset."""
    from_datasets = runs.sides.baseline.config.dataset_spec or runs.sides.candidate.config.dataset_spec
    finer = any(metric.partition_type != PartitionType.TRACE for metric in metrics)
    return finer or bool(runs.total("same_trace")) or not from_datasets


def _occurrence_columns() -> dict[str, Column]:
    level = F.col("PARTITION_TYPE")
    is_record, is_span = level == PartitionType.TRACE.value, level == PartitionType.SPAN.value
    return {
        "INPUT_ID": F.coalesce(F.when(is_record, F.col("TRACE_ID")), F.col("INPUT_ID")),
        "TARGET_REF": F.when(is_record, F.col("TRACE_ID"))
        .when(is_span, F.col("SPAN_ID"))
        .otherwise(F.col("SESSION_ID")),
        "TRACE_ID": F.when(is_record | is_span, F.col("TRACE_ID")),
        "PARENT_ID": F.when(is_record | is_span, F.col("SESSION_ID")),
    }


def _build_filters(runs: PairedRuns, metrics: Sequence[MetricPair], asked: ExportFilters) -> list[Column]:
    scores = {metric.name: get_scores(place) for place, metric in enumerate(metrics)}
    conditions = []
    if asked.row_status:
        conditions.append(F.lit(asked.row_status) == ROW_STATUS)
    if asked.scorer_name:
        for name in asked.scorer_name:
            if name not in scores:
                raise InvalidFilterError(
                    f"scorer_name cannot be {name!r}.{suggest_name(name, scores)} "
                    f"The export has {format_names(scores)}."
                )
        conditions.append(any_of(score.is_not_null() for name in asked.scorer_name for score in scores[name]))
    changes = dict(zip(scores, get_deltas(runs, metrics), strict=True))
    deltas = [(F.abs(changes[name]), rounding_error(*pair)) for name, pair in scores.items()]
    if asked.delta_min is not None:
        conditions.append(_largest(size + error for size, error in deltas) >= asked.delta_min)
    if asked.delta_max is not None:
        conditions.append(any_of(size.is_not_null() for size, _ in deltas))
        conditions.append(_largest(size - error for size, error in deltas) <= asked.delta_max)
    if asked.regressions_only:
        tolerance = runs.sides.options.tolerance
        named = [metric for metric in metrics if metric.name in (asked.scorer_name or scores)]
        conditions.append(
            any_of(changes[it.name].is_not_null() & is_worse(it, *scores[it.name], tolerance) for it in named)
        )
    return conditions


def _largest(sizes: Iterable[Column]) -> Column:
    """The largest of sizes that may be NULL, or -1 when all are."""
    return F.greatest(F.lit(-1.0), *(F.coalesce(size, F.lit(-1.0)) for size in sizes))


def _parse_sort(sortable: dict[str, Column], sort: str | None) -> list[Column]:
    if sort is None:
        return []
    name, _, direction = sort.rpartition("_")
    if name not in sortable or direction not in ("asc", "desc"):
        choices = [f"{column}_{way}" for column in sortable for way in ("asc", "desc")]
        raise InvalidFilterError(
            f"sort cannot be {sort!r}.{suggest_name(sort, choices)} "
            f"Add _asc or _desc to one of {format_names(sortable)}."
        )
    return [sortable[name].asc_nulls_last() if direction == "asc" else sortable[name].desc_nulls_last()]
