"""The installation's settings."""

import os

from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.store import Store


def default_judge(store: Store) -> str:
    """The judge of a run that names none. The variable serves the embedded warehouse; Snowflake never has it."""
    if model := os.environ.get("EVALHOUSE_JUDGE_MODEL"):
        return model
    return str(store.table("SETTINGS").filter(F.col("NAME") == "default_judge").collect()[0]["VALUE"])
