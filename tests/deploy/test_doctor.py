"""DOCTOR on a healthy installation, and on broken ones."""

import json
import re

import pytest

from evalhouse_core import tables
from evalhouse_deploy import migrations
from evalhouse_embedded.connector.cursor import Cursor
from evalhouse_embedded.dialect.sql_errors import sql_error
from evalhouse_udfs.spans.attributes import SpanAttributes
from tests.support.runs import log_run
from tests.support.snowflake_sql import grants, installed
from tests.support.traces import AGENT, add_events, rag, traced

pytestmark = pytest.mark.slow


@pytest.fixture
def refuse(monkeypatch):
    """Have the warehouse refuse the statements that match a pattern, as Snowflake does for want of a privilege."""

    def matching(pattern):
        perform = Cursor.perform

        def refusing(cursor, sql, action, **options):
            if re.search(pattern, sql):
                raise sql_error("SQL access control error: Insufficient privileges to operate on it.", 3001, "42501")
            return perform(cursor, sql, action, **options)

        monkeypatch.setattr(Cursor, "perform", refusing)

    return matching


def troubles(findings):
    """The status, and the detail with the fix, of each check that went wrong."""
    wrong = findings[findings["status"].isin(["failed", "warning"])]
    return {row.name: (row.status, f"{row.detail} {row.fix}") for row in wrong.itertuples()}


def contents(house):
    counts = {name: house.query(f"SELECT COUNT(*) FROM {name}").iloc[0, 0] for name in installed("migrations")}
    return counts | {kind: len(house.query(f"SHOW {kind}")) for kind in ("TABLES", "STAGES", "TASKS")}


def test_a_healthy_installation_passes_and_is_left_as_it_was(embedded, judge):
    log_run(embedded, "mine", {"input": ["q"], "output": ["a"]}).compute_metrics(["coherence"])
    add_events(embedded, rag("r1"))
    before, calls = contents(embedded), len(judge.requests)

    findings = embedded.doctor(agent=AGENT)

    assert set(findings["status"]) == {"ok"}, findings.to_string()
    assert findings["fix"].isna().all()
    assert contents(embedded) == before
    assert len(judge.requests) - calls <= 16


def test_each_fault_is_named_with_its_fix_and_the_other_checks_go_on(embedded, judge, refuse):
    embedded.query("DELETE FROM MIGRATIONS WHERE VERSION = 4")
    add_events(embedded, [traced("r1", "ask", "record_root", {SpanAttributes.INPUT_ID: "1"})])
    judge.reply = lambda request: "Looks fine to me."
    refuse("^EXECUTE TASK")
    before = contents(embedded)

    found = troubles(embedded.doctor(agent=AGENT))

    assert {name: status for name, (status, _) in found.items()} == {
        "version": "failed",
        "redaction": "failed",
        "verdicts": "failed",
        "tasks": "warning",
    }
    assert "evalhouse deploy" in found["version"][1]
    assert "GRANT READ UNREDACTED AI OBSERVABILITY EVENTS TABLE" in found["redaction"][1]
    assert "Looks fine to me." in found["verdicts"][1]
    assert "GRANT EXECUTE TASK" in found["tasks"][1]
    assert contents(embedded) == before


def test_a_timeout_with_another_code_is_a_warning(embedded, judge, refuse):
    refuse(r"SYSTEM\$WAIT")
    found = troubles(embedded.doctor())
    assert {name: status for name, (status, _) in found.items()} == {"timeouts": "warning"}
    assert "came out as 3001, not 630" in found["timeouts"][1]


def test_a_reader_is_told_which_role_makes_runs(embedded, judge, refuse):
    refuse(r"^\s*(INSERT|UPDATE|DELETE|MERGE)")
    found = troubles(embedded.doctor())
    assert list(found) == ["write"]
    assert found["write"][0] == "warning"
    assert "GRANT DATABASE ROLE EVALHOUSE.CORE_USER" in found["write"][1]


def test_a_client_of_another_release_is_told(embedded, refuse):
    refuse(r"^\s*UPDATE")
    assert "not '99.0'" in troubles(embedded.frame("DOCTOR", client_version="99.0"))["version"][1]


def test_only_an_abandoned_checkups_runs_are_purged(embedded):
    for name in ("abandoned", "at work"):
        log_run(embedded, name, {"input": ["q"]}, app_name="evalhouse doctor")
    embedded.query("UPDATE RUNS SET CREATED_AT = '2020-01-01' WHERE RUN_NAME = 'abandoned'")
    embedded.doctor()
    assert embedded.query("SELECT RUN_NAME FROM RUNS")["RUN_NAME"].tolist() == ["at work"]


def test_the_command_prints_the_fix_and_exits_with_1(cli, refuse):
    refuse(r"^\s*UPDATE")
    printed = cli("doctor")
    assert printed.code == 1
    assert re.search(r"^failed +judge .*EVALHOUSE_JUDGE_URL.*\n +Fix: .*SET_DEFAULT_JUDGE", printed.out, re.MULTILINE)
    assert json.loads(cli("doctor", "--format", "json").out)[0]["status"] == "ok"


def test_doctor_knows_every_migration_and_everything_that_a_reader_may_read(embedded):
    versions = list(map(migrations.parse_version, migrations.list_scripts("migrations")))
    assert versions == list(range(tables.LAST_MIGRATION + 1))
    assert migrations.read_applied_versions(embedded.session) == set(versions)
    assert {*tables.TABLES, *tables.VIEWS} == {name for privilege, name in grants()["READER"] if privilege == "SELECT"}
