"""ADD_LABELS: people's labels, from a table."""

from typing import Any

from snowflake.snowpark import Column, DataFrame, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.dataset_spec import UPLOAD_ROW_INDEX
from evalhouse_core.errors import InvalidDataError
from evalhouse_core.label_columns import RECORD_KEYS, choose_label_columns, to_dataset_spec
from evalhouse_core.names import check_identifier
from evalhouse_core.phrases import format_count
from evalhouse_procedures.ingestion.source_cells import column_types, read_cells
from evalhouse_procedures.ingestion.source_tables import check_rows
from evalhouse_procedures.storage.cases import build_text_key
from evalhouse_procedures.storage.expressions import TEXT, aggregate, flag, project
from evalhouse_procedures.storage.label_rows import LabelScale, check_labeller, find_scale, save_labels, select_answers
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_metrics import load_registered
from evalhouse_procedures.storage.runs import StoredRun, load_run, lock_run
from evalhouse_procedures.storage.store import Store, none_if_sql_null


def add_labels(
    session: Session,
    app_name: str,
    run_name: str,
    name: str,
    source_table: str,
    labeller: str | None,
    column_names: Any,
    home: str,
) -> dict[str, Any]:
    """Attach people's labels to a run's records under `name`, all or none, and return the counts.

    The table has SCORE and one of RECORD_ID, INPUT_ID and INPUT. It may have COMMENT, LABELLER (for which `labeller` is
    the default) and RUN_NAME. `column_names` names those that are called otherwise, as in `{'score': 'RATING'}`. Rows
    with no score, or of another run, are skipped. A label replaces its labeller's earlier one for the same answer.
    Scores run from 0 to 1, unless `name` is registered as an imported metric with another range.
    """
    store, table = Store(session, home), check_identifier(source_table, "source_table")
    labeller = check_labeller(labeller)
    run, scale = load_run(store, app_name, run_name), find_scale(load_registered(store), name)
    available = [column for column in column_types(session.table(table), table) if column != UPLOAD_ROW_INDEX]
    columns = choose_label_columns(available, none_if_sql_null(column_names) or {})
    key = next(key for key in RECORD_KEYS if key in columns)

    given = _read_labels(store, run, table, columns, key, scale, labeller)
    with store.scratch(_match_records(store, run, given, key)) as rows:
        totals = F.count("SCORE").alias("USED"), F.sum("IS_OTHER").alias("OTHERS")
        found = check_rows(rows, f"the labels {name!r}", *totals)
        used, others = int(found["USED"]), int(found["OTHERS"])
        if not used and not others:  # A sheet may rightly hold nothing new for one of its runs.
            raise InvalidDataError(f"No row has a score ({format_count(found['N'], 'row')} read).")
        with lock_run(store, run):
            replaced = save_labels(store, run, name, _merge_equal_answers(rows))
    skipped = {"blank": int(found["N"]) - used - others, "other_runs": others}
    return {"run_name": run.run_name, "name": name, "labels": used, "replaced": replaced, **skipped}


def _read_labels(
    store: Store, run: StoredRun, name: str, columns: dict[str, str], key: str, scale: LabelScale, labeller: str
) -> DataFrame:
    """GIVEN_KEY as written and as MATCH_KEY, LABELLER, COMMENT, PROBLEM, IS_OTHER, and SCORE if the row is used."""
    table, cells = read_cells(store, to_dataset_spec(columns), name, {"label": "SCORE"}, {})
    absent = F.lit(None).cast(TEXT)
    written = cells["INPUT"] if key == "input" else F.trim(cells["INPUT_ID"])
    own_names = [it.strip() for it in run.names]
    other = flag(~F.trim(cells.get("MODEL", absent)).isin(own_names))
    rows = project(
        table,
        [],
        {
            "GIVEN_KEY": written,
            "LABELLER": F.coalesce(F.trim(cells.get("SESSION_ID", absent)), F.lit(labeller)),
            "COMMENT": cells.get("OUTPUT", absent),
            "IS_OTHER": other,
            "SCORE": F.when(other == 0, cells["SCORE"]),
            "UNREAD": cells["PROBLEM"],
        },
    )
    score, advice = F.col("SCORE"), f" is outside {scale.lowest:g} to {scale.highest:g}. {scale.how_to_declare}"
    outside = F.when((score < scale.lowest) | (score > scale.highest), _say("The label ", score, advice))
    matched = build_text_key(store, F.col("GIVEN_KEY")) if key == "input" else F.col("GIVEN_KEY")
    keep = ["GIVEN_KEY", "LABELLER", "COMMENT", "IS_OTHER", "SCORE"]
    return project(rows, keep, {"MATCH_KEY": matched, "BAD_CELL": F.coalesce(F.col("UNREAD"), outside)})


def _match_records(store: Store, run: StoredRun, given: DataFrame, key: str) -> DataFrame:
    """Give each row its record's id and keys, or a PROBLEM."""
    by = F.col("TEXT_KEY" if key == "input" else key.upper())
    records = project(select_records(store, [run.run_id]), ["RECORD_ID"], {"MATCH_KEY": by})
    answers = records.join(
        select_answers(store, [run.run_id]).select("RECORD_ID", "CONTENT_KEY", "ANSWER_KEY"), "RECORD_ID"
    )
    keys = ["RECORD_ID", "CONTENT_KEY", "ANSWER_KEY"]
    ends = {name: (F.min, F.col(name)) for name in keys} | {"LAST_ANSWER": (F.max, F.col("ANSWER_KEY"))}
    rows = given.join(aggregate(answers, ["MATCH_KEY"], ends), "MATCH_KEY", "left")
    same = Window.partition_by("RECORD_ID", "LABELLER")
    rows = project(rows, ["*"], {"LEAST": F.min("SCORE").over(same), "MOST": F.max("SCORE").over(same)})

    shown = F.concat(F.lit(f"the {key} '"), F.substring(F.coalesce("GIVEN_KEY", F.lit("")), 1, 80), F.lit("'"))
    problem = (
        F.when(F.col("SCORE").is_null(), F.lit(None).cast(TEXT))
        .when(F.col("RECORD_ID").is_null(), _say(f"No record of run {run.run_name!r} has ", shown, "."))
        .when(
            F.col("ANSWER_KEY") != F.col("LAST_ANSWER"),
            _say("Several answers have ", shown, ". Say which by its record_id."),
        )
        .when(
            F.col("LEAST") != F.col("MOST"),
            _say("One labeller gives different scores for ", shown, ". Keep one, or add a column 'labeller'."),
        )
    )
    keep = [*keys, "LABELLER", "SCORE", "COMMENT", "IS_OTHER"]
    return project(rows, keep, {"PROBLEM": F.coalesce(F.col("BAD_CELL"), problem)})


def _say(start: str, value: Column, end: str) -> Column:
    return F.concat(F.lit(start), value.cast(TEXT), F.lit(end))


def _merge_equal_answers(rows: DataFrame) -> DataFrame:
    """One row for each labeller and answer. Scores that were given to several records with that answer are averaged."""
    first = {name: (F.min, F.col(name)) for name in ("RECORD_ID", "CONTENT_KEY", "COMMENT")}
    scores = {name: (fold, F.col("SCORE")) for name, fold in (("MEAN", F.avg), ("LEAST", F.min), ("MOST", F.max))}
    merged = aggregate(rows.filter(F.col("SCORE").is_not_null()), ["ANSWER_KEY", "LABELLER"], first | scores)
    mean = F.least(F.greatest("MEAN", "LEAST"), F.col("MOST"))  # Rounding must not take it out of the range.
    return project(merged, ["ANSWER_KEY", "LABELLER", *first], {"SCORE": mean})
