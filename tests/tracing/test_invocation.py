"""Runs that call a Python app."""

import asyncio
import itertools
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse.tracing import invocation
from tests.support.traced_apps import Rag, answered, app_of, calling_run, questions, retrieval, stored_spans

pytestmark = pytest.mark.slow


@pytest.fixture
def eager(monkeypatch):
    """Store records, and look for a cancellation, without the usual pause."""
    monkeypatch.setattr(invocation, "INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(invocation, "_WORK_PER_WRITE", 0)


def test_an_app_with_no_instrumentation_gives_a_record_a_row(house):
    def app(question):
        time.sleep(0.02)
        return 1 / 0 if question == "bad" else question.upper()

    spec = {"INPUT": "q", "GROUND_TRUTH_OUTPUT": "truth", "METADATA.topic": "topic"}
    run = calling_run(house, app, spec)
    run.start(pd.DataFrame({"q": ["b", "bad", "a"], "truth": ["B", "?", "a"], "topic": ["x", "y", "z"]}))

    records = run.get_record_details()
    assert records["input"].tolist() == ["b", "bad", "a"]
    assert records["output"].fillna("-").tolist() == ["B", "-", "A"]
    assert records["error"].fillna("-").tolist() == ["-", "ZeroDivisionError: division by zero", "-"]
    assert records["ground_truth_output"].tolist() == ["B", "?", "a"]
    assert records["metadata"].tolist() == [{"topic": topic} for topic in "xyz"]
    assert (records["latency"] >= 0.02).all()
    assert run.get_status() == eh.RunStatus.INVOCATION_PARTIALLY_COMPLETED


def test_the_input_can_be_a_path_into_a_frames_cells(embedded):
    run = calling_run(embedded, lambda question: question.upper(), {"INPUT": "request.text"})
    run.start(pd.DataFrame({"request": [{"text": "why?"}, {"text": "12"}]}))
    assert run.get_record_details()["output"].tolist() == ["WHY?", "12"]


def test_starting_again_retries_the_failures_alone_and_replaces_them(embedded, caplog):
    calls, down = Counter(), {"b"}
    find = retrieval(lambda query: [f"attempt {calls[query]}"])

    def app(q):
        calls[q] += 1
        find(q)
        if q in down:
            raise ConnectionError("no route")
        return q

    run = calling_run(embedded, app)
    run.start(questions("a", "b", "c"))
    down.clear()
    run.start(questions("a", "b", "c"), resume=True)
    run.start(questions("a", "b", "c"))

    assert "failed on 1 of 3 calls" in caplog.text
    assert calls == {"a": 1, "b": 2, "c": 1}
    assert run.get_record_details()["retrieved_contexts"].tolist() == [["attempt 1"], ["attempt 2"], ["attempt 1"]]
    assert run.get_status() == eh.RunStatus.INVOCATION_COMPLETED


def test_trials_repeat_each_row_and_can_be_raised(house):
    numbers = itertools.count()
    run = calling_run(house, lambda q: next(numbers), trials=2)
    rows = questions("a", "a", "b")

    run.start(rows)
    assert Counter(run.get_records()["input"]) == {"a": 4, "b": 2}
    run.start(rows, trials=3)
    assert sorted(map(int, run.get_records()["output"])) == list(range(9))
    with pytest.raises(eh.ConflictError, match="has 3 trials"):
        run.start(rows, trials=2)
    with pytest.raises(eh.InvalidArgumentError, match="trials cannot be 0"):
        run.start(rows, trials=0)


def test_a_table_that_has_grown_gets_calls_for_its_new_rows(embedded):
    asked = []
    table = f"{embedded.home}.GOLDEN"
    run = calling_run(embedded, asked.append, source_type="TABLE", dataset_name=table)
    for texts in (["a", "b"], ["c"]):
        embedded.session.create_dataframe([[text] for text in texts], ["Q"]).write.save_as_table(table, mode="append")
        run.start()

    assert sorted(asked) == sorted(run.get_records()["input"]) == ["a", "b", "c"]


def test_other_rows_need_append(embedded):
    run = calling_run(embedded, str.upper)
    run.start(questions("a"))

    with pytest.raises(eh.ConflictError, match="append"):
        run.start(questions("b"))
    run.start(questions("b"), append=True)
    assert run.get_records()["output"].tolist() == ["A", "B"]


def test_ctrl_c_keeps_what_has_finished(embedded):
    asked = []

    def app(q):
        asked.append(q)
        if len(asked) == 3:
            raise KeyboardInterrupt
        return q

    run = calling_run(embedded, app, invocation_max_workers=1)
    with pytest.raises(KeyboardInterrupt):
        run.start(questions(*"abcde"))
    assert run.get_records()["output"].tolist() == ["a", "b"]
    assert run.get_status() == eh.RunStatus.INVOCATION_PARTIALLY_COMPLETED

    run.start(questions(*"abcde"))
    assert asked == list("abccde")
    assert run.get_status() == eh.RunStatus.INVOCATION_COMPLETED


def test_after_ctrl_c_the_process_exits_though_calls_hang(folder):
    script = """
import asyncio, signal, sys, threading, pandas as pd, evalhouse as eh
signal.signal(signal.SIGINT, signal.default_int_handler)
both = threading.Barrier(2, action=lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))

async def hang():
    both.wait()
    await asyncio.Event().wait()

def ask(q):
    if q == "async":
        return hang()
    both.wait()
    threading.Event().wait()

app = eh.App(ask, app_name="app", connector=eh.connect(sys.argv[1]))
run = app.add_run(eh.RunConfig(run_name="run", dataset_name="rows", dataset_spec={"INPUT": "q"}))
run.start(pd.DataFrame({"q": ["async", "plain"]}))
"""
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, timeout=120)

    assert done.stderr.endswith("KeyboardInterrupt\n")


KILLED = """
import os, signal, sys, pandas as pd, evalhouse as eh
from evalhouse.tracing import invocation
invocation.INTERVAL_SECONDS = 600

def ask(q):
    print(q, flush=True)
    if q == os.environ["FATAL"]:
        os.kill(os.getpid(), signal.SIGKILL)
    return "answer " + q

app = eh.App(ask, app_name="app", connector=eh.connect(sys.argv[1]))
config = eh.RunConfig(run_name="run", dataset_name="rows", dataset_spec={"INPUT": "q"}, invocation_max_workers=1)
run = app.get_run("run") if app.list_runs() else app.add_run(config)
run.start(pd.DataFrame({"q": list("abcde")}))
"""


def start_in_process(folder, fatal=""):
    """Run the script, which is killed while it answers `fatal`, and return the questions that it asked."""
    environment = os.environ | {"FATAL": fatal}
    done = subprocess.run([sys.executable, "-c", KILLED, folder], capture_output=True, text=True, env=environment)
    assert done.returncode == (-9 if fatal else 0), done.stderr
    return "".join(done.stdout.split())


def list_answer_files(house):
    return house.live_delivery.spool.list_files(".answers")


def test_a_killed_run_repeats_only_the_call_in_flight(folder):
    assert start_in_process(folder, fatal="d") == "abcd"
    assert start_in_process(folder) == "de"

    with eh.connect(folder) as house:
        records = eh.App(app_name="app", connector=house).get_run("run").get_records()
        assert sorted(records["output"]) == [f"answer {q}" for q in "abcde"]
        assert not list_answer_files(house)


@pytest.mark.parametrize("then", ["purge", "start elsewhere"])
def test_a_killed_runs_answers_do_not_outlive_a_purge_or_enter_a_later_start(folder, then, tmp_path):
    start_in_process(folder, fatal="d")
    with eh.connect(folder) as house:
        (left,) = list_answer_files(house)
        if then == "purge":
            house.call("CANCEL_RUN", app_name="app", run_name="run")
            house.call("DELETE_RUN", app_name="app", run_name="run", purge=True)
        else:
            left.rename(tmp_path / "away")
    if then == "start elsewhere":
        start_in_process(folder, fatal="a")
        (tmp_path / "away").rename(left)
        assert start_in_process(folder) == "abcde"

    assert not left.exists()


def test_async_calls_share_one_loop_even_when_the_caller_has_its_own_running(embedded):
    loops = []

    async def app(q):
        loops.append(asyncio.get_running_loop())
        return q

    async def notebook_cell(name):
        return answered(embedded, app, "a", "b", name=name)["output"].tolist()

    assert [asyncio.run(notebook_cell(name)) for name in ("first", "second")] == [["a", "b"]] * 2
    assert len(set(loops)) == 1


@pytest.mark.parametrize("start", [lambda coroutine: coroutine, asyncio.create_task], ids=["awaited", "task"])
def test_an_async_app_that_exits_fails_its_own_record_only(embedded, start):
    async def step(q):
        return sys.exit(3) if q == "exit" else q

    async def app(q):
        return await start(step(q))

    records = answered(embedded, app, "a", "exit", "b", "c", invocation_max_workers=1)

    assert records["output"].fillna("-").tolist() == ["a", "-", "b", "c"]
    assert records["error"].fillna("-").tolist() == ["-", "SystemExit: 3", "-", "-"]


@pytest.mark.usefixtures("eager")
def test_cancel_stops_the_calls_and_start_resumes_them(embedded):
    asked, statuses, pause = [], [], [0.05]

    def app(q):
        asked.append(q)
        if len(asked) == 2:
            statuses.append(run.get_status())
            run.cancel()
        time.sleep(pause[0])
        return q

    rows = questions(*map(str, range(2000)))
    run = calling_run(embedded, app, invocation_max_workers=1)
    run.start(rows)
    assert [*statuses, run.get_status()] == [eh.RunStatus.INVOCATION_IN_PROGRESS, eh.RunStatus.CANCELLED]
    assert len(run.get_records()) == len(asked) < 2000

    pause[0] = 0
    run.start(rows, resume=True)
    assert asked == rows["q"].tolist()
    assert run.get_status() == eh.RunStatus.INVOCATION_COMPLETED


@pytest.mark.usefixtures("eager")
def test_a_second_caller_takes_over_with_no_duplicates(embedded):
    rows = questions(*map(str, range(1000)))

    def slow(q):
        if q == "1":
            app_of(embedded, str).get_run("run").start(rows, resume=True)
        time.sleep(0.05)
        return q

    run = calling_run(embedded, slow, invocation_max_workers=1)
    with pytest.raises(eh.ConflictError, match="taken the rest over"):
        run.start(rows)

    assert run.get_records()["output"].tolist() == rows["q"].tolist()


def test_as_many_workers_as_asked_for_run_at_once(embedded):
    together, threads = threading.Barrier(6, timeout=60), set()

    def app(q):
        threads.add(threading.get_ident())
        return together.wait()

    records = answered(embedded, app, *"abcdefghijkl", invocation_max_workers=6)

    assert records["error"].isna().all()
    assert len(threads) == 6


def test_a_conversation_is_played_in_order(embedded):
    heard = {name: [] for name in "xy"}

    def app(q, chat):
        time.sleep(random.Random(q).random() / 200)
        heard[chat].append(q)

    run = calling_run(embedded, app, {"INPUT": "q", "CONVERSATION_ID": "chat"})
    run.start(pd.DataFrame({"q": list("abcdefgh"), "chat": list("xyxyxyxy")}))

    assert heard == {"x": list("aceg"), "y": list("bdfh")}
    assert run.get_record_details()["session_id"].tolist() == list("xyxyxyxy")


def test_the_turns_after_a_failed_one_wait_for_its_retry(embedded):
    heard, failing = [], {"b"}

    def app(q):
        if q in failing:
            raise ValueError("rate limit")
        heard.append(q)

    run = calling_run(embedded, app, {"INPUT": "q", "CONVERSATION_ID": "chat"}, invocation_max_workers=1)
    rows = pd.DataFrame({"q": list("abcd"), "chat": list("xxxy")})
    run.start(rows)
    errors = run.get_record_details()["error"].fillna("").tolist()
    failing.clear()
    run.start(rows, resume=True)

    assert errors == ["", "ValueError: rate limit", "NotAsked: An earlier turn of this conversation failed.", ""]
    assert heard == list("adbc")
    assert run.get_status() == eh.RunStatus.INVOCATION_COMPLETED


def test_columns_reach_parameters_by_name_and_ground_truth_never_does(embedded):
    seen = []

    def app(text, contexts, truth="unseen", *, k=0, style="plain"):
        seen.append((text, contexts, truth, k, style))

    spec = {"INPUT": "q", "RETRIEVED_CONTEXTS": "contexts", "GROUND_TRUTH_OUTPUT": "truth", "METADATA.k": "top k"}
    rows = {"q": ["a"], "contexts": [["c1", "c2"]], "truth": ["t"], "top k": [3], "style": [None]}
    calling_run(embedded, app, spec | {"METADATA.style": "style"}).start(pd.DataFrame(rows))

    assert seen == [("a", ["c1", "c2"], "unseen", 3, "plain")]


def test_inputs_arrive_as_what_they_were_or_as_annotated(embedded):
    def text(q: str):
        return repr(q)

    def whole(q: int):
        return repr(q)

    cases = [(repr, 7, "7"), (repr, "007", "'007'"), (repr, {"a": [1]}, "{'a': [1]}")]
    cases += [(text, '{"a": 1}', """'{"a": 1}'"""), (whole, "7", "7")]
    for place, (app, cell, shown) in enumerate(cases):
        assert answered(embedded, app, cell, name=f"run{place}")["output"].tolist() == [shown]


def test_what_cannot_work_is_refused_before_any_call(embedded):
    rows = pd.DataFrame({"q": ["a"], "answer": ["b"]})
    for place, (target, spec, message) in enumerate(
        [
            (None, None, "main_method"),
            (lambda q, user: q, None, "needs 'user'"),
            (lambda: 1, None, "takes no input"),
            (str, {"INPUT": "q", "OUTPUT": "answer"}, "LOG_INGESTION"),
            (str, {"QUERY_TEXT": "q"}, "RECORD_ROOT.INPUT"),
        ]
    ):
        run = calling_run(embedded, target, spec, name=f"run{place}")
        with pytest.raises(eh.InvalidArgumentError, match=message):
            run.start(rows)
        assert run.get_status() == eh.RunStatus.CREATED
    with pytest.raises(eh.ConflictError, match="version 'v1'"):
        app_of(embedded, str, version="v2").get_run("run0").start(rows)


def test_20_000_calls_on_8_workers_lose_no_span(embedded):
    names = [f"q{number}" for number in range(20_000)]
    run = calling_run(embedded, Rag(), invocation_max_workers=8)

    run.start(questions(*names))

    records = run.get_record_details()
    assert records["output"].tolist() == [f"{name} is answered." for name in names]
    assert [contexts[0] for contexts in records["retrieved_contexts"]] == [f"About {name}." for name in names]
    assert embedded.session.table(f"{embedded.home}.SPANS").count() == 60_000


def test_the_failing_line_is_kept_with_the_span(embedded):
    answered(embedded, lambda q: {}[q], "missing")

    assert "{}[q]" in str(stored_spans(embedded))
