"""The rows of RECORDS that span and session metrics score. They are made when a metric first needs them."""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidDataError
from evalhouse_core.record_fields import CASE_COLUMNS, CONTENT_COLUMNS
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.storage.cases import turn_order
from evalhouse_procedures.storage.expressions import is_in, project, semi_join, sum_hashes
from evalhouse_procedures.storage.records import COLUMNS, RECORD_ORDER, build_records, select_records, withheld_mark
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.span_rows import SPAN_KEY, session_record_id, span_key, span_record_id
from evalhouse_procedures.storage.span_selection import add_span_fields, select_app_spans
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.spans.limits import MAX_RECORD_BYTES

_OF_THE_RECORD = [name for name in CASE_COLUMNS if name in CONTENT_COLUMNS and name != "INPUT"]
_SUMMED = ("LATENCY", "PROMPT_TOKENS", "COMPLETION_TOKENS", "TOTAL_TOKENS")
_LEAST = ("ROW_INDEX", "STARTED_AT", "TRACE_ID", "RECORD_ID", "ERROR")
_LACKING = {
    PartitionType.SPAN: "spans. Trace the app, or import its traces",
    PartitionType.SESSION: "conversation ids. Set SpanAttributes.CONVERSATION_ID on a span, or map it in dataset_spec",
}


def ensure_level(store: Store, run: StoredRun, partition_type: PartitionType) -> None:
    """Make the run's span or session rows, or bring them up to date. Call it outside the lock."""
    if partition_type is not PartitionType.TRACE and not _rebuild_level(store, run, partition_type):
        raise InvalidDataError(
            f"A {partition_type} metric has nothing to score: run {run.run_name!r} has no {_LACKING[partition_type]}."
        )


def refresh_levels(store: Store, run: StoredRun, metrics: Sequence[Row], touched: DataFrame | None = None) -> None:
    """After records have changed, update the levels that these rows of RUN_METRICS score. Call it outside the lock."""
    for level in {PartitionType(metric["PARTITION_TYPE"]) for metric in metrics} - {PartitionType.TRACE}:
        _rebuild_level(store, run, level, touched)
    of_sessions = [metric for metric in metrics if metric["PARTITION_TYPE"] == PartitionType.SESSION]
    if imported := [metric["METRIC"] for metric in of_sessions if metric["KIND"] == "imported"]:
        _attach_imported(store, run, imported)


def _attach_imported(store: Store, run: StoredRun, names: Sequence[str]) -> None:
    """Give imported scores their sessions' hashes, so that they count. Sessions with an error are left out."""
    sessions = select_records(store, [run.run_id], PartitionType.SESSION).filter(F.col("ERROR").is_null())
    source = project(sessions, [], {"SESSION": F.col("RECORD_ID"), "SESSION_HASH": F.col("CONTENT_HASH")})
    theirs = run.rows & is_in("METRIC", names) & (F.col("RECORD_ID") == F.col("SESSION"))
    store.table("SCORES").update({"CONTENT_HASH": F.col("SESSION_HASH")}, theirs, source)


def _rebuild_level(store: Store, run: StoredRun, level: PartitionType, touched: DataFrame | None = None) -> int:
    """Replace the rows of one level, or those that involve the touched RECORD_IDs. Returns how many were written."""
    records = select_records(store, [run.run_id])
    stale = run.rows & (F.col("PARTITION_TYPE") == level.value)
    if level is PartitionType.SPAN:
        if touched is not None:
            records = semi_join(records, "RECORD_ID", touched)
            stale &= F.col("BATCH_ID").isin(touched.select("RECORD_ID"))
        rows = _build_span_rows(store, run, records)
    else:
        if touched is not None:
            sessions = semi_join(records, "RECORD_ID", touched)
            records = semi_join(records, "SESSION_ID", sessions)
            stale &= F.col("SESSION_ID").isin(sessions.select("SESSION_ID"))
        rows = _build_session_rows(store, run, records.filter(F.col("SESSION_ID").is_not_null()))
    sources = records.agg(sum_hashes("RECORD_ID", "CONTENT_HASH").alias("TOTAL"))
    while True:  # Another writer may change the records meanwhile, and must not be overwritten with older rows.
        before = sources.collect()
        with store.scratch(rows) as fresh:
            count = int(fresh.count())
            with lock_run(store, run):
                if sources.collect() == before:
                    store.table("RECORDS").delete(stale)
                    store.append("RECORDS", fresh)
                    return count


def _build_span_rows(store: Store, run: StoredRun, records: DataFrame) -> DataFrame:
    """Build a row of RECORDS for each span. Its BATCH_ID holds the id of the span's record."""
    own = [name for name in CONTENT_COLUMNS if name not in _OF_THE_RECORD]
    shared = ["ROW_INDEX", "SESSION_ID", *_OF_THE_RECORD]
    of_record = records.select("RECORD_ID", F.col("INPUT").alias("RECORD_INPUT"), *shared)
    kept = ["RECORD_ID", *SPAN_KEY, "START_TIMESTAMP", "SPAN_TYPE", "SPAN_NAME", "RECORD_INPUT", *shared]
    spans = add_span_fields(store, select_app_spans(store, run, of_record, with_record=True), kept, own)
    metadata = F.coalesce(F.col("METADATA"), F.object_construct())
    for name in ("SPAN_TYPE", "SPAN_NAME", "RECORD_ID", "RECORD_INPUT"):
        metadata = F.object_insert(metadata, F.lit(name.lower()), F.col(name), F.lit(True))
    values = {name: F.col(name) for name in (*own, *shared, *SPAN_KEY)} | {
        "STARTED_AT": F.col("START_TIMESTAMP"),
        "PARTITION_TYPE": F.lit(PartitionType.SPAN.value),
        "BATCH_ID": F.col("RECORD_ID"),
        "RECORD_ID": span_record_id(),
        "INPUT_KEY": span_key(),
        "METADATA": metadata,
    }
    return build_records(store, run, values, spans)


def _turn_json() -> Column:
    """A turn as JSON text, built by concatenation because Snowflake would sort the answer before the question."""
    user, assistant, error = (F.to_json(F.to_variant(name)) for name in ("INPUT", "OUTPUT", "ERROR"))
    return F.concat(
        *(F.lit('{"user":'), F.coalesce(user, F.lit("null"))),
        *(F.lit(',"assistant":'), F.coalesce(assistant, F.lit("null"))),
        F.coalesce(F.concat(F.lit(',"error":'), error, F.lit("}")), F.lit("}")),
    )


def _build_session_rows(store: Store, run: StoredRun, records: DataFrame) -> DataFrame:
    """A session's INPUT is its first question, its OUTPUT all its turns as JSON, and its TURN their number.

    It pairs by its first turn's CASE_ID, or by the key of all its user turns. It has failed if any turn has,
    and has no OUTPUT if any turn's is withheld.
    """
    session = Window.partition_by("SESSION_ID")
    fits = F.sum(F.octet_length(_turn_json())).over(session) <= MAX_RECORD_BYTES
    place = F.row_number().over(session.order_by(*turn_order()))
    is_first = place == 1
    turns = records.select(
        *(*RECORD_ORDER, "SESSION_ID", "TRACE_ID", "CONTENT_HASH", "ERROR", *_SUMMED),
        place.alias("PLACE"),
        withheld_mark().alias("WITHHELD"),
        F.coalesce("TURN_KEY", "TEXT_KEY", "RECORD_ID").alias("ONE_TURN"),
        F.when(F.col("TEXT_KEY").is_not_null(), F.coalesce("CONVERSATION_KEY", "TEXT_KEY")).alias("ASKED"),
        F.when(fits, _turn_json()).alias("TURN_JSON"),
        *(F.when(is_first, F.col(name)).alias(f"FIRST_{name}") for name in ("INPUT", "METADATA", "CASE_ID")),
    )
    sessions = turns.group_by("SESSION_ID").agg(
        F.listagg("TURN_JSON", ",").within_group("PLACE").alias("TURNS"),
        F.array_agg("CONTENT_HASH").within_group("PLACE").alias("HASHES"),
        F.array_agg("FIRST_METADATA").alias("LABELS"),
        F.count_distinct("ONE_TURN").alias("TURN_COUNT"),
        F.count("WITHHELD").alias("WITHHELD_TURNS"),
        *(F.min(name).alias(f"MIN_{name}") for name in (*_LEAST, "FIRST_INPUT", "FIRST_CASE_ID", "ASKED")),
        *(F.sum(name).alias(f"SUM_{name}") for name in _SUMMED),
    )
    has_turns = F.coalesce("TURNS", F.lit("")) != ""
    origin = F.coalesce(F.col("MIN_TRACE_ID"), F.col("MIN_RECORD_ID"))  # Session ids repeat from run to run.
    too_large = F.lit(f"Too large: a conversation may take {MAX_RECORD_BYTES // 10**6} MB.")
    values = {
        "PARTITION_TYPE": F.lit(PartitionType.SESSION.value),
        "RECORD_ID": session_record_id(F.col("SESSION_ID")),
        "SESSION_ID": F.col("SESSION_ID"),
        "INPUT_ID": F.col("SESSION_ID"),
        "INPUT_KEY": F.concat(F.col("SESSION_ID"), F.lit(":"), origin),
        **dict.fromkeys(("TEXT_KEY", "CONVERSATION_KEY"), F.col("MIN_ASKED")),
        "CASE_ID": F.col("MIN_FIRST_CASE_ID"),
        "TURN": F.col("TURN_COUNT"),
        "INPUT": F.col("MIN_FIRST_INPUT"),
        "OUTPUT": F.when(has_turns & (F.col("WITHHELD_TURNS") == 0), F.concat(F.lit("["), F.col("TURNS"), F.lit("]"))),
        "ERROR": F.when(~has_turns, too_large).otherwise(F.col("MIN_ERROR")),
        "METADATA": F.col("LABELS")[0].cast(COLUMNS["METADATA"]),
        **{name: F.col(f"MIN_{name}") for name in ("ROW_INDEX", "STARTED_AT")},
        **{name: F.col(f"SUM_{name}").cast(COLUMNS[name]) for name in _SUMMED},
    }
    return build_records(store, run, values, sessions, hash_also=[F.col("HASHES")])
