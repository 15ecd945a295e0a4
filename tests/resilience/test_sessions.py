"""What a caller's session on Snowflake can do to us: no AUTOCOMMIT, aborted statements, and expiry."""

import pandas as pd
import pytest
from snowflake.snowpark import Session
from snowflake.snowpark.exceptions import SnowparkSessionException

import evalhouse as eh
from benchmarks import counted_steps
from evalhouse_embedded.dialect.sql_errors import sql_error
from evalhouse_procedures.storage import transactions
from tests.deploy.support import install
from tests.metrics.support import rag_rows, rows_of
from tests.support.loopback import Account
from tests.support.runs import log_run
from tests.support.traces import AGENT

TOO_MANY_WAITERS = (
    "Your statement was aborted because the number of waiters for this lock exceeds the 20 statements limit."
)


@pytest.fixture
def manual(embedded):
    """Evalhouse on a session with AUTOCOMMIT off."""
    embedded.query("ALTER SESSION SET AUTOCOMMIT = FALSE")
    return embedded


def fail(house, part, error, times):
    """Have the next statements that contain this text fail. Returns the errors that are still to be raised."""
    left = [error] * times

    def observer(sent):
        if part in sent.sql and left:
            raise left.pop()

    house.session.embedded_connection.observers.append(observer)
    return left


def test_without_autocommit_a_write_waits_for_a_commit_and_a_procedure_must_end_it(manual):
    manual.query("CREATE TABLE NOTES (N INT)")
    manual.query(
        "CREATE PROCEDURE CARELESS() RETURNS INT LANGUAGE PYTHON HANDLER = 'run' AS $$\n"
        "def run(session): return len(session.sql('INSERT INTO NOTES VALUES (1)').collect())$$"
    )
    with pytest.raises(eh.WarehouseError, match="incomplete and it was rolled back"):
        manual.query("CALL CARELESS()")
    for number, ending in enumerate(["ROLLBACK", "COMMIT", "ALTER SESSION SET AUTOCOMMIT = TRUE"], 2):
        manual.query(f"INSERT INTO NOTES VALUES ({number})")
        manual.query(ending)
    manual.query("ROLLBACK")
    assert sorted(manual.query("SELECT N FROM NOTES")["N"]) == [3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in vars(counted_steps) if name.endswith("steps")])
def test_every_procedure_works_without_autocommit(manual, judge, monkeypatch, name):
    """These are the steps whose counts are pinned with AUTOCOMMIT on, and they must include every procedure."""
    query = manual.query
    monkeypatch.setattr(manual, "query", lambda statement: (query(statement), query("COMMIT"))[0])
    for step in getattr(counted_steps, name)(manual, 100 if name == "label_steps" else 20):
        assert manual.session.engine.scope.transaction is None, step


@pytest.mark.slow
def test_doctor_passes_without_autocommit(manual, judge):
    findings = manual.doctor()
    assert findings.loc[findings["status"] != "ok", "name"].tolist() == ["redaction", "wrappers"]


@pytest.mark.parametrize("table", ["WRITE_LOCK", "JOBS SET"])
def test_a_wait_that_was_aborted_is_tried_again_within_the_call(embedded, judge, monkeypatch, table):
    monkeypatch.setattr(transactions, "LOCK_RETRY_SECONDS", 0)
    log_run(embedded, "r", rag_rows(2))
    left = fail(embedded, table, sql_error(TOO_MANY_WAITERS, 625, "57014"), 3)
    embedded.query("CALL COMPUTE_METRICS('app', 'r', ['coherence'])")
    assert (left, [row["STATUS"] for row in rows_of(embedded, "SCORES")]) == ([], ["scored"] * 2)


@pytest.mark.parametrize(
    ("part", "metric", "code"),
    [
        ("PAYER", "coherence", 604),
        ("The ferry leaves", "coherence", 630),
        ("METRIC_OUTCOME", "exact_match", 630),
        ("WRITE_LOCK", "exact_match", 625),
    ],
)
def test_a_statement_that_was_stopped_ends_the_call_and_is_no_metrics_error(embedded, judge, part, metric, code):
    run = log_run(embedded, "r", rag_rows(2))
    fail(embedded, part, sql_error("It was stopped.", code, "57014"), 1)
    with pytest.raises(eh.WarehouseError, match="It was stopped"):
        run.compute_metrics([metric])
    assert not any("Metric" in message for message in run.get_logs()["message"])
    assert rows_of(embedded, "SCORES") == []
    assert run.compute_metrics([metric]).complete


@pytest.mark.parametrize("code", [604, 630])
def test_a_statement_that_was_stopped_is_not_blamed_on_a_function_or_a_privilege(embedded, code):
    logged = log_run(embedded, "r", rag_rows(2))
    embedded.query("CREATE TABLE GOLDEN AS SELECT 'Why?' AS Q")
    embedded.query("CREATE FUNCTION MY_APP(Q VARCHAR) RETURNS VARCHAR AS 'UPPER(Q)'")
    config = eh.RunConfig(run_name="asked", dataset_name="GOLDEN", source_type="TABLE", dataset_spec={"input": "q"})
    asked = eh.App(app_name="app", connector=embedded).add_run(config)
    monitor = {"app_name": "app", "monitor_name": "watch", "agent": AGENT, "metrics": ["latency"]}
    calls = [
        ("MY_APP(", lambda: asked.call("START_RUN", app_function="EVALHOUSE.CORE.MY_APP")),
        ("EXECUTE TASK", lambda: logged.compute_metrics(["exact_match"], wait=False)),
        (" TASK ", lambda: embedded.call("CREATE_MONITOR", **monitor)),
    ]
    for part, call in calls:
        fail(embedded, part, sql_error("It was stopped.", code, "57014"), 1)
        with pytest.raises(eh.WarehouseError, match="It was stopped"):
            call()


@pytest.mark.slow
def test_a_client_outlasts_its_session_but_never_keeps_half_an_upload(tmp_path, monkeypatch):
    with Account(tmp_path) as account:
        install(account, "TEAM.EVALS")
        given = eh.connect(Session.builder.configs(account.parameters).create(), home="TEAM.EVALS")
        monkeypatch.setattr(Session.SessionBuilder, "config", lambda builder, *_: builder.configs(account.parameters))
        with eh.connect(connection_name="team", home="TEAM.EVALS") as house:
            run, frame = log_run(house, "r", rag_rows(2)), pd.DataFrame({"N": [1]})
            account.expire_sessions()
            assert run.compute_metrics(["exact_match"]).complete
            with pytest.raises(eh.AuthError, match="client_session_keep_alive"):
                given.list_metrics()

            account.expire_sessions()
            with house.upload(frame) as table:
                assert house.query(f"SELECT N FROM {table}")["N"].tolist() == [1]

            def pieces():
                yield frame
                account.expire_sessions()
                yield frame

            with pytest.raises(eh.UnavailableError, match="uploaded rows went with it"), house.upload(pieces()):
                pass

            def start_after_expiry():
                with house.upload(frame) as table:
                    account.expire_sessions()
                    run.call("START_RUN", source_table=table)

            with pytest.raises(eh.UnavailableError, match="uploaded rows went with it"):
                start_after_expiry()
            assert run.describe()["records"] == 2
            account.expire_sessions()
        with pytest.raises(SnowparkSessionException):
            given.session.close()
