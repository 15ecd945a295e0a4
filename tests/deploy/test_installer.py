"""What a deployment refuses or survives, and uninstalling. The CLI's step is left to test_snow.py."""

import io
import re

import pytest
from snowflake.snowpark import Session

from evalhouse.cli.main import main
from evalhouse_core import errors
from evalhouse_deploy import installer, manifest
from evalhouse_embedded.dialect.sql_errors import sql_error
from tests.deploy.support import deploy, install

pytestmark = pytest.mark.slow

HOME = "EVALHOUSE.CORE"
FOREIGN = "CREATE {kind} EVALHOUSE.CORE.{name}(N FLOAT) RETURNS FLOAT LANGUAGE PYTHON HANDLER = '{handler}'"


def refuse(account, pattern):
    def answer():
        raise sql_error("SQL access control error: Insufficient privileges to operate on it.", 3001, "42501")

    account.answers[pattern] = answer


def changes(account):
    return [sql for sql in account.received if not re.match(r"(?i)\s*(select|show|describe)", sql)]


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(arguments))
    return ended.value.code, *capsys.readouterr()


def test_a_dry_run_needs_no_connection_and_no_cli(capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    code, out, _ = command(capsys, "deploy", "--dry-run", "--database", "team", "--schema", "evals")
    assert code == 0
    assert "EVALHOUSE." not in out
    assert "<%" not in out
    assert out.count("execute as caller;") == sum(each.kind == "procedure" for each in manifest.load_routines())
    assert set(re.findall(r"^GRANT .* TO (.*);", out, re.MULTILINE)) == {
        "DATABASE ROLE TEAM.EVALS_READER",
        "DATABASE ROLE TEAM.EVALS_USER",
    }


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["deploy"], "--connection"),
        (["uninstall", "--yes"], "--connection"),
        (["deploy", "--dry-run", "--schema", "my evals"], "'my evals'"),
        (["deploy", "--dry-run", "--database", "a.b"], "'a.b'"),
        (["deploy", "-c", "absent connection"], "absent connection"),
    ],
)
def test_bad_arguments_are_named(capsys, arguments, said):
    code, _, err = command(capsys, *arguments)
    assert code == 2
    assert said in err
    assert "Traceback" not in err


def test_a_role_that_cannot_create_databases_deploys_into_one_that_exists(account, session):
    account.rows("CREATE DATABASE EVALHOUSE")
    refuse(account, r"^CREATE DATABASE IF")
    assert deploy(session)[0] == "Creating schema EVALHOUSE.CORE"
    assert account.rows("CALL EVALHOUSE.CORE.GET_RUNS('app')") == [("[]",)]


def test_a_refused_statement_is_named_and_a_second_deployment_finishes(account, session):
    refuse(account, r"\.JUDGE_PRICES \(")
    with pytest.raises(errors.WarehouseError, match=r"JUDGE_PRICES.*Insufficient privileges.*goes on from here"):
        deploy(session)
    account.answers.clear()
    assert deploy(session)[0] == "Applying 002_metrics.sql"
    assert account.rows("SELECT COUNT(*) FROM EVALHOUSE.CORE.WRITE_LOCK") == [(1,)]


def test_a_refused_wrapper_does_not_stop_the_roles(account, session):
    refuse(account, r"^CREATE OR REPLACE FUNCTION \S+AGENT_LOGS")
    assert sum("Left out a wrapper" in step for step in deploy(session)) == 1
    assert changes(account)[-1].startswith("GRANT")


def test_a_connection_with_no_warehouse_changes_nothing(account):
    parameters = {name: value for name, value in account.parameters.items() if name != "warehouse"}
    with Session.builder.configs(parameters).create() as session, pytest.raises(ValueError, match="no warehouse"):
        deploy(session)
    assert changes(account) == []


def test_a_schema_with_someones_tables_is_neither_adopted_nor_dropped(account, session):
    for statement in ("CREATE DATABASE EVALHOUSE", f"CREATE SCHEMA {HOME}", f"CREATE TABLE {HOME}.LOGS (LINE VARCHAR)"):
        account.rows(statement)
    with pytest.raises(errors.ConflictError, match="'LOGS'"):
        deploy(session)
    with pytest.raises(errors.NotFoundError, match="Nothing was dropped"):
        installer.uninstall(session, HOME)
    assert changes(account) == []


def test_only_our_own_leftovers_are_dropped(account, session):
    install(account)
    account.rows(FOREIGN.format(kind="FUNCTION", name="MINE", handler="math.sqrt"))
    account.rows(FOREIGN.format(kind="FUNCTION", name="RETIRED", handler="evalhouse_udfs.keys.input_keys"))
    account.rows(FOREIGN.format(kind="PROCEDURE", name="THEIRS", handler="math.pow"))
    with pytest.raises(errors.ConflictError, match="'THEIRS'"):
        deploy(session)
    assert changes(account) == []

    account.rows(f"DROP PROCEDURE {HOME}.THEIRS(FLOAT)")
    deploy(session)
    assert [sql for sql in changes(account) if sql.startswith("DROP")] == [f'DROP FUNCTION {HOME}."RETIRED"(FLOAT)']


def test_a_newer_store_is_left_alone(account, session):
    install(account)
    account.rows(f"INSERT INTO {HOME}.MIGRATIONS SELECT 999, SYSDATE()")
    with pytest.raises(errors.StoreVersionError, match="999"):
        deploy(session)
    assert changes(account) == []


def test_uninstalling_drops_one_schema_and_its_roles(account, session):
    install(account)
    installer.uninstall(session, HOME)
    assert [row[1] for row in account.rows("SHOW SCHEMAS IN DATABASE EVALHOUSE")] == ["PUBLIC"]
    assert sum(sql.startswith("DROP DATABASE ROLE") for sql in changes(account)) == 2
    with pytest.raises(errors.NotFoundError):
        installer.uninstall(session, HOME)


def test_uninstalling_asks_first(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    code, out, err = command(capsys, "uninstall", "-c", "absent connection")
    assert code != 0
    assert "Drop EVALHOUSE.CORE with all its runs" in out
    assert "absent connection" not in err
