import shutil
import sys
import threading
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import evalhouse as eh
from tests.support.judge_server import JudgeServer
from tests.viewer import samples


@pytest.fixture(autouse=True)
def _restore_main_module(monkeypatch):
    """Streamlit leaves its script as `__main__`, and a later test's child process would run it."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture(scope="session")
def bait():
    """The loopback server that the samples' markup points to. `asked` lists what was requested of it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", asked=asked)
        server.shutdown()


@pytest.fixture(scope="session")
def sampled_folder(installed_folder, tmp_path_factory, bait):
    """A closed warehouse with all the samples."""
    folder = shutil.copytree(installed_folder, tmp_path_factory.mktemp("samples") / "warehouse")
    with JudgeServer() as judge, pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", eh.ScoringWarning)
        patch.setenv("EVALHOUSE_JUDGE_URL", judge.url)
        patch.setenv("EVALHOUSE_JUDGE_MODEL", "scripted")
        judge.reply = samples.reply
        with eh.connect(folder) as house:
            samples.odd(house)
            samples.gated(house)
            samples.wide(house)
            samples.chatting(house)
            samples.released(house)
            samples.versioned(house)
            samples.stepwise(house)
            samples.monitored(house)
            samples.marked_up(house, bait.url)
            samples.support(house)
    return folder


@pytest.fixture
def sampled(sampled_folder):
    """The samples, to read."""
    with eh.connect(sampled_folder) as house:
        yield house
