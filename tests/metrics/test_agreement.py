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
