"""Score a candidate and its baseline with the same metrics: the free ones whole, and the judges a part at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import format_names
from evalhouse_core.scoring_options import Ending, ScoringOptions
from evalhouse_core.statistics.looks import list_looks
from evalhouse_procedures.scoring.job_reports import JobReport
from evalhouse_procedures.scoring.judge_checks import load_prices_for_cap, name_request
from evalhouse_procedures.scoring.judge_requests import build_requests, estimate_requests, find_judges
from evalhouse_procedures.scoring.scoring_jobs import open_client_job, score_prepared
from evalhouse_procedures.scoring.unscored import (
    PartOptions,
    Prepared,
    find_share_end,
    prepare_metrics,
    select_unscored,
)
from evalhouse_procedures.scoring.usage import sum_credits, sum_usage
from evalhouse_procedures.storage.cases import case_or_own_key, sample_key
from evalhouse_procedures.storage.expressions import aggregate, flag, project, union
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_metrics import find_unbound, make_binding, select_bindings
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, fetch_together, new_id
from evalhouse_udfs.metrics.definitions import NamedMetric

# A `sample_key` is hex digits, so these come before and after every one.
NO_CASES, ALL_CASES = "0", "g"
_MOST_CLUSTERS = 10**9
_JobKey = tuple[str, ...]  # A run's name, and those of the metrics.


@dataclass
class _RunWork:
    """What one run lacks.

    Attributes:
        first_due: For each metric that has work to do, a `sample_key` before which it has none.
        changed: The metrics whose results come from another definition, and have yet to be set aside.
    """

    run: StoredRun
    prepared: Prepared
    first_due: dict[str, str]
    changed: set[str]

    def choose(self, names: Sequence[str], end: str = ALL_CASES) -> list[NamedMetric]:
        """Those of the named metrics that have work before `end`."""
        return [it for it in self.prepared.metrics if it.name in names and self.first_due.get(it.name, end) < end]


@dataclass
class JointScoring:
    """The scoring of a candidate, and of a baseline if there is one, under one cap.

    Attributes:
        reports: One for each job so far.
    """

    store: Store
    metrics: Sequence[NamedMetric]
    options: ScoringOptions
    call_id: str = field(default_factory=new_id)
    reports: list[JobReport] = field(default_factory=list)
    _works: list[_RunWork] = field(default_factory=list)
    _last_jobs: dict[_JobKey, JobReport] = field(default_factory=dict)
    _warnings: dict[_JobKey, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.options = name_request(self.options, self.call_id)
        self.judges = find_judges(self.metrics)
        load_prices_for_cap(self.store, self.judges, self.options)

    @property
    def last_end(self) -> str:
        """The `sample_key` at which the judging ends at the latest."""
        return ALL_CASES if self.options.sample == 1 else find_share_end(self.options.sample)

    @property
    def ending(self) -> Ending:
        """How the first job that stopped short ended."""
        return next((it.ending for it in self.reports if it.ending is not Ending.FINISHED), Ending.FINISHED)

    @property
    def has_stopped(self) -> bool:
        """Whether the cap, a cancellation or a judge's error keeps the judging from going on."""
        errors = (report.errors.get(name) for report in self.reports for name in self.judges)
        return self.ending is not Ending.FINISHED or any(errors)

    def add_run(self, run: StoredRun, *, is_new: bool = False, is_baseline: bool = False) -> None:
        """Find what a run lacks, and refuse what cannot be done, before any run is changed. The candidate is first.

        A baseline is not refused for lacking what a metric reads: the gate then says that nothing could be compared.
        """
        if not self.metrics:
            return
        options = self.options.model_copy(update={"require_attributes": not is_baseline})
        prepared = self._works[0].prepared if is_baseline else prepare_metrics(self.store, run, self.metrics, options)
        first_due, bound = ({}, {}) if is_new else self._fetch_state(run, prepared.metrics)
        changed = set()
        for name, _, definition in prepared.metrics:
            if name not in bound or bound[name]["VERSION"] != definition.version or not definition.identified:
                first_due[name] = NO_CASES
        if is_baseline and first_due:
            prepared = prepare_metrics(self.store, run, self.metrics, options)
        for metric in prepared.metrics:
            if (old := bound.get(metric.name)) and old["VERSION"] != metric.definition.version:
                replace = self.options.replace and old["KIND"] != "imported"
                changed |= set(find_unbound(self.store, [make_binding(run, metric)], replace, [old])[1])
        self._works.append(_RunWork(run, prepared, first_due, changed))

    def _fetch_state(self, run: StoredRun, metrics: Sequence[NamedMetric]) -> tuple[dict[str, str], dict[str, Row]]:
        """Each metric's first key with a result that is missing or failed, and the run's bindings."""
        due = self._select_first_unscored(run, metrics, retry_failed=True)
        firsts, bound = fetch_together(due, select_bindings(self.store, run.run_id))
        return {row["METRIC"]: row["FIRST_KEY"] for row in firsts}, {row["METRIC"]: row for row in bound}

    def _make_step_options(self, **fields: object) -> PartOptions:
        """The options of one step. The steps themselves keep to the sample, and say what is to be replaced."""
        return PartOptions.model_validate(self.options.model_dump(exclude={"replace", "sample"}) | fields)

    def _select_first_unscored(self, run: StoredRun, metrics: Sequence[NamedMetric], retry_failed: bool) -> DataFrame:
        options = self._make_step_options(retry_failed=retry_failed)
        unscored = select_unscored(self.store, run, metrics, options).select("METRIC", "ORDER_KEY")
        return aggregate(unscored, ["METRIC"], {"FIRST_KEY": (F.min, F.col("ORDER_KEY"))})

    def describe_changes(self) -> list[str]:
        """A sentence for each run that is about to have results set aside."""
        return [
            f"Run {work.run.run_name!r} is scored again on {format_names(sorted(work.changed))}, as the definition has "
            "changed. Its earlier results are kept, and can be restored."
            for work in self._works
            if work.changed
        ]

    def score_free(self) -> list[dict[str, Any]]:
        """Score all cases with the metrics that call no judge. Returns the jobs that are left to a Python client."""
        names = [it.name for it in self.metrics if it.name not in self.judges]
        for work in self._works:
            self._score(work, work.choose(names), None)
        return [
            {"run_name": work.run.run_name, **job}
            for work in self._works
            if (job := open_client_job(self.store, work.run, work.choose(names), self.options, self.ending))
        ]

    def judge_candidate(self, where: Column) -> None:
        """Judge these records of the candidate, wherever they are in the order."""
        for work in self._works[:1]:
            if metrics := work.choose(list(self.judges)):
                self._score(work, metrics, where)

    def judge_prefix(self, ends: Mapping[str, str]) -> None:
        """Judge each metric's cases before its end, in both runs. What failed at an earlier look is left."""
        for work in self._works:
            for end in sorted(set(ends.values())):
                if metrics := work.choose([name for name in ends if ends[name] == end], end):
                    start = min(work.first_due[metric.name] for metric in metrics)
                    self._score(work, metrics, (sample_key() >= start) & (sample_key() < end))
                    work.first_due |= {} if self.has_stopped else {metric.name: end for metric in metrics}

    def _score(self, work: _RunWork, metrics: Sequence[NamedMetric], where: Column | None) -> None:
        called = {name for report in self.reports for name in report.called}
        for replace in (True, False):
            if group := [metric for metric in metrics if (metric.name in work.changed) == replace]:
                if self.ending is Ending.CANCELLED:
                    return
                names = [metric.name for metric in group]
                sizes = (it.batch_size for it in reversed(self.reports) if set(it.called) >= set(names))
                prepared = Prepared(group, work.prepared.records, called >= set(names), next(sizes, None))
                options = self._make_step_options(where=where, replace=replace)
                self._keep(score_prepared(self.store, work.run, prepared, options, self.call_id))
        work.changed -= {metric.name for metric in metrics}

    def _keep(self, report: JobReport) -> None:
        """Counting a run's failures takes a statement, so it waits for the last look, unless the job went wrong."""
        self.reports.append(report)
        self._last_jobs[report.run.run_name, *(metric.name for metric in report.metrics)] = report
        if report.errors or report.ending is not Ending.FINISHED:
            self._log_warnings()

    def _log_warnings(self) -> None:
        self._warnings |= {key: report.warn(self.store) for key, report in self._last_jobs.items()}
        self._last_jobs.clear()

    def count_runs_to_judge(self) -> int:
        """How many of the runs lack a judge's results."""
        return sum(bool(work.choose(list(self.judges))) for work in self._works)

    def find_judged_ends(self) -> dict[str, str]:
        """For each judge, the `sample_key` before which both runs have a result, if only a failed one."""
        queries = [
            self._select_first_unscored(work.run, metrics, retry_failed=False)
            for work in self._works
            if (metrics := [it for it in work.prepared.metrics if it.name in self.judges])
        ]
        ends = dict.fromkeys(self.judges, ALL_CASES)
        for name, first in union(queries).collect():
            ends[name] = min(ends[name], first)
        return ends | {name: NO_CASES for work in self._works for name in work.changed & self.judges.keys()}

    def find_looks(self) -> list[str]:
        """The `sample_key` at which each early look at the candidate ends."""
        keys = project(select_records(self.store, [self._works[0].run.run_id]), [], {"ORDER_KEY": sample_key()})
        places = project(keys.distinct(), ["ORDER_KEY"], {"PLACE": F.row_number().over(Window.order_by("ORDER_KEY"))})
        first_beyond = [size + 1 for size in list_looks(_MOST_CLUSTERS)]
        return sorted(row["ORDER_KEY"] for row in places.filter(F.col("PLACE").isin(first_beyond)).collect())

    def estimate(self, end: str) -> dict[str, Any]:
        """The `calls` and `credits` that the judges still need for the cases before `end`. Unknown credits are None."""
        options = self._make_step_options(where=sample_key() < end)
        requests = [
            build_requests(self.store, work.run, metrics, options)
            for work in self._works
            if (metrics := work.choose(list(self.judges), end))
        ]
        rows = estimate_requests(self.store, requests, self.judges) if requests else []
        return {"calls": sum(row.calls for row in rows), "credits": sum_credits(it.credits for it in rows if it.calls)}

    def sum_up(self, ends: Mapping[str, str]) -> dict[str, Any]:
        """How many of the candidate's cases come before the last of the ends, what judging cost, and what it saved."""
        records = select_records(self.store, [self._works[0].run.run_id])
        cases = project(records, [], {"CASE_KEY": case_or_own_key(), "ORDER_KEY": sample_key()})
        counts = F.count("CASE_KEY"), F.sum(flag(F.col("ORDER_KEY") < max(ends.values())))
        ((total, judged),) = cases.distinct().agg(*counts).collect()
        usage = sum_usage(self.store, F.col("REQUEST_ID") == self.options.request_id)
        saved = self.estimate(ALL_CASES)
        return {
            "cases": int(total),
            "cases_judged": int(judged),
            "calls": sum(it.calls for it in usage),
            "credits": sum_credits(it.credits for it in usage),
            "calls_saved": saved["calls"],
            "credits_saved": saved["credits"],
        }

    def list_warnings(self) -> list[str]:
        """The warnings of each run's last job on each set of metrics, which hold for all its results."""
        self._log_warnings()
        texts = (f"Run {run!r}: {text}" for (run, *_), warnings in self._warnings.items() for text in warnings)
        return list(dict.fromkeys(texts))
