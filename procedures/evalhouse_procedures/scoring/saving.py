"""Writing results: one row for each record and metric, whoever else is writing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.inline_rows import fits_inline
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.scoring.unscored import RESULT_KEY
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, make_schema
from evalhouse_procedures.storage.histories import has_other_history
from evalhouse_procedures.storage.record_writes import match_source, rename_source
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

# In the order of METRIC_OUTCOME's array.
OUTCOME_COLUMNS = {"STATUS": TEXT, "SCORE": NUMBER, "EXPLANATION": TEXT, "DETAILS": TEXT}


RESULT_COLUMNS = dict.fromkeys(RESULT_KEY, TEXT) | OUTCOME_COLUMNS


def _select_outcomes(store: Store, rows: DataFrame, *kept: str) -> DataFrame:
    outcome = store.function("METRIC_OUTCOME", F.col("DEFINITION"), F.col("SELECTED"), F.col("REPLY"))
    return rows.select(*RESULT_KEY, *kept, outcome.alias("OUTCOME"))


@contextmanager
def compute_outcomes(store: Store, rows: DataFrame, *kept: str) -> Iterator[DataFrame]:
    """Score unscored rows that have a REPLY column, once and outside the lock. `kept` columns come along."""
    with store.scratch(_select_outcomes(store, rows, *kept)) as stored:
        parsed = F.parse_json(F.col("OUTCOME"))
        fields = [parsed[place].cast(kind).alias(name) for place, (name, kind) in enumerate(OUTCOME_COLUMNS.items())]
        yield stored.select(*RESULT_KEY, *kept, *fields)


def fetch_outcomes(store: Store, rows: DataFrame) -> DataFrame | None:
    """`compute_outcomes` for a few rows, with no temporary table. None if the results are too large for a statement."""
    results = [(*key, *json.loads(outcome)) for *key, outcome in _select_outcomes(store, rows).collect()]
    return store.packed_rows(results, make_schema(RESULT_COLUMNS)) if fits_inline(results) else None


def save_outcomes(store: Store, run: StoredRun, results: DataFrame, judged: bool = False) -> None:
    """Store results where the one held is missing, failed or out of date. Call it under the write lock.

    Results of a definition that was replaced in the meantime are dropped. Judged ones have a REPLY_KEY and a
    JUDGED_HISTORY.
    """
    bound = store.table("RUN_METRICS").filter(run.rows).select("METRIC", "VERSION")
    names = [*RESULT_KEY, *OUTCOME_COLUMNS, *(["REPLY_KEY", "JUDGED_HISTORY"] if judged else [])]
    source, new = rename_source(results.join(bound, ["METRIC", "VERSION"], "semi"), names)
    replaceable = (F.col("STATUS") == ScoreStatus.FAILED.value) | (F.col("CONTENT_HASH") != new["CONTENT_HASH"])
    if judged:
        replaceable |= has_other_history(new["JUDGED_HISTORY"])
    store.table("SCORES").merge(
        source,
        match_source(run, new, ["METRIC", "RECORD_ID"]),
        [F.when_matched(replaceable).update(new), F.when_not_matched().insert(new | {"RUN_ID": F.lit(run.run_id)})],
    )
