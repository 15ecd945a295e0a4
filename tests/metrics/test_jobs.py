"""Jobs in the background, at the same time, cancelled, and killed."""

import collections
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalhouse as eh
from evalhouse.scoring import progress_polling
from evalhouse_deploy.embedded import observe, wait_for_tasks
from tests.metrics.support import rag_rows, results, rows_of, script, verdict_requests
from tests.support.judge_server import HANG, Fault
from tests.support.runs import log_run

pytestmark = pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")


def _until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _tasks(house):
    return house.session.sql(f"SHOW TASKS IN SCHEMA {house.home}").collect()


@pytest.fixture
def held(judge):
    """Holds the judge's verdicts back until it is set."""
    release = threading.Event()
    script(judge, lambda request: release.wait(120) and None)
    yield release
    release.set()


def test_background_jobs_return_at_once_do_not_collapse_and_leave_no_task(embedded, judge, held):
    run = log_run(embedded, "r", rag_rows(3))
    assert [run.compute_metrics([it], wait=False).state for it in ("coherence", "correctness")] == ["submitted"] * 2
    assert run.get_status() == eh.RunStatus.COMPUTATION_IN_PROGRESS
    held.set()
    wait_for_tasks(embedded.session)
    assert not _tasks(embedded)
    assert run.get_status() == eh.RunStatus.COMPLETED
    assert results(run, "coherence") == results(run, "correctness") == [("scored", 1)] * 3


def test_cancel_takes_effect_between_batches_and_a_repeat_resumes(embedded, judge, held):
    run = log_run(embedded, "r", rag_rows(6))
    run.compute_metrics(["coherence"], wait=False, batch_size=2)
    _until(lambda: verdict_requests(judge))
    run.cancel()
    held.set()
    wait_for_tasks(embedded.session)
    assert not _tasks(embedded)
    assert (run.get_status(), run.describe()["metrics"]["coherence"]["scored"]) == (eh.RunStatus.CANCELLED, 2)
    run.compute_metrics(["coherence"])
    assert (run.get_status(), len(verdict_requests(judge))) == (eh.RunStatus.COMPLETED, 6)


def test_replies_that_arrive_after_a_purge_are_removed(embedded, judge, held):
    run = log_run(embedded, "r", rag_rows(2))
    run.compute_metrics(["coherence"], wait=False)
    _until(lambda: verdict_requests(judge))
    run.delete(purge=True)
    held.set()
    wait_for_tasks(embedded.session)
    assert not _tasks(embedded)
    assert [rows_of(embedded, table) for table in ("JUDGE_REPLIES", "SCORES", "LOGS")] == [[], [], []]


def test_the_task_of_a_dead_worker_is_dropped_by_the_next_job(embedded):
    embedded.query(f"CREATE TASK SCORING_{'A' * 32} AS CALL RUN_SCORING_JOB('gone')")
    embedded.query("CREATE TASK SCORING_NIGHTLY AS CALL LIST_METRICS()")
    log_run(embedded, "r", rag_rows(1)).compute_metrics(["exact_match"], wait=False)
    _until(lambda: [task["name"] for task in _tasks(embedded)] == ["SCORING_NIGHTLY"])


@pytest.mark.slow
def test_callers_at_once_leave_one_result_each(embedded, folder, judge):
    log_run(embedded, "r", rag_rows(60))

    def compute(_):
        with eh.connect(folder) as house:
            run = eh.App(app_name="app", connector=house).get_run("r")
            return run.compute_metrics(["coherence", "token_f1", eh.Metric(lambda text: 1, name="one")], batch_size=10)

    with ThreadPoolExecutor(3) as pool:
        assert all(report.complete for report in pool.map(compute, range(3)))
    counts = collections.Counter((row["METRIC"], row["RECORD_ID"]) for row in rows_of(embedded, "SCORES"))
    assert (len(counts), set(counts.values()), len(rows_of(embedded, "RUN_METRICS"))) == (180, {1}, 3)


def test_a_terminal_sees_progress_while_the_warehouse_works(embedded, judge, held, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress_polling, "_POLL_SECONDS", (0.05,))
    run, drawn = log_run(embedded, "r", rag_rows(3)), []

    def release_once_shown():
        try:
            _until(lambda: drawn.append(capsys.readouterr().err) or "3/6" in "".join(drawn))
        finally:
            held.set()

    with ThreadPoolExecutor(1) as pool:
        shown = pool.submit(release_once_shown)
        assert run.compute_metrics(["exact_match", "coherence"]).complete
    shown.result()


@pytest.mark.slow
def test_2000_records_survive_a_faulty_judge_and_three_kills(folder, judge):
    batch_size, rng, answered = 250, random.Random(4), collections.Counter()

    def reply(request):
        if rng.random() < 0.2:
            return rng.choice(
                [Fault(429), Fault(429), "garbage", {"reason": "r", "score": 9}, Fault(504)] * 20 + [HANG]
            )
        answered[request.prompt] += 1
        return None

    script(judge, reply)
    with eh.connect(folder) as house:
        log_run(house, "r", rag_rows(2000))
    program = (
        "import sys, evalhouse as eh; from evalhouse_procedures.scoring import cortex\n"
        "cortex.RETRY_DELAYS = (0, 0, 0)\n"
        "run = eh.App(app_name='app', connector=eh.connect(sys.argv[1])).get_run('r')\n"
        f"while not run.compute_metrics(['coherence', 'exact_match'], batch_size={batch_size}).complete: pass"
    )
    command = [sys.executable, "-W", "ignore", "-c", program, folder]
    environment = os.environ | {"EVALHOUSE_JUDGE_TIMEOUT": "1"}
    for kill_at in (400, 900, 1500):
        with subprocess.Popen(command, env=environment) as worker:
            _until(lambda: len(answered) >= kill_at or worker.poll() is not None)  # noqa: B023
            worker.kill()
    subprocess.run(command, env=environment, check=True)

    with eh.connect(folder) as house:
        scores = rows_of(house, "SCORES")
        assert len({(row["METRIC"], row["RECORD_ID"]) for row in scores}) == len(scores) == 4000
        assert {row["STATUS"] for row in scores} == {"scored"}
        run = eh.App(app_name="app", connector=house).get_run("r")
        assert run.get_status() == eh.RunStatus.COMPLETED
        assert run.get_logs()["message"].str.contains("job died").sum() == 3
    assert 2000 <= answered.total() <= 2000 + 3 * batch_size


def test_statements_do_not_grow_with_the_records_or_the_built_ins(embedded, judge):
    def sent_for(name, count, code):
        run = log_run(embedded, name, rag_rows(count, name + " {}."))
        with observe(embedded.session) as sent:
            run.compute_metrics([*code, "coherence", eh.Metric(lambda text: 1, name="one")], batch_size=500)
        return len(sent)

    assert sent_for("small", 2, ["exact_match"]) == sent_for("large", 200, ["exact_match", "token_f1", "rouge_l"])
