"""The corrected interval against known truths, an independent library, and people's ratings in HANNA."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import correction
from evalhouse_core.statistics.correction import plan_labels
from tests.comparison.support import declare
from tests.support.runs import log_run


def test_on_large_data_the_estimate_and_interval_are_truescores():
    ppi_estimate = pytest.importorskip("truescore.correct").ppi_estimate
    random = np.random.default_rng(0)
    labels, judge = np.hstack([correction.favouring(random, 0) for _ in range(20)])

    ours, theirs = correction.correct(labels, judge, 5000), ppi_estimate(judge, labels[:5000], np.arange(5000))

    assert ours.mean == pytest.approx(theirs.point, abs=2e-4)
    assert (ours.interval.lower, ours.interval.upper) == pytest.approx((theirs.low, theirs.high), abs=6e-4)


@pytest.mark.parametrize("n", [20, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["Favours the candidate", "Calls rare losses gains", "Useless"])
def test_the_interval_covers_the_truth_and_a_good_judge_narrows_it(name, n):
    found = correction.simulate(name, n, 100 if n == 20 else 600)
    assert found.coverage >= 0.93
    assert found.false_passes <= 0.05
    assert found.width <= (0.7 if n == 200 and name != "Useless" else 1.05)


@pytest.mark.slow
def test_inherited_labels_and_a_second_look_pass_a_loss_rarely():
    assert correction.simulate_inherited(20, 0.2, 500) <= 0.05
    assert correction.simulate_looks(300) <= 0.05


@pytest.mark.slow
def test_a_judge_that_shrinks_every_change_is_covered_when_most_cases_are_labelled():
    random = np.random.default_rng(0)
    changes = [correction.correct(it, it / 3, 380) for it in random.choice([-1.0, 0, 1], (400, 400))]
    assert np.mean([change.interval.lower <= 0 <= change.interval.upper for change in changes]) >= 0.93


@pytest.mark.slow
def test_the_planned_labels_pass_an_equal_candidate_about_four_times_in_five():
    random = np.random.default_rng(0)
    runs = [(labels + 0.05, judge) for labels, judge in (correction.favouring(random, 0) for _ in range(200))]
    needed = plan_labels(0.06, 1, 0.95, correction.correct(*runs[0], 1000))
    assert needed < plan_labels(0.06, 1, 0.95, None) / 2
    assert 0.7 < np.mean([correction.correct(*run, needed).interval.lower > -0.06 for run in runs]) < 0.9


@pytest.mark.slow
def test_on_hanna_thirty_labelled_cases_make_the_judge_safe(shared_data):
    found = correction.measure_hanna(shared_data / "hanna" / "ratings.csv", repeats=1)
    corrected = found["Corrected"]
    assert found["The judge alone"]["coverage"] < 0.5
    assert corrected["coverage"] >= 0.93
    assert corrected["false_passes"] <= 0.05
    assert corrected["called"] >= 0.9
    assert corrected["width"] <= 1.05 * found["The labels alone"]["width"]


@pytest.mark.slow
def test_on_hanna_the_procedures_give_what_the_benchmark_computes(shared_data, embedded, monkeypatch):
    ratings = pd.read_csv(shared_data / "hanna" / "ratings.csv")
    system, criterion = ratings[ratings["judge"].isna()].iloc[0][["system", "criterion"]]
    rated = ratings.set_index(["criterion", "system", "prompt"]).sort_index().loc[criterion]
    sides = [rated.loc["Human"], rated.loc[system]]
    for name in ("judge", "people"):
        declare(embedded, name, 1, 5)
    a, b = (log_run(embedded, f"r{at}", {"input": it.index, "SCORE.judge": it["judge"]}) for at, it in enumerate(sides))
    order = a.compare(b).draw_for_review("people", 96)["input"].astype(int).unique()
    for run, side in zip((a, b), sides, strict=True):
        run.add_labels("people", pd.DataFrame({"input": order[:30], "score": side["people"][order[:30]]}))

    found = a.compare(b, corrected_by={"judge": "people"}).metrics["judge"]

    monkeypatch.setattr(correction, "DRAWS", 10_000)
    people, judge = ((sides[1][name] - sides[0][name])[order].to_numpy() for name in ("people", "judge"))
    expected = correction.correct(people, judge, 30, 4)
    assert found.judge_weight == pytest.approx(expected.weight)
    assert (found.mean_delta, found.ci_lower, found.ci_upper) == pytest.approx((expected.mean, *expected.gain))
