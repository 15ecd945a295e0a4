"""JUDGE_AGREEMENT against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

import evalhouse as eh
from tests.support.runs import log_run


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
