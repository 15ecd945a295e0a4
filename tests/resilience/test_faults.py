"""A judge that misbehaves, a job that is stopped, and a disk that fails."""

import json
import os
import resource
import secrets
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalhouse as eh
from tests.support.judge_server import HANG, TRICKLE, Body, Fault, JudgeServer
from tests.support.other_process import OtherProcess
from tests.support.runs import log_run

pytestmark = pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")
slow = pytest.mark.slow

IN_FLIGHT = 8
KEY = 'sk-"secret"/0123456789'


def answers(house, name, count):
    return log_run(house, name, {"input": [f"question {n}." for n in range(count)], "output": "An answer."})


def get_run(house, name="r"):
    return eh.App(app_name="app", connector=house).get_run(name)


def score(house, name="r"):
    get_run(house, name).compute_metrics(["answer_relevance"])


def count(house, rows):
    return house.query(f"SELECT COUNT(*) FROM {rows}").iat[0, 0]


def judge_settings():
    return {name: value for name, value in os.environ.items() if name.startswith("EVALHOUSE_JUDGE")}


def set_environment(settings):
    os.environ.update(settings)


@pytest.mark.parametrize(
    "refusals",
    [
        {
            "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
        },
        {"response_format": "This response_format type is unavailable now"},
    ],
)
def test_a_server_that_refuses_an_option_or_fences_its_json_still_scores(embedded, judge, refusals):
    def reply(request):
        if refused := sorted(refusals.keys() & request.body.keys()):
            return Fault(400, refusals[refused[0]])
        return '<think>{"score": 0}</think>\n```json\n{"reason": "Apt.", "score": 3}\n```'

    judge.reply = reply
    answers(embedded, "r", 3)
    score(embedded)
    assert list(get_run(embedded).get_records()["answer_relevance"]) == [1, 1, 1]
    last = judge.requests[-1]
    assert last.body.get("max_tokens", last.body.get("max_completion_tokens")) == 1024
    assert last.schema or '"required": ["reason", "score"]' in last.prompt


def test_an_odd_reply_costs_no_more_than_its_record_and_never_shows_the_key(embedded, judge, monkeypatch):
    monkeypatch.setenv("EVALHOUSE_JUDGE_API_KEY", KEY)
    fair = judge.reply

    def reply(request):
        def completion(content, usage=None):
            return Body({"choices": [{"message": {"content": content}}], "usage": usage})

        text = fair(request)
        text = text if isinstance(text, str) else json.dumps(text)
        parts = [{"type": "thinking", "text": "Hm."}, *({"type": "text", "text": it} for it in (text[:5], text[5:]))]
        odd = [
            *(Fault(status, f"no {KEY}") for status in (403, 401, 404, 200)),
            completion(f"Your key is {KEY}"),
            completion(parts),
            *(completion(text, usage) for usage in ("lots", [1], {"prompt_tokens": "x", "completion_tokens": 1e30})),
        ]
        return next((each for n, each in enumerate(odd) if f"question {n}." in request.prompt), text)

    judge.reply = reply
    run = answers(embedded, "r", 40)
    score(embedded)
    counts = run.describe()["metrics"]["answer_relevance"]
    assert (counts["scored"], counts["failed"]) == (35, 5)
    assert run.get_judge_usage()[["calls", "failed_calls"]].to_numpy().tolist() == [[40, 5]]
    assert count(embedded, "JUDGE_REPLIES WHERE CONTAINS(REPLY, '***')") == 5
    assert count(embedded, "JUDGE_REPLIES WHERE CONTAINS(REPLY, 'secret')") == 0
    nonsense = json.dumps({"value": {"usage": {"prompt_tokens": "x", "completion_tokens": [1]}}})
    embedded.query(f"UPDATE JUDGE_REPLIES SET REPLY = '{nonsense}'")
    assert run.get_judge_usage()["prompt_tokens"].isna().all()


def test_replies_serve_only_the_server_that_gave_them_unless_that_is_unknown(embedded, judge, monkeypatch):
    def paid_for(name):
        answers(embedded, name, 3)
        score(embedded, name)
        return get_run(embedded, name).get_judge_usage()["calls"].sum()

    assert [paid_for("first"), paid_for("same")] == [3, 0]
    with JudgeServer() as second, JudgeServer() as third:
        monkeypatch.setenv("EVALHOUSE_JUDGE_URL", second.url)
        assert paid_for("moved") == 3
        assert get_run(embedded, "first").get_judge_usage()["failed_calls"].sum() == 0
        embedded.query("""UPDATE JUDGE_REPLIES SET REPLY = REPLACE(REPLY, '"server"', '"other"')""")
        monkeypatch.setenv("EVALHOUSE_JUDGE_URL", third.url)
        assert paid_for("unknown") == 0


def test_a_cancel_from_another_thread_on_the_same_connection_stops_the_job(embedded, judge):
    asked, cancelled, fair = threading.Event(), threading.Event(), judge.reply
    judge.reply = lambda request: (request.schema and (asked.set(), cancelled.wait(20)), fair(request))[-1]
    run = answers(embedded, "r", 40)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(run.compute_metrics, ["answer_relevance"], batch_size=4)
        assert asked.wait(60)
        run.cancel()
        cancelled.set()
        assert job.result().state == "cancelled"
    assert count(embedded, "JUDGE_REPLIES WHERE REPLY_KEY <> 'trial call'") == 4


def test_the_command_shows_a_task_that_failed(embedded, cli):
    answers(embedded, "r", 1)
    embedded.query("CREATE TASK GOOD AS CALL GET_RUN('app', 'r')")
    embedded.query("CREATE TASK BAD AS CALL GET_RUN('app', 'misspelt')")
    assert cli("sql", "EXECUTE TASK GOOD").code == 0
    failed = cli("sql", "execute task BAD")
    assert failed.code == 2
    assert "The task BAD failed: [EH_NOT_FOUND] App 'app' has no run 'misspelt'" in failed.err


@slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_has_kept_and_billed_every_reply_and_a_purge_removes_them(embedded, folder, judge, stop):
    fair, tickets, stuck = judge.reply, iter(range(1000)), threading.Semaphore(0)

    def reply(request):
        if not request.schema or (ticket := next(tickets)) < 100:
            return fair(request)
        stuck.release()
        return (HANG, TRICKLE)[ticket % 2]

    judge.reply = reply
    run = answers(embedded, "r", 150)
    with OtherProcess(folder, set_environment, judge_settings()) as other:
        other.start(score)
        assert all(stuck.acquire(timeout=100) for _ in range(IN_FLIGHT))
        with OtherProcess(folder) as newcomer:
            newcomer.sql("UPDATE WRITE_LOCK SET TAKEN_AT = NULL")
        assert run.get_status() == eh.RunStatus.COMPUTATION_IN_PROGRESS
        os.kill(other.process.pid, stop)
        if stop == signal.SIGINT:
            with pytest.raises(KeyboardInterrupt):
                other.finish()
    assert run.get_status() != eh.RunStatus.COMPUTATION_IN_PROGRESS
    assert run.get_judge_usage()["calls"].sum() == 100
    judge.reply, judge.requests[:] = fair, []
    score(embedded)
    assert sum(bool(request.schema) for request in judge.requests) == 50
    assert run.get_judge_usage()["calls"].sum() == count(embedded, "SCORES WHERE STATUS = 'scored'") == 150
    run.delete(purge=True)
    assert count(embedded, "JUDGE_REPLIES") == 0


@slow
def test_ctrl_c_ends_the_command_while_the_judge_hangs(folder, judge):
    asked = threading.Event()
    judge.reply = lambda _: (asked.set(), HANG)[-1]
    main = "from evalhouse.cli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", main, "sql", "SELECT AI_COMPLETE('m', 'p')", "--local", folder]) as it:
        try:
            assert asked.wait(100)
            it.send_signal(signal.SIGINT)
            assert it.wait(30) != 0
        finally:
            it.kill()


def limit_files(_, size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def ingest_noise(house, name):
    log_run(house, name, {"input": [secrets.token_hex(4000) for _ in range(1000)]})


def purge(house):
    get_run(house).delete(purge=True)


def close(house):
    house.close()


def reopen_and_count(house):
    with eh.connect(house.folder) as again:
        return count(again, "RECORDS")


@slow
def test_a_full_disk_gives_a_clear_error_and_reading_still_works(folder):
    with eh.connect(folder) as house:
        answers(house, "r", 5)
        answers(house, "kept", 3)
    with OtherProcess(folder) as other:
        other.call(limit_files, 200_000)
        with pytest.raises(eh.WarehouseError, match=r"^\[EH_WAREHOUSE\] The disk is full"):
            other.call(ingest_noise, "large")
        assert other.call(count, "RECORDS") == 8
        other.call(purge)
        with pytest.raises(eh.WarehouseError, match=r"could not be rewritten.*The disk is full"):
            other.call(close)
        assert other.call(reopen_and_count) == 3
    with eh.connect(folder) as house:
        assert count(house, "RECORDS") == 3
    assert not (folder / "rewrite").exists()


@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_a_file_that_was_cut_short_is_called_damaged(folder, cli, share):
    file = folder / "warehouse.duckdb"
    os.truncate(file, int(file.stat().st_size * share))
    ended = cli("runs")
    assert (ended.code, "damaged or cut short" in ended.err, "Traceback" in ended.err) == (2, True, False), ended.err
