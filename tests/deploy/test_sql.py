"""Our SQL files and the generated DDL, read as Snowflake reads them; and the reader itself."""

import re

import pytest

from evalhouse_deploy import dry_run, manifest, migrations
from tests.deploy.support import ROOT
from tests.support import snowflake_sql
from tests.support.snowflake_sql import grants, installed, problems_of, tree_of

FILES = sorted((ROOT / "sql").rglob("*.sql"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_each_file_is_snowflake_sql(file):
    statements = migrations.read_statements(file)
    assert statements
    assert [problem for sql in statements for problem in problems_of(sql, thorough=True)] == []
    assert not re.search(r"\{#|&\w|&&", file.read_text()), "`snow sql` would take this for a template."


def test_the_generated_ddl_is_snowflake_sql():
    statements = dict(dry_run.sections(manifest.DEFAULT_HOME))["snow snowpark deploy --force-replace"]
    assert [problem for sql in statements for problem in problems_of(sql)] == []
    for routine in manifest.load_routines():
        names = [parameter.name for parameter in routine.signature] + re.findall(r"[(,]\s*(\w+) ", routine.returns)
        assert not snowflake_sql.RESERVED.intersection(map(str.upper, names)), routine.name
        assert routine.name not in snowflake_sql.FUNCTIONS


def test_every_procedure_has_its_callers_rights_and_ends_with_its_home():
    for routine in manifest.load_routines("A.B"):
        if routine.kind == "procedure":
            assert routine.execute_as_caller, routine.name
            assert routine.signature[-1] == manifest.Parameter("home", "varchar", "'A.B'"), routine.name


def test_the_reader_role_gets_all_but_the_wrappers_and_cannot_write():
    functions = {routine.name for routine in manifest.load_routines() if routine.kind == "function"}
    unshared = {"PACKED_SPAN"}  # Only views and wrappers call it.
    assert {name for _, name in grants()["READER"]} == (installed("migrations", "views") | functions) - unshared
    assert {privilege for privilege, _ in grants()["READER"]} == {"SELECT", "USAGE"}
    assert not installed("wrappers") & {name for _, name in grants()["USER"]}


def test_each_function_is_granted_by_its_declared_signature():
    roles = (ROOT / "sql" / "roles.sql").read_text()
    for routine in manifest.load_routines():
        if routine.kind == "function":
            assert f".{routine.name}({', '.join(each.type.upper() for each in routine.signature)})" in roles


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT list_transform(A, B) FROM T", "calls LIST_TRANSFORM"),
        ("SELECT * FROM TABLE(read_csv('a'))", "calls READ_CSV"),
        ("CREATE FUNCTION A.B.F() RETURNS FLOAT AS $$ epoch(SYSDATE()) $$", "calls EPOCH"),
        ("SELECT COUNT(*) AS SAMPLE FROM T", "SAMPLE"),
        ("CREATE TABLE T (START VARCHAR)", "START"),
        ("CALL A.B.P(1,, 'a'", "does not parse"),
        ("CREATE TASK T EVERY '5 MINUTES' AS CALL P()", "does not parse"),
        ("GRANT SELECT TABLE T TO ROLE R", "does not parse"),
    ],
)
def test_the_check_finds_what_snowflake_would_refuse(sql, problem):
    assert problem in " ".join(problems_of(sql))


@pytest.mark.parametrize(
    ("doubtful", "sound"),
    [
        ("SELECT A FROM (SELECT A, B FROM T ORDER BY B)", "SELECT A FROM (SELECT A, B FROM T) ORDER BY B"),
        ("SELECT A IN (SELECT B FROM U) FROM T", "SELECT A IN (1, 2) FROM T WHERE A IN (SELECT B FROM U)"),
        ("SELECT COALESCE(A) FROM T", "SELECT COALESCE(A, B) FROM T"),
    ],
)
def test_the_check_finds_what_only_duckdb_promises(doubtful, sound):
    assert len(snowflake_sql.query_problems(tree_of(doubtful))) == 1
    assert snowflake_sql.query_problems(tree_of(sound)) == []


def test_the_check_finds_a_missing_grant():
    update = tree_of("UPDATE EVALHOUSE.CORE.RUNS SET LABEL = 'a'")
    assert "takes UPDATE on RUNS" in snowflake_sql.privilege_problems(update, "READER")[0]
    assert not snowflake_sql.privilege_problems(update, "USER")
    assert snowflake_sql.privilege_problems(tree_of("DELETE FROM EVALHOUSE.CORE.JUDGE_PRICES"), "USER")
