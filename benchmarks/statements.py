"""What each procedure sends to the warehouse and fetches from it, at two sizes; and one run among 200 others.

On Snowflake each statement and each describe is a round trip, so these counts decide the wait. They are
cold: the CALL is counted, and each one starts with no describe remembered, as in a new process.
"""

import re
import tempfile
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from snowflake.snowpark._internal.analyzer.schema_utils import cached_analyze_attributes

import evalhouse as eh
from benchmarks.counted_steps import (
    evaluation_steps,
    growth_steps,
    judge_steps,
    label_steps,
    log_run,
    other_steps,
    pair_steps,
    readme_steps,
    steps,
)
from benchmarks.scripted import serve_judge
from benchmarks.workload import PASS_OR_FAIL, print_table
from evalhouse_deploy.embedded import observe
from evalhouse_embedded.connector.cursor import Sent

Steps = Callable[[eh.House, int], Iterator[str]]
_CALL = re.compile(r"\s*CALL\s+[^(]*?(\w+)\s*\(", re.IGNORECASE)


class Cost(NamedTuple):
    statements: int
    describes: int
    rows: int
    procedures: frozenset[str]

    @classmethod
    def of(cls, sent: list[Sent]) -> "Cost":
        """Rows are those fetched into procedures; what a procedure returns to its caller is not counted."""
        describes = sum(each.is_describe for each in sent)
        called = frozenset(call[1].upper() for each in sent if (call := _CALL.match(each.sql)))
        return cls(len(sent) - describes, describes, sum(each.rows_fetched for each in sent if each.procedure), called)


@contextmanager
def observe_cold(house: eh.House) -> Iterator[list[Sent]]:
    """`observe`, with Snowpark's cache of describes emptied before each CALL."""

    def forget(statement: Sent) -> None:
        if _CALL.match(statement.sql):
            cast(Any, cached_analyze_attributes).clear_cache()

    observers = cast(Any, house.session).embedded_connection.observers
    observers.append(forget)
    try:
        with observe(house.session) as sent:
            yield sent
    finally:
        observers.remove(forget)


def costs(house: eh.House, count: int, take_steps: Steps = steps) -> dict[str, Cost]:
    """The cost of each step that has a name."""
    found = {}
    with observe_cold(house) as sent:
        for name in take_steps(house, count):
            found[name] = Cost.of(sent)
            sent.clear()
    return {name: cost for name, cost in found.items() if name}


def reading_times(baseline: eh.Run, candidate: eh.Run) -> list[float]:
    readers = (baseline.get_records, baseline.describe, lambda: baseline.compare(candidate).summary())
    return [min(timeit.repeat(read, number=1, repeat=5)) for read in readers]


def print_costs() -> None:
    by_size = []
    for count in (100, 100_000):
        with tempfile.TemporaryDirectory() as folder, eh.connect(folder) as house:
            by_size.append(costs(house, count))
    small, large = by_size
    print_table(
        ["Step", "Statements", "Describes", "Rows fetched at 100", "Statements", "Describes", "Rows at 100,000"],
        [(name, *cost[:3], *large[name][:3]) for name, cost in small.items()],
    )
    for take_steps in (readme_steps, other_steps, label_steps, judge_steps, pair_steps, evaluation_steps, growth_steps):
        with serve_judge(), tempfile.TemporaryDirectory() as folder, eh.connect(folder) as house:
            found = costs(house, 50, take_steps)
        print_table(["Step, at 50", "Statements", "Describes"], [(name, *cost[:2]) for name, cost in found.items()])


def print_crowding() -> None:
    with tempfile.TemporaryDirectory() as folder, eh.connect(folder) as house:
        house.register_metric("passed", PASS_OR_FAIL)
        runs = [log_run(house, name, 10_000, seed) for seed, name in enumerate("ab")]
        alone = reading_times(*runs)
        for number in range(200):
            runs[0].app.copy_traces("a", f"other {number}").compute_metrics(["exact_match"])
        rows = zip(("`get_records`", "`describe`", "`compare`"), alone, reading_times(*runs), strict=True)
        print_table(
            ["10,000 records a run", "Alone", "Among 200 other runs"],
            [(name, f"{before:.3f} s", f"{after:.3f} s") for name, before, after in rows],
        )


if __name__ == "__main__":
    print_costs()
    print_crowding()
