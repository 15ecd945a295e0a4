"""What each procedure sends to the warehouse and fetches from it, at two sizes; and one run among 200 others.

On Snowflake each statement and each describe is a round trip, so these counts decide the wait.
"""

import tempfile
import timeit
from collections.abc import Iterator
from typing import NamedTuple

import evalhouse as eh
from benchmarks.workload import SPEC, logs, print_table, word_count
from evalhouse_deploy.embedded import observe

FULL_SPEC = SPEC | {"SCORE.passed": "passed", "METADATA.topic": "topic"}
PASS_OR_FAIL = {"kind": "imported", "higher_is_better": True, "min_score": 0, "max_score": 1}


class Cost(NamedTuple):
    statements: int
    describes: int
    rows: int


def log_run(house: eh.House, name: str, count: int, seed: int) -> eh.Run:
    config = eh.RunConfig(run_name=name, dataset_name="logs", dataset_spec=FULL_SPEC, mode="LOG_INGESTION")
    run = eh.App(app_name="app", connector=house).add_run(config)
    run.start(logs(count, seed))
    return run


def steps(house: eh.House, count: int) -> Iterator[str]:
    """Do each step, then yield its name."""
    house.register_metric("passed", PASS_OR_FAIL)
    yield "REGISTER_METRIC"
    baseline = log_run(house, "a", count, 1)
    yield "CREATE_RUN, upload and START_RUN"
    baseline.compute_metrics(["exact_match", "token_f1"])
    yield "COMPUTE_METRICS, two built-ins"
    candidate = log_run(house, "b", count, 2)
    candidate.compute_metrics(["exact_match", "token_f1"])
    yield ""
    selectors = {"text": eh.Selector.select_record_output()}
    baseline.compute_metrics([eh.Metric(name="words", implementation=word_count, selectors=selectors)])
    yield "A Python metric"

    run, pair = {"run_name": "a"}, {"baseline": "a", "candidate": "b"}
    calls = {
        "GET_RUN": run,
        "DESCRIBE_RUN": run,
        "LIST_RUNS": {},
        "GET_RECORDS": run | {"row_limit": 50},
        "GET_RECORD_DETAILS": run | {"row_limit": 50},
        "COMPARE_RUNS": pair,
        "COMPARE_ITEMS": pair | {"metric": "passed"},
        "COMPARE_SLICES": pair | {"slice_by": "topic"},
        "COMPARE_CONFIGS": pair,
        "CHECK_GATE": pair | {"margins": {"passed": 0.02}},
        "DIFF_ROWS": pair,
        "LEADERBOARD": {},
        "COPY_TRACES": {"source_run": "a", "run_name": "c"},
        "UPDATE_RUN": run | {"label": "old"},
        "CANCEL_RUN": run,
        "DELETE_RUN": run | {"purge": True},
    }
    for procedure, arguments in calls.items():
        house.frame(procedure, app_name="app", **arguments)
        yield procedure


def costs(house: eh.House, count: int) -> dict[str, Cost]:
    """Rows are those fetched into procedures; what a procedure returns to its caller is not counted."""
    found = {}
    with observe(house.session) as sent:
        for name in steps(house, count):
            describes = sum(each.is_describe for each in sent)
            found[name] = Cost(
                len(sent) - describes, describes, sum(each.rows_fetched for each in sent if each.procedure)
            )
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
        [(name, *cost, *large.get(name, ("", "", ""))) for name, cost in small.items()],
    )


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
