"""Eight callers, each with a session of its own, work on one run at once."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import pytest

import evalhouse as eh
from tests.support.runs import add_run

pytestmark = pytest.mark.slow

CALLERS = 8
FRAME = pd.DataFrame({"q": [f"q{number % 50}" for number in range(100)], "a": "yes", "s": 1.0})
SPEC = {"input": "q", "output": "a", "ground_truth_output": "a", "score.s": "s"}
KEYS = {
    "RUNS WHERE DELETED_AT IS NULL": "APP_NAME, RUN_NAME",
    "RECORDS": "RUN_ID, RECORD_ID",
    "RUN_METRICS": "RUN_ID, METRIC",
    "SCORES": "RUN_ID, METRIC, RECORD_ID",
}


def race(folder, work):
    together = threading.Barrier(CALLERS, timeout=300)

    def caller(number):
        with eh.connect(folder) as house:
            together.wait()
            return work(house, number)

    with ThreadPoolExecutor(CALLERS) as pool:
        return list(pool.map(caller, range(CALLERS)))


def whole_job(house):
    run = add_run(house, "r", SPEC)
    run.start(FRAME)
    run.compute_metrics(["exact_match"], batch_size=50)
    return run


def assert_whole(house):
    for table, key in KEYS.items():
        assert house.query(f"SELECT {key} FROM {table} GROUP BY {key} HAVING COUNT(*) > 1").empty, table
    for table in ("RECORDS", "SCORES", "RUN_METRICS"):
        assert house.query(f"SELECT RUN_ID FROM {table} WHERE RUN_ID NOT IN (SELECT RUN_ID FROM RUNS)").empty, table
    described = eh.App(app_name="app", connector=house).get_run("r").describe()
    assert (described["status"], described["records"]) == ("COMPLETED", 100)
    assert [metric["scored"] for metric in described["metrics"].values()] == [100, 100]


def test_the_same_job_eight_times_at_once_is_done_once(embedded, folder):
    assert len(set(race(folder, lambda house, _: whole_job(house).run_id))) == 1
    assert_whole(embedded)


@pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")
@pytest.mark.parametrize("seed", range(2))
def test_cancelling_and_deleting_in_the_midst_leaves_nothing_broken(embedded, folder, seed):
    def meddle(house, number):
        steps = [
            lambda run: run.start(FRAME),
            lambda run: run.compute_metrics(["exact_match"], batch_size=50),
            lambda run: run.cancel(),
            lambda run: run.delete(),
            lambda run: run.delete(purge=True),
        ]
        for step in random.Random(f"{seed} {number}").choices(steps, weights=[4, 4, 1, 1, 1], k=4):
            with suppress(eh.NotFoundError, eh.ConflictError):
                step(add_run(house, "r", SPEC))

    race(folder, meddle)
    whole_job(embedded)
    assert_whole(embedded)
