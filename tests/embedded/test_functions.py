import json

from evalhouse_deploy.embedded import EmbeddedSession
from tests.embedded.support import refused, run


def python_function(session, signature, returns, code):
    run(
        session, f"CREATE OR REPLACE FUNCTION {signature} RETURNS {returns} LANGUAGE PYTHON HANDLER = 'f' AS $${code}$$"
    )


def test_a_sql_function_casts_its_arguments_and_its_result(session):
    run(session, "CREATE FUNCTION F(TXT VARCHAR, N INT DEFAULT 2) RETURNS FLOAT AS 'LENGTH(TXT) * N'")
    assert run(session, "SELECT F('ab'::VARIANT), db.public.f(n => 3, txt => 'a'), F(NULL)") == [(4.0, 3.0, None)]


def test_a_sql_table_function_names_its_columns(session):
    run(session, "CREATE TABLE T AS SELECT $1 AS N FROM VALUES (1), (2), (3)")
    run(session, "CREATE FUNCTION F(LOW INT) RETURNS TABLE (BIG VARCHAR) AS $$ SELECT N FROM T WHERE N > LOW $$")
    assert run(session, "SELECT BIG FROM TABLE(F(2))") == [("3",)]
    assert run(session, "SELECT X.N, BIG FROM T X, TABLE(F(X.N)) ORDER BY ALL") == [(1, "2"), (1, "3"), (2, "3")]


def test_a_broken_function_is_refused_when_it_is_created(session):
    refused(session, "CREATE FUNCTION F(A INT) RETURNS INT AS 'B'", "invalid identifier 'B'")
    refused(
        session, "CREATE FUNCTION F() RETURNS INT LANGUAGE PYTHON HANDLER = 'f' AS 'def g(): 1'", "Interpreter Error"
    )


def test_a_python_function_takes_and_gives_python_values(session):
    python_function(session, "F(V VARIANT, N INT)", "OBJECT", "def f(v, n): return {'v': v, 'n': n}")
    assert json.loads(run(session, "SELECT F([1.5], NULL)")[0][0]) == {"v": [1.5], "n": None}
    python_function(session, "F(V VARIANT, N INT)", "INT", "def f(v, n): return 1 // n")
    assert run(session, "SELECT F(1, 1)") == [(1,)]
    refused(session, "SELECT F(1, 0)", "(?s)ZeroDivisionError.* in function F with handler f")


def test_a_vectorized_function_gets_snowflakes_dtypes_in_bounded_batches(session):
    code = (
        "import pandas\n"
        "def f(batch): return [' '.join(map(str, [len(batch), batch[0][0], *batch.dtypes]))] * len(batch)\n"
        "f._sf_vectorized_input, f._sf_max_batch_size = pandas.DataFrame, 2"
    )
    python_function(session, "F(A VARCHAR, B FLOAT, C INT, D BOOLEAN, E ARRAY)", "VARCHAR", code)
    rows = run(session, "SELECT F(NULL, 1, $1, TRUE, []) FROM VALUES (1), (2), (3)")
    assert rows == [(f"{size} <NA> string float64 Int64 boolean object",) for size in (2, 2, 1)]


def test_a_function_is_evaluated_once_a_row(session):
    python_function(session, "F(N INT)", "VARCHAR", "seen = []\ndef f(n):\n  seen.append(n)\n  return str(len(seen))")
    inner = "SELECT TO_ARRAY(PARSE_JSON(F($1))) AS A FROM VALUES (1), (2)"
    assert run(session, f"SELECT A[0]::INT, ARRAY_SIZE(A) FROM ({inner}) WHERE A IS NOT NULL") == [(1, 1), (2, 1)]
    assert run(session, "SELECT F(0)") == [("3",)]


def test_definitions_can_be_read_and_outlive_a_restart(tmp_path):
    with EmbeddedSession(tmp_path) as session:
        run(session, "CREATE DATABASE DB")
        python_function(session, "P(A INT)", "INT", "def f(a): return a + 1")
        run(session, "CREATE FUNCTION S(A INT) RETURNS INT AS 'P(A) * 2'", "CREATE VIEW V AS SELECT S(1) AS N")
        run(session, "CREATE TEMPORARY FUNCTION PASSING() RETURNS INT AS '1'")
    with EmbeddedSession(tmp_path, "DB", "PUBLIC") as session:
        assert run(session, "SELECT N FROM V") == [(4,)]
        listed = "SELECT FUNCTION_NAME, ARGUMENT_SIGNATURE, FUNCTION_DEFINITION FROM DB.INFORMATION_SCHEMA.FUNCTIONS"
        assert run(session, listed) == [("P", "(A NUMBER)", "def f(a): return a + 1"), ("S", "(A NUMBER)", "P(A) * 2")]
        assert "AS 'P(A) * 2'" in run(session, "SELECT GET_DDL('FUNCTION', 'S(INT)')")[0][0]
        run(session, "DROP FUNCTION S(INT)")
        refused(session, "SELECT S(1)", "Unknown function")
