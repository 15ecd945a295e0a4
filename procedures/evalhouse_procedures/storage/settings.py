"""The installation's settings."""

from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.store import Store


def select_default_judge(store: Store) -> DataFrame:
    """One row, whose VALUE is the judge model that a run gets if it names none."""
    return store.table("SETTINGS").filter(F.col("NAME") == "default_judge").select("VALUE")


def select_judge_server(store: Store) -> DataFrame:
    """At most one row, whose VALUE identifies the server that stands in for Cortex."""
    return store.table("SETTINGS").filter(F.col("NAME") == "judge_server").select("VALUE")


def default_judge(store: Store) -> str:
    """Read the default judge model."""
    return str(select_default_judge(store).collect()[0]["VALUE"])
