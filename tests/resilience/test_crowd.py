"""Four processes ingest, score, trace and read on one folder, and are killed at random. CROWD_SECONDS sets how long."""

import os
import random
import time
import warnings
from collections import Counter

import pandas as pd
import pytest

import evalhouse as eh
from tests.resilience.test_faults import IN_FLIGHT, answers, count, get_run, judge_settings, set_environment
from tests.support.other_process import OtherProcess
from tests.support.runs import log_run

pytestmark = pytest.mark.slow

ROWS = 20


def ingest(house, step):
    answers(house, f"logs {step}", ROWS)


def score(house, step):
    warnings.simplefilter("error", eh.ScoringWarning)
    run = log_run(house, f"judged {step}", {"input": [f"case {step} {n}" for n in range(ROWS)], "output": "Yes."})
    assert run.compute_metrics(["answer_relevance"]).complete


class Bot:
    @eh.instrument()
    def answer(self, question):
        return question.upper()


def trace(house, step):
    bot = Bot()
    app = eh.App(bot, app_name="app", app_version="v1", connector=house, main_method=bot.answer)
    config = eh.RunConfig(run_name=f"traced {step}", dataset_name="d", dataset_spec={"input": "q"})
    app.add_run(config).start(pd.DataFrame({"q": [f"q{n}" for n in range(ROWS)]}))


def read(house, _):
    runs = house.frame("LIST_RUNS")
    assert set(runs["records"][runs["run_name"].str.startswith("logs")]) <= {0, ROWS}
    if len(runs):
        house.leaderboard("app")


def test_nothing_is_lost_or_doubled_and_no_survivor_gets_an_error(folder, judge):
    fair, chance = judge.reply, random.Random(0)
    judge.reply = lambda request: (time.sleep(0.1), fair(request))[-1]
    steps, kills, workers = dict.fromkeys((ingest, score, trace, read), 0), Counter(), {}

    def launch(work):
        workers[work] = OtherProcess(folder, set_environment, judge_settings())
        workers[work].start(work, steps[work])  # After a kill, the same step is repeated.

    try:
        for work in steps:
            launch(work)
        end, next_kill = time.monotonic() + float(os.environ.get("CROWD_SECONDS", "12")), time.monotonic() + 2
        while time.monotonic() < end:
            for work, worker in workers.items():
                if worker.has_finished(0.02):
                    worker.finish()
                    steps[work] += 1
                    worker.start(work, steps[work])
            if time.monotonic() > next_kill:
                work = chance.choice(list(steps))
                workers[work].kill()
                kills[work] += 1
                launch(work)
                next_kill = time.monotonic() + chance.uniform(0.5, 3)
        for worker in workers.values():
            worker.finish()
    finally:
        for worker in workers.values():
            worker.kill()

    print({work.__name__: (steps[work] + 1, kills[work]) for work in steps})
    with eh.connect(folder) as house:
        runs, judged = sum(steps[work] + 1 for work in (ingest, score, trace)), (steps[score] + 1) * ROWS
        assert house.frame("LIST_RUNS")["records"].tolist() == [ROWS] * runs
        assert count(house, "(SELECT DISTINCT RUN_ID, INPUT FROM RECORDS)") == count(house, "RECORDS") == runs * ROWS
        assert count(house, "SPANS") == (steps[trace] + 1) * ROWS
        assert count(house, "SCORES") == count(house, "SCORES WHERE STATUS = 'scored'") == judged
        assert count(house, "JUDGE_REPLIES WHERE REPLY_KEY <> 'trial call'") == judged
        assert sum(bool(request.schema) for request in judge.requests) <= judged + IN_FLIGHT * kills[score]
        assert count(house, "JOBS WHERE STATE = 'running' AND LEASE_UNTIL > SYSDATE()") == 0
        assert get_run(house, "judged 0").get_status() == eh.RunStatus.COMPLETED
