"""A dataset's cases as the rows of a run that calls an app."""

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.dataset_spec import get_field, normalize_column_name
from evalhouse_procedures.storage.dataset_versions import (
    CASE_FIELDS,
    DatasetVersion,
    select_dataset_cases,
    sum_conversations,
)
from evalhouse_procedures.storage.expressions import digest, project
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store


def select_dataset_rows(store: Store, run: StoredRun, dataset: DatasetVersion) -> DataFrame:
    """RUN_ID, RECORD_ID and PLANNED_COLUMNS for each case.

    RECORD_ID is a hash of all that the app is given, in the case's whole conversation. So it stays the same from
    version to version for just as long as the app's answer is still an answer to the case.
    """
    parameters = set(map(normalize_column_name, run.config.app_parameters or ()))
    passed = [
        get_field(key).target
        for key, column in dataset.spec.items()
        if key.startswith("metadata.") and parameters & set(map(normalize_column_name, (get_field(key).target, column)))
    ]
    arguments = F.object_construct(*(part for key in passed for part in (F.lit(key), F.col("METADATA")[key])))
    given = [*map(F.col, ("CASE_ID", "INPUT", "QUERY_TEXT", "RETRIEVED_CONTEXTS", "SESSION_ID")), arguments]
    return project(
        sum_conversations(select_dataset_cases(store, dataset), given),
        ["CASE_ID", "ROW_INDEX", *CASE_FIELDS],
        {
            "RUN_ID": F.lit(run.run_id),
            "RECORD_ID": digest([F.lit(run.run_id), F.col("CASE_ID"), F.col("TOTAL")]),
            "INPUT_ID": F.col("CASE_ID"),
            "BATCH_ID": F.lit(dataset.dataset_id),
        },
    )
