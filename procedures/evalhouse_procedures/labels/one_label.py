"""ADD_LABEL. It makes no temporary table, which an app with its owner's rights may not."""

from typing import Any

from snowflake.snowpark import Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, NotFoundError
from evalhouse_core.names import check_name
from evalhouse_core.text import MAX_TEXT_LENGTH
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, project
from evalhouse_procedures.storage.label_rows import UNNAMED, find_scale, save_labels, select_answers
from evalhouse_procedures.storage.run_metrics import load_registered
from evalhouse_procedures.storage.runs import load_run, lock_run
from evalhouse_procedures.storage.store import Store


def add_label(
    session: Session,
    app_name: str,
    run_name: str,
    name: str,
    record_id: str,
    score: float,
    comment: str | None,
    labeller: str | None,
    home: str,
) -> dict[str, Any]:
    """Give one record a label under `name`, as ADD_LABELS does for a table of them."""
    store = Store(session, home)
    labeller = UNNAMED if labeller is None else check_name(labeller, "labeller").strip()
    run, scale = load_run(store, app_name, run_name), find_scale(load_registered(store), name)
    if score is None or not scale.lowest <= score <= scale.highest:
        raise InvalidArgumentError(
            f"score cannot be {score}: give {scale.lowest:g} to {scale.highest:g}. {scale.how_to_declare}"
        )
    if comment and len(comment) > MAX_TEXT_LENGTH:
        raise InvalidArgumentError(f"comment is past the limit of {MAX_TEXT_LENGTH:,} characters.")
    answer = select_answers(store, [run.run_id]).filter(F.col("RECORD_ID") == check_name(record_id, "record_id"))
    given = {"LABELLER": F.lit(labeller), "SCORE": F.lit(score).cast(NUMBER), "COMMENT": F.lit(comment).cast(TEXT)}
    with lock_run(store, run, answer.select("RECORD_ID")) as (found,):
        if not found:
            raise NotFoundError(f"Run {run.run_name!r} has no record {record_id!r}.")
        replaced = save_labels(store, run, name, project(answer, ["RECORD_ID", "CONTENT_KEY", "ANSWER_KEY"], given))
    return {"run_name": run.run_name, "name": name, "labels": 1, "replaced": replaced}
