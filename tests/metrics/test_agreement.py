"""JUDGE_AGREEMENT against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, spearmanr
from sklearn.metrics import cohen_kappa_score

import evalhouse as eh
from tests.support.runs import log_run


@pytest.mark.parametrize("house", ["embedded", "snowflake"], indirect=True)  # Local testing mode has no views.
def test_the_figures_equal_the_textbook_ones(house):
    rng = np.random.default_rng(3)
    labels = rng.integers(1, 6, 30)
    scores = np.clip(np.round((labels - 1) * 0.75 + rng.normal(0, 1, 30)), 0, 3) / 3
    rows = {"input": list(map(str, range(31))), "SCORE.judge": [*scores, None], "SCORE.human": [*labels, 3]}
    house.register_metric("human", {"kind": "imported", "min_score": 1, "max_score": 5})
    found = log_run(house, "r", rows).judge_agreement("judge", "human", worst=3)
    assert (found["n"], found["n_unscored"], sum(found["counts"].values())) == (30, 1, 30)
    assert found["agreement"] == pytest.approx(np.mean((scores >= 0.5) == (labels >= 3)))
    assert found["kappa"] == pytest.approx(cohen_kappa_score(scores >= 0.5, labels >= 3))
    assert found["rank_correlation"] == pytest.approx(spearmanr(scores, labels).statistic)
    gaps = np.abs(scores - (labels - 1) / 4)
    assert [gaps[int(it["input"])] for it in found["disagreements"]] == pytest.approx(sorted(gaps)[:-4:-1])


def test_opposite_directions_are_aligned_and_undefined_figures_are_null(embedded):
    embedded.register_metric("wrong", {"kind": "imported", "higher_is_better": False})
    rows = {"input": ["a", "b"], "output": ["x", "y"], "truth": ["x", "y"], "SCORE.wrong": [0, 0]}
    run = log_run(embedded, "r", rows)
    run.compute_metrics(["exact_match"])
    found = run.judge_agreement("exact_match", "wrong")
    assert [found[it] for it in ("agreement", "kappa", "rank_correlation", "disagreements")] == [1, None, None, []]
    with pytest.raises(eh.NotFoundError, match="Did you mean 'wrong'"):
        run.judge_agreement("exact_match", "wrogn")


@pytest.mark.parametrize(("labels", "agreement"), [([4, 4, 5, 5], 1), ([1, 1, 2, 2], 0), ([1, 1, 1, 1], 0)])
def test_figures_that_need_a_range_ask_for_it(embedded, labels, agreement):
    run = log_run(embedded, "r", {"input": list("abcd"), "SCORE.judge": [0.7, 0.7, 1, 1], "SCORE.human": labels})

    found = run.judge_agreement("judge", "human")

    assert [found[it] for it in ("agreement", "kappa", "counts", "disagreements")] == [None, None, None, []]
    assert found["rank_correlation"] == (pytest.approx(1) if len(set(labels)) > 1 else None)
    assert "need the range of 'human'" in found["warning"]
    embedded.register_metric("human", {"kind": "imported", "min_score": 1, "max_score": 5})
    found = run.judge_agreement("judge", "human")
    assert (found["agreement"], found["warning"]) == (agreement, None)


def test_labels_get_intervals_and_their_labellers_agreement_and_two_judges_compare(embedded):
    rng = np.random.default_rng(5)
    truth = rng.random(200) < 0.6
    good, poor, one, two = ((truth ^ (rng.random(200) < error)).astype(int) for error in (0.1, 0.35, 0.05, 0.05))
    inputs = list(map(str, range(200)))
    run = log_run(embedded, "r", {"input": inputs, "SCORE.good": good, "SCORE.poor": poor})
    run.add_labels("human", pd.DataFrame({"input": inputs, "score": one, "comment": "Why"}), labeller="one")
    run.add_labels("human", pd.DataFrame({"input": inputs, "score": two})[:100], labeller="two")

    found = run.judge_agreement("good", "human", versus="poor")

    high = np.append((one | two)[:100], one[100:])
    assert found["kappa"] == pytest.approx(cohen_kappa_score(good, high))
    wilson = binomtest(int(sum(good == high)), 200).proportion_ci(method="wilson")
    assert found["agreement_interval"] == pytest.approx(list(wilson), abs=0.01)
    for name, statistic in (("kappa", cohen_kappa_score), ("rank_correlation", lambda *it: spearmanr(*it).statistic)):
        draws = [statistic(good[rows], high[rows]) for rows in rng.integers(0, 200, (200, 200))]
        assert found[f"{name}_interval"] == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.05)
    people, both = found["people"], np.append(one[:100], two[:100])
    assert (people["n"], people["agreement"]) == (100, pytest.approx(np.mean(one[:100] == two[:100])))
    assert people["kappa"] == pytest.approx(cohen_kappa_score(both, np.append(two[:100], one[:100])))
    assert people["judge_kappa"] == pytest.approx(cohen_kappa_score(np.tile(good[:100], 2), both))
    assert found["versus"]["kappa"] == pytest.approx(cohen_kappa_score(poor, high))
    assert found["versus"]["agreement_difference"] == pytest.approx(np.mean(good == high) - np.mean(poor == high))
    assert found["versus"]["kappa_difference_interval"][0] > 0
    assert found["disagreements"][0]["comment"] == "Why"


@pytest.mark.slow
def test_trials_do_not_narrow_the_interval_and_a_label_corrects_an_imported_score(embedded):
    rows = pd.DataFrame(
        {"input": list("abcd"), "output": "x", "SCORE.judge": [1, 1, 0, 0], "SCORE.human": [1, 0, 0, 0]}
    )
    once, often = log_run(embedded, "once", rows), log_run(embedded, "often", pd.concat([rows] * 25))
    intervals = [run.judge_agreement("judge", "human")["agreement_interval"] for run in (once, often)]
    assert intervals[0] == intervals[1]
    once.add_labels("human", pd.DataFrame({"input": ["b"], "score": [1]}))
    assert [often.judge_agreement("judge", "human")[name] for name in ("n", "agreement")] == [100, 1]


@pytest.mark.slow
def test_a_replaced_version_is_shown_beside_the_one_in_use(embedded):
    run = log_run(embedded, "r", {"input": list("abcd"), "output": ["yes", "yes", "no", "no"]})
    run.add_labels("human", pd.DataFrame({"input": list("abcd"), "score": [1, 1, 0, 0]}))
    for pattern in ("no", "yes"):
        embedded.register_metric("rubric", {"builtin": "regex_match", "parameters": {"pattern": pattern}})
        run.compute_metrics(["rubric"], replace=True)

    found = run.judge_agreement("rubric", "human", versus=run.get_metric_versions()["version"][1])

    assert (found["agreement"], found["versus"]["agreement"], found["versus"]["agreement_difference"]) == (1, 0, 1)
    with pytest.raises(eh.NotFoundError, match="replaced versions"):
        run.judge_agreement("rubric", "human", versus="v0")
