"""Kill the process at random points. KILL_POINTS sets how many."""

import multiprocessing
import os
import random
import time

import pytest

import evalhouse as eh
from tests.resilience import job

pytestmark = pytest.mark.slow

COUNTS = {
    "ingest": ["RECORDS WHERE TRACE_ID IS NULL", "SCORES WHERE METRIC = 's'"],
    "score": ["SCORES WHERE METRIC = 'token_f1'"],
    "score in the client": ["SCORES WHERE METRIC = 'length'"],
    "import": ["SPANS", "RECORDS WHERE TRACE_ID IS NOT NULL"],
    "migrate": ["MIGRATIONS", "WRITE_LOCK", "SETTINGS", "JUDGE_PRICES"],
}


def counts(folder):
    with eh.connect(folder) as house:
        return {
            phase: [house.query(f"SELECT COUNT(*) FROM {rows}").iat[0, 0] for rows in COUNTS[phase]] for phase in COUNTS
        }


def start(folder):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.resilience.job"])
    reports, pipe = context.Pipe(duplex=False)
    process = context.Process(target=job.work_and_send, args=(folder, pipe))
    process.start()
    pipe.close()
    return process, reports


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """How long each phase takes, and what the whole job leaves."""
    folder = tmp_path_factory.mktemp("undisturbed")
    process, reports = start(folder)
    ends = [(reports.recv(), time.monotonic()) for _ in range(len(job.PHASES) + 1)]
    process.join()
    assert counts(folder)["ingest"] == [job.RECORDS] * 2
    return [ends[place + 1][1] - ends[place][1] for place in range(len(job.PHASES))], counts(folder)


@pytest.mark.parametrize("point", range(int(os.environ.get("KILL_POINTS", "10"))))
def test_a_killed_job_keeps_what_was_acknowledged_and_a_repeat_finishes_it(undisturbed, tmp_path, point):
    durations, whole = undisturbed
    phase = point % len(job.PHASES)
    process, reports = start(tmp_path)
    acknowledged = [reports.recv() for _ in range(phase + 1)][1:]
    time.sleep(random.Random(point).random() * durations[phase])
    process.kill()
    process.join()

    held = counts(tmp_path)
    assert [held[each] for each in acknowledged] == [whole[each] for each in acknowledged]
    for atomic in ("ingest", "import"):
        assert held[atomic] in ([0, 0], whole[atomic])

    job.work(tmp_path, report=lambda _: None)
    assert counts(tmp_path) == whole
    with eh.connect(tmp_path) as house:
        assert house.frame("LIST_RUNS")["status"].tolist()[0] == "COMPLETED"
