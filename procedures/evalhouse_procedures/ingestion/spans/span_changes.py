"""What a batch changes in SPANS and RECORDS: the queries that work it out, and the statement that stores the spans.

The changes are the spans that are new, marked IS_NEW, and the stored ones that move to another record.
"""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import CONTENT_COLUMNS, PLANNED_COLUMNS
from evalhouse_core.statuses import Mode
from evalhouse_procedures.ingestion.invocations.planned_calls import join_planned
from evalhouse_procedures.storage.expressions import TEXT, Measures, project, semi_join, union
from evalhouse_procedures.storage.record_writes import match_source, rename_source
from evalhouse_procedures.storage.records import build_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.span_rows import (
    REQUIRED_COLUMNS,
    SPAN_KEY,
    dropped_attributes,
    has_no_record_id,
    is_app_span,
    pack_records,
    record_columns,
    span_key,
)
from evalhouse_procedures.storage.store import Store, new_id
from evalhouse_udfs.spans.record_builder import INCOMPLETE

_FIELDS = [*CONTENT_COLUMNS, "INPUT_ID", "TRACE_ID", "SPAN_ID", "SESSION_ID", "STARTED_AT"]
_PLACE = ["RECORD_ID", *SPAN_KEY, "METRIC", "BYTES"]


def mark_new(spans: DataFrame, columns: Sequence[str], is_new: bool = True) -> DataFrame:
    """Give spans the columns of changes."""
    return project(spans, [*_PLACE, *columns], {"IS_NEW": F.lit(is_new)})


def find_changes(store: Store, run: StoredRun, spans: DataFrame, columns: Sequence[str]) -> DataFrame:
    """The changes that these spans bring.

    A span with no record id, such as a library's, goes to its trace's record, if the trace has exactly one.
    """
    stored = semi_join(store.table("SPANS").filter(run.rows), "TRACE_ID", spans)
    new = spans.filter(~span_key().isin(stored.select(span_key().alias("KNOWN"))))
    named = [each.filter(~has_no_record_id() & is_app_span()).select("TRACE_ID", "RECORD_ID") for each in (new, stored)]
    owners = (
        named[0]
        .union_all(named[1])
        .group_by("TRACE_ID")
        .agg(F.min("RECORD_ID").alias("OWNER"), F.max("RECORD_ID").alias("LAST_OWNER"))
        .filter(F.col("OWNER") == F.col("LAST_OWNER"))
        .select("TRACE_ID", "OWNER")
    )
    both = mark_new(new, columns).union_all(mark_new(stored.filter(has_no_record_id()), columns, is_new=False))
    moves = has_no_record_id() & F.col("OWNER").is_not_null()
    changes = both.join(owners, "TRACE_ID", "left").filter(F.col("IS_NEW") | moves)
    kept = [*_PLACE[1:], *columns, "IS_NEW"]
    owned = project(changes, kept, {"OWN_ID": F.when(moves, F.col("OWNER")).otherwise(F.col("RECORD_ID"))})
    return project(owned, kept, {"RECORD_ID": F.col("OWN_ID")})


def select_touched(store: Store, run: StoredRun, changes: DataFrame) -> DataFrame:
    """All the spans of the records that the changes touch, as they will be once those are stored."""
    moved = changes.filter(~F.col("IS_NEW"))
    left = moved.select(F.col("TRACE_ID").alias("RECORD_ID"))
    stored = semi_join(store.table("SPANS").filter(run.rows), "RECORD_ID", changes.select("RECORD_ID").union_all(left))
    staying = stored.filter(~span_key().isin(moved.select(span_key().alias("MOVED"))))
    return union([each.select(*_PLACE, *REQUIRED_COLUMNS) for each in (changes, staying)])


def find_emptied(changes: DataFrame, touched: DataFrame) -> DataFrame:
    """The RECORD_IDs that have lost all their spans to another record."""
    left = changes.filter(~F.col("IS_NEW")).select(F.col("TRACE_ID").alias("RECORD_ID")).distinct()
    return left.filter(~F.col("RECORD_ID").isin(touched.select("RECORD_ID")))


def build_touched_records(store: Store, run: StoredRun, spans: DataFrame, emptied: DataFrame | None) -> DataFrame:
    """A row of RECORDS for each record id of the spans, and each emptied one. IS_RECORD is false if it makes none."""
    derived = project(pack_records(spans), ["RECORD_ID"], {"JSON": store.function("RECORD_FIELDS", F.col("SPANS"))})
    if emptied is not None:
        derived = derived.union_all(project(emptied, ["RECORD_ID"], {"JSON": F.lit(None).cast(TEXT)}))
    fields = F.col("FIELDS")
    rows = project(
        project(derived, ["RECORD_ID"], {"FIELDS": F.parse_json("JSON")}),
        ["RECORD_ID"],
        {"IS_RECORD": fields.is_not_null(), "SPAN_COUNT": fields["span_count"].cast(TEXT)}
        | record_columns(fields, _FIELDS),
    )
    names = ["RECORD_ID", "IS_RECORD", *_FIELDS]
    if run.config.mode is Mode.APP_INVOCATION:
        rows, names = join_planned(store, run, rows), [*names, *PLANNED_COLUMNS]
    return build_records(store, run, {name: F.col(name) for name in names}, rows, [F.col("SPAN_COUNT")])


def count_spans(changes: DataFrame) -> dict[str, int]:
    """Count the new `spans`, their `dropped_attributes` and `bare_traces`, and the stored spans that are `moved`."""
    is_new = F.col("IS_NEW")
    values: Measures = {
        "spans": (F.count, F.when(is_new, 1)),
        "moved": (F.count, F.when(~is_new, 1)),
        "dropped_attributes": (F.sum, F.when(is_new, dropped_attributes())),
        "bare_traces": (F.count_distinct, F.when(has_no_record_id(), F.col("TRACE_ID"))),
    }
    rows = project(changes, [], {name: value for name, (_, value) in values.items()})
    (row,) = rows.agg(*(fold(F.col(name)).alias(f"N_{name}") for name, (fold, _) in values.items())).collect()
    return {name: int(count or 0) for name, count in zip(values, row, strict=True)}


def lacks_text() -> Column:
    """Selects records whose text was not found. An app that names its own records may well leave out one side."""
    no_input, no_output = F.col("INPUT").is_null(), F.col("OUTPUT").is_null()
    return F.col("ERROR").is_null() & ((no_input & no_output) | (has_no_record_id() & (no_input | no_output)))


def count_records(touched: DataFrame) -> dict[str, int]:
    """Count the records, and those of each kind that needs a warning or more work."""
    kinds = {
        "records": F.lit(True),
        "incomplete": F.col("ERROR") == INCOMPLETE,
        "without_text": lacks_text(),
        "bare_records": has_no_record_id(),
        "turns": F.col("SESSION_ID").is_not_null(),
    }
    flags = touched.filter(F.col("IS_RECORD")).select([F.when(kind, 1).alias(name) for name, kind in kinds.items()])
    (row,) = flags.agg(*(F.count(name).alias(f"N_{name}") for name in kinds)).collect()
    return dict(zip(kinds, map(int, row), strict=True))


def save_spans(store: Store, run: StoredRun, changes: DataFrame, columns: Sequence[str], *, replaces: bool) -> None:
    """Store the changes in one statement. Unless it `replaces` stored spans, that is a plain insert."""
    constants = {"RUN_ID": F.lit(run.run_id), "BATCH_ID": F.lit(new_id()), "RECORD_TYPE": F.lit("SPAN")}
    rows = project(changes, [*_PLACE, *columns], constants)
    if not replaces:
        store.append("SPANS", rows)
        return
    source, new = rename_source(rows)
    move = F.when_matched().update({"RECORD_ID": new["RECORD_ID"]})
    store.table("SPANS").merge(source, match_source(run, new, SPAN_KEY), [move, F.when_not_matched().insert(new)])
