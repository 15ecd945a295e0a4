"""RECORD_GATE and GET_VERDICTS: a gate that keeps its verdict, and the verdicts that were kept."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.names import split_pinned_runs
from evalhouse_procedures.comparison.gating import decide_gate, pair_for_gate, parse_gate_options, require_pass
from evalhouse_procedures.storage.runs import load_run
from evalhouse_procedures.storage.store import Store
from evalhouse_procedures.storage.verdict_rows import record_refusal, record_verdict


def record_gate(
    session: Session,
    app_name: str,
    baseline: str | None,
    candidate: str,
    margins: Any,
    options: Any,
    raise_unless_pass: bool | None,
    request_id: str | None,
    home: str,
) -> dict[str, Any]:
    """`CHECK_GATE`, with the verdict kept in the view RUN_VERDICTS. The result also has its `verdict_id`.

    A verdict that raises is stored first, and runs that cannot be paired leave an inconclusive one. A call that repeats
    an earlier one's `request_id` stores it only once.
    """
    store, asked = Store(session, home), parse_gate_options(margins, options)
    runs = pair_for_gate(store, app_name, baseline, candidate, asked)
    against = None if baseline is None else runs.sides.baseline
    with record_refusal(store, against, runs.sides.candidate, asked, request_id):
        result = decide_gate(runs, asked)
    result["verdict_id"] = record_verdict(store, against, runs.sides.candidate, asked, result, request_id)
    return require_pass(result) if raise_unless_pass else result


def get_verdicts(session: Session, app_name: str, run_name: str | None, home: str) -> DataFrame:
    """List the verdicts recorded on an app's runs, or on one, oldest first. `margins` and `floors` are JSON."""
    store = Store(session, home)
    wanted = F.col("APP_NAME") == split_pinned_runs(app_name)[0]
    if run_name is not None:
        wanted &= F.col("RUN_ID") == load_run(store, app_name, run_name).run_id
    names = "ASKED_AT RUN_NAME BASELINE VERDICT REASON MARGINS FLOORS DATASET_NAME DATASET_VERSION ASKED_BY VERDICT_ID"
    columns = [F.to_json(name).alias(name) if name in ("MARGINS", "FLOORS") else F.col(name) for name in names.split()]
    return store.select_sorted(store.table("RUN_VERDICTS").filter(wanted), columns, [F.col("ASKED_AT")])
