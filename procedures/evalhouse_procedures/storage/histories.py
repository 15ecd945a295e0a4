"""A turn's history: the earlier turns of its conversation, which a judge is shown with it.

RECORDS.HISTORY_KEY is a hash of those turns, and SCORES.JUDGED_HISTORY is what that was when the judge was asked. So a
judge's result holds only while the two are equal, just as any result holds only for one CONTENT_HASH.
"""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.cases import number_turns
from evalhouse_procedures.storage.expressions import COUNT, TEXT, TRUTH, build_object, is_in, make_schema, project
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.history import MOST_TEXT, MOST_TURNS

_SAID = {"user": "INPUT", "tool_calls": "TOOL_CALLS", "assistant": "OUTPUT", "error": "ERROR"}


def select_histories(store: Store, run_ids: Sequence[str], wanted: Column | None = None) -> DataFrame:
    """RUN_ID, RECORD_ID and HISTORY of each turn that follows another. `wanted` is a condition on those turns.

    HISTORY is an array of the last `MOST_TURNS` earlier turns, for `read_history`. Where a turn has several trials,
    each follows the same trial of the turns before, or their last.
    """
    records = select_records(store, run_ids).filter(F.col("CONVERSATION_KEY").is_not_null())
    texts = {f"SAID_{column}": _shorten(F.col(column).cast(TEXT)) for column in _SAID.values()}
    turns = number_turns(records, texts | {"WANTED": F.lit(True) if wanted is None else wanted})
    same_turn = Window.partition_by("RUN_ID", "SESSION_ID", "PLACE")
    trial = F.row_number().over(same_turn.order_by("BY_ORDER"))
    turns = project(turns, ["*"], {"TRIAL": trial, "TRIALS": F.count("RECORD_ID").over(same_turn)})

    fields = {"turn": F.col("PLACE")} | {role: F.col(f"SAID_{column}") for role, column in _SAID.items()}
    said = build_object(fields)
    names = {"THEIR_TRIAL": F.col("TRIAL"), "EARLIER": F.col("PLACE"), "SAID": said}
    earlier = project(turns, ["RUN_ID", "SESSION_ID", "TRIALS"], names)

    # A join on equal places is linear in a conversation's length, and one on a range of places would not be.
    steps = [[True, step] for step in range(1, MOST_TURNS + 1)]
    kept = ["RUN_ID", "SESSION_ID", "RECORD_ID", "TRIAL"]
    later = turns.select(*kept, "PLACE", "WANTED")
    later = later.join(store.literal_rows(steps, make_schema({"wanted": TRUTH, "step": COUNT})), "WANTED")
    later = project(later, kept, {"EARLIER": F.col("PLACE") - F.col("STEP")})
    pairs = later.join(earlier, ["RUN_ID", "SESSION_ID", "EARLIER"])
    pairs = pairs.filter(F.col("THEIR_TRIAL") == F.least("TRIAL", "TRIALS"))
    history = F.array_agg("SAID").within_group("EARLIER")
    histories: DataFrame = pairs.group_by("RUN_ID", "RECORD_ID").agg(history.alias("HISTORY"))
    return histories


def _shorten(text: Column) -> Column:
    """Cut out the middle of a text that is longer than `MOST_TEXT`."""
    half = MOST_TEXT // 2
    ends = F.concat(F.substring(text, 1, half), F.lit(" […] "), F.substring(text, F.length(text) - half + 1, half))
    return F.when(F.length(text) > MOST_TEXT, ends).otherwise(text)


def has_other_history(history_key: Column) -> Column:
    """Whether a row of SCORES is from a judge that was shown another history than the one with this key."""
    seen, actual = (F.coalesce(key, F.lit("")) for key in (F.col("JUDGED_HISTORY"), history_key))
    return F.col("REPLY_KEY").is_not_null() & (seen != actual)


def leave_out_outdated(store: Store, run_ids: Sequence[str], scores: DataFrame, judges: Sequence[str]) -> DataFrame:
    """Rows of SCORES, less the results of these judge metrics that were given for another history."""
    if not judges:
        return scores
    keys = select_records(store, run_ids, None).select("RUN_ID", "RECORD_ID", "HISTORY_KEY")
    outdated = is_in("METRIC", judges) & has_other_history(F.col("HISTORY_KEY"))
    current: DataFrame = scores.join(keys, ["RUN_ID", "RECORD_ID"]).filter(~outdated)
    return current


def select_outdated(store: Store, run: StoredRun, turns: DataFrame) -> DataFrame:
    """RECORD_ID and METRIC of the judges' results that were given for another history than these turns now have.

    Results from before histories were shown are not among them: they are kept until scored again.
    """
    judged = store.table("SCORES").filter(run.rows & F.col("JUDGED_HISTORY").is_not_null())
    results: DataFrame = judged.join(turns.select("RECORD_ID", "HISTORY_KEY"), "RECORD_ID")
    return results.filter(has_other_history(F.col("HISTORY_KEY"))).select("RECORD_ID", "METRIC")
