"""Start `evalhouse ui` and headless Chromium, both kept to loopback."""

import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

CHROMIUM = shutil.which("chromium")
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_IS_WHOLE_WITH = """words => document.querySelector('[data-test-script-state="notRunning"]')
    && !document.querySelector('[data-stale="true"], [data-testid="stSkeleton"]')
    && document.body.textContent.replace(/\\s+/g, " ").includes(words)"""
_HAS_SCHEME = """scheme => (parseInt(getComputedStyle(document.querySelector(".eh")).color.slice(4)) > 128)
    == (scheme == "dark")"""
FLAWS = Path(__file__).with_name("flaws.js").read_text()
_GUARDED_COMMAND = """
import atexit
from tests.support import offline
from evalhouse.cli.main import main
offline.enforce()
atexit.register(lambda: print("refused:", offline.refused))
main()
"""


@contextmanager
def viewer(log, *flags, cwd=None, env=None):
    """Run `evalhouse ui`, and give its `port`, `token` and `pid`. Its output and any refused hosts go to `log`."""
    env = dict(env or os.environ)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), env.get("PYTHONPATH")]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-c", _GUARDED_COMMAND, "ui", "--port", str(port), *flags]
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=subprocess.STDOUT)
    try:
        while not (printed := re.search(rf"http://127.0.0.1:{port}/\?token=(\S+)\n", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        assert status_of(port, "/") == 403  # This waits until it serves.
        yield SimpleNamespace(port=port, token=printed[1], pid=server.pid)
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


def status_of(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse().status
    finally:
        connection.close()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        yield browser
        browser.close()


def visit(page, server, **address):
    """Load the viewer afresh."""
    page.goto(f"http://127.0.0.1:{server.port}/?{urlencode(address | {'token': server.token}, doseq=True)}")
    page.get_by_role("button", name="Refresh", include_hidden=True).first.wait_for()
    settle(page)


def move(page, words, /, **address):
    """Go to another address as Back does, which is quicker than loading it, and wait for some words."""
    go = "query => { history.pushState({}, '', query); dispatchEvent(new PopStateEvent('popstate')) }"
    page.evaluate(go, f"?{urlencode(address, doseq=True)}")
    wait_for(page, words)


def press(page, words):
    page.locator("button").get_by_text(words, exact=True).first.click()


def wait_for(page, words):
    """Wait until the page is whole and holds these words."""
    page.wait_for_function(_IS_WHOLE_WITH, arg=" ".join(words.split()))


def settle(page):
    """Wait until the script that is running has drawn its page."""
    wait_for(page, "")


def find_flaws(page):
    """What is hard to read at 800 or 1,280 pixels, in light or in dark; and "green" if anything is."""
    flaws = set()
    for width, scheme in ((800, "light"), (800, "dark"), (1280, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        page.wait_for_function(_HAS_SCHEME, arg=scheme)
        flaws |= set(page.evaluate(FLAWS))
    return sorted(flaws)
