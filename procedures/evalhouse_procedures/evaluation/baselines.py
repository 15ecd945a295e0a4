"""Give a baseline the expected answers that were corrected since it ran, which takes no call of the app."""

from dataclasses import replace

from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import ANSWER_COLUMNS
from evalhouse_procedures.datasets.run_updates import update_run_dataset
from evalhouse_procedures.storage.dataset_versions import DatasetVersion, load_run_dataset, select_dataset_cases
from evalhouse_procedures.storage.expressions import digest, project
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store


def update_baseline(store: Store, baseline: StoredRun, candidate: StoredRun) -> tuple[StoredRun, list[str]]:
    """The baseline, on the candidate's version of their dataset if that corrects it, and a note if it did.

    A baseline that called its app is left alone while the dataset has only grown or shrunk, as a gate allows for that.
    """
    old, new = baseline.dataset_version or 0, candidate.dataset_version or 0
    if baseline.dataset_id is None or baseline.dataset_id != candidate.dataset_id or old >= new:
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
