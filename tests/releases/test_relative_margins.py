"""A margin such as "10%" is held against the mean of the cases' log ratios."""

from functools import partial

import numpy as np
import pytest

from benchmarks.gate_limits import few_much_slower, measure_passes
from benchmarks.statements import observe_cold
from tests.comparison.support import declare, diff_of, scored_run

RANDOM = np.random.default_rng(0)
SECONDS, NOISE = RANDOM.lognormal(0, 1.5, 400), RANDOM.lognormal(0, 0.1, 400)


@pytest.fixture
def house(embedded):
    declare(embedded, high=None, higher_is_better=False)
    return embedded


def test_the_change_is_that_of_the_geometric_mean(house, cli):
    diff = diff_of(house, SECONDS, SECONDS * NOISE * 1.2)
    results = [diff.gate({"m": margin}) for margin in ("10%", "20%", "30%")]
    assert [result.verdict for result in results] == ["fail", "inconclusive", "pass"]
    (check,) = results[0].checks
    assert (check.relative, check.margin) == (True, 0.1)
    assert check.mean_delta == pytest.approx(1.2 * np.exp(np.log(NOISE).mean()) - 1)
    assert f"| {check.mean_delta:+.1%} |" in results[0].to_markdown()
    assert "shows a loss of more than 10%." in cli("gate", "app", "a", "b", "--margin", "m=10%", "--record").out
    assert house.frame("GET_VERDICTS", app_name="app")["margins"].tolist() == ['{"m":"10%"}']


@pytest.mark.slow
@pytest.mark.parametrize("cases", [175, 250])
def test_a_loss_from_rare_time_outs_passes_at_most_one_time_in_twenty(cases):
    assert measure_passes(partial(few_much_slower, 1000), cases, 1000) <= 0.05


@pytest.mark.slow
def test_cases_with_no_ratio_cannot_hide_a_loss(house):
    baseline, some, others = scored_run(house, "a", SECONDS), np.arange(400) < 40, np.arange(400) >= 360
    free = scored_run(house, "free", np.where(some, 0, SECONDS))
    runs = {
        "now free, and the rest dearer": (baseline, np.where(some, 0, SECONDS * 1.3), "fail"),
        "no longer free": (free, SECONDS, "inconclusive"),
        "unscored": (baseline, np.where(others, np.nan, SECONDS), "inconclusive"),
        "slow on new cases": (baseline, np.append(SECONDS, [500] * 40), "inconclusive"),
        "quick on new cases": (baseline, np.append(SECONDS, [SECONDS.min()] * 40), "pass"),
        "as before": (free, np.where(some, 0, SECONDS * NOISE), "pass"),
    }
    for name, (before, scores, verdict) in runs.items():
        assert before.compare(scored_run(house, name, scores)).gate({"m": "10%"}).verdict == verdict, name


@pytest.mark.slow
def test_every_kind_of_check_together_takes_seven_round_trips(house):
    declare(house, "right")
    scores = {"m": SECONDS, "right": np.ones(400)}
    diff = diff_of(house, scores, scores, columns={"METADATA.critical": np.arange(400) < 5})
    with observe_cold(house) as sent:
        assert diff.gate({"m": "10%", "right": 0.05}, floors={"right": 0.9}, must_pass="critical", pass_score={"m": 99})
    assert len(sent) == 7
