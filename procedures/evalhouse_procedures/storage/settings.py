"""The installation's settings."""

from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.store import Store


def default_judge(store: Store) -> str:
    """Read the judge model that a run gets if it names none."""
    return str(store.table("SETTINGS").filter(F.col("NAME") == "default_judge").collect()[0]["VALUE"])
