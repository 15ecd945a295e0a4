"""Check an installation: the DOCTOR procedure's checks, and an upload from this machine."""

import pandas as pd

from evalhouse.connection import Connection
from evalhouse_core.errors import ForbiddenError, StoreVersionError, WarehouseError
from evalhouse_core.health_checks import Check, Finding, Health, expect, run_checks
from evalhouse_core.version import __version__


def diagnose(house: Connection, judge: str | None, agent: str | None, agent_type: str | None) -> pd.DataFrame:
    """Run the checks, and return a row for each: its `name`, `status`, `detail` and `fix`."""
    try:
        rows = house.frame("DOCTOR", judge=judge, agent=agent, agent_type=agent_type, client_version=__version__)
    except (StoreVersionError, ForbiddenError, WarehouseError) as error:
        fix = (
            f"Run `evalhouse deploy`, or name the right schema with --home. If it is deployed, your role needs a "
            f"warehouse, SNOWFLAKE.PYPI_REPOSITORY_USER and: GRANT DATABASE ROLE {house.home}_USER TO ROLE <role>;"
        )
        return pd.DataFrame([Finding("version", Health.FAILED.value, error.message, fix)])
    fix = "Let this machine reach the storage hosts that SELECT SYSTEM$ALLOWLIST() names, or ingest from tables."
    return pd.concat(
        [rows, pd.DataFrame(run_checks([Check("upload", lambda: _check_upload(house), fix)]))], ignore_index=True
    )


def _check_upload(house: Connection) -> str:
    sent = pd.DataFrame(
        {"WORDS": ["it's \\ é"], "SCORE": [0.1 + 0.2], "MOMENT": [pd.Timestamp("2026-01-01 12:00:00.5")]}
    )
    with house.upload(sent) as table:
        expect("An uploaded row", house.query(f"SELECT * FROM {table}").to_dict("records"), sent.to_dict("records"))
    return "A DataFrame arrives unchanged."
