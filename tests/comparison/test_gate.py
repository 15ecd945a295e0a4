"""The gate: its three verdicts, and each way in which it could be talked into a pass."""

from xml.etree import ElementTree

import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare, diff_of, scored_run
from tests.support.runs import log_run

GOOD = [1] * 100


def gate(house, a, b, margin=0.1, **more):
    declare(house)
    return diff_of(house, a, b).gate({"m": margin}, **more)


def test_pass_fail_and_inconclusive(house):
    declare(house)
    diff = diff_of(house, [1] * 20, [1] * 10 + [0] * 10)
    passed, unsettled, failed = (diff.gate({"m": margin}) for margin in (0.8, 0.35, 0.1))
    assert [result.verdict for result in (passed, unsettled, failed)] == ["pass", "inconclusive", "fail"]
    assert [bool(result) for result in (passed, unsettled, failed)] == [True, False, False]
    assert "rules out a loss of more than 0.8" in passed.reason
    assert 20 < unsettled.checks[0].more_inputs < 90
    assert "shows a loss of more than 0.1" in failed.reason


def test_a_rise_is_the_loss_when_lower_is_better(embedded):
    declare(embedded, higher_is_better=False)
    low, high = scored_run(embedded, "low", [0] * 30), scored_run(embedded, "high", [1] * 30)
    assert low.compare(high).gate({"m": 0.1}).verdict == "fail"
    assert high.compare(low).gate({"m": 0}).verdict == "pass"


def test_a_crash_with_a_good_imported_score_is_lost_coverage(embedded):
    declare(embedded, higher_is_better=False)
    crashing = scored_run(embedded, "b", [0] * 30 + [0.2] * 70, columns={"error": ["timeout"] * 30 + [None] * 70})

    diff = scored_run(embedded, "a", [0.2] * 100).compare(crashing)

    assert diff.summary()[["mean_delta", "lost_coverage"]].to_numpy().tolist() == [[0, pytest.approx(0.3)]]
    assert diff.gate({"m": 0.1}).verdict == "inconclusive"
    assert "imported score (0) does not count" in crashing.get_record_details()["m__explanation"][0]


def test_a_baseline_that_mostly_crashed_vouches_for_nothing(embedded):
    declare(embedded)
    baseline = scored_run(embedded, "a", [1] * 100 + [None] * 200, columns={"error": [None] * 100 + ["429"] * 200})

    result = baseline.compare(scored_run(embedded, "b", [1] * 100 + [0] * 200)).gate({"m": 0.1})

    assert result.verdict == "inconclusive"
    assert "200 of its 300 records crashed" in result.reason


def test_a_few_identical_scores_do_not_pass(embedded):
    assert gate(embedded, [1] * 10, [1] * 10, margin=0.05).verdict == "inconclusive"


@pytest.mark.parametrize("columns", [{"error": [None] * 98 + ["timeout"] * 2}, None], ids=["crashed", "missing"])
def test_lost_coverage_never_passes(embedded, columns):
    declare(embedded)
    candidate = scored_run(embedded, "b", GOOD if columns else GOOD[:98], columns=columns)
    diff = scored_run(embedded, "a", GOOD).compare(candidate)
    result = diff.gate({"m": 0.1})
    assert result.verdict == "inconclusive"
    assert "2.0% of its 100 cases" in result.reason
    assert diff.gate({"m": 0.1}, max_lost=0.02).passed


def test_a_loss_within_the_allowance_passes(embedded):
    declare(embedded)
    assert scored_run(embedded, "a", GOOD).compare(scored_run(embedded, "b", GOOD[:99])).gate({"m": 0.1}).passed


def test_gaps_pass_only_while_they_could_not_hide_the_loss(embedded):
    declare(embedded)
    diff = diff_of(embedded, GOOD, [1] * 98 + [None] * 2)
    assert diff.gate({"m": 0.1}).passed
    narrow = diff.gate({"m": 0.05}, max_lost=0.5)
    assert narrow.verdict == "inconclusive"
    assert "gaps given the worst score" in narrow.reason


def test_cases_gained_do_not_make_up_for_cases_lost(embedded):
    declare(embedded)
    crashing = scored_run(embedded, "b", GOOD, columns={"error": [None] * 95 + ["timeout"] * 5})
    assert not scored_run(embedded, "a", [None] * 5 + [1] * 95).compare(crashing).gate({"m": 0.1})


def test_losing_some_repeats_of_every_input_is_lost_coverage(embedded):
    declare(embedded)
    result = diff_of(embedded, [1] * 200, [1, None] * 100, [f"q{row // 2}" for row in range(200)]).gate({"m": 0.1})
    assert (result.verdict, result.checks[0].lost_coverage) == ("inconclusive", 0.5)


def test_records_with_no_input_cannot_vouch_for_the_candidate(embedded):
    declare(embedded)
    inputs = [f"q{row}" for row in range(100)] + [None] * 20
    assert not diff_of(embedded, [1] * 120, GOOD + [0] * 20, inputs).gate({"m": 0.1})


def test_an_assumed_direction_or_an_unknown_range_never_passes(embedded):
    a, b = (scored_run(embedded, name, {"m": [1] * 200, "few": [1] * 199 + [None]}) for name in "ab")
    assert "which way 'm' points" in a.compare(b).gate({"m": 0.1}).reason
    told = a.compare(b, metric_directions={"m": True, "few": True})
    assert told.gate({"m": 0.1}).passed
    few = told.gate({"few": 0.1})
    assert (few.verdict, few.checks[0].more_inputs) == ("inconclusive", 1)
    assert "no declared range" in few.reason
    declare(embedded, "few")
    assert a.compare(b).gate({"few": 0.1}).passed


def test_every_metric_must_pass_and_a_fail_outranks_the_rest(embedded):
    for name in ("fine", "broken", "gone"):
        declare(embedded, name)
    a = scored_run(embedded, "a", {"fine": GOOD, "broken": GOOD, "gone": GOOD})
    diff = a.compare(scored_run(embedded, "b", {"fine": GOOD, "broken": [0] * 100}))
    absent = diff.gate({"fine": 0.1, "gone": 0.1})
    assert (absent.verdict, absent.reason) == ("inconclusive", "Run 'b' has no scores for 'gone'.")
    assert diff.gate({"fine": 0.1, "gone": 0.1, "broken": 0.1}).verdict == "fail"


def answers(house, name, **more):
    return log_run(house, name, {"input": [f"q{row}" for row in range(100)], "output": "x", "truth": "x", **more})


def metric(function, **more):
    selectors = {"text": eh.Selector.select_record_input()}
    return eh.Metric(
        name="m", implementation=function, selectors=selectors, min_score=0, max_score=1, higher_is_better=True, **more
    )


def test_failed_scores_are_unscored(embedded):
    def flaky(text):
        if failing and text in ("q2", "q3"):
            raise RuntimeError("rate limit")
        return 1

    runs = [log_run(embedded, name, {"input": ["q0", "q1", "q2", "q3"]}) for name in "ab"]
    failing = []
    for run in runs:
        run.compute_metrics([metric(flaky)])
        failing.append(True)
    diff = runs[0].compare(runs[1])
    assert (diff.metrics["m"].n_pairs, diff.metrics["m"].n_unscored_b) == (2, 2)
    assert not diff.gate({"m": 0.99}, trust_unknown=True)


def test_crashes_in_the_candidate_never_pass(embedded):
    a, b = answers(embedded, "a"), answers(embedded, "b", error=[None] * 95 + ["timeout"] * 5)
    for run in (a, b):
        run.compute_metrics(["exact_match"])
    assert "lost coverage" in a.compare(b).gate({"exact_match": 0.1}).reason


def test_a_half_scored_baseline_never_passes(embedded):
    a, b = answers(embedded, "a"), answers(embedded, "b")
    for run in (a, b):
        run.compute_metrics(["exact_match"])
    assert a.compare(b).gate({"exact_match": 0.1}).passed
    for run in (a, b):
        run.start(
            pd.DataFrame({"input": [f"more {row}" for row in range(100)], "output": "x", "truth": "y"}), append=True
        )
    assert "100 of its 200 records crashed, failed or have no result" in a.compare(b).gate({"exact_match": 0.1}).reason


def test_changed_code_never_passes(embedded):
    def strict(text):
        return 0.5

    def lenient(text):
        return 1.0

    a, b = answers(embedded, "a"), answers(embedded, "b")
    a.compute_metrics([metric(strict)])
    b.compute_metrics([metric(lenient)])
    diff = a.compare(b)
    assert diff.metrics["m"].config_match == "different"
    assert "different definitions of 'm'" in diff.gate({"m": 0.1}, trust_unknown=True).reason


def test_unreadable_code_passes_only_on_the_callers_word(embedded):
    a, b = answers(embedded, "a"), answers(embedded, "b")
    for run in (a, b):
        run.compute_metrics([metric(eval("lambda text: 1.0"))])
    diff = a.compare(b)
    assert diff.metrics["m"].config_match == "unknown"
    assert "trust_unknown" in diff.gate({"m": 0.1}).reason
    assert diff.gate({"m": 0.1}, trust_unknown=True).passed


def test_bad_margins_are_refused(embedded):
    declare(embedded)
    diff = diff_of(embedded, [1, 1], [1, 1])
    for margins, message in [
        ({}, "margins cannot be {}"),
        (0.1, "margins cannot be"),
        ({"m": -0.1}, "margins.m cannot be '?-0.1"),
        ({"m": None}, "margins.m cannot be None"),
        ({"m": float("nan")}, "margins.m cannot be"),
        ({"m": 2}, "would let anything pass"),
        ({"n": 0.1}, "Neither run has a metric 'n'"),
    ]:
        with pytest.raises(eh.EvalhouseError, match=message):
            diff.gate(margins)
    assert diff.gate({"m": "0.25"}).checks[0].margin == 0.25  # Snowflake passes a VARIANT's decimals as text.


def test_sql_can_raise_on_anything_but_a_pass(embedded):
    declare(embedded)
    diff_of(embedded, GOOD, GOOD)
    call = "CALL EVALHOUSE.CORE.CHECK_GATE('app', 'a', 'b', {{'m': {}}}, NULL, TRUE)"
    assert '"pass"' in embedded.query(call.format(0.1)).iloc[0, 0]
    with pytest.raises(eh.GateError, match=r"inconclusive.*more cases"):
        embedded.query(call.format(0.001))


def test_markdown_and_junit_keep_names_as_text(embedded):
    name = "<b>|a_b & [c](d)"
    declare(embedded, name)
    result = diff_of(embedded, {name: [1] * 5}, {name: [1] * 5}).gate({name: 0.01})
    assert r"| \<b\>\|a\_b \& \[c\](d) | **inconclusive** | 1.00 | 1.00 | 0 |" in result.to_markdown()
    case = ElementTree.fromstring(result.to_junit()).find("testsuite/testcase")
    assert (case.get("name"), case.find("failure").get("message")) == (name, result.reason)
