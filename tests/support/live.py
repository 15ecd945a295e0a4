"""A pytest plugin: `--snowflake CONNECTION` runs the tests of the `house` fixture in a scratch schema of an account."""

import uuid

import pytest
from snowflake.connector.config_manager import CONFIG_MANAGER

import evalhouse as eh
from evalhouse_deploy import installer, migrations, snow
from tests.support import offline
from tests.support.snowflake_sql import installed

ENGINE = "snowflake"
_OF_THIS_MACHINE = {"judge", "embedded", "folder", "cli"}


def pytest_addoption(parser):
    parser.addoption(
        "--snowflake",
        metavar="CONNECTION",
        help="Run the procedures' tests in a scratch schema of this connection's database.",
    )


def pytest_configure(config):
    if name := config.getoption("snowflake"):
        if name not in CONFIG_MANAGER["connections"]:
            raise pytest.UsageError(f"There is no connection {name!r}; `snow connection list` shows yours.")
        offline.lifted = not offline.is_loopback(CONFIG_MANAGER["connections"][name].get("host", "the account's own"))


def pytest_collection_modifyitems(config, items):
    """A run is either on the account or on the other engines. Cortex cannot be scripted, so those tests stay here."""
    live = bool(config.getoption("snowflake"))
    items[:] = [
        item
        for item in items
        if ((item.callspec.params.get("house") if hasattr(item, "callspec") else None) == ENGINE) == live
        and not (live and _OF_THIS_MACHINE.intersection(item.fixturenames))
    ]


@pytest.fixture(scope="session")
def _scratch_installation(pytestconfig):
    name = pytestconfig.getoption("snowflake")
    with eh.connect(connection_name=name) as connected:
        session = connected.session
        if not (database := session.connection.database):
            pytest.exit(f"Connection {name!r} needs a database, in which its role can create a schema.", returncode=4)
        home = installer.join_home(database, f"EVALHOUSE_TEST_{uuid.uuid4().hex[:12]}")
        try:
            with snow.build_project(name, home) as project:
                installer.deploy(session, project)
            yield session, home
        finally:
            migrations.run_scripts(session, [installer.UNINSTALL], home)


@pytest.fixture
def live_house(_scratch_installation):
    """The scratch installation, with its tables as a deployment leaves them."""
    session, home = _scratch_installation
    session.use_schema("INFORMATION_SCHEMA")  # A procedure must not lean on its caller's schema.
    for row in session.sql(f"SHOW TABLES IN SCHEMA {home}").collect():
        verb = "TRUNCATE" if row["name"] in installed("migrations") else "DROP"
        session.sql(f'{verb} TABLE {home}."{row["name"]}"').collect()
    for script in migrations.list_scripts("migrations"):
        for statement in migrations.read_statements(script, home):
            if statement.startswith("INSERT"):
                session.sql(statement).collect()
    with eh.connect(session, home=home) as house:
        yield house
