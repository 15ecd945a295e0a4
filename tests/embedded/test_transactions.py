import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalhouse_deploy.embedded import EmbeddedSession
from tests.embedded.support import procedure, refused, run

COUNT = "SELECT COUNT(*) FROM T"


@pytest.fixture(autouse=True)
def _tables(session):
    run(session, "CREATE TABLE T (N INT)", "CREATE TABLE LOCK AS SELECT 0 AS N")


def statements(*sql):
    return "\n".join(f"session.sql({each!r}).collect()" for each in sql)


def test_others_see_a_transaction_only_once_it_commits(session, other):
    assert run(session, "BEGIN", "INSERT INTO T VALUES (1)", COUNT) == [(1,)]
    assert run(other, COUNT) == [(0,)]
    assert run(session, "ROLLBACK", "ROLLBACK", COUNT) == [(0,)]
    run(session, "BEGIN TRANSACTION", "INSERT INTO T VALUES (1)", "COMMIT", "COMMIT")
    assert run(other, COUNT) == [(1,)]


@pytest.mark.parametrize("ddl", ["CREATE TEMPORARY TABLE U (N INT)", "DROP TABLE IF EXISTS U"])
def test_ddl_commits(session, ddl):
    assert run(session, "BEGIN", "INSERT INTO T VALUES (1)", ddl, "ROLLBACK", COUNT) == [(1,)]


@pytest.mark.parametrize(("end", "kept"), [("COMMIT", 601), ("ROLLBACK", 0)])
def test_snowparks_own_temporary_table_does_not_commit(session, end, kept):
    run(session, "BEGIN", "INSERT INTO T VALUES (1)")
    session.create_dataframe([[0]] * 600, ["N"]).write.save_as_table("T", mode="append")
    assert run(session, end, COUNT) == [(kept,)]


def test_a_result_cached_in_a_transaction_outlives_its_commit(session):
    run(session, "BEGIN", "INSERT INTO T VALUES (1)")
    cached = session.table("T").cache_result()
    run(session, "COMMIT")
    assert cached.count() == 1


def test_a_refused_statement_leaves_the_transaction_open(session):
    run(session, "BEGIN", "INSERT INTO T VALUES (1)")
    refused(session, "SELECT NOPE FROM T", "invalid identifier")
    assert run(session, "COMMIT", COUNT) == [(1,)]


def test_a_commit_never_loses_rows_in_silence(session, other):
    run(session, "BEGIN", "INSERT INTO T VALUES (1)")
    refused(session, "SELECT 1 / (N - 1) FROM T", "Division by zero")
    refused(session, "COMMIT", "aborted")
    assert run(other, "DELETE FROM T") == [(0,)]


def test_a_writer_waits_and_then_sees_the_others_commit(session, other):
    run(other, "BEGIN", COUNT)
    run(session, "BEGIN", "UPDATE LOCK SET N = N + 1", "INSERT INTO T VALUES (1)")
    run(other, "ALTER SESSION SET LOCK_TIMEOUT = 0")
    refused(other, "UPDATE LOCK SET N = N + 1", "waiting 0 seconds for a lock")
    run(other, "ALTER SESSION UNSET LOCK_TIMEOUT")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run, other, "UPDATE LOCK SET N = N + 1", COUNT)
        run(session, "COMMIT")
        assert waiting.result() == [(1,)]
    assert run(other, "COMMIT", "SELECT N FROM LOCK") == [(2,)]


def test_a_slow_insert_holds_up_nobody_not_even_its_own_session(session, other, judge):
    asked, release = threading.Event(), threading.Event()
    judge.reply = lambda _: (asked.set(), release.wait(30), "7")[-1]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(run, session, "INSERT INTO T SELECT AI_COMPLETE('m', 'p')::INT")
        asked.wait(30)
        for each in (session, other):
            run(
                each, "BEGIN", "INSERT INTO T VALUES (1)", "UPDATE T SET N = 2", "COMMIT", "CREATE TEMP TABLE U (N INT)"
            )
        assert not slow.done()
        release.set()
    assert run(session, "SELECT SUM(N) FROM T") == [(11,)]


@pytest.mark.parametrize("shared", [True, False], ids=["one session", "eight sessions"])
def test_racing_calls_create_once(session, tmp_path, shared):
    insert = "session.sql('INSERT INTO T SELECT ? WHERE NOT EXISTS (SELECT 1 FROM T WHERE N = ?)', args * 2).collect()"
    body = [statements("BEGIN", "UPDATE LOCK SET N = N + 1"), insert, statements("COMMIT")]
    procedure(session, "ONCE(N INT)", "\n".join(["session.range(2).cache_result().drop_table()", *body]))

    def race(_):
        with EmbeddedSession(tmp_path / "bare", "DB", "PUBLIC") as own:
            run(session if shared else own, *(f"CALL ONCE({n})" for n in range(5)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(race, range(8)))
    assert run(session, f"SELECT ({COUNT}), N FROM LOCK") == [(5, 40)]


def test_a_transaction_that_a_procedure_leaves_open_is_rolled_back_with_an_error(session):
    procedure(session, "P()", statements("INSERT INTO T VALUES (1)", "BEGIN", "INSERT INTO T VALUES (2)"))
    refused(session, "CALL P()", "incomplete and it was rolled back")
    assert run(session, "SELECT N FROM T") == [(1,)]


def test_a_procedure_joins_its_callers_transaction_and_cannot_end_it(session):
    procedure(session, "ADD_ONE()", statements("INSERT INTO T VALUES (1)"))
    procedure(session, "FINISH()", statements("COMMIT"))
    procedure(session, "NEST()", statements("BEGIN"))
    run(session, "BEGIN", "CALL ADD_ONE()")
    refused(session, "CALL FINISH()", "started at a different scope")
    refused(session, "CALL NEST()", "holds the write lock")
    assert run(session, "ROLLBACK", COUNT) == [(0,)]


def test_an_interruption_passes_through_and_rolls_back(session):
    procedure(session, "P()", statements("BEGIN", "INSERT INTO T VALUES (1)") + "\nraise KeyboardInterrupt")
    run(session, "CREATE FUNCTION F() RETURNS INT LANGUAGE PYTHON HANDLER = 'f' AS 'def f(): raise KeyboardInterrupt'")
    for statement in ("CALL P()", "INSERT INTO T SELECT F()", "SELECT F()"):
        with pytest.raises(KeyboardInterrupt):
            run(session, statement)
    assert run(session, "DELETE FROM T") == [(0,)]


def test_closing_a_session_rolls_back_and_frees_the_lock(session, other):
    run(other, "BEGIN", "INSERT INTO T VALUES (1)")
    other.close()
    assert run(session, "DELETE FROM T") == [(0,)]
