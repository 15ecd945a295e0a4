"""Corrected comparisons, slices and gates, and the ways in which one could pass a worse app."""

import re

import numpy as np
import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare
from tests.labels.support import judged_run, label

BY = {"judge": "human"}
ONES = [1] * 100


@pytest.fixture
def house(embedded):
    declare(embedded, "judge")
    declare(embedded, "human")
    return embedded


def review(old, new, cases, **options):
    sheet = label([old, new], old.compare(new, **options).draw_for_review("human", cases))
    return sheet, old.compare(new, corrected_by=BY, **options)


def test_the_corrected_change_is_the_regression_estimate_and_every_form_shows_the_judges(house):
    random = np.random.default_rng(1)
    truth = np.array([random.integers(3, 6, 200), random.integers(1, 5, 200)])
    judge = np.clip((truth - 1) / 4 + random.normal(0, 0.15, truth.shape) + [[-0.25], [0.25]], 0, 1)
    declare(house, "human", 1, 5)
    topics = {"METADATA.topic": ["rare"] * 10 + ["common"] * 190}
    old, new = (judged_run(house, name, judge[at], truth[at], **topics) for at, name in enumerate(["old", "new"]))

    sheet, diff = review(old, new, 120)

    drawn = sheet["input"].str[1:].astype(int).unique()
    x, y = judge[1] - judge[0], (truth[1] - truth[0])[drawn]
    slope = np.polyfit(x[drawn], y, 1)[0]
    found, own = diff.metrics["judge"], old.compare(new).metrics["judge"]
    assert (found.verdict, found.n_labelled, found.corrected_by, own.corrected_by) == ("worse", 120, "human", None)
    assert found.judge_weight == pytest.approx(slope)
    assert found.mean_delta == pytest.approx(y.mean() + slope * (x.mean() - x[drawn].mean()))
    assert found.mean_a == pytest.approx(truth[0, drawn].mean() + slope * (judge[0].mean() - judge[0, drawn].mean()))
    assert found.ci_lower < (truth[1] - truth[0]).mean() < found.ci_upper
    assert (found.judge_delta, found.judge_ci_lower) == (own.mean_delta, own.ci_lower)
    gate = diff.gate({"judge": 0.2})
    assert (gate.verdict, gate.checks[0].ci_upper) == ("fail", found.ci_upper)
    for text in (repr(diff), diff._repr_html_(), str(gate), gate.to_markdown(), gate.to_junit()):
        assert f"The judge alone found {own.mean_delta:+#.3g}" in text
    slices = diff.slices("topic").set_index("slice")
    assert slices["verdict"].to_dict() == {"common": "worse", "rare": "unclear"}
    assert slices["n_labelled"].sum() == 120
    assert np.isnan(slices["mean_delta"]["rare"])
    assert slices["judge_delta"]["rare"] == pytest.approx(x[:10].mean())


@pytest.mark.slow
def test_a_draw_extends_and_says_how_many_a_margin_needs(house):
    old, new = judged_run(house, "old", ONES, ONES), judged_run(house, "new", ONES, ONES, ["old", "new"] * 50)
    diff = old.compare(new)
    few, more = diff.draw_for_review("human", 1), diff.draw_for_review("human", 30, margin=0.1)

    assert (len(few), len(more), few.attrs["cases_needed"]) == (40, 60, None)
    pd.testing.assert_frame_equal(few, more[:40])
    assert more["needs_label"].sum() == len(more.drop_duplicates(["input", "output"])) < 60
    assert set(more.groupby("place")["run_name"].first()) == {"old", "new"}
    label([old, new], more[more["needs_label"]])
    gate = old.compare(new, corrected_by=BY).gate({"judge": 0.1})
    rest = old.compare(new, corrected_by=BY).draw_for_review("human", margin=0.1)
    assert (gate.verdict, gate.checks[0].n_labelled) == ("inconclusive", 30)
    assert 0 < gate.checks[0].more_inputs < 15
    assert 30 < rest.attrs["cases_needed"] == len(rest) / 2 < 60 < more.attrs["cases_needed"]
    assert not rest["needs_label"][:60].any()
    label([old, new], rest)
    assert old.compare(new, corrected_by=BY).gate({"human": 0.1})


@pytest.mark.slow
def test_labels_on_unchanged_or_hand_picked_answers_do_not_count(house):
    truth = [0, 1, 1] * 40
    old = judged_run(house, "old", [1] * 120, [1] * 120)
    new = judged_run(house, "new", [1] * 120, truth, ["old"] * 120)
    label([old], old.get_records())
    with pytest.raises(eh.InvalidDataError, match=r"only the first \d have them \(80 in all\)"):
        old.compare(new, corrected_by=BY)

    _, diff = review(old, new, 20)

    assert 20 <= diff.metrics["judge"].n_labelled < 35
    assert "were not used" in diff.warnings[0]
    assert not diff.gate({"judge": 0.2})


@pytest.mark.slow
def test_a_draw_that_ends_at_a_changed_answer_allows_for_it(house):
    old, same = judged_run(house, "old", ONES, ONES), judged_run(house, "same", ONES, ONES, ["old"] * 100)
    _, diff = review(old, same, 40)
    following = old.compare(same).draw_for_review("human", 41).iloc[-1]["input"]
    plain = diff.metrics["judge"]
    label([old], old.get_records())
    changed = judged_run(house, "new", ONES, [int(f"q{at}" != following) for at in range(100)], ["old"] * 100)

    found = old.compare(changed, corrected_by=BY).metrics["judge"]

    assert (found.n_labelled, found.ci_lower) == (40, pytest.approx(plain.ci_lower - 1 / 41))


@pytest.mark.slow
def test_people_label_the_cases_that_the_judge_skipped(house):
    old, new = judged_run(house, "old", ONES, ONES), judged_run(house, "new", [1, None] * 50, [1, 0] * 50)
    _, diff = review(old, new, 60)
    assert diff.metrics["judge"].judge_delta == 0
    assert diff.gate({"judge": 0.2}).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "count", "cause"),
    [
        ({"ERROR": ["Timeout"] * 10 + [None] * 90}, 100, "lost coverage|cannot cover"),
        ({"truth": ["changed"] * 10 + ["t"] * 90}, 100, "lost coverage|cannot cover"),
        ({}, 90, "cannot cover 10.0%"),
        ({}, 130, "30 cases that only the candidate answered"),
    ],
)
def test_cases_that_labels_cannot_cover_keep_the_gate_shut(house, columns, count, cause):
    old = judged_run(house, "old", [1] * 90 + [None] * 10, ONES, GROUND_TRUTH_OUTPUT="t")
    columns = {"GROUND_TRUTH_OUTPUT": columns.get("truth", "t"), "ERROR": columns.get("ERROR")}
    _, diff = review(old, judged_run(house, "new", [1] * count, [1] * count, **columns), 50)
    gate = diff.gate({"judge": 0.15})
    assert gate.verdict == "inconclusive"
    assert re.search(cause, gate.reason)
    assert diff.gate({"judge": 0.15}, max_lost=0.2, new_cases="ignore")


@pytest.mark.slow
def test_every_trial_needs_a_label_and_a_conversation_counts_once(house):
    trials = {"input": [f"q{number // 2}" for number in range(100)]}
    old, new = judged_run(house, "old", ONES, ONES, **trials), judged_run(house, "new", ONES, [1, 0] * 50, **trials)
    sheet = old.compare(new).draw_for_review("human", 30)
    label([old, new], sheet[sheet["output"].str.endswith("1")])
    with pytest.raises(eh.InvalidDataError, match="only the first 0"):
        old.compare(new, corrected_by=BY)
    assert review(old, new, 30)[1].metrics["judge"].mean_delta == -0.5

    chats = {"CONVERSATION_ID": [number // 4 for number in range(100)]}
    old, new = (judged_run(house, name, ONES, ONES, **chats) for name in ("chat", "chat 2"))
    sheet, diff = review(old, new, 20)
    assert sheet.groupby(["place", "run_name"])["turn"].agg(tuple).tolist() == [(1, 2, 3, 4)] * 40
    assert (diff.metrics["judge"].n_labelled, diff.gate({"judge": 0.1}).verdict) == (80, "inconclusive")


@pytest.mark.slow
def test_a_lenient_labeller_of_one_run_passes_nothing(house):
    old, new = judged_run(house, "old", ONES, [0.5] * 100), judged_run(house, "new", ONES, ONES)
    sheet = old.compare(new).draw_for_review("human", 30)
    label([old], sheet, labeller="strict")
    label([new], sheet, labeller="lenient")
    assert "Different people" in old.compare(new, corrected_by=BY).gate({"judge": 0.1}).reason

    new.add_labels("human", sheet.assign(score=0), labeller="strict")
    assert old.compare(new, corrected_by=BY).metrics["judge"].mean_delta == -0.5


@pytest.mark.slow
def test_units_directions_and_names_must_be_clear(embedded):
    declare(embedded, "judge", 0, 10)
    wrong = np.arange(100) % 2
    old, new = judged_run(embedded, "old", [10] * 100, [0] * 100), judged_run(embedded, "new", 10 - 10 * wrong, wrong)
    _, diff = review(old, new, 80)
    with pytest.raises(eh.InvalidArgumentError, match="under the name 'human'"):
        diff.gate({"judge": 0.9})
    with pytest.raises(eh.InvalidArgumentError, match="'human' runs from 0 to 1"):
        diff.gate({"human": 2})
    with pytest.raises(eh.NotFoundError, match="Did you mean 'judge'"):
        old.compare(new, corrected_by={"jugde": "human"})
    assert "which way the labels 'human' point" in diff.gate({"human": 0.1}).reason

    declare(embedded, "human", higher_is_better=False)
    (check,) = diff.gate({"human": 0.1}).checks
    assert (check.verdict, check.mean_delta, check.judge_weight) == ("fail", pytest.approx(0.5), pytest.approx(-0.1))
    declare(embedded, "human", 1, 5)
    with pytest.raises(eh.InvalidDataError, match="outside their range"):
        diff.gate({"human": 0.1})


@pytest.mark.slow
def test_a_judge_that_scored_a_sample_is_corrected_at_the_level_of_an_early_look(house):
    right = np.random.default_rng(0).random(400) < 0.7
    expected = {"GROUND_TRUTH_OUTPUT": "answer 1"}
    old = judged_run(house, "old", [1] * 400, [1] * 400, ["answer"] * 400, **expected)
    new = judged_run(house, "new", [1] * 400, right.astype(int), ["answer"] * 400, **expected)
    for run in (old, new):
        run.compute_metrics(["exact_match"], sample=0.5)
    label([old, new], old.compare(new).draw_for_review("human", 100))

    (check,) = old.compare(new, corrected_by={"exact_match": "human"}).gate({"exact_match": 0.1}).checks

    assert (check.verdict, check.confidence, check.judge_weight) == ("fail", 0.998, pytest.approx(1))
    assert check.mean_delta == pytest.approx(check.judge_delta)
