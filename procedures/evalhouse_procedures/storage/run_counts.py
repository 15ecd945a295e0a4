"""Count a run's records, results and jobs, and derive its status from the counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFinishedError
from evalhouse_core.names import split_pinned_runs
from evalhouse_core.statuses import JobKind, PartitionType, RunStatus, ScoreStatus
from evalhouse_procedures.storage.expressions import is_in, union
from evalhouse_procedures.storage.jobs import select_live_jobs
from evalhouse_procedures.storage.records import select_records, select_scores
from evalhouse_procedures.storage.runs import StoredRun, index_by_name, load_runs, read_runs, select_named_runs
from evalhouse_procedures.storage.store import Store

_BUSY = {JobKind.INVOCATION: RunStatus.INVOCATION_IN_PROGRESS, JobKind.SCORING: RunStatus.COMPUTATION_IN_PROGRESS}


@dataclass
class RunCounts:
    """What a run holds.

    The keys of `counts` are ("record", level, "ok" or "error"), ("planned", "", ""), ("job", kind, ""),
    ("computed" or "imported", metric, level) and ("score", metric, status).
    """

    run: StoredRun
    counts: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    def records(self, partition_type: str = PartitionType.TRACE) -> int:
        return self.counts["record", partition_type, "ok"] + self.counts["record", partition_type, "error"]

    @property
    def errors(self) -> int:
        return self.counts["record", PartitionType.TRACE, "error"]

    @property
    def pending(self) -> int:
        """Rows for which the app has not been called yet."""
        return max(0, self.counts["planned", "", ""] - self.records())

    def metrics(self, *kinds: str) -> dict[str, dict[str, int]]:
        """For each metric, how many results have each status, and how many are missing."""
        metrics = {}
        for what, name, partition_type in sorted(self.counts):
            if what in (kinds or ("computed", "imported")):
                results = {status.value: self.counts["score", name, status] for status in ScoreStatus}
                metrics[name] = results | {"missing": max(0, self.records(partition_type) - sum(results.values()))}
        return metrics

    @property
    def status(self) -> RunStatus:
        if self.run.cancelled:
            return RunStatus.CANCELLED
        for kind, status in _BUSY.items():
            if self.counts["job", kind, ""]:
                return status
        if not self.records():
            return RunStatus.CREATED
        if self.errors == self.records() and not self.pending:
            return RunStatus.FAILED
        if computed := self.metrics("computed").values():
            gaps = self.pending or any(metric["failed"] or metric["missing"] for metric in computed)
            return RunStatus.PARTIALLY_COMPLETED if gaps else RunStatus.COMPLETED
        if self.errors or self.pending:
            return RunStatus.INVOCATION_PARTIALLY_COMPLETED
        return RunStatus.INVOCATION_COMPLETED


def count_runs(store: Store, runs: Sequence[StoredRun]) -> list[RunCounts]:
    """Count what the runs hold, in one statement, so that the counts agree with each other."""
    progress = {run.run_id: RunCounts(run) for run in runs}
    if not runs:
        return []
    ids = list(progress)
    theirs, blank = is_in("RUN_ID", ids), F.lit("")
    outcome = F.when(F.col("ERROR").is_null(), F.lit("ok")).otherwise(F.lit("error"))
    origin = F.when(F.col("KIND") == "imported", F.lit("imported")).otherwise(F.lit("computed"))
    facts = [
        _select_facts(select_records(store, ids, None), F.lit("record"), F.col("PARTITION_TYPE"), outcome),
        _select_facts(store.table("PLANNED_RECORDS").filter(theirs), F.lit("planned"), blank, blank),
        _select_facts(store.table("RUN_METRICS").filter(theirs), origin, F.col("METRIC"), F.col("PARTITION_TYPE")),
        _select_facts(select_scores(store, ids), F.lit("score"), F.col("METRIC"), F.col("STATUS")),
        _select_facts(select_live_jobs(store).filter(theirs), F.lit("job"), F.col("KIND"), blank),
    ]
    totals = union(facts).group_by("RUN_ID", "WHAT", "NAME", "DETAIL").count()
    for run_id, what, name, detail, count in totals.collect():
        progress[run_id].counts[what, name, detail] = int(count)
    return list(progress.values())


def _select_facts(rows: DataFrame, what: Column, name: Column, detail: Column) -> DataFrame:
    return rows.select("RUN_ID", what.alias("WHAT"), name.alias("NAME"), detail.alias("DETAIL"))


def load_finished_runs(store: Store, app_name: str, run_names: Sequence[str]) -> list[StoredRun]:
    """`load_runs`, refusing runs that are busy or cancelled. It takes one statement, and more only to refuse."""
    named = select_named_runs(store, app_name, run_names).filter(F.col("CANCELLED_AT").is_null())
    jobs = select_live_jobs(store).select("RUN_ID", "JOB_ID")
    idle = read_runs(row for row in named.join(jobs, "RUN_ID", "left").collect() if row["JOB_ID"] is None)
    has_pinned = set(split_pinned_runs(app_name)[1]) <= {run.run_id for run in idle}
    found = index_by_name(idle)
    if has_pinned and found.keys() >= set(run_names):
        return [found[name] for name in run_names]
    runs = load_runs(store, app_name, run_names)
    require_finished(store, runs)
    return runs


def require_finished(store: Store, runs: Sequence[StoredRun]) -> None:
    """Refuse runs that were cancelled or are being worked on, in one cheap statement."""
    jobs = select_live_jobs(store).filter(is_in("RUN_ID", [run.run_id for run in runs])).collect()
    busy = {job["RUN_ID"]: _BUSY[job["KIND"]] for job in jobs}
    for run in runs:
        if run.cancelled:
            raise NotFinishedError(f"Run {run.run_name!r} was cancelled. Start it or compute its metrics to resume it.")
        if run.run_id in busy:
            raise NotFinishedError(f"Run {run.run_name!r} is {busy[run.run_id]}. Wait for it to finish.")
