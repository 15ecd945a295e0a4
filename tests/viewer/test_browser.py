"""`evalhouse ui` and the report in headless Chromium."""

import getpass
import io
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from pypdf import PdfReader
from snowflake.snowpark import Session

import evalhouse as eh
from tests.deploy.support import install
from tests.support.loopback import CONNECTION, Account
from tests.support.runs import log_run
from tests.viewer.browsing import (
    CHROMIUM,
    FLAWS,
    chromium,
    find_flaws,
    move,
    press,
    settle,
    status_of,
    viewer,
    visit,
    wait_for,
)
from tests.viewer.samples import (
    GATED,
    INVENTED,
    LONG_NAMES,
    UNSUPPORTED,
    WIDE_METRICS,
    diff_of,
    marked_up_names,
    markup,
)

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


@pytest.fixture(scope="module")
def tab(browser, server):
    """One tab for most tests, since loading Streamlit is the slow part."""
    tab = browser.new_page()
    tab.set_default_timeout(60_000)
    visit(tab, server, view="datasets")
    return tab


@pytest.fixture
def page(tab, server, bait):
    """The tab. Afterwards it must have asked for nothing but the viewer's own files."""
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.set_viewport_size({"width": 1280, "height": 900})
    yield tab
    assert [url for url in asked if not url.startswith((f"http://127.0.0.1:{server.port}/", "data:"))] == []
    assert bait.asked == []


def is_in_view(page, words):
    box = page.get_by_text(words).first.bounding_box()
    return 0 <= box["y"] < page.viewport_size["height"] - box["height"]


def test_from_the_list_of_runs_to_a_regressed_records_explanation_and_back(page):
    move(page, "mean latency", app="support")
    assert find_flaws(page) == []
    press(page, "Compare")
    wait_for(page, "Do not ship: “after” fails the gate against “before” on groundedness")
    press(page, "14 regressed")
    wait_for(page, "1 to 10 of 14")
    assert INVENTED in page.locator("ins").first.inner_text()
    assert find_flaws(page) == []
    press(page, "Open")
    wait_for(page, "Answer and scores")
    assert page.locator(".verdicts li", has_text=INVENTED).inner_text().split("\n") == ["0", INVENTED, UNSUPPORTED]
    assert find_flaws(page) == []
    for words in ("1 to 10 of 14", "14 regressed", "mean latency"):  # Each click made one step of the history.
        page.go_back()
        wait_for(page, words)


def test_a_link_keeps_its_runs_while_another_process_adds_and_deletes_some(page, served):
    def add(name):
        return log_run(house, name, {"input": list("abcd"), "score.s": [1] * 4}, app_name="changing")

    with eh.connect(served) as house:
        _, second = add("first"), add("second")
        move(page, "“second” may lose too much against “first”", app="changing", view="compare")
        page.wait_for_url(lambda url: "id=" in url)
        add("third")
        page.reload()
        wait_for(page, "“second” may lose too much against “first”")
        page.get_by_role("combobox", name="Candidates").click()
        page.get_by_role("option", name="third").click()
        page.keyboard.press("Escape")
        wait_for(page, "“third” may lose too much against “first”")
        second.delete()
    press(page, "Refresh")
    wait_for(page, "This link names the run 'second', which was deleted")


def test_only_a_safe_verdict_is_green(page):
    move(page, "Not enough data: “equal”", **GATED, candidate="equal")
    assert find_flaws(page) == []
    page.get_by_label("Margin 1").fill("0.1")
    page.keyboard.press("Enter")
    wait_for(page, "Ship: “equal” passes the gate")
    assert (find_flaws(page), "margin=right%3D0.1" in page.url) == (["green"], True)
    move(page, "of 100 cases, 50 missing", **GATED, candidate=["crashed", "half"], margin="right=0.1")
    wait_for(page, "Not safe to ship “crashed”: of 100 cases, 20 crashed")
    assert find_flaws(page) == []
    move(page, "but lost 20.0% of its cases", **GATED, candidate="crashed", margin="right=0.1", max_lost=0.5)
    wait_for(page, "unclear although its p-value is small")
    assert find_flaws(page) == []
    move(page, "Not comparable", app="rubric", view="compare")
    assert [page.locator(tag).inner_text().strip() for tag in ("del", "ins")] == ["Forgive", "Punish"]
    assert (is_in_view(page, "Punish"), find_flaws(page)) == (True, [])


def test_the_options_show_what_the_address_says_and_opening_them_changes_none(page):
    asked = {**GATED, "candidate": "taxed", "margin": "right=0.5", "must_pass": "critical"}
    for allowance in ("0.02", "0.03"):  # The second replaces one that the closed box has already shown.
        # On another tab, so that the old page cannot end the wait.
        move(page, "1 to 10 of 21", **asked, tab="cases", max_lost=allowance)
        press(page, "Metrics")
        page.wait_for_url(lambda url: "tab=metrics" in url)
        wait_for(page, "Must-pass case")
        press(page, "Cases")
        wait_for(page, "1 to 10 of 21")
        press(page, "Options")
        boxes = [page.get_by_label(label).first for label in ("labels' name", "Level of", "(must_pass)", "(max_lost)")]
        assert [box.input_value() for box in boxes] == ["human", "0.95", "critical", allowance]
        page.keyboard.press("Escape")
        press(page, "Metrics")
        wait_for(page, "Must-pass case")
        page.wait_for_url(lambda url: "tab=metrics" in url)
        assert (f"max_lost={allowance}" in page.url, "confidence" in page.url) == (True, False)


def test_a_slice_leads_to_its_cases_and_the_download_holds_them(page, server):
    move(page, "21 regressed", **GATED, candidate="taxed", tab="slices", slice_by="topic")
    assert find_flaws(page) == []
    page.locator(".figures .name", has_text="tax").click(force=True)
    wait_for(page, "Only the cases whose topic is “tax”")
    press(page, "Export CSV")
    with page.expect_download() as download:
        press(page, "Save CSV")
    assert download.value.suggested_filename == "taxed-against-base-right-regressed.csv"
    assert pd.read_csv(download.value.path()).input.tolist() == [f"case {n}" for n in range(30) if n % 10 < 7]
    assert status_of(server.port, urlsplit(download.value.url).path) == 403
    move(page, "fast", **GATED, candidate="taxed", tab="slices", slice_by="route")  # Only the candidate has it.
    press(page, "Export report")
    with page.expect_download() as download:
        press(page, "Save report")
    assert re.findall("By (?:route|topic)", download.value.path().read_text(encoding="utf-8")) == ["By route"]


def test_bad_later_trials_are_listed_and_a_page_past_the_end_says_so(page):
    move(page, "This list has no page 99.", **GATED, candidate="trials", tab="cases", page=99)
    press(page, "First page")
    wait_for(page, "It is unknown.")
    move(page, "Timeout", **GATED, candidate="trials", tab="cases", only="lost")
    assert find_flaws(page) == []


def test_twelve_metrics_and_long_names_stay_readable(page):
    move(page, "0.0545 USD for 1,000 records", app="wide")
    assert find_flaws(page) == []
    move(page, "1 to 25 of 200", app="wide", run=LONG_NAMES[1], sort="size_asc")
    wait_for(page, "The address has sort “size_asc”")
    assert find_flaws(page) == []
    move(page, "50 regressed", app="wide", view="compare")
    assert page.get_by_text("nightly-ev…027-01-02").is_visible()
    assert find_flaws(page) == []
    press(page, "Slices")
    wait_for(page, "1 to 20 of 100")
    assert find_flaws(page) == []


def test_the_releases_a_sweep_changed_params_and_a_datasets_changes_are_readable(page):
    for words, address in (
        ("the cases changed", {"view": "releases"}),
        ("unbeaten", {"view": "sweep"}),
        ("Always guess.", {"view": "compare"}),
        ("ask anew", {"view": "datasets", "tab": "changes"}),
    ):
        move(page, words, app="swept", **address)
        assert find_flaws(page) == []


def test_a_long_traces_failed_and_slowest_steps_are_one_click_away(page):
    move(page, "Answer and scores", app="long", record_run="traced", record="long")
    press(page, "Timeline (1 failed)")
    wait_for(page, "Timeline of 351 steps")
    assert [is_in_view(page, name) for name in ("broken", "slowest tool", "Timeline of")] == [True] * 3
    assert find_flaws(page) == []


def test_a_search_that_was_not_entered_outlasts_a_click_on_a_filter(page):
    move(page, "1 to 4 of 4", app="agent", run="new")
    page.get_by_placeholder("Search inputs").press_sequentially("order 7? ")
    press(page, "Failures only")
    page.wait_for_url(lambda url: "search=order" in url and "failed=any" in url)
    wait_for(page, "1 to 1 of 1")
    wait_for(page, "The tool cancel failed: Not allowed")
    assert find_flaws(page) == []
    press(page, "Open")
    wait_for(page, "Both raters agreed.")
    press(page, "Conversation of 2 turns")
    wait_for(page, "Hello!")
    assert find_flaws(page) == []


def test_a_failed_metric_is_listed_counted_and_found_by_its_error(page):
    move(page, "1 to 4 of 4", app="odd", run="half", failed="any", search="cannot\nmeasure ")
    assert page.get_by_text("The metric length failed: ValueError: cannot measure this").count() == 4
    assert find_flaws(page) == []


def test_answers_are_labelled_by_keyboard(page, served):
    move(page, "0 of 20", app="support", view="review", cases=20, higher="human")
    assert find_flaws(page) == []
    for key in "10":
        answer = page.get_by_placeholder("Comment").element_handle()
        page.keyboard.press(key)
        answer.wait_for_element_state("hidden")
        settle(page)
    with eh.connect(served) as house:
        given = house.query(f"SELECT SCORE, LABELLER FROM {house.home}.LABELS ORDER BY LABELLED_AT")
    assert given.to_numpy().tolist() == [[1, getpass.getuser()], [0, getpass.getuser()]]


def test_through_a_named_connection_a_job_shows_its_progress_and_then_its_verdict(browser, judge, tmp_path):
    rows, finish = {"input": list(map(str, range(30))), "output": ["Yes."] * 30}, threading.Event()
    with Account(tmp_path) as account, Session.builder.configs(account.parameters).create() as session:
        install(account)
        house = eh.connect(session)
        log_run(house, "old", rows).compute_metrics(["answer_relevance"])
        run, usual, asked = log_run(house, "new", rows | {"output": ["No."] * 30}), judge.reply, itertools.count()
        judge.reply = lambda request: (next(asked) < 20 or finish.wait(300)) and usual(request)
        flags = "--connection", CONNECTION, "--no-browser"
        with (
            ThreadPoolExecutor() as pool,
            viewer(tmp_path / "log", *flags, env=account.environment()) as server,
            browser.new_page() as page,
        ):
            job = pool.submit(run.compute_metrics, ["answer_relevance"], batch_size=10)
            try:
                while len(judge.requests) <= 50 and not job.done():
                    page.wait_for_timeout(50)
                page.set_default_timeout(60_000)
                visit(page, server, run="new")
                wait_for(page, "1 to 25 of 30")
                assert re.search(r"answer_relevance\s*[12]\d of 30", page.inner_text("body"))
                assert "scored" not in page.inner_text("body")
                press(page, "Compare")
                wait_for(page, "There is no verdict while a job works")
            finally:
                finish.set()
            job.result()
            wait_for(page, "30 cases compared")  # With no click.
        assert any("GET_ACTIVITY" in statement for statement in account.received)
    assert "Traceback" not in (tmp_path / "log").read_text()


def shows_as_text(page, url, *places):
    for place in places:
        page.locator("body", has_text=markup(url, place)).wait_for(state="attached")
    assert page.locator(f'[src^="{url}"], [href^="{url}"]').count() == 0


def test_markup_is_text_on_every_page_and_loads_nothing(page, bait):
    app_name, baseline, candidate = marked_up_names(bait.url)
    pair = {"record_run": [baseline, candidate], "record": ["1.0-11", "0.0-11"]}
    for address, places in (
        ({}, ["description", "baseline", "candidate", "label"]),
        ({"run": candidate, "search": markup(bait.url, "answer")}, ["input0", "answer"]),
        ({"view": "compare"}, ["criteria0.0"]),
        ({"view": "compare", "tab": "cases"}, ["explanation", "input0", "answer"]),
        (pair, ["context", "error", "key"]),
        (pair | {"part": "timeline"}, ["span", "attribute"]),
        ({"view": "review"}, ["context", "answer"]),
        ({"run": markup(bait.url, "unknown")}, ["unknown"]),
        ({"view": "compare", "tab": "slices"}, ["value0"]),
    ):
        move(page, markup(bait.url, places[0]), app=app_name, **address)
        shows_as_text(page, bait.url, *places)
    page.set_viewport_size({"width": 1280, "height": 2400})  # Scrolling to a menu would close it.
    for label in ("App", "Baseline", "Metric", "Slice by"):
        page.get_by_role("combobox", name=label).first.click()
        page.get_by_role("option").first.wait_for()
        shows_as_text(page, bait.url)
        page.keyboard.press("Escape")
        page.get_by_role("option").first.wait_for(state="hidden")


def test_the_report_opens_offline_and_prints_whole(browser, sampled, bait, tmp_path):
    diff_of(sampled, *marked_up_names(bait.url)).to_html(tmp_path / "marked.html")
    margins = dict.fromkeys(WIDE_METRICS, 0.05)
    diff_of(sampled, "wide", *LONG_NAMES).to_html(tmp_path / "wide.html", worst=1, slice_by=[], margins=margins)
    with browser.new_page(offline=True) as page:
        page.goto((tmp_path / "marked.html").as_uri())
        shows_as_text(page, bait.url, "app", "answer", "explanation", "error", "failure", "key", "value0")
        assert page.locator(".whisker").first.bounding_box()["width"] > 1
        page.goto((tmp_path / "wide.html").as_uri())
        assert find_flaws(page) == []
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 703, "height": 1000})  # A4, the narrower, less its margins.
        assert page.evaluate(FLAWS) == []
        for paper in ("A4", "Letter"):
            sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
            printed = "".join("".join(sheet.extract_text().split()) for sheet in sheets)
            assert (printed.count("badly."), printed.count("Worstregressions"), "Improved" in printed) == (12, 12, True)
    assert bait.asked == []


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
    assert server.token not in page.url + page.evaluate("document.cookie")


def test_in_an_empty_folder_it_names_a_command_that_fills_it_and_no_command_line_holds_the_token(tmp_path, browser):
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
        page.set_default_timeout(60_000)
        command = page.get_by_text("evalhouse demo").inner_text().partition(": evalhouse ")[2]
        (elsewhere := tmp_path / "elsewhere").mkdir()
        main = "from evalhouse.cli.main import main; main()"
        subprocess.run([sys.executable, "-c", main, *shlex.split(command)], cwd=elsewhere, check=True)
        press(page, "Refresh")
        wait_for(page, "token_f1")
