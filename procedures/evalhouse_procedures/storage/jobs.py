"""Work in progress on a run. A job holds a lease, so one whose worker died stops counting by itself."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import JobKind, JobState
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, new_id, now

LEASE = timedelta(minutes=10)


def _is_running() -> Column:
    return F.col("STATE") == JobState.RUNNING.value


def select_live_jobs(store: Store) -> DataFrame:
    """The jobs that are running and whose lease has not run out."""
    return store.table("JOBS").filter(_is_running() & (F.col("LEASE_UNTIL") > F.lit(now())))


def resume(store: Store, run: StoredRun) -> None:
    """Clear a run's cancellation. Any call that starts work on the run does this."""
    if run.cancelled:
        store.table("RUNS").update({"CANCELLED_AT": F.lit(None)}, run.rows)


def stop_jobs(store: Store, runs: Column) -> None:
    """Have the runs' jobs stop when they next renew their lease."""
    store.table("JOBS").update({"STATE": F.lit(JobState.CANCELLED.value)}, runs & _is_running())


@dataclass(frozen=True)
class Job:
    """One caller's work on a run."""

    store: Store
    job_id: str

    @classmethod
    def open(
        cls, store: Store, run: StoredRun, kind: JobKind, request: str | None = None, lease: timedelta = LEASE
    ) -> "Job":
        """Start a job. `request` is JSON for a worker that picks the job up later."""
        job = cls(store, new_id())
        resume(store, run)
        store.insert(
            "JOBS",
            JOB_ID=job.job_id,
            RUN_ID=run.run_id,
            KIND=kind.value,
            STATE=JobState.RUNNING.value,
            REQUEST=request,
            STARTED_AT=now(),
            LEASE_UNTIL=now() + lease,
        )
        return job

    def renew(self, lease: timedelta = LEASE) -> bool:
        """Extend the lease. False means that the job was cancelled or closed, and must stop."""
        return self._update("LEASE_UNTIL", now() + lease)

    def close(self, state: JobState = JobState.FINISHED) -> None:
        """End the job, unless it has ended already."""
        self._update("STATE", state.value)

    def is_open(self) -> bool:
        """Whether the job was never cancelled or closed, even if its lease has run out."""
        return bool(self.store.table("JOBS").filter(self._select_if_open()).count())

    def _update(self, column: str, value: Any) -> bool:
        return bool(self.store.table("JOBS").update({column: F.lit(value)}, self._select_if_open()).rows_updated)

    def _select_if_open(self) -> Column:
        return (F.col("JOB_ID") == self.job_id) & _is_running()


def log(store: Store, run: StoredRun, severity: Literal["INFO", "WARN", "ERROR"], message: str) -> None:
    """Keep a message for the run, where SQL can read it."""
    store.insert("LOGS", RUN_ID=run.run_id, LOGGED_AT=now(), SEVERITY=severity, MESSAGE=message)
