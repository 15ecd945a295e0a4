"""GET_LAST_GATE: what a team last asked of its gate, so that a comparison can ask the same."""

import json
from typing import Any

from snowflake.snowpark import Session
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import flag
from evalhouse_procedures.storage.runs import load_run, select_live_runs
from evalhouse_procedures.storage.store import Store


def get_last_gate(session: Session, app_name: str, run_name: str, home: str) -> dict[str, Any]:
    """Return the last verdict that was recorded on a run or, if it has none, on any run of its app.

    The result has its `run_id`, `baseline_run_id`, `verdict`, `reason`, `asked_at` and `options`, which hold the
    margins and the floors. It is empty if there is no such verdict.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    of_app = select_live_runs(store).filter(F.col("APP_NAME") == run.app_name).select("RUN_ID")
    names = ["RUN_ID", "BASELINE_RUN_ID", "VERDICT", "REASON", "ASKED_AT", "OPTIONS"]
    verdicts = store.table("VERDICTS").filter(F.col("RUN_ID").isin(of_app))
    order = [flag(run.rows).desc(), F.col("ASKED_AT").desc()]
    for row in store.select_sorted(verdicts, [F.col(name) for name in names], order, 1).collect():
        found = {name.lower(): row[name] for name in names}
        return found | {"asked_at": row["ASKED_AT"].isoformat(), "options": json.loads(row["OPTIONS"])}
    return {}
