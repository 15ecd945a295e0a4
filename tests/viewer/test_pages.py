"""The viewer's pages, run without a browser."""

from contextlib import nullcontext

import pytest

import evalhouse as eh
from evalhouse.viewer.cached_reader import READING, open_reader
from evalhouse_deploy.embedded import observe
from evalhouse_deploy.manifest import load_routines
from tests.support.runs import log_run
from tests.viewer.samples import UNSUPPORTED, Page

pytest.importorskip("streamlit")

from streamlit.testing.v1 import AppTest

from evalhouse.viewer import navigation
from evalhouse.viewer.server import SCRIPT

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(sampled, monkeypatch):
    monkeypatch.setattr(navigation, "opener", lambda: nullcontext(sampled))

    def visit(**address):
        app = AppTest.from_file(str(SCRIPT), default_timeout=120)
        app.query_params.update(address)
        return app.run()

    return visit


def page_of(app):
    assert not app.exception, app.exception
    return Page("".join(element.proto.body for element in app.get("html")))


def text_of(app):
    return page_of(app).text


def test_runs_show_status_scores_coverage_latency_and_tokens(visit):
    text = text_of(visit())
    assert "after completed version v1 40 records mean latency 3 s 25 tokens a record" in text
    assert text.index("groundedness 0.825") < text.index("before completed") < text.index("groundedness 1.00")
    assert "40 of 40 scored" in text
    assert "before" not in text_of(visit(find="AFT"))


def test_a_monitor_shows_its_metrics_over_time(visit):
    page = page_of(visit(app="watched", grain="hour"))
    assert "latency lower is better 15 of 15 scored" in page.text
    assert [left for (left,) in page.styles("period")] == pytest.approx([n * 100 / 14 for n in range(15)], abs=0.01)


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ({}, "empty created version v1 0 records"),
        ({"run": "empty"}, "This run has no records yet."),
        ({"run": "empty", "tab": "time"}, "No scored record has a start time yet."),
        ({"run": "failed"}, "The app failed on every record"),
        ({"run": "failed", "failed": "yes"}, "question 7 The app failed: Timeout"),
        ({"run": "unscored"}, "No metric has been computed"),
        ({"run": "half"}, "4 of 8 scored (50.0%) 4 failed"),
        ({"run": "half", "tab": "logs"}, "failed on 4"),
        ({"run": "half", "page": "9"}, "No record matches."),
        ({"run": "half", "page": "x"}, "question 0"),
        ({"run": "halt"}, "'halt'"),
        ({"run": "half", "record_run": "half", "record": "none"}, "has no record 'none'"),
        ({"view": "compare", "tab": "lost"}, "failed bad Why ValueError: cannot measure this"),
        ({"view": "compare", "tab": "slices"}, "no metadata to slice by"),
        ({"view": "compare", "candidate": ["empty", "half"], "baseline": "whole"}, "'empty' has no records yet"),
        ({"view": "compare", "candidate": "unscored"}, "share no metrics"),
        ({"view": "compare", "candidate": ""}, "Choose a candidate."),
        ({"app": "watched", "view": "compare"}, "needs two runs"),
        ({"app": "nothing"}, "no run of an app named 'nothing'"),
    ],
)
def test_odd_runs_and_addresses_say_what_is_the_matter(visit, address, words):
    assert words in text_of(visit(**{"app": "odd"} | address))


def test_an_empty_warehouse_says_how_to_fill_it(visit, embedded, monkeypatch):
    monkeypatch.setattr(navigation, "opener", lambda: nullcontext(embedded))
    assert "There are no runs here yet" in text_of(visit())


def test_a_warehouse_that_is_busy_is_reported_and_refresh_tries_again(visit, sampled, monkeypatch):
    def busy():
        raise eh.UnavailableError("It is open in another process.")

    monkeypatch.setattr(navigation, "opener", busy)
    app = visit()
    assert text_of(app) == "It is open in another process."
    monkeypatch.setattr(navigation, "opener", lambda: nullcontext(sampled))
    (refresh,) = app.button
    assert "after completed" in text_of(refresh.click().run())


def test_records_are_sorted_filtered_and_paged_in_the_warehouse(visit, sampled, monkeypatch):
    fetched, frame = [], sampled.frame

    def watched(procedure, **arguments):
        rows = frame(procedure, **arguments)
        fetched.append((procedure, len(rows)))
        return rows

    app = visit(run="after")
    monkeypatch.setattr(sampled, "frame", watched)
    app.selectbox("control-sort").select("groundedness_desc").run()
    assert "free holiday" not in text_of(app)
    app.button("Next-top").click().run()
    assert (text_of(app).count("free holiday"), app.text[0].value) == (14, "26 to 40 of 40")
    app.text_input("control-search").input("FREE HOLIDAY").run()
    assert app.text[0].value == "1 to 14"
    assert fetched == [("GET_RECORDS", 26), ("GET_RECORDS", 15), ("GET_RECORDS", 14)]


def test_a_record_shows_each_claims_verdict_its_contexts_and_its_timeline(visit):
    page = page_of(visit(run="after", record_run="after", record="after-0"))
    assert f"0 Refunds also come with a free holiday. {UNSUPPORTED}" in page.text
    assert "Retrieved contexts A single ride costs" in page.text
    assert "Metadata topic Prices" in page.text
    assert page.styles("bar") == [[0, 0], [16.67, 50], [50, 16.67]]  # 0 to 3 s, 0.5 to 1.5 s and 1.5 to 2.5 s.


def test_a_regressed_span_or_session_opens_with_its_scores(visit):
    text = text_of(visit(app="steps", view="compare", metric="step").button("open-0").click().run())
    assert "step of the span search 1 step does not apply to 2 spans. step of the span search 0" in text
    assert "define step differently" in text
    text = text_of(visit(app="steps", view="compare", metric="talk").button("open-0").click().run())
    assert "talk of the session 1 talk of the session 0" in text
    assert "second completed version v1 2 records" in text_of(visit(app="steps"))


def test_several_candidates_each_get_a_verdict_and_a_row(visit, embedded, monkeypatch):
    monkeypatch.setattr(navigation, "opener", lambda: nullcontext(embedded))
    for name, score in (("base", 0.5), ("down", 0.0), ("up", 1.0)):
        log_run(embedded, name, {"input": list(map(str, range(20))), "score.s": [score] * 20})
    app = visit(view="compare", baseline="base", candidate=["down", "up"])
    text = text_of(app)
    for words in ("“down” is worse than", "“up” is better than", "s down worse 0.500 0", "s up better 0.500 1.00"):
        assert words in text
    assert "Candidate · down 0" in text
    assert "No case regressed" in text_of(app.selectbox("control-of").select("up").run())


def test_the_comparisons_options_reach_the_warehouse(visit):
    app = visit(view="compare")
    app.multiselect("control-lower").select("token_f1").run()
    assert "is worse than “before” on groundedness, and better on token_f1" in text_of(app)
    app.selectbox("control-baseline").select("after").run()
    assert "“before” is worse than “after” on token_f1, and better on groundedness" in text_of(app)


def test_no_page_sends_a_statement_that_writes(visit, sampled):
    with observe(sampled.session) as sent:
        for address in (
            {"app": "watched"},
            {"run": "after", "record_run": "after", "record": "after-0"},
            {"view": "compare", "tab": "slices"},
        ):
            text_of(visit(**address))
    verbs = {statement.sql.replace("(", " ").split()[0].upper() for statement in sent}
    assert {"CALL", "SELECT"} <= verbs <= {"CALL", "SELECT", "SHOW", "WITH"}


def test_the_viewer_can_call_only_procedures_that_are_declared_to_read(sampled):
    assert READING - {routine.name for routine in load_routines() if routine.reads_only} == set()
    with open_reader(lambda: nullcontext(sampled), {}) as house, pytest.raises(eh.ForbiddenError, match="only reads"):
        house.call("DELETE_RUN", app_name="odd", run_name="empty")
