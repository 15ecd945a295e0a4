"""Floors hold the candidate's own mean, with what it left unscored counted against it."""

import json

import numpy as np
import pytest

import evalhouse as eh
from tests.comparison.support import declare, diff_of, scored_run
from tests.support.runs import log_run

NAN = float("nan")


@pytest.fixture
def house(embedded):
    declare(embedded)
    return embedded


def test_a_floor_is_held_against_the_interval_and_needs_no_baseline(house, cli):
    run = scored_run(house, "a", [1] * 360 + [0] * 40)
    results = [run.gate(floors={"m": floor}) for floor in (0.85, 0.89, 0.95)]
    assert [result.verdict for result in results] == ["pass", "inconclusive", "fail"]
    (check,) = results[1].floors
    # Clopper and Pearson's interval for 360 of 400.
    assert (check.mean, check.ci_lower, check.ci_upper) == pytest.approx((0.9, 0.8663, 0.9276), abs=0.004)
    assert 2500 < check.more_inputs < 4500
    done = cli("gate", "app", "a", "--floor", "m=0.95", "--format", "json")
    assert (done.code, json.loads(done.out)["baseline"]) == (1, None)
    assert "A margin needs a baseline" in cli("gate", "app", "a", "--margin", "m=0.05").err
    assert "| m | **fail** | 0.900 |" in results[2].to_markdown()
    assert 'name="m (floor)"><failure' in "".join(results[2].to_junit().split("\n      "))


def test_unscored_cases_beyond_the_allowance_count_as_the_worst_score(house):
    errors = {"ERROR": [None] * 360 + ["boom"] * 20 + [None] * 20}
    run = scored_run(house, "a", [1] * 380 + [NAN] * 20, columns=errors)
    (check,) = run.gate(floors={"m": 0.96}).floors
    assert (check.verdict, check.n_unscored, check.mean) == ("fail", 40, pytest.approx(360 / 396))
    assert run.gate(floors={"m": 0.96}, max_lost=0.1).floors[0].mean == 1


def test_unscored_cases_within_the_allowance_still_widen_the_interval(house):
    assert scored_run(house, "whole", [1] * 198).gate(floors={"m": 0.977})
    (check,) = scored_run(house, "declining", [1] * 198 + [NAN] * 2).gate(floors={"m": 0.977}).floors
    assert (check.verdict, check.mean) == ("inconclusive", 1)


def test_cases_that_only_the_baseline_has_keep_a_floor_from_passing(house):
    baseline, easy = scored_run(house, "a", [1] * 300 + [0] * 100), scored_run(house, "b", [1] * 300)
    result = baseline.compare(easy).gate(floors={"m": 0.9})
    assert (result.verdict, result.floors[0].n_unscored) == ("inconclusive", 100)


@pytest.mark.slow
def test_trials_and_clusters_are_not_counted_as_independent(house):
    inputs, columns = [f"q{row % 20}" for row in range(400)], {"METADATA.doc": [row % 20 for row in range(400)]}
    assert not scored_run(house, "trials", [1] * 400, inputs).gate(floors={"m": 0.9})
    run = scored_run(house, "docs", [1] * 400, columns=columns)
    assert run.gate(floors={"m": 0.9})
    assert not run.gate(floors={"m": 0.9}, cluster_by="doc")


@pytest.mark.slow
def test_a_floor_on_a_sample_has_the_level_of_an_early_look(house):
    run = log_run(house, "a", {"input": range(400), "output": "x", "truth": "x"})
    run.compute_metrics(["exact_match"], sample=0.5)
    (check,) = run.gate(floors={"exact_match": 0.9}).floors
    assert (check.verdict, check.confidence, check.n_unscored) == ("pass", 0.998, 0)
    assert 150 < check.n_cases < 250


@pytest.mark.slow
def test_a_floor_is_an_upper_limit_where_lower_is_better(house):
    declare(house, "seconds", high=None, higher_is_better=False)
    seconds = np.random.default_rng(0).uniform(1, 2, 300)
    run = scored_run(house, "a", {"seconds": seconds})
    assert [run.gate(floors={"seconds": limit}).verdict for limit in (1.7, 1.3)] == ["pass", "fail"]
    assert "needs 200" in scored_run(house, "few", {"seconds": seconds[:100]}).gate(floors={"seconds": 3}).reason
    gaps = scored_run(house, "gaps", {"seconds": np.where(seconds > 1.8, NAN, seconds)}).gate(floors={"seconds": 1.7})
    assert (gaps.verdict, "no worst score" in gaps.reason) == ("inconclusive", True)


def test_limits_that_make_no_sense_are_refused(house):
    diff = diff_of(house, {"m": [1, 1], "raw": [1, 1]}, {"m": [1, 1], "raw": [1, 1]})
    for options, said in (
        ({}, "needs margins or floors"),
        ({"floors": {"m": 80}}, "No run can clear"),
        ({"floors": {"m": 0}}, "would let anything pass"),
        ({"floors": {"m": True}}, "give a number"),
        ({"floors": {"m": 0.5}, "pass_score": 1}, "needs must_pass"),
        ({"must_pass": "critical", "pass_score": "high"}, r"\] pass_score.number cannot be 'high'"),
        ({"floors": {"raw": 0.5}, "must_pass": "critical"}, "no declared range"),
        ({"margins": {"m": "2%"}}, "not for a score on a scale"),
        ({"margins": {"raw": "100%"}}, "would let anything pass"),
        ({"margins": {"m": "-5%"}}, "cannot be '-5%'"),
    ):
        with pytest.raises(eh.InvalidArgumentError, match=said):
            diff.gate(**options)
