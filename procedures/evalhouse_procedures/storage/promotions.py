"""Rows of PROMOTIONS: which run each alias points at, and which it did before."""

from collections.abc import Sequence
from enum import StrEnum

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.store import Store


class PromotionState(StrEnum):
    """What became of a promotion."""

    CURRENT = "current"
    SUPERSEDED = "superseded"
    UNDONE = "undone"
    DROPPED = "dropped"


IS_CURRENT = F.col("STATE") == PromotionState.CURRENT.value
IS_RELEASE = is_in("STATE", [PromotionState.CURRENT.value, PromotionState.SUPERSEDED.value])
"""True for the promotions that make up an alias's history."""


def match_alias(app_name: str, alias: str) -> Column:
    """Selects an alias's rows of PROMOTIONS."""
    return (F.col("APP_NAME") == app_name) & (F.col("ALIAS") == alias)


def find_aliased(store: Store, run_ids: Sequence[str], alias: str) -> set[str]:
    """Those of the runs that an alias of this name points at. With no runs it takes no statement."""
    promotions = store.table("PROMOTIONS").filter(IS_CURRENT & (F.col("ALIAS") == alias) & is_in("RUN_ID", run_ids))
    return {row["RUN_ID"] for row in promotions.select("RUN_ID").collect()} if run_ids else set()


def join_aliases(store: Store, runs: DataFrame) -> DataFrame:
    """Rows of RUNS, each once for every ALIAS that points at it, or once with none."""
    joined: DataFrame = runs.join(
        store.table("PROMOTIONS").filter(IS_CURRENT).select("RUN_ID", "ALIAS"), "RUN_ID", "left"
    )
    return joined
