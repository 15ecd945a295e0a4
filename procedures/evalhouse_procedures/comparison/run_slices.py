"""SLICE_RUN: one run's means within each value of a metadata column."""

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import LeaderboardOptions
from evalhouse_core.errors import LimitExceededError, NotFinishedError
from evalhouse_core.names import check_name
from evalhouse_core.phrases import format_count
from evalhouse_core.statuses import PartitionType
from evalhouse_core.validation import validate_arguments
from evalhouse_procedures.comparison.case_means import describe_mean, find_range, reduce_means, select_case_means
from evalhouse_procedures.comparison.leaderboard import MAX_ROWS
from evalhouse_procedures.comparison.pairing import no_such_column_error
from evalhouse_procedures.comparison.result_table import build_result_table
from evalhouse_procedures.comparison.sides import MAX_SLICES, NO_VALUE, check_slice_count, read_metadata
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, TRUTH, aggregate, make_schema, project
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_metrics import load_bindings
from evalhouse_procedures.storage.runs import load_run
from evalhouse_procedures.storage.store import Store

_SLICES = make_schema(
    {
        "slice metric": TEXT,
        "higher_is_better": TRUTH,
        "mean ci_lower ci_upper coverage": NUMBER,
        "n_scored n_records n_inputs n_errors": COUNT,
        "scale": TEXT,
    }
)


def slice_run(
    session: Session, app_name: str, run_name: str, slice_by: str, confidence: float | None, home: str
) -> DataFrame:
    """Return a run's mean on each metric within each value of the metadata column `slice_by`, which may have up to 200.

    The columns are as in `LEADERBOARD`. Records with no value form the slice NULL.
    """
    level = validate_arguments(LeaderboardOptions, confidence=confidence).confidence
    store, slices = Store(session, home), F.coalesce(read_metadata(check_name(slice_by, "slice_by")), F.lit(NO_VALUE))
    run = load_run(store, app_name, run_name)
    (metrics,) = load_bindings(store, [run])
    if not metrics:
        raise NotFinishedError(f"Run {run.run_name!r} has no scores to slice. Compute a metric first.")
    records = project(select_records(store, [run.run_id], None), ["PARTITION_TYPE", "ERROR"], {"SLICE": slices})
    totals = {"RECORDS": (F.count, F.col("PARTITION_TYPE")), "ERRORS": (F.count, F.col("ERROR"))}
    counts = (
        aggregate(records, ["PARTITION_TYPE", "SLICE"], totals).limit(len(PartitionType) * MAX_SLICES + 1).collect()
    )
    check_slice_count(slice_by, counts)
    if all(row["SLICE"] == NO_VALUE for row in counts):
        raise no_such_column_error([run], "slice_by", slice_by)
    wanted = [(name, row) for name, it in metrics.items() for row in counts if row[0] == it["PARTITION_TYPE"]]
    if len(wanted) > MAX_ROWS:
        raise LimitExceededError(
            f"Slicing {format_count(len(metrics), 'metric')} by {slice_by!r} gives {len(wanted):,} rows, "
            f"and the limit is {MAX_ROWS:,}. Slice by a coarser column."
        )

    cases = select_case_means(store, [run.run_id], [metrics], is_plain=False, slices=slices)
    means, rows = reduce_means(cases, ["METRIC", "SLICE"], {}, clustered=True), []
    ranges = {
        name: find_range(metric, [end for (own, _), it in means.items() if own == name for end in it.seen])
        for name, metric in metrics.items()
    }
    for name, (_, value, n_records, n_errors) in wanted:
        row = describe_mean(metrics[name], means.get((name, value)), int(n_records), ranges[name], level)
        row |= {"slice": value or None, "n_errors": int(n_errors)}
        rows.append([row.get(column.lower()) for column in _SLICES.names])
    return build_result_table(store, rows, _SLICES).sort("METRIC", "SLICE")
