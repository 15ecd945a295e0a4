"""The judge requests of a job, in the order in which they are sent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from snowflake.snowpark import DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_procedures.scoring.judge_requests import build_requests, find_judges
from evalhouse_procedures.storage.expressions import flag, project
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, new_id, now
from evalhouse_udfs.metrics.definitions import Judge, NamedMetric

TO_CALL = F.col("TO_CALL") == 1


@dataclass(frozen=True)
class RequestPlan:
    """The judge requests of a job. Calls are numbered from 1 in POSITION; another row has the number of the last call.

    So a cache hit is stored only when the job reaches it. Hits are the unchanged answers, and a job that stored all of
    them and then stopped would hide a loss.
    """

    judges: dict[str, Judge]
    rows: DataFrame
    calls: dict[str, int]
    cache_hits: dict[str, int]
    before_calls: int  # How many rows come before the first call.
    made_at: datetime

    @property
    def called(self) -> dict[str, Judge]:
        """The judges that have calls to make."""
        return {name: self.judges[name] for name, count in self.calls.items() if count}


@contextmanager
def plan_requests(
    store: Store, run: StoredRun, metrics: Sequence[NamedMetric], options: ScoringOptions
) -> Iterator[RequestPlan | None]:
    """Work out the requests once, into a temporary table. None if no metric is a judge."""
    if not (judges := find_judges(metrics)):
        yield None
        return
    requests = build_requests(store, run, [metric for metric in metrics if metric.name in judges], options)
    with number_requests(store, judges, requests, options) as plan:
        yield plan


@contextmanager
def number_requests(
    store: Store, judges: dict[str, Judge], requests: DataFrame, options: ScoringOptions
) -> Iterator[RequestPlan]:
    """Put the rows of `build_requests` in the order in which they are sent, in a temporary table."""
    made_at = now()
    # A capped job must stop at a prefix of the sampling order. Others shuffle, so that two at once seldom collide.
    order = F.col("ORDER_KEY")
    if options.max_credits is None:
        order = F.sha2(F.concat(order, F.lit(new_id())), 256)
    in_order = (order, "RECORD_ID", "METRIC")
    places = {
        "PLACE": F.row_number().over(Window.order_by(*in_order)),
        "PLACE_IN_KIND": F.row_number().over(Window.partition_by("TO_CALL").order_by(*in_order)),
    }
    own_place = F.col("PLACE_IN_KIND")
    position = F.when(TO_CALL, own_place).otherwise(F.col("PLACE") - own_place)
    with store.scratch(project(project(requests, ["*"], places), ["*"], {"POSITION": position})) as rows:
        leading = F.sum(flag(F.col("POSITION") == 0))
        totals = F.sum("TO_CALL").alias("CALLS"), F.count("REPLY_KEY").alias("ASKED"), leading.alias("BEFORE_CALLS")
        counts = rows.group_by("METRIC").agg(*totals).collect()
        calls = {name: int(to_call) for name, to_call, _, _ in counts}
        hits = {name: int(asked) - calls[name] for name, _, asked, _ in counts}
        yield RequestPlan(judges, rows, calls, hits, sum(int(row["BEFORE_CALLS"]) for row in counts), made_at)
