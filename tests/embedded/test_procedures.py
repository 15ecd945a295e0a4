import json

import pytest
from snowflake.snowpark import functions as F

from evalhouse_core.errors import NotFoundError, from_sql_error
from evalhouse_deploy.embedded import observe
from tests.embedded.support import procedure, refused, run

ROWS = "return session.create_dataframe([(2, 'b'), (1, 'a')], ['N', 'TXT']).sort('N')"


@pytest.fixture
def echo(session):
    procedure(session, "ECHO(A VARCHAR, B VARIANT DEFAULT [1], C FLOAT DEFAULT 0.5)", "return list(args)")
    return lambda arguments, *binds: json.loads(session.sql(f"CALL ECHO({arguments})", binds).collect()[0]["ECHO"])


def test_arguments_by_position_by_name_by_default_and_bound(session, echo):
    assert echo("'x'") == ["x", [1], 0.5]
    assert echo("c => 2, a => 1 + 1") == ["2", [1], 2.0]
    assert echo("?, PARSE_JSON(?), ?", "it's ?", '{"k": null}', 1e-9) == ["it's ?", {"k": None}, 1e-9]
    assert echo("NULL, {'Key': ['a', 1.5, TRUE]}") == [None, {"Key": ["a", 1.5, True]}, 0.5]
    assert json.loads(session.call("ECHO", "x", {"k": 1})) == ["x", {"k": 1}, 0.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ECHO('x', c => 1)", "mixing named and positional"),
        ("ECHO(z => 1)", "do not match any signature"),
        ("ECHO()", "not enough arguments"),
        ("ECHO('x', 1, 2, 3)", "too many arguments"),
        ("ECHO('x', '{}')", "Use PARSE_JSON"),
        ("DB.NOPE.ECHO('x')", "Unknown user-defined function"),
    ],
)
def test_a_bad_call_is_refused(session, echo, call, message):
    refused(session, f"CALL {call}", message)


def test_a_null_variant_is_a_truthy_wrapper_and_a_json_null_is_none(session):
    procedure(session, "P(V VARIANT)", "return [bool(args[0]), hasattr(args[0], 'is_sql_null')]")
    assert run(session, "CALL P(NULL)") == [("[true,true]",)]
    assert run(session, "CALL P(PARSE_JSON('null'))") == [("[false,false]",)]


def test_none_cannot_be_bound_inside_a_procedure(session):
    assert session.sql("SELECT ? IS NULL", [None]).collect()[0][0]
    procedure(session, "P()", "session.sql('SELECT ?', [None]).collect()")
    refused(session, "CALL P()", "bound None")


def test_an_exception_arrives_as_a_sql_error_with_its_traceback(session):
    procedure(session, "P()", "from evalhouse_core.errors import NotFoundError\nraise NotFoundError('No run.')")
    error = refused(session, "CALL P()", "(?s)Python Interpreter Error:.Traceback.* in function P with handler main$")
    rebuilt = from_sql_error(error.message)
    assert (type(rebuilt), rebuilt.message) == (NotFoundError, "No run.")


@pytest.mark.parametrize("returns", ["TABLE(N INT, TXT VARCHAR)", "TABLE()"])
def test_a_table_is_returned_and_can_be_scanned_again(session, returns):
    procedure(session, "P()", ROWS, returns)
    assert session.sql("CALL P()").collect()[0].as_dict() == {"N": 1, "TXT": "a"}
    assert run(session, "SELECT MAX(TXT) FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))") == [("b",)]
    assert session.sql("CALL P()").to_pandas()["N"].tolist() == [1, 2]
    assert session.call("P").count() == 2


def test_snowpark_can_build_on_a_call(session):
    procedure(session, "P()", ROWS, "TABLE(N INT, TXT VARCHAR)")
    assert session.sql("CALL P()").filter(F.col("N") > 1).select("TXT").collect()[0][0] == "b"


@pytest.mark.parametrize("declared", ["N INT", "N INT, OTHER VARCHAR", "N FLOAT, TXT VARCHAR", "TXT VARCHAR, N INT"])
def test_a_returned_table_must_match_its_declared_columns(session, declared):
    procedure(session, "P()", ROWS, f"TABLE({declared})")
    refused(session, "CALL P()", "does not match expected returned table type")


def test_a_procedure_in_a_from_clause_needs_columns_no_binds_and_no_view(session):
    procedure(session, "P(X INT)", ROWS, "TABLE(N INT, TXT VARCHAR)")
    procedure(session, "LOOSE()", ROWS, "TABLE()")
    assert run(session, "SELECT R.TXT FROM TABLE(P(1)) R WHERE N = 2") == [("b",)]
    refused(session, "SELECT * FROM TABLE(LOOSE())", "declares its columns")
    refused(session, "CREATE VIEW V AS SELECT * FROM TABLE(P(1))", "in a view")
    with pytest.raises(Exception, match="bind variables"):
        session.sql("SELECT * FROM TABLE(P(?))", [1]).collect()


@pytest.mark.parametrize(
    "write", ["session.sql('DELETE FROM T').collect()", "session.create_dataframe([[0]] * 512).collect()"]
)
def test_a_procedure_in_a_from_clause_may_not_write_or_make_a_temporary_table(session, write):
    run(session, "CREATE TABLE T (N INT)")
    procedure(session, "P()", f"{write}\n{ROWS}", "TABLE(N INT, TXT VARCHAR)")
    assert len(run(session, "CALL P()")) == 2
    refused(session, "SELECT * FROM TABLE(P())", "only reads")


def test_an_observer_sees_statements_describes_and_rows_fetched(session):
    procedure(
        session, "P()", "frame = session.range(3)\nreturn [len(frame.collect()), session.sql('SELECT 1').columns]"
    )
    with observe(session) as sent:
        run(session, "CALL P()")
    seen = [(each.procedure, each.is_describe, each.rows_fetched) for each in sent]
    assert seen == [(None, False, 1), ("P", False, 3), ("P", True, 0)]


def test_ddl_as_the_snowflake_cli_writes_it(session):
    create = (
        "create or replace procedure IDENTIFIER('DB.PUBLIC.SHOW_IT')({}) copy grants returns string language python "
        "runtime_version=3.12 imports=('@DB.PUBLIC.CODE/a.zip', '@DB.PUBLIC.CODE/b.zip') handler='builtins.format' "
        "ARTIFACT_REPOSITORY= snowflake.snowpark.pypi_shared_repository packages=('numpy') execute as caller"
    )
    run(session, create.format("spec varchar default ''"))
    described = dict(run(session, "describe procedure DB.PUBLIC.SHOW_IT(varchar)"))
    assert described["imports"] == "[@DB.PUBLIC.CODE/a.zip,@DB.PUBLIC.CODE/b.zip]"
    assert (described["handler"], described["runtime_version"]) == ("builtins.format", "3.12")
    assert "Session" in run(session, "CALL SHOW_IT()")[0][0]
    refused(session, create.format("spec varchar, more int default 1"), "ambiguous")
    [shown] = session.sql("SHOW PROCEDURES IN SCHEMA DB.PUBLIC").collect()
    assert shown["arguments"] == "SHOW_IT(DEFAULT VARCHAR) RETURN VARCHAR"
    assert run(session, "DROP PROCEDURE SHOW_IT(VARCHAR)", "SHOW PROCEDURES") == []
