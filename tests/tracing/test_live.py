"""Live runs, and what happens to their spans when the warehouse is away."""

import asyncio
import copy
import gc
import inspect
import subprocess
import sys
import threading
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.testclient import TestClient

import evalhouse as eh
from evalhouse.tracing import delivery, sender
from evalhouse_procedures.ingestion.spans import live_spans
from tests.support.traced_apps import Rag, answered, app_of, retrieval, stored_spans

pytestmark = pytest.mark.slow


@pytest.fixture
def outage(embedded, monkeypatch):
    """While it is set, sending spans fails as it does with no network."""
    down, call = threading.Event(), embedded.call

    def failing(procedure, **arguments):
        if down.is_set() and procedure == "APPEND_SPANS":
            raise eh.UnavailableError("No route to the warehouse.")
        return call(procedure, **arguments)

    monkeypatch.setattr(embedded, "call", failing)
    down.set()
    return down


def serving(house, target=None, name="live", version="v1"):
    """An App, and a traced handler that calls it."""
    target = target or Rag()
    app = app_of(house, target, version, main_method=target.ask)
    return app, eh.trace_with_run(app, name)(lambda message: target.ask(message))


def outputs(app, name="live"):
    return sorted(app.get_run(name).get_records()["output"])


@pytest.mark.parametrize("house", ["embedded", "snowflake"], indirect=True)  # Local testing mode binds no values.
def test_each_request_is_a_record_that_can_be_read_at_once(house):
    app, handle = serving(house)

    assert [handle("a"), handle("a")] == ["a is answered."] * 2
    assert outputs(app) == ["a is answered."] * 2
    assert app.get_run("live").get_status() == eh.RunStatus.INVOCATION_COMPLETED


def test_concurrent_requests_keep_their_own_spans(embedded):
    class Async:
        async def ask(self, q):
            await asyncio.sleep(0)
            return Rag().retrieve(q)[0]

    target = Async()
    app = app_of(embedded, target, main_method=target.ask)

    @eh.trace_with_run(app, "live")
    async def handle(message):
        return await target.ask(message)

    async def burst(thread):
        await asyncio.gather(*(handle(f"{thread}.{number}") for number in range(25)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda thread: asyncio.run(burst(thread)), range(4)))

    records = app.get_run("live").get_record_details()
    assert inspect.iscoroutinefunction(handle)
    assert len(set(records["input"])) == len(records) == 100
    assert all(row.retrieved_contexts[0] == row.output == f"About {row.input}." for row in records.itertuples())


def test_each_call_of_an_uninstrumented_main_method_is_a_record(embedded):
    class Bare:
        suffix = "!"

        def ask(self, q):
            return Rag().retrieve(q)[0] + self.suffix

    target = Bare()
    app = app_of(embedded, target, main_method=target.ask)
    eh.trace_with_run(app, "live")(lambda batch: [target.ask(q) for q in batch])(["a", "b"])
    twin = copy.deepcopy(target)
    twin.suffix = "?"

    assert twin.ask("c") == "About c.?"
    assert outputs(app) == ["About a.!", "About b.!"]


def test_a_main_function_must_be_instrumented_for_its_calls_to_be_records(embedded):
    def bare(q):
        return f"{q}!"

    ask = eh.instrument(bare)
    app = app_of(embedded, ask)

    eh.trace_with_run(app, "live")(lambda user, batch: {"body": [ask(q) for q in batch]})(7, ["a", "b"])

    assert app.get_run("live").get_records()[["input", "output"]].to_numpy().tolist() == [["a", "a!"], ["b", "b!"]]
    with pytest.warns(UserWarning, match="bare.*cannot be seen.*@evalhouse.instrument"):
        eh.trace_with_run(app_of(embedded, bare), "live")(lambda q: bare(q))


def test_a_stream_object_from_the_main_method_is_answered_by_what_the_handler_yields(embedded):
    class Client:
        def ask(self, q):
            return iter([q, "!"])

    target = Client()
    app = app_of(embedded, target, main_method=target.ask)

    @eh.trace_with_run(app, "live")
    def handle(user, q):
        yield from target.ask(q)

    assert "".join(handle(7, "a")) == "a!"
    eh.trace_with_run(app, "live")(lambda batch: [list(target.ask(q)) for q in batch])("bc")

    one, *several = app.get_run("live").get_record_details().itertuples()
    assert (one.input, one.output) == ("a", "a!")
    assert ["cannot be read" in record.error for record in several] == [True, True]


def test_a_stream_that_its_reader_abandons_keeps_what_was_read(embedded):
    app = app_of(embedded, None)
    stream = eh.trace_with_run(app, "live")(lambda q: (word for word in ("one ", "two")))("a")
    cycle = [stream]
    cycle.append(cycle)

    next(stream)
    del stream, cycle
    gc.collect()

    (record,) = app.get_run("live").get_record_details().itertuples()
    assert record.output == "one "
    assert not isinstance(record.error, str)


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_a_web_response_that_calls_the_main_method_while_it_streams(embedded, kind):
    class Streamer:
        def ask(self, q):
            yield from (Rag().retrieve(q)[0], " Done.")

    target = Streamer()
    app = app_of(embedded, target, main_method=target.ask)

    @eh.trace_with_run(app, "live")
    async def handle(request):
        def plain():
            for chunk in target.ask(request.query_params["q"]):
                yield f"data: {chunk}\n"

        async def asynchronous():
            for event in plain():
                yield event

        return StreamingResponse(plain() if kind == "plain" else asynchronous())

    reply = TestClient(Starlette(routes=[Route("/", handle)])).get("/?q=a")

    (record,) = app.get_run("live").get_record_details().itertuples()
    assert reply.text == "data: About a.\ndata:  Done.\n"
    assert (record.input, record.output, record.retrieved_contexts[0]) == ("a", "About a. Done.", "About a.")


def test_records_of_forked_workers_reach_the_run_through_their_parent(folder):
    script = """
import multiprocessing, sys, evalhouse as eh
app = eh.App(app_name="app", connector=eh.connect(sys.argv[1]))

@eh.trace_with_run(app, "live")
def handle(q):
    return q.upper()

with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=1) as pool:
    pool.map(handle, "abc", chunksize=1)
handle("d")
print(*sorted(app.get_run("live").get_records()["output"]))
"""
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True)

    assert done.stdout == "A B C D\n"


def test_with_no_main_method_the_request_is_the_record(embedded):
    app, rag = app_of(embedded, None), Rag()

    @eh.trace_with_run(app, "live", input_selector=lambda args, kwargs: args[0]["text"])
    def handle(request):
        return rag.generate(request["text"], rag.retrieve(request["text"]))

    handle({"text": "a"})
    with pytest.raises(KeyError):
        handle({})

    first, second = app.get_run("live").get_record_details().itertuples()
    assert (first.input, first.output, first.retrieved_contexts[0]) == ("a", "a is answered.", "About a.")
    assert second.error == "KeyError: 'text'"


def test_a_web_requests_credentials_are_not_stored(embedded):
    app = app_of(embedded, None)
    handle = eh.trace_with_run(app, "live")(lambda request, event: "ok")

    handle(UserDict(headers=[(b"authorization", b"hunter2")]), {"body": "hi", "headers": {"Cookie": "hunter2"}})

    assert app.get_run("live").get_records()["input"].tolist() == ['{"body": "hi", "headers": {"Cookie": "[masked]"}}']
    assert "hunter2" not in str(stored_spans(embedded))


def test_steps_around_the_main_method_join_its_record(embedded):
    rag, before = Rag(), retrieval(lambda query: ["From the cache."])
    app = app_of(embedded, rag)

    eh.trace_with_run(app, "live")(lambda q: before(q) and rag.ask(q))("a")

    contexts = app.get_run("live").get_record_details()["retrieved_contexts"].tolist()
    assert contexts == [["From the cache.", "About a.", "In general."]]


def test_steps_between_several_calls_of_the_main_method_are_stored_and_change_no_record(embedded):
    rag, shared = Rag(), retrieval(lambda query: ["From the cache."])
    app = app_of(embedded, rag)

    eh.trace_with_run(app, "live")(lambda batch: [shared(q) and rag.ask(q) for q in batch])(["a", "b"])

    contexts = app.get_run("live").get_record_details()["retrieved_contexts"].tolist()
    assert contexts == [["About a.", "In general."], ["About b.", "In general."]]
    apart = embedded.query("""SELECT INPUT FROM RUN_SPANS WHERE ATTRIBUTES:"evalhouse.between_records"::BOOLEAN""")
    assert sorted(apart["INPUT"]) == ["a", "b"]


def test_a_step_before_several_unread_streams_waits_for_the_first_of_them(embedded):
    class Streamer:
        def ask(self, q):
            yield q

    target = Streamer()
    app = app_of(embedded, target, main_method=target.ask)
    handle = eh.trace_with_run(app, "live")(lambda batch: Rag().retrieve("x") and [target.ask(q) for q in batch])

    streams = handle(["a", "b"])

    assert app.list_runs() == []
    assert ["".join(stream) for stream in streams] == outputs(app) == ["a", "b"]
    assert len(stored_spans(embedded)) == 3


def test_a_stream_that_is_read_after_the_handler_has_returned(embedded):
    class Streamer:
        def ask(self, q):
            yield from (Rag().retrieve(q)[0], " Done.")

    target = Streamer()
    app = app_of(embedded, target, main_method=target.ask)
    handle = eh.trace_with_run(app, "live")(lambda q: {"body": target.ask(q)})

    assert "".join(handle("a")["body"]) == "About a. Done."
    assert outputs(app) == ["About a. Done."]


def test_evaluating_a_traced_handler_adds_nothing_to_the_live_run(embedded):
    app, handle = serving(embedded)

    assert answered(embedded, handle, "a")["output"].tolist() == ["a is answered."]
    assert [run.run_name for run in app.list_runs()] == ["run"]


def test_spans_are_sent_with_nobody_reading(embedded, monkeypatch):
    sent, send = threading.Event(), delivery.append_spans
    monkeypatch.setattr(sender, "INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(delivery, "append_spans", lambda *args, **kwargs: (send(*args, **kwargs), sent.set())[0])

    serving(embedded)[1]("a")

    assert sent.wait(60)
    assert len(stored_spans(embedded)) == 3


def test_records_are_derived_with_nobody_reading(embedded, monkeypatch):
    derived, call = threading.Event(), embedded.call
    monkeypatch.setattr(sender, "INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(live_spans, "DERIVE_SECONDS", 0.1)
    monkeypatch.setattr(live_spans, "_SECONDS_FOR_EACH_RUN", 0)
    app, handle = serving(embedded)
    handle("a")
    outputs(app)

    def watched(procedure, **arguments):
        answer = call(procedure, **arguments)
        if procedure == "DERIVE_RECORDS" and answer["records"]:
            derived.set()
        return answer

    monkeypatch.setattr(embedded, "call", watched)
    handle("b")

    assert derived.wait(60)
    assert embedded.session.table("RECORDS").count() == 2


def test_the_sender_retries_by_itself_until_an_outage_ends(embedded, monkeypatch):
    sent, send, failures = threading.Event(), delivery.append_spans, [eh.UnavailableError("No route.")] * 3

    def flaky(*args, **kwargs):
        if failures:
            raise failures.pop()
        stored = send(*args, **kwargs)
        sent.set()
        return stored

    monkeypatch.setattr(sender, "INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(delivery, "append_spans", flaky)

    serving(embedded)[1]("a")

    assert sent.wait(60)
    assert len(stored_spans(embedded)) == 3


def test_in_an_outage_the_app_answers_and_the_spans_wait_on_disk(embedded, outage, spool):
    app, handle = serving(embedded)

    assert handle("a") == "a is answered."
    assert app.list_runs() == []
    (waiting,) = spool()
    assert waiting.parent.stat().st_mode & 0o077 == 0

    outage.clear()
    handle("b")
    assert outputs(app) == ["a is answered.", "b is answered."]
    assert spool() == []


def test_a_full_spool_costs_spans_and_never_an_answer(embedded, outage, spool, monkeypatch, caplog):
    monkeypatch.setenv("EVALHOUSE_SPOOL_MB", "1")
    monkeypatch.setattr(sender, "BATCH_BYTES", 100_000)
    app, handle = serving(embedded)

    assert all(handle(f"{number}" * 5000) for number in range(50))

    assert 0 < sum(path.stat().st_size for path in spool()) <= 1_000_000
    outage.clear()
    assert 0 < caplog.text.count("spans are lost") == 50 - len(outputs(app))


@pytest.mark.parametrize("megabytes", ["0", "100"])
def test_under_load_nothing_is_lost(embedded, monkeypatch, megabytes):
    monkeypatch.setenv("EVALHOUSE_SPOOL_MB", megabytes)
    monkeypatch.setattr(sender, "BATCH_BYTES", 300_000)
    app, handle = serving(embedded)

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(handle, map(str, range(400))))

    assert outputs(app) == sorted(answers)


def test_another_version_is_kept_out_of_the_run_and_a_damaged_batch_blocks_nothing(embedded, spool, caplog):
    app, handle = serving(embedded)
    handle("a")
    assert len(outputs(app)) == 1
    serving(embedded, version="v2")[1]("b")
    handle("c")
    assert outputs(app) == ["a is answered.", "c is answered."]
    assert "belongs to version 'v1'" in caplog.text

    (spool("*.refused")[0].parent / "0.json").write_text("[[")
    handle("d")
    assert len(outputs(app)) == 3
    assert "damaged line of 2 bytes" in caplog.text
    assert [path.suffix for path in spool()] == [".refused"]


def test_a_run_that_was_deleted_is_made_again(embedded):
    app, handle = serving(embedded)
    handle("a")
    app.get_run("live").delete()
    handle("b")

    assert outputs(app) == ["b is answered."]


_SERVER = """
import sys
import evalhouse as eh
house = eh.connect(sys.argv[1])
handle = eh.trace_with_run(eh.App(app_name="app", connector=house), sys.argv[2])(str.upper)
if sys.argv[2] == "cut off":
    house.session.close()
handle("hello")
if sys.argv[2] == "twice":
    house.list_metrics()
    handle("again")
"""


def test_spans_are_sent_at_exit_or_else_by_the_next_process(tmp_path, spool):
    folder = tmp_path / "warehouse"
    subprocess.run([sys.executable, "-c", _SERVER, folder, "cut off"], check=True)
    assert len(spool()) == 1
    subprocess.run([sys.executable, "-c", _SERVER, folder, "later"], check=True)

    with eh.connect(folder) as house:
        app = eh.App(app_name="app", connector=house)
        assert outputs(app, "cut off") == outputs(app, "later") == ["HELLO"]


def test_records_are_derived_at_exit(folder, spool):
    subprocess.run([sys.executable, "-c", _SERVER, folder, "twice"], check=True)

    assert spool() == []
    with eh.connect(folder) as house:
        assert house.session.table("RECORDS").count() == 2
