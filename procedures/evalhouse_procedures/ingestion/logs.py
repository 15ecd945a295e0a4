"""Ingestion of logged results: store a source's rows as records, all or none."""

from typing import Any

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.ingestion.source_tables import Source
from evalhouse_procedures.storage.records import imported_result


def _scores(rows: DataFrame, source: Source, metric: dict[str, Any]) -> DataFrame:
    score = F.col(source.scores[metric["METRIC"]])
    absent = F.when(score.is_null(), F.lit("The source has no score for this row."))
    return rows.select(
        "RUN_ID",
        "RECORD_ID",
        "CONTENT_HASH",
        F.lit(metric["METRIC"]).alias("METRIC"),
        F.lit(metric["VERSION"]).alias("VERSION"),
        *imported_result(score, ScoreStatus.NOT_APPLICABLE, absent),
    )
