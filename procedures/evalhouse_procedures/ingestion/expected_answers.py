"""`expected_from`: match a run's logged records to a dataset's cases, and give them those cases' answers and tags."""

from typing import Any

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.dataset_spec import get_field, get_metadata_keys
from evalhouse_core.errors import InvalidDataError
from evalhouse_core.phrases import format_count
from evalhouse_core.record_fields import ANSWER_COLUMNS, EXPECTED_COLUMNS
from evalhouse_procedures.ingestion.relabelling import has_changed, relabel_records, warn_of_outdated
from evalhouse_procedures.storage.cases import case_key, given_id
from evalhouse_procedures.storage.dataset_versions import (
    DatasetVersion,
    build_metadata,
    select_keyed_cases,
    select_states,
)
from evalhouse_procedures.storage.expressions import aggregate, flag, get_value, project
from evalhouse_procedures.storage.records import COLUMNS, select_records
from evalhouse_procedures.storage.run_metrics import load_metrics
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

_WARNINGS = {
    "unmatched": "{records} matched no case of {dataset}, and got no expected answers from it. "
    "An input that several cases share needs its case's id as INPUT_ID.",
    "reworded": "{records} answered an earlier wording of a case of {dataset}, and got none of its new answers.",
    "other_input": "{records} came with the id of a case of {dataset}, but another input. Check that the ids agree.",
    "overruled": "{records} came with another expected answer than the case's in {dataset}, which replaces it.",
}


def take_expected_answers(store: Store, run: StoredRun, dataset: DatasetVersion) -> dict[str, Any]:
    """Bring the run's records in line with this version, and return the counts. Call it under the write lock."""
    rows = match_records(store, run, dataset, select_records(store, [run.run_id]))
    counts, warnings = count_matches(run, dataset, rows, must_match=True)
    metrics = load_metrics(store, run)
    outdated = relabel_records(store, run, metrics, rows)
    return counts | {"outdated_scores": outdated, "warnings": warnings + warn_of_outdated(metrics, outdated)}


def match_records(store: Store, run: StoredRun, dataset: DatasetVersion, records: DataFrame) -> DataFrame:
    """Rows of RECORDS with what their cases say, as `relabel_records` and `count_matches` take them."""
    return _add_new_values(_match_cases(store, records, dataset), run, dataset)


def count_matches(
    run: StoredRun, dataset: DatasetVersion, rows: DataFrame, *, must_match: bool
) -> tuple[dict[str, int], list[str]]:
    """How many rows are `relabelled` and `unmatched`, and warnings. With `must_match`, refuse if none has a case."""
    matched, fresh = F.col("FOUND_ID").is_not_null(), F.col("CASE_ID").is_null()
    mapped = {get_field(key).target for key in run.config.dataset_spec}
    kinds = {
        "records": F.lit(True),
        "relabelled": has_changed(),
        "unmatched": ~matched,
        "reworded": F.col("IS_REWORDED") == 1,
        "other_input": (F.col("IS_REWORDED") == 0) & (F.col("TEXT_KEY") != F.col("FOUND_TEXT_KEY")),
        "overruled": fresh & F.col("EXPECTED_KEY").is_not_null() & has_changed(sorted(mapped & {*EXPECTED_COLUMNS})),
    }
    (found,) = rows.agg(*(F.sum(flag(kind)).alias(f"N_{name}") for name, kind in kinds.items())).collect()
    counts = {name: int(count or 0) for name, count in zip(kinds, found, strict=True)}
    shown = f"dataset {dataset.name!r}, version {dataset.version}"
    if must_match and counts["unmatched"] == counts["records"] > 0:
        raise InvalidDataError(
            f"No record of run {run.run_name!r} matches a case of {shown}. Map the cases' ids as INPUT_ID, or their "
            "inputs as INPUT, with CONVERSATION_ID for turns. Nothing was stored."
        )
    warnings = [
        text.format(records=format_count(counts[name], "record"), dataset=shown)
        for name, text in _WARNINGS.items()
        if counts[name]
    ]
    return {name: counts[name] for name in ("relabelled", "unmatched")}, warnings


def _match_cases(store: Store, records: DataFrame, dataset: DatasetVersion) -> DataFrame:
    """The records, each with its case's columns after FOUND_: by input id, else by text, else the case that it had."""
    cases = select_keyed_cases(store, dataset)
    texts = aggregate(cases, ["CASE_KEY"], {"BY_TEXT": (F.min, F.col("CASE_ID")), "N": (F.count, F.col("CASE_ID"))})
    found = {"FOUND_ID": F.col("CASE_ID"), "FOUND_KEY": F.col("CASE_KEY")}
    found |= {f"FOUND_{name}": F.col(name) for name in ("TEXT_KEY", *ANSWER_COLUMNS)}
    earlier = project(
        select_states(store, dataset).filter(F.col("TO_VERSION") <= dataset.version),
        [],
        {"EARLIER_ID": F.col("CASE_ID"), "EARLIER_TEXT": F.col("TEXT_KEY")},
    )
    rows = (
        records.join(cases.select(F.col("CASE_ID").alias("BY_ID")), given_id() == F.col("BY_ID"), "left")
        .join(texts.filter(F.col("N") == 1).select("CASE_KEY", "BY_TEXT"), case_key() == F.col("CASE_KEY"), "left")
        .join(project(cases, [], found), F.coalesce("BY_ID", "BY_TEXT", "CASE_ID") == F.col("FOUND_ID"), "left")
        .join(
            earlier.distinct(),
            (F.col("FOUND_ID") == F.col("EARLIER_ID")) & (F.col("TEXT_KEY") == F.col("EARLIER_TEXT")),
            "left",
        )
    )
    had_old_text = F.col("EARLIER_ID").is_not_null() & (F.col("TEXT_KEY") != F.col("FOUND_TEXT_KEY"))
    reworded = had_old_text | (F.col("BY_ID").is_null() & (case_key() != F.col("FOUND_KEY")))
    return project(rows, [*COLUMNS, *found], {"IS_REWORDED": flag(reworded)})


def _add_new_values(rows: DataFrame, run: StoredRun, dataset: DatasetVersion) -> DataFrame:
    """A matched record gets every field that the dataset has. A retired case's answers are taken back."""
    matched = F.col("FOUND_ID").is_not_null()
    takes, keeps_answers = matched & (F.col("IS_REWORDED") == 0), matched | F.col("CASE_ID").is_null()
    held = {get_field(key).target for key in dataset.spec}
    new: dict[str, Column] = {
        name: F.when(takes, F.col(f"FOUND_{name}")).when(keeps_answers, F.col(name)) if name in held else F.col(name)
        for name in EXPECTED_COLUMNS
    }
    tags = {key: get_value(F.col("METADATA"), key) for key in get_metadata_keys(run.config.dataset_spec)}
    tags |= {key: get_value(F.col("FOUND_METADATA"), key) for key in dataset.metadata_keys}
    new["METADATA"] = F.when(takes, build_metadata(tags)).otherwise(F.col("METADATA")) if tags else F.col("METADATA")
    new["CASE_ID"] = F.coalesce("FOUND_ID", "CASE_ID")
    new["INPUT_ID"] = F.coalesce(given_id(), F.col("FOUND_ID"), F.col("INPUT_ID"))
    return project(rows, ["*"], {f"NEW_{name}": value for name, value in new.items()})
