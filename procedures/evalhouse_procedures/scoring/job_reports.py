"""What a scoring job tells its caller, and leaves in the run's log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from snowflake.snowpark import Column

from evalhouse_core.phrases import format_count
from evalhouse_core.scoring_options import Ending
from evalhouse_procedures.scoring.usage import sum_credits, sum_usage
from evalhouse_procedures.storage.jobs import log
from evalhouse_procedures.storage.run_counts import count_runs
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Client, NamedMetric

STOPPED = {
    Ending.CAPPED: "Scoring stopped before it could pass max_credits. Repeat the call to go on.",
    Ending.CANCELLED: "Scoring was cancelled. Repeat the call to go on.",
}


@dataclass
class JobReport:
    """Filled in as the job goes.

    Attributes:
        call_id: Of a call that scores several runs.
        called: The judges that had calls to make.
        paid_for: Selects the replies to those calls.
        batch_size: The size to which their batches grew.
    """

    run: StoredRun
    metrics: Sequence[NamedMetric]
    ending: Ending = Ending.FINISHED
    errors: dict[str, str] = field(default_factory=dict)
    cache_hits: dict[str, int] = field(default_factory=dict)
    replaced: list[str] = field(default_factory=list)
    call_id: str | None = None
    called: list[str] = field(default_factory=list)
    paid_for: Column | None = None
    batch_size: int | None = None

    def summary(self, store: Store) -> dict[str, Any]:
        """The result of the call. Its warnings are also written to the log."""
        usage = [] if self.paid_for is None else sum_usage(store, self.paid_for)
        counts, calls = self._count_results(store), {it.metric: it.calls for it in usage}
        return {
            "run_name": self.run.run_name,
            "state": self.ending.value,
            "credits": sum_credits(it.credits for it in usage),
            "metrics": [
                {"metric": name, "version": definition.version, **counts.get(name, {})}
                | {"calls": calls.get(name, 0), "cache_hits": self.cache_hits.get(name, 0)}
                | {"error": self.errors.get(name)}
                for name, _, definition in self.metrics
            ],
            "warnings": self._log_warnings(store, counts),
        }

    def warn(self, store: Store) -> list[str]:
        """The warnings of `summary`, for a caller that needs none of its figures."""
        return self._log_warnings(store, self._count_results(store))

    def _count_results(self, store: Store) -> dict[str, dict[str, int]]:
        return count_runs(store, [self.run])[0].metrics() if self.metrics and self.ending != Ending.SUBMITTED else {}

    def _log_warnings(self, store: Store, counts: dict[str, dict[str, int]]) -> list[str]:
        errors = [f"Metric {name!r} failed: {error:.2000}" for name, error in self.errors.items()]
        warnings = self._warnings(counts)
        for text in errors + warnings:
            log(store, self.run, "ERROR" if text in errors else "WARN", text)
        return errors + warnings

    def _warnings(self, counts: dict[str, dict[str, int]]) -> list[str]:
        warnings = [STOPPED[self.ending]] if self.ending in STOPPED else []
        for name, _, definition in self.metrics:
            if not definition.identified and self.call_id is None:
                advice = " Or give its Metric a version." if isinstance(definition, Client) else ""
                warnings.append(
                    f"The code of metric {name!r} cannot all be read, so a change to it may go unseen, "
                    f"and a comparison cannot tell that two runs used the same one. "
                    f"Score them in one call, with score_runs.{advice}"
                )
            if failed := counts.get(name, {}).get("failed"):
                warnings.append(
                    f"Metric {name!r} failed on {failed:,} of {format_count(sum(counts[name].values()), 'record')}. "
                    "Their details give the cause; repeat the call to try them again."
                )
        return warnings
