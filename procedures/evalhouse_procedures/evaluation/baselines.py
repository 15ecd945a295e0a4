"""Give a baseline the expected answers that were corrected since it ran, which takes no call of the app."""

from dataclasses import replace

from snowflake.snowpark import DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import ANSWER_COLUMNS, EXPECTED_COLUMNS
from evalhouse_procedures.datasets.run_updates import keep_level_scores, update_run_dataset
from evalhouse_procedures.ingestion.relabelling import RELABELLED_COLUMNS, has_changed, relabel_records
from evalhouse_procedures.storage.cases import case_key, get_expected_hash
from evalhouse_procedures.storage.dataset_versions import DatasetVersion, load_run_dataset, select_dataset_cases
from evalhouse_procedures.storage.expressions import digest, project
from evalhouse_procedures.storage.records import COLUMNS, select_records
from evalhouse_procedures.storage.run_metrics import load_metrics
from evalhouse_procedures.storage.runs import StoredRun, load_run, lock_run
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Imported


def update_baseline(store: Store, baseline: StoredRun, candidate: StoredRun) -> tuple[StoredRun, list[str]]:
    """The baseline, with the candidate's expected answers if those correct it, and a note if they did.

    A baseline that called its app is left alone while the dataset has only grown or shrunk, as a gate allows for that.
    """
    if baseline.dataset_id is None:
        return baseline, _copy_expected_answers(store, baseline, candidate)
    old, new = baseline.dataset_version or 0, candidate.dataset_version or 0
    if baseline.dataset_id != candidate.dataset_id or old >= new:
        return baseline, []
    newest = load_run_dataset(store, candidate, newest=True)
    if newest.version != new or not (baseline.config.expected_from or _has_corrections(store, newest, old)):
        return baseline, []
    result = update_run_dataset(store.session, baseline.app_name, baseline.run_name, store.home)
    note = (
        f"The baseline {baseline.run_name!r} was updated to version {result['dataset_version']} of {newest.name!r}. "
        f"Its records with new expected answers or metadata: {result['relabelled']:,}."
    )
    return load_run(store, baseline.app_name, baseline.run_name), [note]


def _has_corrections(store: Store, dataset: DatasetVersion, since: int) -> bool:
    """Whether a case of an earlier version has other expected answers or metadata in this one."""
    answers = digest([F.col(name) for name in ANSWER_COLUMNS])
    before, after = (
        project(select_dataset_cases(store, version), ["CASE_ID"], {name: answers})
        for name, version in (("OLD_ANSWERS", replace(dataset, version=since)), ("NEW_ANSWERS", dataset))
    )
    return bool(before.join(after, "CASE_ID").filter(F.col("OLD_ANSWERS") != F.col("NEW_ANSWERS")).count())


def _copy_expected_answers(store: Store, baseline: StoredRun, candidate: StoredRun) -> list[str]:
    """Give a baseline that has no dataset the expected answers of a later run, and return a note if any changed.

    One with imported scores is left alone, since those could not be computed again.
    """
    if candidate.created_at < baseline.created_at:
        return []
    rows = _select_corrections(store, baseline, candidate)
    if not (count := rows.filter(has_changed()).count()):
        return []
    if any(isinstance(metric.definition, Imported) for metric in load_metrics(store, baseline).values()):
        return []
    with keep_level_scores(store, baseline, baseline, {}), lock_run(store, baseline):
        relabel_records(store, baseline, load_metrics(store, baseline), rows)
    return [
        f"The baseline {baseline.run_name!r} took the expected answers of run {candidate.run_name!r}. "
        f"Its records with new ones: {count:,}."
    ]


def _select_corrections(store: Store, baseline: StoredRun, candidate: StoredRun) -> DataFrame:
    """The baseline's records as `relabel_records` takes them. A value that the candidate lacks is kept."""
    trial = F.row_number().over(Window.partition_by("ASKED").order_by("RECORD_ID"))
    theirs = {f"THEIR_{name}": F.col(name) for name in ("EXPECTED_KEY", *EXPECTED_COLUMNS)}
    answers = project(_select_unambiguous(store, candidate), ["ASKED"], theirs | {"TRIAL": trial})
    rows = _select_unambiguous(store, baseline).join(answers.filter(F.col("TRIAL") == 1), "ASKED")
    new = {f"NEW_{name}": F.col(name) for name in RELABELLED_COLUMNS}
    for name in EXPECTED_COLUMNS:
        old, given = (get_expected_hash(F.col(key), name) for key in ("EXPECTED_KEY", "THEIR_EXPECTED_KEY"))
        new[f"NEW_{name}"] = F.when(given != F.coalesce(old, F.lit("")), F.col(f"THEIR_{name}")).otherwise(F.col(name))
    return project(rows, list(COLUMNS), new)


def _select_unambiguous(store: Store, run: StoredRun) -> DataFrame:
    """The run's records with what they were ASKED, but for inputs that are several cases with their own answers."""
    records = project(select_records(store, [run.run_id]), list(COLUMNS), {"ASKED": case_key()})
    expected, same_input = F.coalesce("EXPECTED_KEY", F.lit("")), Window.partition_by("ASKED")
    ends = {"FIRST_KEY": F.min(expected).over(same_input), "LAST_KEY": F.max(expected).over(same_input)}
    alike = project(records, ["*"], ends).filter(F.col("FIRST_KEY") == F.col("LAST_KEY"))
    return alike.select(*COLUMNS, "ASKED")
