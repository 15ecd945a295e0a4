"""The pure statistics, against enumeration, SciPy and brute-force resampling."""

import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks import calibration
from benchmarks.calibration import histogram
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.interval import PSEUDO_WEIGHT, bootstrap, score_range
from evalhouse_core.statistics.significance import holm, sign_flip_p
from tests.comparison.support import resampled_p


@pytest.mark.parametrize("seed", range(30))
def test_p_equals_full_enumeration(seed):
    random = np.random.default_rng(seed)
    whole = random.integers(-4, 6, random.integers(2, 13)) if seed % 2 else random.integers(-900, 1000, 12)
    signs = np.array(list(itertools.product([-1, 1], repeat=len(whole))))
    expected = np.mean(np.abs(signs @ whole) >= abs(whole.sum()))
    assert sign_flip_p(histogram(whole / 4)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("gained", "lost"), [(30, 18), (5000, 4800), (400, 100)])
def test_p_for_pass_fail_scores_is_the_exact_sign_test(gained, lost):
    deltas = np.repeat([1.0, 0.0, -1.0], [gained, 1000, lost])
    assert sign_flip_p(histogram(deltas)) == pytest.approx(stats.binomtest(gained, gained + lost).pvalue, rel=1e-6)


@pytest.mark.parametrize("outlier", [0, 30, -1e3, 1e9])
@pytest.mark.parametrize("tail", [2, 30])
def test_p_agrees_with_brute_force_on_large_data(outlier, tail):
    deltas = np.append(np.random.default_rng(tail).standard_t(tail, 1500) + 0.04, outlier)
    assert sign_flip_p(histogram(deltas)) == pytest.approx(resampled_p(deltas), abs=0.02)


def test_interval_agrees_with_weighting_every_value():
    deltas = np.random.default_rng(1).standard_t(3, 1000)
    values = np.append(deltas, [-20, 20])
    weights = np.random.default_rng(2).dirichlet(np.append(np.ones(1000), [PSEUDO_WEIGHT] * 2), 8000)
    interval = bootstrap(histogram(deltas), -20, 20, 0.95)
    assert [interval.lower, interval.upper] == pytest.approx(np.quantile(weights @ values, [0.025, 0.975]), abs=0.007)


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
def test_interval_approaches_the_t_interval(confidence):
    deltas = np.random.default_rng(3).uniform(-1, 1, 200_000)
    expected = stats.ttest_1samp(deltas, 0).confidence_interval(confidence)
    interval = bootstrap(histogram(deltas), -1, 1, confidence)
    assert [interval.lower, interval.upper] == pytest.approx(expected, abs=0.03 * (expected.high - expected.low))


@pytest.mark.parametrize(
    ("declared", "seen", "expected"),
    [
        ((0, 3), (1, 2), (0, 3)),
        ((0, None), (1, 9), (0, 9)),
        ((None, None), (1, 1), (0, 1)),
        ((None, None), (0, 0), (0, 1)),
    ],
)
def test_score_range(declared, seen, expected):
    assert score_range(declared, seen) == expected


@pytest.mark.parametrize("n", [10, 14, 20, 30, 50])
def test_no_rate_of_broken_inputs_slips_through_the_gate_one_time_in_twenty(n):
    """A margin just past the bound for `broken` inputs passes every sample with that many or fewer."""
    for broken in range(n):
        margin = -bootstrap(histogram(np.repeat([-1.0, 0.0], [broken, n - broken])), -1, 1, 0.95).lower
        assert stats.binom.cdf(broken, n, margin) <= 0.05, broken


def test_holm():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])


def test_a_change_of_the_smallest_detectable_size_is_found_four_times_in_five():
    random = np.random.default_rng(4)
    detectable = Change(histogram(random.normal(0, 0.3, 1000)), span=1).min_detectable
    changes = [Change(histogram(random.normal(detectable, 0.3, 1000)), span=1, draws=500) for _ in range(300)]
    assert np.mean([change.verdict(change.p_value) == "better" for change in changes]) == pytest.approx(0.8, abs=0.08)


def test_the_estimate_of_more_inputs_is_about_right():
    deltas = np.repeat([-1.0, 0.0, 1.0], [10, 80, 10])
    more = Change(histogram(deltas), span=1).more_inputs_to_settle(0.02)
    assert more + 100 == pytest.approx((1.96 * deltas.std() / 0.02) ** 2, rel=0.2)
    assert Change(histogram(deltas), span=1).more_inputs_to_settle(0) is None


@pytest.mark.parametrize(
    ("kind", "n", "repeats"),
    [
        ("pass/fail", 10, "1"),
        ("sparse change", 50, "5"),
        ("rare loss", 50, "1"),
        ("0-3", 200, "unequal"),
        ("heavy-tailed", 20, "1"),
        ("sparse change", 50, "turns"),
    ],
)
def test_calibration(kind, n, repeats):
    cell = calibration.simulate(kind, n, repeats, 300, calibration.evalhouse)
    assert cell.on_target, cell
