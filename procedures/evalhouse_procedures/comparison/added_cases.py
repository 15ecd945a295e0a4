"""Cases that joined a dataset after the baseline was made. A gate treats them as new, whichever version it is on."""

from snowflake.snowpark import functions as F

from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.storage.dataset_versions import DatasetVersion
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_counts import RunCounts


def excuse_added_cases(sides: Sides, baseline: RunCounts) -> RunCounts:
    """The baseline's counts, without the added cases that wait for it and that the candidate has answered.

    Those that the candidate's version has retired go too. Any other case that waits still counts: it may have been
    reworded, and must not pass for a new one.
    """
    store, run = sides.store, sides.baseline
    if not (baseline.pending and sides.share_dataset) or run.run_id == sides.candidate.run_id:
        return baseline
    theirs = F.col("DATASET_ID") == run.dataset_id
    versions = store.table("DATASET_VERSIONS").filter(theirs & (F.col("CREATED_AT") <= F.lit(run.created_at)))
    known = store.table("DATASET_CASES").filter(theirs & F.col("FROM_VERSION").isin(versions.select("VERSION")))
    planned = store.table("PLANNED_RECORDS").filter(run.rows).select("RECORD_ID", "CASE_ID")
    waiting = planned.join(select_records(store, [run.run_id]).select("RECORD_ID"), "RECORD_ID", "anti")
    answered = select_records(store, [sides.candidate.run_id]).select("CASE_ID")
    added = waiting.join(known.select("CASE_ID"), "CASE_ID", "anti").join(answered, "CASE_ID", "semi")
    if (version := sides.candidate.dataset_version or 0) > (run.dataset_version or 0):
        later = DatasetVersion(str(run.dataset_id), str(run.config.dataset), version)
        in_force = store.table("DATASET_CASES").filter(later.rows & later.is_in_force).select("CASE_ID")
        added = added.select("RECORD_ID").union(waiting.join(in_force, "CASE_ID", "anti").select("RECORD_ID"))
    counts = baseline.counts.copy()
    counts["planned", "", ""] -= added.count()
    return RunCounts(run, counts)
