"""Deploying over an installation of the released commit, which holds the released store's data."""

import re
import zipfile

import pytest

import evalhouse as eh
from evalhouse_deploy import manifest, migrations
from tests.deploy.support import EVALHOUSE, deploy, run, snow_folder
from tests.released import readings
from tests.released.store import (
    answers,
    assert_as_released,
    assert_comparison_as_released,
    assert_overview_as_released,
    assert_tables_whole,
    unpack,
)
from tests.support.loopback import CONNECTION, Account

HOME = manifest.DEFAULT_HOME


@pytest.fixture
def account(tmp_path):
    """An account with the released store, which holds the released routines, and the released stage and grants."""
    unpack(tmp_path / "account")
    with Account(tmp_path) as account:
        for statement in answers()["deployment"]:
            if re.match(r"(?i)create (stage|database role)|grant", statement):
                account.rows(statement)
        yield account


def installed_routines(account):
    """The name, the arguments' names and the handler of each Python routine."""
    found = []
    for kind in ("PROCEDURE", "FUNCTION"):
        for name, signature in account.rows(
            f"SELECT {kind}_NAME, ARGUMENT_SIGNATURE FROM EVALHOUSE.INFORMATION_SCHEMA.{kind}S "
            f"WHERE {kind}_SCHEMA = 'CORE' AND {kind}_LANGUAGE = 'PYTHON'"
        ):
            arguments = re.findall(r"(\w+) (\w+)", signature)
            described = dict(account.rows(f"DESCRIBE {kind} {HOME}.{name}({', '.join(it[1] for it in arguments)})"))
            found.append((name, [argument.lower() for argument, _ in arguments], described["handler"]))
    return sorted(found)


def declared_routines():
    return sorted((each.name, [it.name for it in each.signature], each.handler) for each in manifest.load_routines())


def assert_upgraded(account, session):
    assert installed_routines(account) == declared_routines()
    assert migrations.find_pending(session) == []
    assert [sql for sql in account.received if re.match(r"(?i)DROP (TABLE|SCHEMA|TASK)|REVOKE|TRUNCATE", sql)] == []
    assert all("COPY GRANTS" in sql.upper() for sql in account.received if "OR REPLACE" in sql.upper())

    assert_tables_whole(eh.connect(account.session))
    house = eh.connect(session)
    assert_overview_as_released(readings.read_overview(house))
    assert_as_released(readings.read_run(house, "agent", "second"), answers()["runs"]["agent second"])
    assert_comparison_as_released(house, readings.PAIRS[1])
    assert account.rows(f"SELECT {HOME}.LENGTH_RATIO('ab', 'abcd')") == [(0.5,)]


def test_a_deployment_replaces_every_routine_and_keeps_the_data(account, session):
    assert installed_routines(account) != declared_routines()
    deploy(session)
    assert_upgraded(account, session)


@pytest.mark.slow
def test_the_command_replaces_the_zips_too(account, session, tmp_path):
    snow_folder()
    for name in ("udfs", "procedures"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr(f"evalhouse_{name}/retired.py", "")
        session.sql(f"put file://{tmp_path / name}.zip @{HOME}.CODE/ auto_compress=false").collect()

    run(account, [*EVALHOUSE, "deploy", "-c", CONNECTION])

    assert_upgraded(account, session)
    zips = (tmp_path / "account").rglob("*.zip")
    staged = {name for path in zips for name in zipfile.ZipFile(path).namelist()}
    assert not any(name.endswith("/retired.py") for name in staged)
    handlers = {routine.handler.rpartition(".")[0].replace(".", "/") + ".py" for routine in manifest.load_routines()}
    assert handlers <= staged
