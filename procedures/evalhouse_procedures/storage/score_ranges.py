"""The declared range of imported scores: checking scores against it, and declaring it for stored ones."""

from collections.abc import Callable, Sequence
from typing import Any

from snowflake.snowpark import DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidDataError, format_names
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.store import Store


def check_ranges(scores: DataFrame, rows: Sequence[dict[str, Any]], find_names: Callable[[str], list[str]]) -> None:
    """Refuse a score outside the range in its metric's row of RUN_METRICS. `find_names` gives a run's name by id."""
    outside = F.lit(False)
    ranged = {row["METRIC"]: row for row in rows if row["MIN_SCORE"] is not None or row["MAX_SCORE"] is not None}
    if not ranged:
        return
    for name, row in ranged.items():
        if row["MIN_SCORE"] is not None:
            outside |= (F.col("METRIC") == name) & (F.col("SCORE") < row["MIN_SCORE"])
        if row["MAX_SCORE"] is not None:
            outside |= (F.col("METRIC") == name) & (F.col("SCORE") > row["MAX_SCORE"])
    for found in scores.filter(F.col("SCORE").is_not_null() & outside).limit(1).collect():
        row = ranged[found["METRIC"]]
        raise InvalidDataError(
            f"{found['METRIC']!r} has the score {found['SCORE']:g} "
            f"in run {format_names(find_names(found['RUN_ID']))}, "
            f"outside its range (min_score {row['MIN_SCORE']}, max_score {row['MAX_SCORE']}). "
            "Register a range that holds it, or correct the scores."
        )


def declare_range(store: Store, run_ids: Sequence[str], names: Sequence[str], columns: dict[str, Any]) -> None:
    """Give these runs' imported metrics the `definition_columns`, if their scores fit. Call it under the write lock."""

    def find_names(run_id: str) -> list[str]:
        return [run["RUN_NAME"] for run in store.table("RUNS").filter(F.col("RUN_ID") == run_id).collect()]

    theirs, scores = is_in("RUN_ID", run_ids) & is_in("METRIC", names), store.table("SCORES")
    check_ranges(scores.filter(theirs), [columns | {"METRIC": name} for name in names], find_names)
    store.table("RUN_METRICS").update({column: F.lit(value) for column, value in columns.items()}, theirs)
    scores.update({"VERSION": F.lit(columns["VERSION"])}, theirs)


def is_undeclared(binding: Row | dict[str, Any], higher_is_better: bool | None) -> bool:
    """True for a row of RUN_METRICS that has no range, and either no direction or this one."""
    return binding["MIN_SCORE"] is binding["MAX_SCORE"] is None and binding["HIGHER_IS_BETTER"] in (
        None,
        higher_is_better,
    )
