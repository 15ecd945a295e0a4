"""Store a Cortex Agent's feedback events as labels."""

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import NUMBER, TEXT, project, semi_join
from evalhouse_procedures.storage.label_rows import FEEDBACK, UNNAMED, save_feedback
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.span_rows import attribute
from evalhouse_procedures.storage.store import Store


def is_feedback() -> Column:
    """Selects the events that hold a user's thumb up or down."""
    return F.col("RECORD")["name"].cast(TEXT) == "CORTEX_AGENT_FEEDBACK"


def import_feedback(store: Store, run: StoredRun, events: DataFrame) -> int:
    """Store each user's last thumb for each of the run's records, and return their count.

    `events` is a temporary table with an event table's columns and RECORD_ID. Redacted feedback has no thumb.
    """
    thumb, value = F.lower(F.col("VALUE")["positive"].cast(TEXT)), F.col("VALUE")
    users = attribute("snow.ai.observability.user.name"), F.col("RESOURCE_ATTRIBUTES")["snow.user.name"].cast(TEXT)
    columns = {
        "LABELLER": F.coalesce(*users, F.lit(UNNAMED)),
        "SCORE": F.when(thumb == "true", 1.0).when(thumb == "false", 0.0).cast(NUMBER),
        "COMMENT": value["feedback_message"].cast(TEXT),
    }
    own = semi_join(events.filter(is_feedback()), "RECORD_ID", select_records(store, [run.run_id]))
    thumbs = project(own, ["RECORD_ID", "TIMESTAMP"], columns).filter(F.col("SCORE").is_not_null())
    by_age = Window.partition_by("RECORD_ID", "LABELLER").order_by(F.col("TIMESTAMP").desc(), F.col("SCORE"))
    newest = project(thumbs, ["*"], {"AGE": F.row_number().over(by_age)}).filter(F.col("AGE") == 1)
    if count := int(newest.count()):
        with lock_run(store, run):
            save_feedback(store, run, FEEDBACK, newest)
    return count
