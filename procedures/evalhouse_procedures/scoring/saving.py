"""Writing results: one row for each record and metric, whoever else is writing."""

from collections.abc import Iterator
from contextlib import contextmanager

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import DoubleType

from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.scoring.unscored import RESULT_KEY
from evalhouse_procedures.storage.expressions import TEXT
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

# In the order of METRIC_OUTCOME's array.
OUTCOME_COLUMNS = {"STATUS": TEXT, "SCORE": DoubleType(), "EXPLANATION": TEXT, "DETAILS": TEXT}


@contextmanager
def compute_outcomes(store: Store, rows: DataFrame, *kept: str) -> Iterator[DataFrame]:
    """Score unscored rows that have a REPLY column, once and outside the lock. `kept` columns come along."""
    outcome = store.function("METRIC_OUTCOME", F.col("DEFINITION"), F.col("SELECTED"), F.col("REPLY"))
    with store.scratch(rows.select(*RESULT_KEY, *kept, outcome.alias("OUTCOME"))) as stored:
        parsed = F.parse_json(F.col("OUTCOME"))
        fields = [parsed[place].cast(kind).alias(name) for place, (name, kind) in enumerate(OUTCOME_COLUMNS.items())]
        yield stored.select(*RESULT_KEY, *kept, *fields)


def save_results(store: Store, run: StoredRun, results: DataFrame, judged: bool = False) -> None:
    """Store results where the one held is missing, failed or out of date. Call it under the write lock.

    Results of a definition that was replaced in the meantime are dropped. Judged ones have a REPLY_KEY.
    """
    bound = [row["VERSION"] + row["METRIC"] for row in store.table("RUN_METRICS").filter(run.rows).collect()]
    current = F.concat(F.col("VERSION"), F.col("METRIC")).isin(*bound or [""])
    names = [*RESULT_KEY, *OUTCOME_COLUMNS, *(["REPLY_KEY"] if judged else [])]
    source = results.filter(current).select([F.col(name).alias(f"NEW_{name}") for name in names])
    new = {name: F.col(f"NEW_{name}") for name in names}
    same_result = run.rows & (F.col("METRIC") == new["METRIC"]) & (F.col("RECORD_ID") == new["RECORD_ID"])
    spent = (F.col("STATUS") == ScoreStatus.FAILED.value) | (F.col("CONTENT_HASH") != new["CONTENT_HASH"])
    store.table("SCORES").merge(
        source,
        same_result,
        [F.when_matched(spent).update(new), F.when_not_matched().insert(new | {"RUN_ID": F.lit(run.run_id)})],
    )
