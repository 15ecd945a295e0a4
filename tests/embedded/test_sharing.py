"""Several processes on one folder."""

import multiprocessing
import os
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse_embedded.database import folder_lock
from tests.embedded.support import refused, run
from tests.support.other_process import OtherProcess, run_statements
from tests.support.runs import log_run

pytestmark = pytest.mark.slow

PYTHON = "CREATE OR REPLACE FUNCTION {} RETURNS INT LANGUAGE PYTHON HANDLER = 'f' AS $${}$$"


@pytest.fixture
def here(embedded):
    run(embedded.session, "CREATE TABLE T AS SELECT 0 AS N", "ALTER SESSION SET LOCK_TIMEOUT = 30")
    return embedded.session


@pytest.fixture
def there(folder):
    with OtherProcess(folder) as other:
        yield other


def test_each_sees_what_the_other_defines_and_keeps_its_own_temporary_objects(here, there):
    run(here, "CREATE TEMP TABLE MINE AS SELECT 1 AS N", "CREATE TEMP FUNCTION OWN() RETURNS INT AS '1'")
    there.sql("CREATE TEMP TABLE MINE AS SELECT 2 AS N", "CREATE TEMP FUNCTION OWN() RETURNS INT AS '2'")
    query = "SELECT INNER_ONE(), OUTER_ONE(), P(), V.*, U.* FROM V, S.U"
    for n in (1, 2):
        there.sql(
            f"CREATE OR REPLACE FUNCTION INNER_ONE() RETURNS INT AS '{n}'",
            "CREATE FUNCTION IF NOT EXISTS OUTER_ONE() RETURNS INT AS 'INNER_ONE() * 10'",
            PYTHON.format("P()", f"def f(): return {n}"),
            "CREATE OR REPLACE VIEW V AS SELECT OUTER_ONE() + P() AS N",
            f"CREATE OR REPLACE TASK K{n} AS SELECT 1",
            "CREATE OR REPLACE SCHEMA S",
            f"CREATE TABLE U AS SELECT {', '.join(f'7 AS C{each}' for each in range(n))}",
            "USE SCHEMA CORE",
        )
        assert run(here, query) == [(n, 10 * n, n, 11 * n, *[7] * n)]
        assert len(run(here, "SHOW TASKS")) == n
    assert run(here, "SELECT N, OWN() FROM MINE") == [(1, 1)]
    assert there.sql("SELECT N, OWN() FROM MINE") == [(2, 2)]
    there.sql("DROP FUNCTION P()", "DROP SCHEMA S")
    refused(here, "SELECT P()", "Unknown function")
    refused(here, "USE SCHEMA S", "does not exist")


def test_behind_a_transaction_a_caller_waits_says_so_and_sees_the_commit(here, there, caplog, monkeypatch):
    monkeypatch.setattr(folder_lock, "QUIET_SECONDS", 0.1)
    there.sql("BEGIN", "UPDATE T SET N = N + 1")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run, here, "UPDATE T SET N = N + 1", "SELECT N FROM T")
        while "Waiting for another process" not in caplog.text:
            assert not waiting.done()
            time.sleep(0.02)
        there.sql("COMMIT")
        assert waiting.result() == [(2,)]


def add_from_threads(house, until):
    def add(_):
        count = 0
        while not until.exists():
            count += run_statements(house, "UPDATE T SET N = N + 1")[0][0]
        return count

    with ThreadPoolExecutor(3) as pool:
        return sum(pool.map(add, range(3)))


def test_a_process_that_is_never_idle_lets_others_in(here, there, tmp_path):
    there.start(add_from_threads, tmp_path / "stop")
    seen = set()
    while len(seen) < 5:
        seen |= set(run(here, "SELECT N FROM T"))
    (tmp_path / "stop").touch()
    assert [(there.finish(),)] == run(here, "SELECT N FROM T")


def test_a_suspended_waiter_holds_up_nobody(here, there, folder):
    there.sql("SELECT 1")
    run(here, "BEGIN", "UPDATE T SET N = 1")
    there.start(run_statements, "SELECT N FROM T")
    while not list(folder.glob("tmp/*.ticket")):
        time.sleep(0.01)
    os.kill(there.process.pid, signal.SIGSTOP)
    run(here, "COMMIT")
    with OtherProcess(folder) as third:
        assert third.sql("SELECT N FROM T") == [(1,)]
    os.kill(there.process.pid, signal.SIGCONT)
    assert there.finish() == [(1,)]


def test_the_file_is_free_while_a_function_works_on_temporary_rows(here, there, tmp_path):
    began, go = tmp_path / "began", tmp_path / "go"
    code = f"import os, time\ndef f(n):\n open('{began}', 'w')\n while not os.path.exists('{go}'): time.sleep(0.01)\n"
    there.sql(PYTHON.format("SLOW(N INT)", code + " return n"), "CREATE TEMP TABLE U AS SELECT 5 AS N")
    there.sql("CREATE FUNCTION APP(N INT) RETURNS INT AS 'SLOW(N) + 1'")
    there.start(run_statements, "CREATE TEMP TABLE W AS SELECT APP(N) AS N FROM U", "SELECT N FROM W")
    while not began.exists():
        time.sleep(0.01)
    assert run(here, "UPDATE T SET N = 1") == [(1, 0)]
    go.touch()
    assert there.finish() == [(6,)]


def test_a_view_or_a_function_that_reads_a_table_takes_the_file_back(here):
    run(here, "CREATE TEMP VIEW V AS SELECT N FROM T", "CREATE FUNCTION F() RETURNS INT AS 'SELECT MAX(N) FROM V'")
    run(here, "CREATE FUNCTION G() RETURNS INT AS 'F()'")
    assert [here.engine._needs_file(sql) for sql in ('SELECT "FUNCTION EVALHOUSE.CORE.G()"()', "SELECT 1")] == [1, 0]


def test_processes_that_open_a_new_folder_at_once_install_it_once(tmp_path):
    with ExitStack() as stack:
        others = [stack.enter_context(OtherProcess(tmp_path / "new")) for _ in range(3)]
        for other in others:
            other.start(run_statements, "SELECT COUNT(*) FROM WRITE_LOCK")
        assert [other.finish() for other in others] == [[(1,)]] * 3


def fork_and_add(house):
    def add():
        run_statements(house, "UPDATE T SET N = N + 1")
        with eh.connect(house.folder) as own:
            run_statements(own, "UPDATE T SET N = N + 10")
        house.close()

    run_statements(house, "CREATE TEMP TABLE U AS SELECT 3 AS M")
    children = [multiprocessing.get_context("fork").Process(target=add) for _ in range(2)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children], run_statements(house, "SELECT N, M FROM T, U")


def test_a_forked_child_can_use_its_parents_connection_or_its_own(here, there):
    assert there.call(fork_and_add) == ([0, 0], [(22, 3)])


def test_a_new_folder_is_private_and_not_for_git(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    eh.connect(tmp_path / "new").close()
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == 0o700
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""
    eh.connect(tmp_path).close()  # It holds other things, so it is left as it is.
    assert not (tmp_path / ".gitignore").exists()


def give_up_root(warm):
    with eh.connect(warm) as house:  # Python's own files may be closed to other users, so import first.
        read_and_try_to_write(house)
    if os.getuid() == 0:
        os.setuid(65534)


def read_and_try_to_write(house):
    stored = eh.App(app_name="app", connector=house).get_run("r")
    inputs = stored.get_records()["input"].tolist()
    assert house.query("SELECT * FROM RUN_SPANS").empty
    assert house.query("SELECT F() AS N").iat[0, 0] == 1
    try:
        stored.delete(purge=True)
    except eh.WarehouseError as error:
        return inputs, error.message


def test_a_read_only_folder_opens_for_reading(folder):
    with eh.connect(folder) as house:
        log_run(house, "r", pd.DataFrame({"q": ["Why?"]}), {"input": "q"})
        run(house.session, "CREATE FUNCTION F() RETURNS INT AS '1'")
    with tempfile.TemporaryDirectory() as parent:
        copy = shutil.copytree(folder, Path(parent) / "copy")
        for path in [Path(parent), copy, *copy.rglob("*")]:
            path.chmod(0o555)
        with OtherProcess(copy, give_up_root, folder) as reader:
            inputs, refusal = reader.call(read_and_try_to_write)
    assert inputs == ["Why?"]
    assert refusal.startswith("The folder is read-only.")


def test_a_purge_is_rewritten_out_of_the_file_while_another_process_has_it_open(folder, there):
    with eh.connect(folder) as house:
        secret = log_run(house, "r", pd.DataFrame({"q": ["confidential words"]}), {"input": "q"})
        assert there.sql("SELECT COUNT(*) FROM RECORDS") == [(1,)]
        secret.delete(purge=True)
    assert not any(b"confidential" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert there.sql("SELECT COUNT(*) FROM RUN_RECORDS") == [(0,)]
