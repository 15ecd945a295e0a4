"""Opening a folder: migrations, the manifest, other processes, kills and purges."""

import json
import subprocess
import sys
import textwrap

import pandas as pd
import pytest
from snowflake.snowpark.exceptions import SnowparkSQLException

import evalhouse as eh
from evalhouse_core.errors import StoreVersionError, UnavailableError
from evalhouse_deploy import manifest, migrations
from evalhouse_deploy.embedded import EmbeddedSession, observe, open_warehouse
from tests.embedded.support import refused, run
from tests.support.local_testing import read_default
from tests.support.runs import add_run, log_run

HOME = manifest.DEFAULT_HOME
ENTITY = """
  {name}:
    type: procedure
    identifier: <% ctx.env.home %>.{name}
    handler: tests.embedded.test_install.run_sql
    signature: [{{name: sql, type: varchar, default: SELECT 1}}, {{name: more, type: variant, default: null}}]
    returns: variant
    meta: {{use_mixins: [python, {mixin}]}}
"""


def run_sql(session, sql, more):
    frame = session.sql(sql).to_pandas()
    return [str(frame.dtypes.iloc[0]), more]


@pytest.fixture
def project(tmp_path):
    """A small project with the real first migrations, and procedures that run the SQL that they are given."""
    root = tmp_path / "project"
    (root / "sql" / "migrations").mkdir(parents=True)
    for script in migrations.list_scripts("migrations")[:2]:
        (root / "sql" / "migrations" / script.name).write_bytes(script.read_bytes())
    head = (
        "mixins: {python: {packages: [a]}, writes: {packages: [b]}, reads_only: {}}\nentities:\n  ui: {type: streamlit}"
    )
    entities = ENTITY.format(name="WRITER", mixin="writes") + ENTITY.format(name="READER", mixin="reads_only")
    (root / "snowflake.yml").write_text(head + entities)
    return root


def add_script(project, path, text):
    (project / "sql" / path).parent.mkdir(exist_ok=True)
    (project / "sql" / path).write_text(text)


def test_the_manifest_gives_typed_routines_in_any_home(project):
    writer, reader = manifest.load_routines("D.S", project)
    assert (writer.qualified_name, writer.name, writer.packages) == ("D.S.WRITER", "WRITER", ("a", "b"))
    assert [(each.default, read_default(each)) for each in writer.signature] == [
        ("'SELECT 1'", "SELECT 1"),
        ("NULL", None),
    ]
    assert (writer.load_handler().__name__, writer.reads_only, reader.reads_only) == ("run_sql", False, True)


def test_each_migration_records_itself_last_and_can_be_repeated(session):
    def state():
        tables = run(session, "SELECT TABLE_NAME FROM INFORMATION_SCHEMA.TABLES")
        return {name: session.table(name).count() for (name,) in tables}

    for script in migrations.list_scripts("migrations"):
        *changes, last = migrations.read_statements(script, "DB.PUBLIC")
        run(session, *changes)
        assert migrations.find_pending(session, "DB.PUBLIC")[0] == script
        run(session, last)
    assert migrations.migrate(session, "DB.PUBLIC") == []
    once = state()
    migrations.run_scripts(session, migrations.list_scripts("migrations"), "DB.PUBLIC")
    assert state() == once


def test_reopening_sends_no_statement_until_the_project_changes(project, tmp_path, monkeypatch):
    with open_warehouse(tmp_path, project) as session:
        run(session, "INSERT INTO SETTINGS VALUES ('mine', 'kept')")
    with monkeypatch.context() as patch:
        patch.setattr(EmbeddedSession, "sql", None)
        open_warehouse(tmp_path, project).close()
    add_script(
        project, "migrations/002_more.sql", "ALTER TABLE <% ctx.env.home %>.SETTINGS ADD COLUMN IF NOT EXISTS N INT;"
    )
    (project / "snowflake.yml").write_text((project / "snowflake.yml").read_text().replace("READER", "RENAMED"))
    with open_warehouse(tmp_path, project) as session:
        assert run(session, "SELECT * FROM SETTINGS WHERE NAME = 'mine'") == [("mine", "kept", None)]
        assert [row["name"] for row in session.sql("SHOW PROCEDURES").collect()] == ["RENAMED", "WRITER"]


def test_a_newer_store_is_refused_and_left_closed(project, tmp_path):
    add_script(project, "migrations/009_new.sql", "INSERT INTO <% ctx.env.home %>.MIGRATIONS SELECT 9, SYSDATE();")
    open_warehouse(tmp_path, project).close()
    (project / "sql/migrations/009_new.sql").unlink()
    with pytest.raises(StoreVersionError, match="at version 9"):
        open_warehouse(tmp_path, project)
    assert not list((tmp_path / "tmp").iterdir())


def test_a_refused_wrapper_does_not_fail_the_install_but_a_view_does(project, tmp_path):
    add_script(project, "wrappers/w.sql", "CREATE VIEW BAD AS SELECT * FROM NOPE; CREATE VIEW GOOD AS SELECT 1 AS N;")
    with open_warehouse(tmp_path, project) as session:
        assert run(session, "SELECT N FROM GOOD") == [(1,)]
    add_script(project, "views/v.sql", "CREATE VIEW BAD AS SELECT * FROM NOPE;")
    with pytest.raises(SnowparkSQLException, match="NOPE"):
        open_warehouse(tmp_path, project)


def test_every_view_and_sql_function_of_the_project_can_be_planned(embedded):
    assert migrations.upgrade_rows_and_views(embedded.session) == []


def test_the_projects_procedures_meet_snowflakes_traps(project, tmp_path):
    with open_warehouse(tmp_path, project) as session:
        run(session, "CREATE TABLE MINE AS SELECT 100 AS N")
        assert run(session, "CALL READER('SELECT N FROM MINE', [1, 0.5])") == [('["int8",[1,"0.5"]]',)]
        refused(session, "CALL WRITER('SELECT * FROM RUNS')", "'RUNS' is not qualified")
        refused(session, "CALL WRITER('CREATE TEMP TABLE U (N INT)')", "unqualified")
        refused(session, f"CALL READER('DELETE FROM {HOME}.RUNS')", "only reads")
        with observe(session) as sent:
            run(session, f"CALL WRITER('DELETE FROM {HOME}.LOGS')")
        assert sent[-1].procedure == "WRITER"


def test_the_judge_variable_is_read_at_each_call_and_never_stored(embedded, monkeypatch):
    def judge_and_statements(name):
        with observe(embedded.session) as sent:
            config = add_run(embedded, name, {"RECORD_ROOT.INPUT": "q"}).config
        return config.llm_judge_name, len(sent)

    stored, statements = judge_and_statements("first")
    assert stored == "llama3.3-70b"
    for number, model in enumerate(["tiny", "it's a \\ ? model", "0123456789abcdef"]):
        monkeypatch.setenv("EVALHOUSE_JUDGE_MODEL", model)
        assert judge_and_statements(f"run {number}") == (model, statements)
    assert judge_and_statements("first")[0] == "llama3.3-70b"
    run(embedded.session, "CALL SET_DEFAULT_JUDGE('chosen')")
    assert run(embedded.session, "SELECT VALUE FROM SETTINGS") == [("chosen",)]
    config = "{'run_name': 'in SQL', 'dataset_name': 'd', 'dataset_spec': {'RECORD_ROOT.INPUT': 'q'}}"
    [(made,)] = run(embedded.session, f"CALL CREATE_RUN('app', 'v1', {config})")
    assert json.loads(made)["llm_judge_name"] == "0123456789abcdef"
    monkeypatch.delenv("EVALHOUSE_JUDGE_MODEL")
    assert judge_and_statements("last")[0] == "chosen"


def in_another_process(folder, code):
    start = "import sys\nfrom evalhouse_deploy.embedded import open_warehouse\nsession = open_warehouse(sys.argv[1])\n"
    command = [sys.executable, "-c", start + textwrap.dedent(code), str(folder)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_kill_loses_only_what_was_not_committed(folder):
    code = """
        job = "INSERT INTO JOBS SELECT '{}', 'r', 'k', 'running', NULL, SYSDATE(), DATEADD('day', 1, SYSDATE())"
        for sql in (job.format("committed"), "CREATE TEMP TABLE U (N INT)", "BEGIN", job.format("open")):
            session.sql(sql).collect()
        print("ready", flush=True)
        input()
    """
    with in_another_process(folder, code) as process:
        assert process.stdout.readline() == "ready\n"
        process.kill()
    with open_warehouse(folder) as session:
        assert run(session, "SELECT JOB_ID, LEASE_UNTIL > SYSDATE() FROM JOBS") == [("committed", False)]
        refused(session, "SELECT * FROM U", "does not exist")


def test_a_process_finishes_its_tasks_before_it_exits(folder, judge):
    judge.reply = lambda _: "judged"
    code = """
        session.sql("CREATE TASK T AS CREATE TABLE DONE AS SELECT AI_COMPLETE('m', 'p')::VARCHAR").collect()
        session.sql("EXECUTE TASK T").collect()
    """
    with in_another_process(folder, code) as process:
        assert process.wait() == 0
    with open_warehouse(folder) as session:
        assert run(session, "SELECT * FROM DONE") == [("judged",)]


def test_a_folder_that_cannot_hold_a_warehouse_is_refused(tmp_path):
    (tmp_path / "warehouse.duckdb").write_text("something else" * 1000)
    for folder in (tmp_path, tmp_path / "warehouse.duckdb"):
        with pytest.raises(UnavailableError, match="cannot be opened"):
            open_warehouse(folder)


def test_purged_text_is_nowhere_in_the_folder_after_closing(folder):
    def holds(text):
        return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    with eh.connect(folder) as house:
        for name in ("confidential", "harmless"):
            log_run(house, name, pd.DataFrame({"q": [f"{name} words"]}), {"RECORD_ROOT.INPUT": "q"})
        run(house.session, "CREATE FUNCTION F() RETURNS INT AS '1'", "CREATE VIEW V AS SELECT F() AS N")
    assert holds("confidential words")
    with eh.connect(folder) as house:
        [(app,)] = run(house.session, "SELECT DISTINCT APP_NAME FROM RUNS")
        house.call("DELETE_RUN", app_name=app, run_name="confidential", purge=True)
    assert not holds("confidential")
    with open_warehouse(folder) as session:
        assert run(session, "SELECT INPUT, N FROM RUN_RECORDS, V") == [("harmless words", 1)]
