import pytest
from snowflake.snowpark.exceptions import SnowparkSQLException


def run(session, *statements):
    """Run statements, and give the last one's rows as tuples."""
    for statement in statements:
        rows = session.sql(statement).collect()
    return [tuple(row) for row in rows]


def refused(session, statement, message):
    with pytest.raises(SnowparkSQLException, match=message) as raised:
        run(session, statement)
    return raised.value


def procedure(session, signature, body, returns="VARIANT"):
    """Create a procedure from the lines of its Python handler, whose arguments are `session` and `args`."""
    code = "def main(session, *args):\n" + "".join(f"    {line}\n" for line in body.split("\n"))
    run(
        session,
        f"CREATE OR REPLACE PROCEDURE {signature} RETURNS {returns} LANGUAGE PYTHON RUNTIME_VERSION = '3.12' "
        f"PACKAGES = ('snowflake-snowpark-python') HANDLER = 'main' EXECUTE AS CALLER AS $${code}$$",
    )
