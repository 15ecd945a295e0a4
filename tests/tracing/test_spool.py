"""A live record outlives its process, and does not outlive a purge."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import evalhouse as eh
from evalhouse.tracing import delivery, sender
from evalhouse.tracing import spool as spool_module
from evalhouse.tracing.spool import LiveRunTarget, Spool, encode_record
from tests.support.traces import rag

pytestmark = pytest.mark.slow

TARGET = LiveRunTarget("app", "v1", "live", None, None)
PURGE = "CALL EVALHOUSE.CORE.DELETE_RUN('app', 'live', TRUE)"


@pytest.fixture(autouse=True)
def _send_only_before_reads(monkeypatch):
    monkeypatch.setattr(sender, "INTERVAL_SECONDS", 3600)
    monkeypatch.setattr(delivery, "_SHORTEST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(delivery, "_WORK_PER_DELIVERY", 0)


def echo(house, version="v1", **options):
    app = eh.App(app_name="app", app_version=version, connector=house)
    return eh.trace_with_run(app, "live", **options)(lambda question: question)


def live_run(house):
    return eh.App(app_name="app", connector=house).get_run("live")


def inputs(house):
    return sorted(live_run(house).get_records()["input"])


def line(name):
    return encode_record(TARGET, rag(name, question=name))


def left_behind(folder, files):
    """Put files in the spool, as a process that has ended."""
    place = Spool(str(folder), folder).folder
    place.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (place / name).write_bytes(content)


def spooled_text(spool):
    return "".join(path.read_text() for path in spool("*"))


def test_a_record_is_on_disk_when_its_request_ends_and_only_its_owner_can_read_it(embedded, spool):
    echo(embedded)("a question")

    (path,) = spool()
    assert "a question" in path.read_text()
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert (inputs(embedded), spool()) == (["a question"], [])


def test_a_reader_finds_what_was_left_behind_once_and_without_the_torn_lines(folder, cli, spool):
    of_the_release = json.dumps([TARGET, rag("d", question="d")]).encode()
    torn = line("a") + line("x")[:-9] + line("b") + line("y")[:40]
    left_behind(folder, {"1-a.partial": torn, "2-b.json": line("b") + line("c"), "3-c.json": of_the_release})

    listed = cli("sql", "SELECT INPUT FROM RUN_RECORDS ORDER BY 1", "--format", "json")

    assert [row["INPUT"] for row in json.loads(listed.out)] == ["a", "b", "c", "d"]
    assert spool("*") == []


def test_an_embedded_warehouses_spool_is_inside_it_and_the_state_folder_is_read_too(folder, tmp_path, monkeypatch):
    left_behind(folder, {"1-a.json": line("a")})
    monkeypatch.delenv("EVALHOUSE_SPOOL_DIR")
    monkeypatch.setattr(spool_module, "user_state_path", lambda _: tmp_path)

    with eh.connect(folder) as house:
        echo(house)("b")
        assert len(list(folder.glob("spool/*.partial"))) == 1
        assert inputs(house) == ["a", "b"]


def test_files_that_are_taken_from_under_their_writers_lose_nothing(folder):
    lines, taken = [[line(f"{writer}.{number}") for number in range(200)] for writer in range(2)], set()

    def write(own):
        writer = Spool(str(folder), folder)
        for each in own:
            writer.append(TARGET, each)

    def take(reader):
        for records, paths in reader.read_batches():
            taken.update(record.spans[0].trace_id for record in records)
            reader.remove(paths)

    with ThreadPoolExecutor(2) as pool:
        writing = [pool.submit(write, own) for own in lines]
        while not all(future.done() for future in writing):
            take(Spool(str(folder), folder))
    take(Spool(str(folder), folder))

    assert len(taken) == 400


def test_a_refused_record_is_set_aside_alone(embedded, folder, spool):
    bad = encode_record(TARGET, [span._replace(span_id="") for span in rag("x", question="bad")])
    left_behind(folder, {"1-a.json": line("a") + bad + line("b")})

    assert inputs(embedded) == ["a", "b"]
    assert [path.read_bytes() for path in spool("*")] == [bad]


def test_another_process_s_records_do_not_commit_a_users_transaction(embedded, folder):
    embedded.query("BEGIN")
    embedded.query("DELETE FROM JUDGE_PRICES")
    left_behind(folder, {"1-a.json": line("a")})
    embedded.query("SELECT 1")
    embedded.query("ROLLBACK")

    assert len(embedded.query("SELECT * FROM JUDGE_PRICES")) > 0
    assert inputs(embedded) == ["a"]


@pytest.mark.parametrize("fault", ["turned off", "not writable"])
def test_without_a_spool_records_wait_in_memory(embedded, tmp_path, monkeypatch, caplog, fault):
    if fault == "turned off":
        monkeypatch.setenv("EVALHOUSE_SPOOL_MB", "0")
    else:
        (tmp_path / "spool").write_text("A file is in the folder's place.")
    handle = echo(embedded)

    assert [handle("a"), handle("b")] == inputs(embedded)
    assert not (tmp_path / "spool").is_dir()
    assert caplog.text.count("a kill would lose them") == (fault == "not writable")


@pytest.mark.parametrize("megabytes", ["0", "1"])
def test_a_purge_elsewhere_drops_what_waits_and_keeps_what_comes_after(embedded, spool, monkeypatch, megabytes):
    monkeypatch.setenv("EVALHOUSE_SPOOL_MB", megabytes)
    handle = echo(embedded, label="prod")
    handle("stored")
    assert inputs(embedded) == ["stored"]

    handle("waiting")
    embedded.session.sql(PURGE).collect()  # The session sends nothing first.
    handle("fresh")

    assert (inputs(embedded), live_run(embedded).config.label) == (["fresh"], "prod")
    assert spooled_text(spool) == ""


@pytest.mark.parametrize("house", ["embedded", "snowflake"], indirect=True)  # Local testing mode binds no values.
def test_a_purged_run_stays_gone_though_its_spans_never_met_it(house, spool):
    handle = echo(house)
    handle("stored")
    run = live_run(house)
    handle("waiting")
    (path,) = spool()
    elsewhere = path.read_bytes()

    run.delete(purge=True)
    path.write_bytes(elsewhere)

    assert house.frame("LIST_RUNS").empty
    assert spooled_text(spool) == ""


@pytest.mark.parametrize("how", ["Python", "SQL"])
def test_a_purge_empties_the_refused_files_of_that_run_alone(folder, spool, how):
    other = encode_record(TARGET._replace(run_name="other"), rag("o"))
    left_behind(folder, {"1-a.refused": other})
    with eh.connect(folder) as house:
        echo(house)("stored")
        run = live_run(house)
        echo(house, "v2")("refused")
        assert (inputs(house), len(spool("*.refused"))) == (["stored"], 2)
        if how == "Python":
            run.delete(purge=True)
            assert spooled_text(spool) == other.decode()
        else:
            house.query(PURGE)

    assert spooled_text(spool) == other.decode()


def test_a_purge_that_is_refused_drops_nothing(embedded):
    echo(embedded)("a")

    with pytest.raises(Exception, match="has no run"):
        embedded.session.sql(PURGE).collect()

    assert inputs(embedded) == ["a"]


_WEB_APP = """
import os
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
import evalhouse as eh

@eh.trace_with_run(eh.App(app_name="app", connector=eh.connect(os.environ["FOLDER"])), "live")
def answer(question):
    return question.upper()

def serve(request):
    return PlainTextResponse(f"{answer(request.path_params['q'])} {os.getpid()}")

app = Starlette(routes=[Route("/{q}", serve)])
"""


@pytest.mark.parametrize(
    ("workers", "ending"), [(1, signal.SIGTERM), (1, signal.SIGKILL), (2, signal.SIGTERM), (2, signal.SIGKILL)]
)
def test_a_web_server_that_is_stopped_loses_no_record(folder, tmp_path, workers, ending):
    (tmp_path / "web_app.py").write_text(_WEB_APP)
    asked, served_by = [], set()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, handle = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = ["uvicorn", "web_app:app", "--app-dir", tmp_path, "--fd", handle, "--workers", workers]
        server = subprocess.Popen(
            [sys.executable, "-m", *map(str, command), "--timeout-worker-healthcheck", "120", "--no-access-log"],
            env=os.environ | {"FOLDER": str(folder)},
            pass_fds=[handle],
            start_new_session=True,
        )
    try:
        limits = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(timeout=120, limits=limits, trust_env=False) as client:
            while len(asked) < 100 or (len(served_by) < workers and len(asked) < 20_000):
                asked.append(f"q{len(asked)}")
                served_by.add(client.get(f"{url}/{asked[-1]}").raise_for_status().text.split()[1])
    finally:
        os.killpg(server.pid, ending)
        server.wait(120)

    assert len(served_by) == workers
    with eh.connect(folder) as house:
        assert inputs(house) == sorted(asked)
