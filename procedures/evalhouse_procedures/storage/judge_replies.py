"""The table of the judge's raw replies, which is both the cache and the bill."""

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import TEXT, any_of, flag, project, union
from evalhouse_procedures.storage.store import Store

PROBE_KEY = "trial call"  # The REPLY_KEY of a call that is on the bill, but is no record's.

# Cortex gives a row's error as text only, with no code.
TRANSIENT_SIGNS = (
    "http 429", "status 429", "code 429", "error 429", "(429)",
    "rate limit", "too many requests", "timed out", "timeout", "unavailable", "overloaded", "connect",
    "internal error", "internal server error", "bad gateway",
)  # fmt: skip


def error_text() -> Column:
    """The error in a row's REPLY, or an empty text."""
    return F.coalesce(F.parse_json(F.col("REPLY"))["error"].cast(TEXT), F.lit(""))


def is_transient() -> Column:
    """True for transient errors, such as a rate limit. Errors about JSON are left out: they quote the model's reply."""
    start = F.lower(F.substring(error_text(), 1, 120))
    return any_of(F.contains(start, F.lit(sign)) for sign in TRANSIENT_SIGNS) & ~F.contains(start, F.lit("json"))


def is_reusable() -> Column:
    """Whether the cache may serve the reply. Failures are never served."""
    return ~F.col("REJECTED") & F.col("REPLY").is_not_null() & (error_text() == "")


def pick_best_replies(replies: DataFrame) -> DataFrame:
    """REPLY_KEY, REPLY and CALLED_AT of one reply for each key: the newest reusable one, or else the newest."""
    kept = ["REPLY_KEY", "REPLY", "CALLED_AT"]
    order = Window.partition_by("REPLY_KEY").order_by(F.col("REUSABLE").desc(), F.col("CALLED_AT").desc())
    ranked = project(replies, kept, {"REUSABLE": flag(is_reusable())})
    placed = project(ranked, kept, {"PLACE": F.row_number().over(order)})
    return placed.filter(F.col("PLACE") == 1).select(kept)


def reject_replies(store: Store, failures: DataFrame) -> None:
    """Take out of the cache the replies, by REPLY_KEY and CALLED_AT, that held no valid verdict."""
    source = failures.select(F.col("REPLY_KEY").alias("BAD_KEY"), F.col("CALLED_AT").alias("BAD_AT")).distinct()
    same = (F.col("REPLY_KEY") == F.col("BAD_KEY")) & (F.col("CALLED_AT") == F.col("BAD_AT"))
    store.table("JUDGE_REPLIES").update({"REJECTED": F.lit(True)}, same, source)


def forget_replies(store: Store) -> None:
    """Delete the replies that purged runs paid for or were judged in, but for those behind a result that remains.

    Call it under the write lock, after the purged runs' rows of RUNS and SCORES are gone.
    """
    replies = store.table("JUDGE_REPLIES")
    used = union([store.table(name).select("REPLY_KEY") for name in ("SCORES", "PAIR_SCORES")])
    remaining, other = store.table("RUNS").select("RUN_ID"), F.coalesce("OTHER_RUN_ID", "RUN_ID")
    orphans = replies.filter(~F.col("RUN_ID").isin(remaining) | ~other.isin(remaining)).select("RUN_ID", "REPLY_KEY")
    unused = orphans.join(used, "REPLY_KEY", "anti")
    source = unused.select(F.col("RUN_ID").alias("OLD_RUN"), F.col("REPLY_KEY").alias("OLD_KEY")).distinct()
    replies.delete((F.col("RUN_ID") == F.col("OLD_RUN")) & (F.col("REPLY_KEY") == F.col("OLD_KEY")), source)
