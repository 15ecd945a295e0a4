import threading

import pytest

from evalhouse_deploy.embedded import wait_for_tasks
from tests.embedded.support import refused, run

HISTORY = "SELECT NAME, STATE FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY()) ORDER BY QUERY_START_TIME"


@pytest.fixture(autouse=True)
def _log(session):
    run(session, "CREATE TABLE LOG (WHAT VARCHAR)")


def test_a_task_starts_suspended_and_keeps_its_schedule(session):
    run(session, "CREATE TASK T WAREHOUSE = W SCHEDULE = 'USING CRON 0 2 * * * UTC' AS INSERT INTO LOG VALUES ('t')")
    [task] = session.sql("SHOW TASKS LIKE 'T' IN SCHEMA DB.PUBLIC").collect()
    assert (task["state"], task["schedule"]) == ("suspended", "USING CRON 0 2 * * * UTC")
    assert task["definition"] == "INSERT INTO LOG VALUES ('t')"
    run(session, "ALTER TASK T RESUME")
    assert session.sql("SHOW TASKS").collect()[0]["state"] == "started"
    refused(session, "CREATE TASK CHILD AFTER T AS SELECT 1", "root task is not suspended")
    assert run(session, "DROP TASK T", "DROP TASK IF EXISTS T", "SHOW TASKS") == []


def test_requests_made_while_a_task_runs_collapse_into_one(session, judge):
    asked, release = threading.Event(), threading.Event()
    judge.reply = lambda _: (asked.set(), release.wait(30), "done")[-1]
    run(session, "CREATE TASK T AS INSERT INTO LOG SELECT AI_COMPLETE('m', 'p')", "EXECUTE TASK T")
    asked.wait(30)
    assert run(session, "EXECUTE TASK T", "EXECUTE TASK T", "EXECUTE TASK T", HISTORY) == [("T", "EXECUTING")]
    release.set()
    wait_for_tasks(session)
    assert run(session, "SELECT * FROM LOG") == [("done",), ("done",)]


def test_a_graph_runs_its_resumed_tasks_in_order_until_one_fails(session):
    tasks = {"A": "", "B": "AFTER A", "ASLEEP": "AFTER A", "BAD": "AFTER B", "LAST": "AFTER B, BAD"}
    for name, after in tasks.items():
        run(session, f"CREATE TASK {name} {after} AS INSERT INTO LOG SELECT {'1 / 0' if name == 'BAD' else repr(name)}")
    run(session, "ALTER TASK B RESUME", "ALTER TASK BAD RESUME", "ALTER TASK LAST RESUME", "EXECUTE TASK A")
    wait_for_tasks(session)
    assert run(session, HISTORY) == [("A", "SUCCEEDED"), ("B", "SUCCEEDED"), ("BAD", "FAILED")]
    [(error,)] = run(session, "SELECT ERROR_MESSAGE FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'BAD'))")
    assert "Division by zero" in error
    refused(session, "EXECUTE TASK B", "non-root")


def test_a_task_has_a_session_of_its_own_and_close_waits_for_it(session, other):
    run(other, "CREATE TASK T AS INSERT INTO LOG SELECT CURRENT_SCHEMA()", "CREATE SCHEMA ELSEWHERE")
    run(other, "CREATE TEMP TABLE PUBLIC.LOG (WHAT VARCHAR)", "EXECUTE TASK PUBLIC.T")
    other.close()
    assert run(session, "SELECT * FROM LOG") == [("PUBLIC",)]
