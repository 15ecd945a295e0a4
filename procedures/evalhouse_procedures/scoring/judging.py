"""Calling the judges, a batch at a time. Each reply is stored as it comes, and read in a later statement."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from snowflake.snowpark import Column, DataFrame, Row
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.scoring_options import MAX_BATCH_SIZE, Ending, ScoringOptions
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.scoring import cortex
from evalhouse_procedures.scoring.judge_requests import max_extra_tokens, prompt_bytes
from evalhouse_procedures.scoring.request_plans import TO_CALL, RequestPlan
from evalhouse_procedures.scoring.saving import compute_outcomes, save_outcomes
from evalhouse_procedures.scoring.usage import Price, sum_usage
from evalhouse_procedures.storage.expressions import COUNT, TEXT, flag, is_in, project, union
from evalhouse_procedures.storage.jobs import LEASE, Job, select_live_jobs
from evalhouse_procedures.storage.judge_replies import (
    error_text,
    is_reusable,
    is_transient,
    pick_best_replies,
    reject_replies,
)
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store, now
from evalhouse_udfs.metrics.definitions import Judge
from evalhouse_udfs.metrics.prompts import build_second_request, model_parameters, response_format

_FIRST_BATCH_SIZE = 64
_STATEMENT_SECONDS = 45  # Batches grow until one statement takes this long: Cortex is slow on small ones.
_OUTAGE_CALLS = 16  # When this many calls of a batch all fail every try, the judge is down.
_MOST_UNREADABLE = 32

_PartCounts = Mapping[str, Sequence[int]]  # For each metric, the numbers of parts that its records have.


class _Tally(NamedTuple):
    """One metric's calls in one try, how many met a transient error, and one such error."""

    calls: int
    failures: int
    error: str


@dataclass
class Judging:
    """Sends a plan's requests in batches. A metric whose calls fail gets an entry in `errors`, and is then skipped.

    Attributes:
        other_run: The second run whose answers a pairwise judge sees. `run` pays.
        save: What stores a batch's results under the write lock, if they are not the run's own scores.
        batch_size: The size of the next batch, once the judges' speed is known.
    """

    job: Job
    run: StoredRun
    plan: RequestPlan
    options: ScoringOptions
    prices: dict[str, Price]
    errors: dict[str, str] = field(default_factory=dict)
    other_run: StoredRun | None = None
    save: Callable[[DataFrame], None] | None = None
    batch_size: int | None = None
    _has_lease: bool = field(default=False, init=False)  # The last batch found most of the job's lease left.
    _readable: set[str] = field(default_factory=set, init=False)  # The metrics with a readable reply.
    _failures: Counter[str] = field(default_factory=Counter, init=False)

    @property
    def store(self) -> Store:
        return self.job.store

    def work(self, is_lease_new: bool) -> Ending:
        """Send and read every batch. A job that was opened just now need not renew its lease before the first."""
        self._has_lease = is_lease_new
        if self.plan.before_calls:
            self._read(F.col("POSITION") == 0, self.store.table("JUDGE_REPLIES").filter(is_reusable()))
        start, calls = 1, sum(self.plan.calls.values())
        while start <= calls and self._active_metrics():
            size = self.options.batch_size or self.batch_size or _FIRST_BATCH_SIZE
            if not (self._has_lease or self.job.renew()):
                return Ending.CANCELLED
            if not (count := self._count_affordable(start, size)):
                return Ending.CAPPED
            batch = (F.col("POSITION") >= start) & (F.col("POSITION") < start + count)
            seconds = self._call(self.plan.rows.filter(batch & TO_CALL))
            replies = self._recent_replies()
            if any(self.plan.cache_hits.values()):
                replies = self.store.table("JUDGE_REPLIES").filter(self.own | is_reusable())
            self._read(batch & (TO_CALL | ~is_in("METRIC", self.errors)), replies)
            in_time = int(min(count, calls + 1 - start) * _STATEMENT_SECONDS / max(seconds, 0.001))
            self.batch_size = max(_FIRST_BATCH_SIZE, min(in_time, 4 * size, MAX_BATCH_SIZE))
            start += count
        return Ending.FINISHED

    def _active_metrics(self) -> list[str]:
        return [name for name in self.plan.called if name not in self.errors]

    @property
    def _request_id(self) -> str:
        return self.options.request_id or self.job.job_id

    @property
    def own(self) -> Column:
        """Selects the replies that this job has paid for."""
        return F.col("REQUEST_ID") == self._request_id

    def _recent_replies(self) -> DataFrame:
        """This job's replies, and those that other jobs have added to the cache since the plan was made."""
        usable = self.own | is_reusable() if self.options.use_cache else self.own
        return self.store.table("JUDGE_REPLIES").filter((F.col("CALLED_AT") >= F.lit(self.plan.made_at)) & usable)

    def _count_affordable(self, start: int, size: int) -> int:
        """How many of the next calls fit under the cap even if each uses all the tokens that it can."""
        if self.options.max_credits is None:
            return size
        coming = self.plan.rows.filter(TO_CALL & (F.col("POSITION") >= start) & (F.col("POSITION") < start + size))
        return len(self._find_affordable(project(coming, ["*"], {"PARTS": F.lit(0)})))

    def _find_affordable(self, requests: DataFrame) -> list[int]:
        """The POSITION of each request that fits under the cap, with all those before it."""
        left = (self.options.max_credits or 0) - sum(usage.charged for usage in sum_usage(self.store, self.own))
        calls = sorted(map(tuple, requests.select("POSITION", "METRIC", "PARTS", prompt_bytes().alias("N")).collect()))
        positions = []
        for position, name, parts, size_in_bytes in calls:
            extra, completion = _bound_tokens(self.plan.judges[name], int(parts))
            left -= self.prices[name].of(size_in_bytes + extra, completion)
            if left < 0:
                break
            positions.append(int(position))
        return positions

    def _call(self, requests: DataFrame, parts: _PartCounts | None = None) -> float:
        """Store a reply for each open request, retrying transient errors. Return the slowest statement's time.

        With `parts`, these are second requests, which have the column PARTS.
        """
        names, seconds = [name for name in self._active_metrics() if parts is None or name in parts], [0.0]
        is_answer = ~is_transient() if parts is None else ~is_transient() & ~F.col("REJECTED")
        rounds: list[dict[str, _Tally]] = []

        def attempt() -> bool:
            nonlocal names
            called_at = F.lit(now())
            answered = self._recent_replies().filter(is_answer).select("REPLY_KEY")
            open_requests = requests.join(answered, "REPLY_KEY", "anti")
            # A failed statement bills nothing that we can see, so under a cap none is shared, and none is sent again.
            groups = [names] if self.options.max_credits is None else [[name] for name in names]
            for group in groups:
                began = time.monotonic()
                if (failure := self._send(group, open_requests, called_at, parts)) is not None:
                    if len(group) == 1:
                        self.errors[group[0]] = failure
                    else:
                        groups += [[name] for name in group]  # To find the judge that is at fault.
                seconds.append(time.monotonic() - began)
                if max(seconds) > _STATEMENT_SECONDS / 4:
                    self.job.renew()  # Many slow statements could outlast the lease.
            rounds.append(self._count_calls(called_at))
            names = [name for name, tally in rounds[-1].items() if tally.failures and name not in self.errors]
            return not names or not self.job.renew()

        if not cortex.retry(attempt):
            sent = sum(tally.calls for tally in rounds[0].values())
            if sent >= _OUTAGE_CALLS and sent == sum(tally.failures for tally in rounds[-1].values()):
                self.errors |= {
                    name: f"the judge has stopped answering: {rounds[-1][name].error:.300}" for name in names
                }
        return max(seconds)

    def _count_calls(self, called_at: Column) -> dict[str, _Tally]:
        made = self.store.table("JUDGE_REPLIES").filter(self.own & (F.col("CALLED_AT") == called_at))
        by_metric = made.select("METRIC", F.when(is_transient(), error_text()).alias("FAILURE")).group_by("METRIC")
        rows = by_metric.agg(F.count("METRIC"), F.count("FAILURE"), F.max("FAILURE")).collect()
        return {name: _Tally(*counts) for name, *counts in rows}

    def _send(
        self, names: Sequence[str], requests: DataFrame, called_at: Column, parts: _PartCounts | None
    ) -> str | None:
        """Ask these judges in one statement, and return why it failed, if it did. Equal requests are sent once."""
        theirs = requests.filter(is_in("METRIC", names))
        key = ["REPLY_KEY", "PROMPT", *(["PARTS"] if parts else [])]
        distinct = theirs.group_by(key).agg(F.min("METRIC").alias("PAYER"))
        asked = [
            self._ask(name, distinct, called_at, count) for name in names for count in (parts[name] if parts else [0])
        ]
        try:
            self.store.append("JUDGE_REPLIES", union(asked))
        except SnowparkSQLException as error:
            return read_failure(error)
        return None

    def _ask(self, name: str, requests: DataFrame, called_at: Column, parts: int) -> DataFrame:
        """Rows of JUDGE_REPLIES for one judge's requests; with `parts`, its second ones for records of so many."""
        judge, requests = self.plan.judges[name], requests.filter(F.col("PAYER") == name)
        ending, schema = build_second_request(judge, parts) if parts else ("", response_format(judge))
        if parts:
            prompt = F.concat(F.col("PROMPT"), F.lit(ending))
            requests = project(requests.filter(F.col("PARTS") == parts), ["REPLY_KEY"], {"LONGER": prompt})
            requests = project(requests, ["REPLY_KEY"], {"PROMPT": F.col("LONGER")})
        extra, completion = _bound_tokens(judge, parts)
        reply = cortex.ai_complete(str(judge.model), model_parameters(judge), schema)
        payer = {"RUN_ID": self.run.run_id, "METRIC": name, "REQUEST_ID": self._request_id}
        payer |= {"OTHER_RUN_ID": self.other_run.run_id} if self.other_run else {}
        values = {**payer, "MODEL": judge.model, "REJECTED": False, "MAX_COMPLETION_TOKENS": completion}
        return requests.select(
            "REPLY_KEY",
            *(F.lit(value).alias(column) for column, value in values.items()),
            called_at.alias("CALLED_AT"),
            (prompt_bytes() + extra).alias("MAX_PROMPT_TOKENS"),
            reply.alias("REPLY"),
        )

    def _read(self, batch: Column, replies: DataFrame, may_ask_again: bool = True) -> None:
        """Turn the batch's replies into results, and commit them. Then ask again where parts were left out."""
        rows = self.plan.rows.filter(batch)
        best = pick_best_replies(replies.join(rows.select("REPLY_KEY"), "REPLY_KEY", "semi"))
        answered = rows.join(best, "REPLY_KEY", "left")
        answered = answered.filter(F.col("REPLY_KEY").is_null() | F.col("CALLED_AT").is_not_null())
        with compute_outcomes(self.store, answered, "REPLY_KEY", "JUDGED_HISTORY", "CALLED_AT") as results:
            is_failure = (F.col("STATUS") == ScoreStatus.FAILED.value) & F.col("REPLY_KEY").is_not_null()
            parts = F.parse_json(F.col("DETAILS"))["parts"].cast(TEXT).cast(COUNT)
            marks = {"FAILED": flag(is_failure), "PARTS": F.when(is_failure, parts)}
            judged = project(
                results.filter(F.col("REPLY_KEY").is_not_null()), ["METRIC", "REPLY_KEY", "CALLED_AT"], marks
            )
            failures = judged.filter(F.col("FAILED") == 1)
            counts = judged.group_by("METRIC", "FAILED", "PARTS").agg(F.count("REPLY_KEY").alias("N"))
            lease = (F.col("JOB_ID") == self.job.job_id) & (F.col("LEASE_UNTIL") > F.lit(now() + LEASE * 0.9))
            live = select_live_jobs(self.store).filter(lease).select("JOB_ID")
            with lock_run(self.store, self.run, counts, live) as (kinds, jobs):
                (self.save or partial(save_outcomes, self.store, self.run, judged=True))(results)
                if failed := [row for row in kinds if row["FAILED"]]:
                    reject_replies(self.store, failures)
            self._has_lease = bool(jobs)
            self._readable |= {row["METRIC"] for row in kinds if not row["FAILED"]}
            if may_ask_again:
                self._ask_again(batch, replies, failures, failed)
                self._give_up_on_unreadable(failed)

    def _give_up_on_unreadable(self, failed: Sequence[Row]) -> None:
        """Stop a judge that passed its trial call, and has since failed on many records and scored none."""
        for name, _, _, count in failed:
            self._failures[name] += int(count)
            if self._failures[name] >= _MOST_UNREADABLE and name not in self._readable:
                self.errors.setdefault(
                    name, "none of the judge's first replies could be read. The records' details give the cause"
                )

    def _ask_again(self, batch: Column, replies: DataFrame, failures: DataFrame, kinds: Sequence[Row]) -> None:
        """Repeat each request whose reply left out parts, with a schema that requires them, under the same key."""
        parts: dict[str, list[int]] = {}
        for name, _, count, _ in kinds:
            if count and name in self._active_metrics():
                parts.setdefault(name, []).append(int(count))
        if not parts or not (self._has_lease or self.job.renew()):
            return
        wanted = failures.filter(F.col("PARTS").is_not_null()).select("REPLY_KEY", "PARTS").distinct()
        requests = self.plan.rows.filter(batch & TO_CALL).join(wanted, "REPLY_KEY")
        if self.options.max_credits is not None:
            requests = requests.filter(F.col("POSITION") <= max(self._find_affordable(requests), default=0))
        self._call(requests, parts)
        self._read(batch & F.col("REPLY_KEY").isin(wanted.select("REPLY_KEY")), replies, may_ask_again=False)


def _bound_tokens(judge: Judge, parts: int) -> tuple[int, int]:
    """`max_extra_tokens`; with `parts`, that of the second request for so many."""
    extra, completion = max_extra_tokens(judge)
    return extra + (len(json.dumps(build_second_request(judge, parts))) if parts else 0), completion
