"""A dataset's cases as the rows of a run that calls an app."""

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.dataset_versions import CASE_FIELDS, DatasetVersion, select_given
from evalhouse_procedures.storage.expressions import digest, project
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store


def select_dataset_rows(store: Store, run: StoredRun, dataset: DatasetVersion) -> DataFrame:
    """RUN_ID, RECORD_ID and PLANNED_COLUMNS for each case.

    RECORD_ID is a hash of all that the app is given, in the case's whole conversation. So it stays the same from
    version to version for just as long as the app's answer is still an answer to the case.
    """
    return project(
        select_given(store, dataset, [run]),
        ["CASE_ID", "ROW_INDEX", *CASE_FIELDS],
        {
            "RUN_ID": F.lit(run.run_id),
            "RECORD_ID": digest([F.lit(run.run_id), F.col("CASE_ID"), F.col("TOTAL")]),
            "INPUT_ID": F.col("CASE_ID"),
            "BATCH_ID": F.lit(dataset.dataset_id),
        },
    )
