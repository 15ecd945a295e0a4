"""GET_LABELS and REMOVE_LABELS."""

from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.names import check_name
from evalhouse_procedures.storage.call_arguments import parse_ids
from evalhouse_procedures.storage.expressions import is_in
from evalhouse_procedures.storage.label_rows import select_answers, select_labels
from evalhouse_procedures.storage.runs import load_run, lock_run
from evalhouse_procedures.storage.store import Store


def get_labels(session: Session, app_name: str, run_name: str, name: str | None, home: str) -> DataFrame:
    """Return the labels of a run's records, under one name or all, with those that carry over from other runs."""
    store = Store(session, home)
    labels = select_labels(store, [load_run(store, app_name, run_name).run_id], name)
    key = ["RECORD_ID", "LABEL_NAME", "LABELLER"]
    return labels.select(*key, "SCORE", "COMMENT", "LABELLED_AT").sort(key)


def remove_labels(
    session: Session, app_name: str, run_name: str, name: str, labeller: str | None, record_ids: Any, home: str
) -> dict[str, Any]:
    """Delete the labels of a run's records under `name`, or only those of one `labeller` or of some `record_ids`.

    A label belongs to its answer, so other runs with that answer lose it too. Returns how many were `removed`.
    """
    store, ids = Store(session, home), parse_ids(record_ids, "record_ids")
    run = load_run(store, app_name, run_name)
    chosen = F.lit(True) if ids is None else is_in("RECORD_ID", ids)
    answers = select_answers(store, [run.run_id]).filter(chosen).select("ANSWER_KEY")
    wanted = F.col("LABEL_NAME") == check_name(name, "name")
    if labeller is not None:
        wanted &= F.col("LABELLER") == labeller
    with lock_run(store, run):
        removed = store.table("LABELS").delete(wanted & ((run.rows & chosen) | F.col("ANSWER_KEY").isin(answers)))
    return {"run_name": run.run_name, "name": name, "removed": int(removed.rows_deleted)}
