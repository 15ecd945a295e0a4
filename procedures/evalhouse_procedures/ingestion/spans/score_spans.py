"""Give each evaluation that is attached to a span a row of its own, from which its score is read like TruLens's."""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.span_rows import SESSION_PREFIX, SPAN_KEY, pack_span, session_record_id
from evalhouse_procedures.storage.store import Store


def may_hold_evaluation() -> Column:
    """A quick test that is true of every span with an evaluation, and of few others."""
    # The ends of "evaluation.name" and "annotation.name": a search is quicker from a letter that is rare in attributes.
    evaluated, annotated, attributes = F.lit("uation.name"), F.lit("notation.name"), F.to_json("RECORD_ATTRIBUTES")
    return attributes.contains(evaluated) | attributes.contains(annotated) | F.to_json("RECORD").contains(evaluated)


def scores_a_session() -> Column:
    """Selects the spans that `add_score_spans` made for a whole conversation."""
    return F.col("METRIC").startswith(F.lit("session.")) & F.col("RECORD_ID").startswith(F.lit(SESSION_PREFIX))


def add_score_spans(store: Store, spans: DataFrame, columns: Sequence[str]) -> DataFrame:
    """The spans, as `add_span_keys` gives them, and a span for each of their evaluations."""
    found = F.parse_json(store.function("SPAN_FIELDS", pack_span()))["score_spans"]
    copied = [name for name in columns if name not in ("TRACE", "RECORD", "RECORD_ATTRIBUTES")]
    holders = spans.filter(may_hold_evaluation()).select("RECORD_ID", "TRACE_ID", *copied, found.alias("FOUND"))
    made = F.col("VALUE")
    trace_id = made["trace"]["trace_id"].cast(TEXT)
    of_record = F.when(trace_id == F.col("TRACE_ID"), F.col("RECORD_ID")).otherwise(trace_id)
    values = {
        "RECORD_ID": F.coalesce(session_record_id(made["session"].cast(TEXT)), of_record),
        "METRIC": made["metric"].cast(TEXT),
        "TRACE_ID": trace_id,
        "SPAN_ID": made["trace"]["span_id"].cast(TEXT),
        "BYTES": F.octet_length(F.to_json(made)),
        "TRACE": F.to_object(made["trace"]),
        "RECORD": F.to_object(made["record"]),
        "RECORD_ATTRIBUTES": F.to_object(made["attributes"]),
    }
    names = ["RECORD_ID", "METRIC", *SPAN_KEY, "BYTES", *columns]
    each = holders.join_table_function("flatten", input=F.col("FOUND"), mode=F.lit("ARRAY"))
    scores = each.select([values.get(name, F.col(name)).alias(f"MADE_{name}") for name in names])
    both: DataFrame = spans.select(names).union_all(scores)
    return both
