"""Conditions that choose a run's records: by their text, or by a result on them, their spans or their session."""

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.storage.expressions import any_of, project
from evalhouse_procedures.storage.records import SCORE_KEY, select_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

SESSION_OWNER_PREFIX = "session of "


def holds_text(search: str, *columns: str) -> Column:
    """Whether one of the columns holds the words in this order, whatever their letter case and the space between."""
    words, tests = search.split(), []
    for name in columns:
        text = F.lower(F.coalesce(F.col(name), F.lit("")))
        found = F.contains(text, F.lower(F.lit(max(words, key=len, default=""))))
        if len(words) > 1:
            found &= F.contains(F.regexp_replace(text, F.lit(r"\s+"), F.lit(" ")), F.lower(F.lit(" ".join(words))))
        tests.append(found)
    return any_of(tests)


def session_owner() -> Column:
    """The OWNER of the results of a record's session."""
    return F.concat(F.lit(SESSION_OWNER_PREFIX), F.col("SESSION_ID"))


def _select_targets(store: Store, run: StoredRun) -> DataFrame:
    """SCORE_KEY and PARTITION_TYPE of all that a metric can score. OWNER is its record's id, or `session_owner`."""
    level = F.col("PARTITION_TYPE")
    owner = (
        F.when(level == PartitionType.SPAN.value, F.col("BATCH_ID"))
        .when(level == PartitionType.SESSION.value, session_owner())
        .otherwise(F.col("RECORD_ID"))
    )
    return project(select_records(store, [run.run_id], None), [*SCORE_KEY, "PARTITION_TYPE"], {"OWNER": owner})


def select_owned_results(store: Store, run: StoredRun, wanted: Column, how: str = "inner") -> DataFrame:
    """`_select_targets`, joined with the wanted rows of SCORES."""
    scores = store.table("SCORES").filter(run.rows & wanted)
    parts = scores.select(*SCORE_KEY, "METRIC", "STATUS", "SCORE", "EXPLANATION")
    results: DataFrame = _select_targets(store, run).join(parts, SCORE_KEY, how)
    return results


def owns_any(results: DataFrame) -> Column:
    """Whether a record, one of its spans or its session has one of these rows of `select_owned_results`."""
    owners = results.select("OWNER")
    return F.col("RECORD_ID").isin(owners) | session_owner().isin(owners)
