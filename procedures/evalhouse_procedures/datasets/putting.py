"""PUT_DATASET_CASES: add cases to a dataset or change them, from any source that ingestion reads."""

from dataclasses import replace
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.dataset_spec import get_field, get_metadata_keys, merge_case_specs, validate_case_spec
from evalhouse_core.errors import InvalidArgumentError, InvalidDataError
from evalhouse_core.names import check_identifier, check_name
from evalhouse_procedures.ingestion.source_cells import read_cells
from evalhouse_procedures.ingestion.source_tables import check_rows
from evalhouse_procedures.storage.cases import build_text_key
from evalhouse_procedures.storage.dataset_versions import (
    CASE_FIELDS,
    SOURCE_COLUMNS,
    STATE_COLUMNS,
    DatasetVersion,
    add_version,
    build_metadata,
    open_dataset,
    select_dataset_cases,
)
from evalhouse_procedures.storage.expressions import TEXT, aggregate, digest, flag, get_value, project, semi_join
from evalhouse_procedures.storage.records import COLUMNS
from evalhouse_procedures.storage.store import Store, none_if_sql_null

_READ = ("INPUT_ID", "ROW_INDEX", *CASE_FIELDS)
_ROW_ORDER = (F.col("ROW_INDEX"), F.length("INPUT_ID"), F.col("INPUT_ID"))


def put_dataset_cases(
    session: Session, dataset_name: str, source_table: str, dataset_spec: Any, home: str
) -> dict[str, Any]:
    """Add a table's rows to a dataset as cases, or update those that it has, and return its `version` and counts.

    The first put makes the dataset, and one that changes nothing makes no version. A row is the case with its
    INPUT_ID; without one, the case with its CONVERSATION_ID and TURN, or else with its INPUT. Only the fields that
    `dataset_spec` maps are changed, and an empty cell clears its field.
    """
    store, spec = Store(session, home), validate_case_spec(none_if_sql_null(dataset_spec))
    check_name(dataset_name, "dataset_name")
    with store.scratch(_read_rows(store, spec, check_identifier(source_table, "source_table"))) as rows:
        check_rows(rows, f"dataset {dataset_name!r}")
        with store.locked():
            before = open_dataset(store, dataset_name)
            dataset = replace(before, spec=merge_case_specs(before.spec, spec))
            current = select_dataset_cases(store, dataset)
            cases = _merge(_identify(rows, current, spec), current, dataset, spec)
            added, changed = _count_changes(cases)
            states = cases.filter(F.col("DIFFERS") == 1)
            outcome = add_version(store, dataset, states=states, added=added, changed=changed)
            if added + changed and "record_root.conversation_id" in dataset.spec:
                _check_turns(select_dataset_cases(store, replace(dataset, version=outcome["version"])))
    return outcome


def _read_rows(store: Store, spec: dict[str, str], name: str) -> DataFrame:
    """The source's cells as _READ, TEXT_KEY and PROBLEM. An empty text or list of contexts is NULL."""
    table, values = read_cells(store, spec, name, {}, {})
    if "SESSION_ID" in values and not values.keys() & {"TURN", "ROW_INDEX", "INPUT_ID"}:
        raise InvalidArgumentError(f"{name} has conversations, but a table's rows have no order. Map TURN.")
    rows = project(table, [], {name: F.lit(None).cast(COLUMNS[name]) for name in _READ} | values)
    cells = {name: F.col(name) for name in (*_READ, "PROBLEM")}
    for text in ("INPUT", "QUERY_TEXT", "GROUND_TRUTH_OUTPUT"):
        cells[text] = F.when(F.trim(F.col(text), F.lit(" \t\r\n")) != "", F.col(text))
    for contexts in ("RETRIEVED_CONTEXTS", "GROUND_TRUTH_CONTEXTS"):
        cells[contexts] = F.when(F.array_size(F.col(contexts)) > 0, F.col(contexts))
    if "TURN" not in values:
        place = F.row_number().over(Window.partition_by("SESSION_ID").order_by(*_ROW_ORDER))
        cells["TURN"] = F.when(F.col("SESSION_ID").is_not_null(), place)
    return project(rows, [], cells | {"TEXT_KEY": build_text_key(store, F.col("INPUT"))})


def _default_id() -> Column:
    """The id of a new case that is given none. It also finds the case that a row with no id means."""
    return F.coalesce(F.concat(F.col("SESSION_ID"), F.lit(":"), F.col("TURN").cast(TEXT)), F.col("TEXT_KEY"))


def _say(*parts: str | Column) -> Column:
    """A sentence, with the start of each column's value in quotes."""
    quoted = [[F.lit(it)] if isinstance(it, str) else [F.lit("'"), F.substring(it, 1, 80), F.lit("'")] for it in parts]
    return F.concat(*(piece for pieces in quoted for piece in pieces))


def _identify(rows: DataFrame, current: DataFrame, spec: dict[str, str]) -> DataFrame:
    """One row for each case that the source names, with its CASE_ID and its PROBLEM."""
    rows = project(rows, [*_READ, "TEXT_KEY"], {"DEFAULT_ID": _default_id()})
    keyed = semi_join(project(current, ["CASE_ID"], {"DEFAULT_ID": _default_id()}), "DEFAULT_ID", rows)
    ends = {"KNOWN_ID": (F.min, F.col("CASE_ID")), "LAST_KNOWN_ID": (F.max, F.col("CASE_ID"))}
    rows = rows.join(aggregate(keyed, ["DEFAULT_ID"], ends), "DEFAULT_ID", "left")
    case_id, name = F.coalesce("INPUT_ID", "KNOWN_ID", "DEFAULT_ID"), F.coalesce("INPUT_ID", "INPUT", "DEFAULT_ID")
    content = digest([F.col("TEXT_KEY" if field == "INPUT" else field) for field in CASE_FIELDS])
    same_case, session = Window.partition_by(case_id), F.col("SESSION_ID")
    problem = (
        F.when(case_id.is_null(), F.lit("A row has neither an input nor an id."))
        .when(
            session.is_not_null() & F.col("TURN").is_null(),
            _say("A row of the conversation ", session, " has no TURN."),
        )
        .when(
            F.col("INPUT_ID").is_null() & (F.col("KNOWN_ID") != F.col("LAST_KNOWN_ID")),
            _say(name, " is the input of both ", F.col("KNOWN_ID"), " and ", F.col("LAST_KNOWN_ID"), ". Map INPUT_ID."),
        )
        .when(
            F.min(content).over(same_case) != F.max(content).over(same_case),
            _say("The rows for ", name, " contradict each other. Keep one, or give each its own INPUT_ID."),
        )
    )
    if "record_root.conversation_id" in spec and "record_root.turn" not in spec:
        rows = rows.join(
            aggregate(current, ["SESSION_ID"], {"HELD": (F.count, F.col("CASE_ID"))}), "SESSION_ID", "left"
        )
        problem = problem.when(
            F.max("TURN").over(Window.partition_by(session)) < F.col("HELD"),
            _say("The rows are only part of the conversation ", session, ". Map TURN, or put all its turns."),
        )
    copy = F.row_number().over(same_case.order_by("ROW_INDEX", "INPUT"))
    rows = project(rows, [*_READ, "TEXT_KEY"], {"CASE_ID": case_id, "PROBLEM": problem, "COPY": copy})
    return rows.filter((F.col("COPY") == 1) | F.col("PROBLEM").is_not_null())


def _merge(rows: DataFrame, current: DataFrame, dataset: DatasetVersion, spec: dict[str, str]) -> DataFrame:
    """Each case's state after the put, with IS_NEW, DIFFERS and PROBLEM."""
    old = {name: F.col(f"OLD_{name}") for name in STATE_COLUMNS}
    held = project(current, [], {f"OLD_{name}": F.col(name) for name in STATE_COLUMNS})
    mapped = {get_field(key).target for key in spec if not key.startswith("metadata.")}
    mapped |= {"TURN"} if "SESSION_ID" in mapped else set()
    state = {name: F.col(name) if name in mapped else old[name] for name in (*CASE_FIELDS, *SOURCE_COLUMNS)}
    state["TEXT_KEY"] = F.col("TEXT_KEY") if "INPUT" in mapped else old["TEXT_KEY"]
    # An input that only served to find its case is no rewording, even if its spacing differs.
    found_by_text = F.col("INPUT_ID").is_null() & (F.col("TEXT_KEY") == old["TEXT_KEY"])
    state["INPUT"] = F.when(found_by_text, old["INPUT"]).otherwise(state["INPUT"])
    state["TURN"] = F.when(state["SESSION_ID"].is_not_null(), state["TURN"])
    if tags := get_metadata_keys(spec):
        holders = {key: F.col("METADATA") if key in tags else old["METADATA"] for key in dataset.metadata_keys}
        state["METADATA"] = build_metadata({key: get_value(holder, key) for key, holder in holders.items()})

    is_new = old["CASE_ID"].is_null()
    place = F.row_number().over(Window.partition_by(is_new).order_by("ROW_INDEX", F.length("CASE_ID"), "CASE_ID"))
    lacks_input = _say("The case ", F.col("CASE_ID"), " would have no input. A new case needs INPUT.")
    columns = {
        "ROW_INDEX": F.coalesce(old["ROW_INDEX"], place + (dataset.next_row_index - 1)),
        "IS_NEW": flag(is_new),
        "DIFFERS": flag(digest([state[name] for name in CASE_FIELDS]) != digest([old[name] for name in CASE_FIELDS])),
        "PROBLEM": F.coalesce(F.col("PROBLEM"), F.when(state["TEXT_KEY"].is_null(), lacks_input)),
    }
    return project(rows.join(held, F.col("CASE_ID") == old["CASE_ID"], "left"), ["CASE_ID"], state | columns)


def _count_changes(cases: DataFrame) -> tuple[int, int]:
    """How many cases are added and how many changed; or a refusal."""
    totals = F.sum("IS_NEW").alias("ADDED"), F.sum("DIFFERS").alias("WRITTEN")
    problems = F.min("PROBLEM").alias("FIRST_PROBLEM"), F.count("PROBLEM").alias("BAD")
    ((added, written, problem, bad),) = cases.agg(*totals, *problems).collect()
    if bad:
        raise InvalidDataError(f"{problem} Rows that cannot be put: {bad}. Nothing was stored.")
    return int(added), int(written) - int(added)


def _check_turns(cases: DataFrame) -> None:
    ends = {"FIRST_ID": (F.min, F.col("CASE_ID")), "LAST_ID": (F.max, F.col("CASE_ID"))}
    turns = aggregate(cases.filter(F.col("SESSION_ID").is_not_null()), ["SESSION_ID", "TURN"], ends)
    bad = turns.filter((F.col("FIRST_ID") != F.col("LAST_ID")) | F.col("TURN").is_null())
    for session, turn, first, last in bad.limit(1).collect():
        problem = (
            f"{first!r} would have no TURN" if turn is None else f"{first!r} and {last!r} would both be turn {turn}"
        )
        raise InvalidDataError(f"In the conversation {session!r}, {problem}. Nothing was stored.")
