"""The viewer's pages, run without a browser."""

import io
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse_deploy.embedded import folder_setup, observe
from evalhouse_deploy.manifest import load_routines
from tests.support.runs import log_run
from tests.viewer.samples import GATED, PROMPT, SCRIPT, UNIT_SCORE, UNSUPPORTED, WIDE_METRICS, Page, diff_of

pytest.importorskip("streamlit")

import streamlit as st
from streamlit.testing.v1 import AppTest, element_tree

from evalhouse.viewer import navigation, run_budget
from evalhouse.viewer.cached_reader import READING, Reader
from evalhouse.viewer.host import Host

pytestmark = pytest.mark.slow


@pytest.fixture
def visit_in(monkeypatch):
    if st.__version__.startswith("1.52."):  # Snowsight's. Its AppTest takes the open tab's name for a list of letters.
        value = element_tree.ButtonGroup.value.fget
        monkeypatch.setattr(element_tree.ButtonGroup, "value", property(lambda tabs: [value(tabs)]))

    def visit_in(house, writer="tester", **address):
        monkeypatch.setattr(navigation, "host", Host(lambda: nullcontext(house), lambda: writer))
        app = AppTest.from_file(str(SCRIPT), default_timeout=120)
        app.query_params.update(address)
        return app.run()

    return visit_in


@pytest.fixture
def visit(visit_in, sampled):
    return lambda **address: visit_in(sampled, **address)


@pytest.fixture
def changeable(sampled_folder, tmp_path):
    """A copy of the samples, to write to."""
    with eh.connect(shutil.copytree(sampled_folder, tmp_path / "copy")) as house:
        yield house


def press(app, label):
    return next(button for button in app.button if button.label == label).click().run()


def headline_of(app):
    """The tone of the first verdict, and the page's text."""
    page = page_of(app)
    return next(it["class"] for it in page.elements if "verdict " in it.get("class", "")).split("-")[-1], page.text


def export(app, what, monkeypatch):
    files = []
    monkeypatch.setattr(type(st._main), "download_button", lambda _, label, data, *rest, **more: files.append(data))
    press(app, f"Export {what}")
    return pd.read_csv(io.BytesIO(files[0])) if what == "CSV" else Page(files[0]).text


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
        ({"run": "failed", "failed": "any"}, "question 7 The app failed: Timeout"),
        ({"run": "unscored"}, "No metric has been computed"),
        ({"run": "half"}, "4 of 8 scored (50.0%)"),
        ({"run": "half", "tab": "logs"}, "failed on 4"),
        ({"run": "half", "page": "9"}, "This list has no page 9."),
        ({"run": "half", "sort": "size_asc"}, "The address has sort “size_asc”, which is no choice here."),
        ({"run": "half", "failed": "any"}, "The metric length failed: ValueError: cannot measure this"),
        ({"run": "half", "search": " cannot\nmeasure "}, "question 1 bad"),
        ({"view": "compare", "tab": "cases", "page": "9"}, "This list has no page 9."),
        ({"view": "compare", "margin": "length=much"}, "'much'"),
        ({"view": "compare", "margin": "length=50%"}, "Margin 50%."),
        ({"view": "compare", "corrected": "length"}, "labels"),
        ({"run": "half", "page": "x"}, "question 0"),
        ({"run": "halt"}, "'halt'"),
        ({"run": "half", "record_run": "half", "record": "none"}, "has no record 'none'"),
        ({"view": "compare", "tab": "cases", "only": "lost"}, "failed bad Why ValueError: cannot measure this"),
        ({"view": "compare", "tab": "slices"}, "no metadata to slice by"),
        ({"view": "compare", "candidate": ["empty", "half"], "baseline": "whole"}, "'empty' has no records yet"),
        ({"view": "compare", "candidate": "unscored"}, "share no metrics"),
        ({"view": "compare", "baseline": "whole"}, "Choose a candidate."),
        ({"app": "watched", "view": "compare"}, "needs two runs"),
        ({"app": "nothing"}, "no run of an app named 'nothing'"),
    ],
)
def test_odd_runs_and_addresses_say_what_is_the_matter(visit, address, words):
    assert words in text_of(visit(**{"app": "odd"} | address))


def test_an_empty_warehouse_says_how_to_fill_it(visit_in, embedded):
    assert "There are no runs here yet" in text_of(visit_in(embedded))
    assert "There are no datasets yet" in text_of(visit_in(embedded, view="datasets"))


def test_a_warehouse_that_is_busy_is_reported_and_refresh_tries_again(visit, monkeypatch):
    def busy():
        raise eh.UnavailableError("It is open in another process.")

    app, working = visit(), navigation.host
    monkeypatch.setattr(navigation, "host", Host(busy, lambda: None))
    assert text_of(app.run()) == "It is open in another process."
    monkeypatch.setattr(navigation, "host", working)
    assert "after completed" in text_of(press(app, "Refresh"))


def test_records_are_sorted_filtered_and_paged_in_the_warehouse(visit, sampled, monkeypatch):
    fetched, call = [], sampled.call

    def watched(procedure, **arguments):
        answer = call(procedure, **arguments)
        fetched.extend([] if procedure == "GET_ACTIVITY" else [(procedure, len(answer["records"]))])
        return answer

    app = visit(run="after")
    monkeypatch.setattr(sampled, "call", watched)
    app.selectbox("control-sort").select("groundedness_desc").run()
    assert "free holiday" not in text_of(app)
    app.button("Next-top").click().run()
    assert (text_of(app).count("free holiday"), app.text[0].value) == (14, "26 to 40 of 40")
    app.text_input("control-search").input("FREE HOLIDAY").run()
    assert app.text[0].value == "1 to 14 of 14"
    assert fetched == [("FIND_RECORDS", 25), ("FIND_RECORDS", 15), ("FIND_RECORDS", 14)]


def test_a_runs_failures_are_one_click_away_with_what_failed(visit):
    app = press(visit(app="odd", run="half"), "4 failed")
    assert (app.text[0].value, text_of(app).count("cannot measure this")) == ("1 to 4 of 4", 4)
    app = visit(app="agent", run="new", failed="any")
    assert (app.text[0].value, "The tool cancel failed: Not allowed" in text_of(app)) == ("1 to 1 of 1", True)


def test_a_record_shows_each_claims_verdict_its_contexts_and_its_timeline(visit):
    record = {"run": "after", "record_run": "after", "record": "after-0"}
    text = text_of(visit(**record))
    assert f"0 Refunds also come with a free holiday. {UNSUPPORTED}" in text
    assert "Retrieved contexts A single ride costs" in text
    assert "Metadata topic Prices" in text
    bars = page_of(visit(**record, part="timeline")).styles("bar")
    assert bars == [[0, 0], [16.67, 50], [50, 16.67]]  # 0 to 3 s, 0.5 to 1.5 s and 1.5 to 2.5 s.


def test_a_regressed_span_or_session_opens_with_its_scores(visit):
    cases = {"app": "steps", "view": "compare", "tab": "cases"}
    assert "define step differently" in text_of(visit(app="steps", view="compare"))
    text = text_of(press(visit(**cases, metric="step"), "Open"))
    assert "step of the span search 1 step does not apply to 2 spans. step of the span search 0" in text
    assert "talk of the session 1 talk of the session 0" in text_of(press(visit(**cases, metric="talk"), "Open"))
    assert "second completed version v1 2 records" in text_of(visit(app="steps"))


def test_a_regression_shows_its_conversation_what_was_expected_and_what_changed(visit):
    cases = {"app": "agent", "view": "compare", "tab": "cases"}
    app = visit(**cases, metric="tool_match")
    text = text_of(app)
    assert "Expected In Leeds. Expected tool calls track" in text
    assert "User Hi App Hello! User Where is order 7? App It is cancelled." in text
    assert (
        "Orders take a week. removed Order 7 left Leeds. The contexts changed Orders take a week. added How to" in text
    )
    assert "added cancel failed" in text
    assert [it["tag"] for it in page_of(app).elements if it["tag"] in ("del", "ins")] == ["del", "ins"]
    text = text_of(press(app, "Open"))
    assert "Both raters agreed. Details" in text  # Its details have a key `verdicts`.
    assert "skipped" not in text
    whole = "User Hi App Hello! User Where is order 7? App It is in Leeds."
    for page in map(page_of, (visit(**app.query_params, part="conversation"), visit(**cases, metric="resolved"))):
        assert whole in page.text
        assert [it["tag"] for it in page.elements if it["tag"] in ("del", "ins")] == ["del", "ins"]


@pytest.mark.parametrize(
    ("address", "tone", "words"),
    [
        (
            {"candidate": "equal", "margin": "right=0.1"},
            "safe",
            "Ship: “equal” passes the gate against “base” on right",
        ),
        ({"candidate": "equal"}, "warning", "Not enough data"),
        ({"candidate": "taxed", "margin": "right=0.1"}, "worse", "Do not ship: “taxed” fails the gate"),
        ({"candidate": "equal", "margin": "right=0.1", "floor": "right=0.9"}, "worse", "Floor 0.9."),
        ({"candidate": "taxed", "margin": "right=", "floor": "right=0.2"}, "warning", "passes the gate, but is worse"),
        ({"candidate": "taxed", "margin": "right=0.5", "must_pass": "critical"}, "worse", "Must-pass case"),
        ({"candidate": "crashed", "margin": "right=0.1"}, "warning", "Not safe to ship “crashed”: of 100 cases, 20 cr"),
        ({"candidate": "crashed", "margin": "right=0.1", "max_lost": "0.5"}, "warning", "but lost 20.0% of its cases"),
        ({"candidate": "equal", "margin": "right=0.1", "max_lost": "0.5"}, "safe", "Ship: “equal”"),
        ({"candidate": "equal", "margin": "right=much"}, "warning", "the gate could not be checked margins.right cann"),
        ({"candidate": "taxed", "margin": "right=", "lower": "right"}, "better", "say, lower is better for right."),
        ({"baseline": "crashed", "candidate": "equal", "margin": "right=0.3"}, "warning", "Not enough data"),
        ({"candidate": "half", "margin": "right=0.1"}, "warning", "Not safe to ship “half”: of 100 cases, 50 missing"),
        ({"candidate": "half", "margin": "right="}, "warning", "Not safe to ship “half”"),
        ({"candidate": "half", "margin": "right=", "floor": "right=0.1"}, "warning", "Not safe to ship “half”"),
        ({"app": "rubric", "baseline": "lenient", "candidate": "strict"}, "warning", "Not comparable"),
    ],
)
def test_the_headline_is_the_gates_verdict_and_only_a_safe_one_is_green(visit, address, tone, words):
    found, text = headline_of(visit(**GATED | address))
    assert (found, words in text, "Held equal: the cases" in text) == (tone, True, True)


def test_a_margin_is_set_on_the_page_and_kept_in_the_address(visit):
    app = visit(**GATED, candidate="equal").text_input("control-margin-right").input("0.1").run()
    assert headline_of(app)[0] == headline_of(visit(**app.query_params))[0] == "safe"


def test_the_metrics_export_with_their_limits(visit, monkeypatch):
    app = visit(view="compare", margin=["token_f1=0.5", "context_relevance=", "nothing=0.1"])
    assert "Neither run has a metric 'nothing'" in text_of(app)
    assert export(app, "CSV", monkeypatch).metric.tolist()[-1] == "nothing"
    assert "Margin 0.5." in text_of(app.text_input("control-margin-nothing").input("").run())
    rows = export(app, "CSV", monkeypatch).set_index("metric")
    assert rows.loc["groundedness", ["mean_delta", "margin", "gate"]].tolist() == [-0.175, 0, "fail"]
    assert "Worst regressions: 10 of 14" in export(app, "report", monkeypatch)


def test_unclear_beside_a_small_p_value_says_why(visit):
    text = text_of(visit(**GATED, candidate="crashed"))
    assert "unclear although its p-value is small" in text.partition("right unclear p <0.001")[2]


def test_a_candidate_cannot_pass_by_lacking_a_metric(visit_in, embedded):
    for name in "st":
        embedded.register_metric(name, UNIT_SCORE)
    rows = {"input": list(map(str, range(100))), "score.s": [1] * 100}
    log_run(embedded, "a", rows | {"score.t": [1] * 100})
    log_run(embedded, "b", rows)
    tone, text = headline_of(visit_in(embedded, view="compare", margin="s=0.1"))
    assert (tone, "has no scores for 't'" in text) == ("warning", True)


def test_a_link_shows_the_same_comparison_or_says_that_its_run_is_gone(visit_in, embedded):
    def add(name):
        return log_run(embedded, name, {"input": list("abcd"), "score.s": [1] * 4})

    _, second = add("first"), add("second")
    link = dict(visit_in(embedded, view="compare").query_params)
    add("third")
    app = visit_in(embedded, **link)
    assert "“second” may lose too much against “first”" in text_of(app)
    assert text_of(app.multiselect("control-candidate").select("third").run()).count("against “first”") == 2
    second.delete()
    assert "This link names the run 'second', which was deleted" in text_of(visit_in(embedded, **link))
    add("second")
    assert "Any run that has its name now is a later one" in text_of(visit_in(embedded, **link))


def test_the_released_run_is_the_baseline_and_a_link_keeps_to_it_when_the_alias_moves(visit_in, embedded):
    runs = [log_run(embedded, name, {"input": list("abcd"), "score.s": [1] * 4}) for name in "abc"]
    runs[0].promote("released")
    link = dict(visit_in(embedded, view="compare").query_params)
    runs[1].promote("released")
    assert "“c” may lose too much against “a”" in text_of(visit_in(embedded, **link))
    assert "“c” may lose too much against “b”" in text_of(
        visit_in(embedded, view="compare", baseline="released", candidate="c")
    )


def test_with_trials_regressions_and_losses_are_listed_by_case(visit):
    assert "Baseline · base 1 It is 0." in text_of(press(visit(**GATED, candidate="trials"), "63 regressed")).replace(
        "It is 10.", "It is 0."
    )
    assert text_of(press(visit(**GATED, candidate="trials"), "Lost scores")).count("The app failed Timeout") == 10


def test_a_slice_leads_to_its_regressions_and_the_exports_hold_them(visit, monkeypatch):
    app = visit(**GATED, candidate="taxed", tab="slices", slice_by="topic")
    assert export(app, "CSV", monkeypatch)[["slice", "verdict"]].to_numpy().tolist() == [
        ["tax", "worse"],
        ["other", "unclear"],
    ]
    report = export(app, "report", monkeypatch)
    assert ("By topic" in report, "By route" in report, "Do not ship" in report) == (True, False, True)
    assert "Only the cases whose topic is “tax”" in text_of(press(app, "21 regressed"))
    rows = export(app, "CSV", monkeypatch)
    assert rows.input.tolist() == [f"case {n}" for n in range(30) if n % 10 < 7]
    assert (set(rows.output_b), rows.ground_truth_output_b[0]) == ({"It is unknown."}, "It is 0.")
    assert "Cases whose topic is “tax” on the list “regressed”: 11 to 20" in export(
        press(app, "Next"), "report", monkeypatch
    )


def test_slices_can_be_of_the_candidates_own_metadata_and_of_many_values(visit):
    assert "fast worse" in text_of(visit(**GATED, candidate="taxed", tab="slices", slice_by="route"))
    app = visit(app="wide", view="compare", tab="slices", metric=WIDE_METRICS[-1])
    assert (app.text[0].value, "limit" in text_of(app)) == ("1 to 20 of 100", False)


def test_small_costs_are_in_plain_figures_with_their_unit(visit):
    assert "cost 0.0545 USD for 1,000 records" in text_of(visit(app="wide"))


def test_several_candidates_each_get_a_verdict_and_a_row(visit_in, embedded):
    embedded.register_metric("s", UNIT_SCORE)
    for name, score in (("base", 0.5), ("down", 0.0), ("up", 1.0)):
        log_run(embedded, name, {"input": list(map(str, range(40))), "score.s": [score] * 40})
    app = visit_in(embedded, view="compare", baseline="base", candidate=["down", "up"], tab="cases")
    text = text_of(app)
    for words in (
        "Do not ship: “down”",
        "Ship: “up”",
        "Corrected for trying 2 candidates.",
        "s down worse 0.500 0",
        "s up better 0.500 1.00",
    ):
        assert words in text
    assert "Candidate · down 0" in text
    assert "No case is on the list “regressed”" in text_of(app.selectbox("control-of").select("up").run())


def test_the_comparisons_options_reach_the_warehouse(visit):
    app = visit(view="compare")
    assert "fails the gate against “before” on groundedness and token_f1" in text_of(app)
    assert "token_f1 lower is better better" in text_of(app.multiselect("control-lower").select("token_f1").run())


def test_a_review_is_blind_records_who_labelled_and_ends_in_the_corrected_verdict(visit_in, embedded):
    for name in ("judge", "human"):
        embedded.register_metric(name, UNIT_SCORE)
    questions = [f"q{n}" for n in range(20)]
    log_run(embedded, "alpha", {"input": questions, "output": ["right"] * 20, "score.judge": [0.125] * 20})
    run = log_run(embedded, "omega", {"input": questions, "output": ["wrong"] * 20, "score.judge": [0.875] * 20})
    sheet = diff_of(embedded, "app", "alpha", "omega").draw_for_review("human", 20)
    for name in ("alpha", "omega"):
        run.app.get_run(name).add_labels("human", sheet[4:].assign(score=sheet.output == "right"), labeller="earlier")
    app = visit_in(embedded, view="review", cases="20")
    press(press(app, "Score 1, best"), "Previous")
    for done in (18, 18, 19, 19):
        text = text_of(app)
        assert f"{done} of 20" in text
        assert not any(secret in text for secret in ("alpha", "omega", "0.125", "0.875"))
        press(app, "Score 1, best" if "Answer to label right" in text else "Score 0, worst")
    assert (headline_of(app)[0], "The judge alone found +0.750." in text_of(app)) == ("worse", True)
    assert run.get_labels().groupby("labeller").score.agg(["size", "max"]).loc["tester"].tolist() == [2, 0]
    assert "Corrected by 20 cases" in text_of(press(app, "Open the corrected comparison"))


def test_no_label_is_lost_or_asked_for_twice_when_the_draw_is_fetched_anew(visit_in, changeable):
    app = press(visit_in(changeable, view="review", cases="20", higher="human"), "Score 1, best")
    run = eh.App(app_name="support", connector=changeable).get_run("after")
    second = text_of(app).partition("Input")[2]
    run.update(label="changed")
    third = text_of(press(app, "Score 0, worst")).partition("Input")[2]
    assert sorted(changeable.query(f"SELECT SCORE FROM {changeable.home}.LABELS").iloc[:, 0]) == [0, 1]
    assert second != third
    for cases in (30, 20):
        assert text_of(app.number_input("control-cases").set_value(cases).run()).endswith(third)
    assert text_of(press(app, "Previous")).endswith(second)


def test_a_review_keeps_a_label_given_as_a_job_starts_and_waits_for_its_end(visit_in, embedded):
    for name in ("judge", "human"):
        embedded.register_metric(name, UNIT_SCORE)
    rows = {"input": [f"q{n}" for n in range(20)], "output": ["same"] * 20, "score.judge": [1] * 20}
    _, run = (log_run(embedded, name, rows) for name in "ab")
    run.add_labels("human", pd.DataFrame({"input": rows["input"][1:], "score": 1}))
    app = visit_in(embedded, view="review", cases="20")
    started, finish = threading.Event(), threading.Event()

    def slow(output):
        started.set()
        return float(finish.wait(300))

    with ThreadPoolExecutor() as pool:
        pool.submit(run.compute_metrics, [eh.Metric(slow)]).add_done_callback(lambda _: started.set())
        try:
            started.wait()
            assert "There is no verdict while a job works" in text_of(press(app, "Score 1, best"))
        finally:
            finish.set()
    assert "corrected by the labels 'human' on 20 random cases" in text_of(app.run())


def test_a_record_is_added_to_a_dataset_in_the_viewers_name(visit_in, changeable):
    app = visit_in(changeable, record_run="after", record="after-0")
    assert "Added, as version 3 of “golden”" in text_of(
        press(app.selectbox("dataset-to-add-to").select("golden").run(), "Add")
    )
    assert "This case is already in “golden”" in text_of(press(app, "Add"))
    assert "UTC, by tester 1 added" in text_of(visit_in(changeable, view="datasets"))


def test_a_viewer_that_may_not_write_offers_no_way_to(visit_in, sampled):
    assert "only reads" in text_of(visit_in(sampled, None, view="review"))
    for address in ({"view": "compare"}, {"record_run": "after", "record": "after-0"}):
        assert not {"Review", "Add"} & {button.label for button in visit_in(sampled, None, **address).button}


def test_a_comparison_starts_from_the_recorded_gate_and_no_other_limits_turn_its_failure_green(visit_in, changeable):
    limits = {"margins": {"right": 0.5}, "floors": {"right": 0.1}, "must_pass": "critical", "max_lost": 0.02}
    assert diff_of(changeable, "gated", "base", "taxed").gate(record=True, **limits).verdict == "fail"
    app = visit_in(changeable, **GATED, candidate="taxed")
    assert (headline_of(app)[0], "UTC said fail" in text_of(app)) == ("worse", True)
    assert app.number_input("control-max_lost").value == 0.02
    assert "It is unknown." in text_of(press(visit_in(changeable, **app.query_params), "Open"))
    tone, text = headline_of(app.selectbox("control-must_pass").select("").run())
    assert (tone, "did not pass its recorded gate" in text) == ("warning", True)
    tone, text = headline_of(visit_in(changeable, **GATED, candidate="equal"))
    assert (tone, "Floor 0.1." in text, "Must score 1." in text) == ("safe", True, True)


def test_the_releases_are_a_chart_that_marks_changed_cases_and_leads_to_what_changed(visit):
    app = visit(app="swept", view="releases")
    page = page_of(app)
    assert "on 100 shared cases" in page.text
    assert "0.950 in large, and 0.600 in small. At 3, the cases changed." in page.text
    assert [left for (left,) in page.styles("period") + page.styles("period marked")] == [0, 50, 100]
    assert "Params that changed: model from medium to small; prompt." in text_of(press(app, "What changed"))
    assert "has been promoted" in text_of(visit(app="odd", view="releases"))


def test_a_long_param_hides_no_other_and_a_comparison_shows_where_it_changed(visit, monkeypatch):
    assert text_of(visit(app="swept")).count("top_k=3") == 3
    assert f"{PROMPT}Always guess." in text_of(visit(app="swept", run="small"))
    app = visit(app="swept", view="compare", baseline="medium", candidate="small")
    for text in (text_of(app), export(app, "report", monkeypatch)):
        table = text.partition("The runs' params that changed")[2]
        assert [words in table for words in ("model medium small", "Never guess.", "Always guess.")] == [True] * 3
        assert "top_k" not in table


def test_a_sweep_puts_quality_against_cost_and_marks_the_runs_that_nothing_beats(visit):
    page = page_of(visit(app="swept", view="sweep"))
    assert "0 Cost, USD a record 0.004" in page.text
    assert ([x for x, _ in page.styles("point")], [x for x, _ in page.styles("point frontier")]) == ([100], [25, 5])
    assert "small unbeaten worse than the first" in page.text
    assert "cannot be drawn: no cost is known" in text_of(visit(app="gated", view="sweep"))


def test_a_run_that_another_judge_scored_is_marked_and_left_off_the_sweeps_chart(
    visit_in, embedded, judge, monkeypatch
):
    rows = {"input": list("abcd"), "output": list("ABCD"), "cost.cost": [1.0] * 4}
    for name in "ab":
        monkeypatch.setattr(folder_setup, "identify_judge", lambda name=name: f"server-{name}")
        log_run(embedded, name, rows).compute_metrics(["coherence"])
    assert "judge server-b" in text_of(visit_in(embedded))
    assert "1 run cannot be drawn" in text_of(visit_in(embedded, view="sweep"))


def test_large_runs_wait_for_a_click(visit, monkeypatch):
    monkeypatch.setattr(run_budget, "_RECORDS", 100)
    for view in ("runs", "sweep", "releases"):
        app = visit(app="swept", view=view)
        assert ("large" in text_of(app)) == (view != "sweep")
        before = text_of(app)
        assert len(text_of(press(app, "These runs are large, so the scores are of the last 2. Read all 3"))) > len(
            before
        )


def test_a_pairwise_metric_is_gated_and_a_judges_scale_is_shown(visit_in, embedded, judge):
    rows = {"input": [f"question {n}" for n in range(30)]}
    a, b = (
        log_run(embedded, name, rows | {"output": [answer] * 30}) for name, answer in (("a", "SPLENDID"), ("b", "DIRE"))
    )
    for run in (a, b):
        run.compute_metrics(["coherence"])
    app = visit_in(embedded, view="compare")
    assert "The judge's 0 to 3 is stored as 0 to 1" in text_of(app)

    def prefer_splendid(request):
        is_first = request.prompt.find("SPLENDID") < request.prompt.find("DIRE")
        return {"reason": "It is kinder.", "winner": "first" if is_first else "second"}

    judge.reply = prefer_splendid
    a.judge_pairs(b, criteria="Which is kinder?")
    assert "Do not ship: “b” fails the gate against “a” on preference" in text_of(app.run())
    assert "It is kinder." in text_of(press(app, "30 regressed"))


def test_a_datasets_versions_lead_to_their_cases_and_differences(visit):
    text = text_of(press(visit(view="datasets"), "What changed"))
    assert "relabelled Case 0 Input ask 0 Expected It costs five. It costs six. added Case 25 Input ask anew" in text
    app = press(press(visit(view="datasets"), "25 cases"), "Next")
    assert (app.text[0].value, "ask 24" in text_of(app), "ask 19" in text_of(app)) == ("21 to 25 of 25", True, False)


def test_a_page_whose_run_changes_while_it_is_drawn_shows_only_the_new_figures(visit_in, embedded, monkeypatch):
    run, frame = log_run(embedded, "run", {"input": ["a"], "score.s": [1.0]}), embedded.frame

    def append_once(procedure, **arguments):
        if procedure == "GET_SCORE_DISTRIBUTION":
            monkeypatch.setattr(embedded, "frame", frame)
            run.start(pd.DataFrame({"input": ["b"], "score.s": [0.0]}), append=True)
        return frame(procedure, **arguments)

    monkeypatch.setattr(embedded, "frame", append_once)
    app = visit_in(embedded, run="run")
    assert ("2 records" in text_of(app), "s 0.500" in text_of(app), app.text[0].value) == (True, True, "1 to 2 of 2")
    run.start(pd.DataFrame({"input": ["c"], "score.s": [0.5]}), append=True)
    assert "3 of 3 scored" in text_of(press(app, "Worst first"))


def test_no_page_sends_a_statement_that_writes(visit, sampled):
    with observe(sampled.session) as sent:
        for address in (
            {"app": "watched"},
            {"run": "after", "record_run": "after", "record": "after-0"},
            {"view": "compare", "tab": "slices"},
            {"view": "review"},
            {"view": "datasets", "tab": "changes"},
        ):
            text_of(visit(**address))
    verbs = {statement.sql.replace("(", " ").split()[0].upper() for statement in sent}
    assert {"CALL", "SELECT"} <= verbs <= {"CALL", "SELECT", "SHOW", "WITH"}


def test_the_viewer_can_call_only_procedures_that_are_declared_to_read(sampled):
    assert READING - {routine.name for routine in load_routines() if routine.reads_only} == set()
    reader = Reader(Host(lambda: nullcontext(sampled), lambda: None), ExitStack(), {})
    with pytest.raises(eh.ForbiddenError, match="only reads"):
        reader.call("DELETE_RUN", app_name="odd", run_name="empty")
    with pytest.raises(eh.ForbiddenError, match="may not call ADD_LABEL"):
        reader.write("ADD_LABEL", app_name="odd", run_name="whole", name="human", record_id="0", score=1)
