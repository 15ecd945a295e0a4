"""The leaderboard."""

import numpy as np
import pytest
from scipy import stats

import evalhouse as eh
from tests.comparison.support import declare, scored_run
from tests.support.runs import log_run


def test_means_coverage_and_usage_with_the_best_first(house):
    declare(house, "errors", high=10, higher_is_better=False)
    usage = {"latency": [1, 2, 3, 6], "num_tokens": [10, 20, 30, 40], "cost": [0.5] * 4}
    scored_run(house, "a", {"m": [1, 1, 0, None], "errors": [1] * 4}, "xxyz", columns=usage | {"cost_currency": "USD"})
    mixed = usage | {"cost_currency": ["USD", "credits"] * 2}
    scored_run(house, "b", {"m": [1, 1, 1, 0], "errors": [2] * 4}, columns=mixed, label="nightly")
    log_run(house, "unscored", {"input": ["x"]})

    board = house.leaderboard("app")
    cells = board.astype(object).where(board.notna(), None)
    assert cells[
        ["metric", "run_name", "mean", "coverage", "mean_latency", "mean_tokens", "mean_cost"]
    ].to_numpy().tolist() == [
        ["errors", "a", 1, 1, 3, 25, 0.5],
        ["errors", "b", 2, 1, 3, 25, None],
        ["m", "b", 0.75, 1, 3, 25, None],
        ["m", "a", 0.5, 0.75, 3, 25, 0.5],
        [None, "unscored", None, None, None, None, None],
    ]
    assert house.leaderboard(label="nightly")["run_name"].tolist() == ["b", "b"]
    with pytest.raises(eh.NotFoundError, match="Labels: 'nightly'"):
        house.leaderboard(label="weekly")


def test_the_interval_is_close_to_the_textbook_ones(embedded):
    values = np.random.default_rng(0).random(3000)
    scored_run(embedded, "a", {"passed": values < 0.8, "uniform": values})
    passed, uniform = embedded.leaderboard("app")[["ci_lower", "ci_upper"]].to_numpy()
    assert passed == pytest.approx(stats.binomtest(int(sum(values < 0.8)), 3000).proportion_ci(), abs=0.0015)
    assert uniform == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=0.001)
