"""`evalhouse ui` and the report in headless Chromium."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import evalhouse as eh
from tests.support.runs import log_run
from tests.viewer.browsing import CHROMIUM, chromium, press, settle, status_of, viewer, visit
from tests.viewer.samples import INVENTED, UNSUPPORTED, diff_of, marked_up_names, markup

pytest.importorskip("streamlit")
pytest.importorskip("playwright")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")]


@pytest.fixture(scope="module")
def served(sampled_folder, tmp_path_factory):
    return shutil.copytree(sampled_folder, tmp_path_factory.mktemp("served") / "warehouse")


@pytest.fixture(scope="module")
def server(served):
    log = served.with_name("log")
    with viewer(log, "--local", served, "--no-browser") as server:
        yield server
    assert "refused: []" in log.read_text(), "The server tried to reach another host."
    assert "Traceback" not in log.read_text()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server, bait):
    """A tab. Afterwards it must have asked for nothing but the viewer's own files."""
    asked = []
    page = browser.new_page(viewport={"width": 1360, "height": 900})
    page.set_default_timeout(60_000)
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert [url for url in asked if not url.startswith((f"http://127.0.0.1:{server.port}/", "file:", "data:"))] == []
    assert bait.asked == []


def test_from_the_list_of_runs_to_a_regressed_records_explanation_and_back(page, server):
    visit(page, server, app="support")
    press(page, "Compare")
    page.get_by_text("“after” is worse than “before” on groundedness").wait_for()
    page.locator(".item").first.wait_for()
    settle(page)
    press(page, "Open")
    claim = page.get_by_role("dialog").locator(".verdicts li", has_text=INVENTED)
    assert claim.inner_text().split("\n") == ["0", INVENTED, UNSUPPORTED]

    page.reload()
    claim.wait_for()
    settle(page)
    page.get_by_role("button", name="Close", exact=True).click()
    page.wait_for_url(lambda url: "record" not in url)
    settle(page)
    press(page, "Runs")
    page.get_by_role("heading", name="Runs").wait_for()
    settle(page)
    page.go_back()
    page.get_by_text("“after” is worse than “before”").wait_for()


def test_the_csv_is_the_one_that_the_client_exports(page, server, sampled):
    visit(page, server, app="support", view="compare")
    press(page, "Export CSV")
    with page.expect_download() as download:
        press(page, "Save CSV")
    assert download.value.suggested_filename == "after-against-before.csv"
    assert download.value.path().read_bytes() == diff_of(sampled, "support", "before", "after").export()
    assert status_of(server.port, urlsplit(download.value.url).path) == 403


def shows_as_text(page, url, *places):
    for place in places:
        page.locator("body", has_text=markup(url, place)).wait_for(state="attached")
    assert page.locator(f'[src^="{url}"], [href^="{url}"]').count() == 0


def test_markup_is_text_on_every_page_and_loads_nothing(page, server, bait):
    app_name, baseline, candidate = marked_up_names(bait.url)
    pair = {"record_run": [baseline, candidate], "record": ["1.0-11", "0.0-11"]}
    for address, places in (
        ({}, ["baseline", "candidate", "label", "description"]),
        ({"run": candidate, "search": markup(bait.url, "answer")}, ["input0", "answer"]),
        ({"view": "compare"}, ["input0", "answer", "explanation", "criteria0.0"]),
        ({"view": "compare", "tab": "lost", **pair}, ["failure", "error", "context", "span", "attribute", "key"]),
        ({"run": markup(bait.url, "unknown")}, ["unknown"]),
        ({"view": "compare", "tab": "slices"}, ["value0"]),
    ):
        visit(page, server, app=app_name, **address)
        shows_as_text(page, bait.url, *places)
    page.set_viewport_size({"width": 1360, "height": 2400})  # Scrolling to a menu would close it.
    settle(page)
    for label in ("App", "Baseline", "Metric", "Slice by"):
        page.get_by_role("combobox", name=label).first.click()
        page.get_by_role("option").first.wait_for()
        shows_as_text(page, bait.url)
        page.keyboard.press("Escape")
        page.get_by_role("option").first.wait_for(state="hidden")


def test_the_report_opens_offline_and_its_markup_is_text(page, sampled, bait, tmp_path):
    diff_of(sampled, *marked_up_names(bait.url)).to_html(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    shows_as_text(page, bait.url, "app", "answer", "explanation", "error", "failure", "key", "value0")
    page.context.set_offline(True)
    page.reload()
    assert page.locator(".whisker").first.bounding_box()["width"] > 1


def test_another_process_writes_to_the_folder_while_the_viewer_is_open(page, server, served):
    visit(page, server, app="odd")
    with eh.connect(served) as house:
        log_run(house, "just-added", {"input": ["q"]}, app_name="odd")
    press(page, "Refresh")
    assert page.get_by_role("heading", name="just-added").inner_text() == "just-added"


def test_only_the_token_gets_in_and_only_from_the_viewers_own_pages(server, page):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    upgrade["Sec_WebSocket_Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="
    port, own = server.port, f"127.0.0.1:{server.port}"
    right, wrong = (f"evalhouse-{port}={token}" for token in (server.token, server.token[:-1]))
    for cookie, host, origin, status in (
        (right, own, own, 101),
        ("", own, own, 403),
        (wrong, own, own, 403),
        (right, own, "127.0.0.1:1", 403),
        (right, f"127.0.0.2:{port}", f"127.0.0.2:{port}", 403),
    ):
        headers = {"Cookie": cookie, "Host": host, "Origin": f"http://{origin}"}
        assert status_of(port, "/_stcore/stream", **headers, **upgrade) == status
    for path in ("/", "/?token=", "/?token=%C3%A9", "/_stcore/health", "/_stcore/metrics", "/_stcore/host-config"):
        assert (status_of(port, path), status_of(port, path, Cookie=wrong)) == (403, 403)
    visit(page, server, app="odd")
    assert "app=odd" in page.url
    assert server.token not in page.url + page.evaluate("document.cookie")


def test_in_an_empty_folder_it_opens_and_no_command_line_holds_the_token(tmp_path, browser):
    opened, script = tmp_path / "opened", tmp_path / "browser"
    script.write_text(f'#!/bin/sh\necho "$@" > {opened}.part; mv {opened}.part {opened}\n')
    script.chmod(0o700)
    environment = os.environ | {"BROWSER": str(script)}
    with viewer(tmp_path / "log", cwd=tmp_path, env=environment) as server, browser.new_page() as page:
        while not opened.exists():
            page.wait_for_timeout(50)
        file = opened.read_text().strip()
        assert server.token not in file
        assert Path(urlsplit(file).path).parent.stat().st_mode & 0o077 == 0
        page.goto(file, wait_until="commit")
        page.get_by_text("evalhouse demo").wait_for(timeout=60_000)
