import gc
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import evalhouse as eh
from evalhouse.cli.main import main
from tests.support import offline
from tests.support.local_testing import LocalTestingHouse
from tests.support.never_run import NO_SHARED_DATA

pytest_plugins = ["tests.support.live", "tests.support.statement_check"]

# Ingesting, scoring, comparing and gating. Any other test's repeat in local testing mode counts as slow.
MAIN_JOB = ("tests/runs/test_ingestion.py", "tests/metrics/test_builtins.py", "tests/comparison/")

offline.enforce()
gc.set_threshold(50_000)  # By default, a seventh of the tests' time goes to collecting garbage.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    in_local_testing = hasattr(item, "callspec") and item.callspec.params.get("house") == "local_testing"
    if in_local_testing and not item.nodeid.startswith(MAIN_JOB):
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # The imported modules are never garbage.


@pytest.fixture(autouse=True)
def _stayed_on_loopback():
    yield
    hosts, offline.refused[:] = list(offline.refused), []
    assert not hosts, f"The test tried to reach {hosts}."


@pytest.fixture(scope="session")
def installed_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    eh.connect(folder).close()
    return folder


@pytest.fixture
def folder(installed_folder, tmp_path):
    """A folder with an empty, closed embedded warehouse."""
    return shutil.copytree(installed_folder, tmp_path / "warehouse")


@pytest.fixture
def embedded(folder):
    """Evalhouse on the embedded warehouse."""
    with eh.connect(folder) as house:
        yield house


@pytest.fixture(params=["local_testing", "embedded", "snowflake"])
def house(request):
    """Evalhouse on each engine in turn, with the same expectations."""
    if request.param == "snowflake":  # Only with --snowflake.
        yield request.getfixturevalue("live_house")
    elif request.param == "embedded":
        house = request.getfixturevalue("embedded")
        house.session.use_schema("INFORMATION_SCHEMA")  # A procedure must not lean on its caller's schema.
        yield house
    else:
        with LocalTestingHouse() as house:
            yield house


@pytest.fixture
def judge(monkeypatch):
    """A scripted judge on loopback, set as the embedded warehouse's."""
    from tests.support.judge_server import JudgeServer

    with JudgeServer() as server:
        monkeypatch.setenv("EVALHOUSE_JUDGE_URL", server.url)
        monkeypatch.setenv("EVALHOUSE_JUDGE_MODEL", "scripted")
        yield server


@pytest.fixture
def cli(folder, capsys):
    """Run the command on the folder that `embedded` opens. Gives `code`, `out` and `err`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--local", str(folder)])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run


@pytest.fixture
def shared_data():
    """Public data sets that are not ours to commit."""
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return path
