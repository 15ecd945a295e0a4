import pytest
from snowflake.snowpark.exceptions import SnowparkSQLException

from tests.embedded.support import procedure, run

SHORT = {"STATEMENT_TIMEOUT_IN_SECONDS": "0.2"}


def test_a_statement_within_its_time_answers(session):
    query = session.sql("SELECT SYSTEM$WAIT(0)")
    assert query.collect(statement_params={"STATEMENT_TIMEOUT_IN_SECONDS": "60"})[0][0] == "waited 0 seconds"


@pytest.mark.parametrize("statement", ["SELECT SYSTEM$WAIT(600)", "INSERT INTO T SELECT SYSTEM$WAIT(600)"])
def test_a_late_statement_is_stopped_and_the_session_goes_on(session, statement):
    run(session, "CREATE TABLE T (SAID VARCHAR)")
    with pytest.raises(SnowparkSQLException) as raised:
        session.sql(statement).collect(statement_params=SHORT)
    assert raised.value.sql_error_code == 630
    assert run(session, "INSERT INTO T SELECT SYSTEM$WAIT(0.3)", "SELECT COUNT(*) FROM T") == [(1,)]


def test_a_calls_limit_holds_for_its_statements_and_its_transaction_is_undone(session):
    run(session, "CREATE TABLE T (N INT)")
    statements = ["BEGIN", "INSERT INTO T VALUES (1)", "SELECT SYSTEM$WAIT(600)", "COMMIT"]
    procedure(session, "P()", "\n".join(f"session.sql({each!r}).collect()" for each in statements))
    with pytest.raises(SnowparkSQLException, match="reached its timeout"):
        session.sql("CALL P()").collect(statement_params=SHORT)
    assert run(session, "SELECT COUNT(*) FROM T") == [(0,)]
