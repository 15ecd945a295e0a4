"""The real Snowflake CLI against the loopback account."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

from evalhouse_deploy import dry_run, manifest
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.sql_errors import missing_error
from evalhouse_embedded.statements import stage_sql
from tests.deploy.support import EVALHOUSE, ROOT, blocks, run, snow_folder
from tests.support.loopback import CONNECTION, Account

pytestmark = pytest.mark.slow

HOME = "TEAM.EVALS"
TARGET = ["-c", CONNECTION, "--database", "team", "--schema", "evals"]


def serve_streamlit(account):
    """The embedded warehouse has no Streamlit apps, so these answers are made up. The files go to a plain stage."""

    def describe():
        if not any(sql.startswith("CREATE STREAMLIT") for sql in account.received):
            raise missing_error("Streamlit", "VIEWER")
        return Result.of(["live_version_location_uri"], [[f"@{HOME}.CODE/viewer"]])

    def nothing():
        return Result.of(["name", "size", "md5", "last_modified"], [])

    account.answers |= {r"^DESCRIBE STREAMLIT": describe, r"^(CREATE|ALTER) STREAMLIT": Result.status, r"^ls ": nothing}
    account.answers[r" as result$"] = lambda: Result.of(["RESULT"], [["loopback"]])  # The parts of the app's address.


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """An account after `evalhouse deploy --ui` from an unpacked wheel, in a folder that the CLI would not zip."""
    snow_folder()
    folder = tmp_path_factory.mktemp("deployed")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(folder)]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "venv")
    with Account(folder) as account:
        serve_streamlit(account)
        done = run(account, [*EVALHOUSE, "deploy", *TARGET, "--ui"], variables={"PYTHONPATH": str(folder / "venv")})
        stage = stage_sql.locate(account.session.engine, f"@{HOME}.CODE")[0]
        yield SimpleNamespace(account=account, out=done.stdout, first=list(account.received), stage=stage)


def comparable(statement):
    """The CLI lists imports in any order, and uploads from a temporary folder."""
    statement = re.sub(r"file://\S*/", "file://", statement.strip().removesuffix(";"))
    return re.sub(r"imports=\((.*)\)", lambda found: str(sorted(found[1].split(", "))), statement)


def test_a_dry_run_prints_exactly_the_changes_that_a_deployment_sends(deployed):
    # What follows the app's version is the upload of its files, which goes to a plain stage only here.
    last = next(place for place, sql in enumerate(deployed.first) if sql.startswith("ALTER STREAMLIT"))
    sent = [comparable(sql) for sql in deployed.first[: last + 1] if not re.match(r"(?i)show|select|describe", sql)]
    planned = [sql for _, statements in dry_run.sections(HOME, ui=True) for sql in statements]
    planned = [comparable(sql).replace(dry_run.WAREHOUSE, "SMALL") for sql in planned]
    assert sorted(set(sent) ^ set(planned)) == []
    assert [sql for sql in sent if not sql.startswith("put")] == [sql for sql in planned if not sql.startswith("put")]
    assert f"evalhouse doctor -c {CONNECTION} --home {HOME}" in deployed.out


def test_the_stage_gets_our_two_packages_and_the_viewer_and_nothing_else(deployed):
    tops = {
        archive.name: {name.partition("/")[0] for name in zipfile.ZipFile(archive).namelist()}
        for archive in deployed.stage.glob("*.zip")
    }
    assert tops == {
        "core.zip": {"evalhouse_core"},
        "udfs.zip": {"evalhouse_udfs"},
        "procedures.zip": {"evalhouse_procedures"},
    }
    viewer = {path.name for path in (deployed.stage / "viewer").iterdir()}
    assert viewer == {"streamlit_app.py", "environment.yml", "evalhouse", "evalhouse_core", "evalhouse_udfs"}


def test_an_upgrade_keeps_data_and_grants_and_drops_a_replaced_signature(deployed):
    account = deployed.account
    account.rows(f"CALL {HOME}.CREATE_RUN('app', 'v1', {{'run_name': 'r', 'dataset_name': 'd', 'dataset_spec': {{}}}})")
    account.rows(f"CALL {HOME}.SET_DEFAULT_JUDGE('mine')")
    (current,) = [routine for routine in manifest.load_routines(HOME) if routine.name == "GET_RUNS"]
    account.rows(f"DROP PROCEDURE {HOME}.GET_RUNS(VARCHAR, VARCHAR)")
    account.rows(
        dry_run.create_routine(current).replace("app_name varchar, ", "app_name varchar, old integer default 1, ")
    )
    account.rows(f"DELETE FROM {HOME}.MIGRATIONS WHERE VERSION = 3")
    account.received.clear()

    out = run(account, [*EVALHOUSE, "deploy", *TARGET]).stdout

    assert re.findall(r"Applying (\S+)", out) == ["003_traces.sql"]
    assert [run["run_name"] for run in json.loads(account.rows(f"CALL {HOME}.GET_RUNS('app')")[0][0])] == ["r"]
    assert account.rows(f"SELECT VALUE FROM {HOME}.SETTINGS") == [("mine",)]
    removing = [sql for sql in account.received if re.match(r"(?i)DROP|REVOKE|DELETE|TRUNCATE|CREATE DATABASE IF", sql)]
    assert removing == [f'DROP PROCEDURE {HOME}."GET_RUNS"(VARCHAR, NUMBER, VARCHAR)']
    assert all("COPY GRANTS" in sql.upper() for sql in account.received if "OR REPLACE" in sql.upper())
    assert not any("STREAMLIT" in sql for sql in account.received)


def test_the_plain_route_of_the_manual_and_then_the_readmes_sql(account):
    checkout = account.folder / "checkout"
    for name in ("sql", "core", "udfs", "procedures"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("snowflake.yml", "pyproject.toml"):
        shutil.copy(ROOT / name, checkout)
    (route,) = [block for block in blocks("docs/deploying.md", "sh") if "snow snowpark deploy" in block]
    run(account, ["bash", "-e", "-c", route.replace("prod", CONNECTION)], cwd=checkout)
    assert {archive.name for archive in checkout.glob("*.zip")} == {"core.zip", "udfs.zip", "procedures.zip"}

    (checkout / "readme.sql").write_text("\n".join(blocks("README.md", "sql")))
    printed = run(account, ["snow", "sql", "-c", CONNECTION, "-f", "readme.sql", "--format", "json"], cwd=checkout)
    (evaluation,) = json.loads(printed.stdout)[-1][0].values()
    assert json.loads(evaluation)["verdict"] == "fail"


def test_pytest_runs_procedure_tests_in_a_scratch_schema_and_drops_it(account):
    account.rows("CREATE DATABASE DEV")
    tests = ["tests/runs/test_record_pages.py", "tests/embedded/test_stages.py"]
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "--snowflake", CONNECTION, *tests]
    out = run(account, command, cwd=ROOT, database="DEV").stdout

    passed = re.findall(r"(\S+) PASSED", out)
    assert len(passed) > 1
    assert all("snowflake" in name for name in passed)
    assert any(re.match(r"CALL DEV\.EVALHOUSE_TEST_\w+\.GET_RECORDS", sql) for sql in account.received)
    assert [row[1] for row in account.rows("SHOW SCHEMAS IN DATABASE DEV")] == ["PUBLIC"]
