"""The warehouse's reduction loses nothing that matters, whatever the data's scale, shape or order."""

import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration import histogram
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.interval import PSEUDO_WEIGHT
from tests.comparison.support import diff_of, resampled_p, scored_run

pytestmark = pytest.mark.slow

FIGURES = ["mean_delta", "ci_lower", "ci_upper", "p_value", "mean_a", "mean_b"]


def test_every_engine_gives_what_the_calibration_benchmark_computes(house):
    a, b = np.random.default_rng(0).random((2, 70))
    m = diff_of(house, a, b).metrics["m"]
    expected = Change(histogram(b - a), span=np.ptp([a, b]))
    assert (m.ci_lower, m.ci_upper, m.p_value) == pytest.approx((*expected.gain, expected.p_value), abs=1e-8)


def test_conversations_give_what_the_calibration_benchmark_computes(embedded):
    random = np.random.default_rng(0)
    chat = np.repeat(np.arange(150), random.integers(1, 9, 150))
    a, b = random.random((2, len(chat)))
    m = diff_of(embedded, a, b, columns={"conversation_id": chat}).metrics["m"]
    expected = Change(histogram(np.bincount(chat, b - a), np.bincount(chat)), span=np.ptp([a, b]))
    assert (m.ci_lower, m.ci_upper, m.p_value) == pytest.approx((*expected.gain, expected.p_value), abs=1e-6)


def test_p_equals_full_enumeration_with_unequal_repeats_and_clusters(embedded):
    random = np.random.default_rng(1)
    runs, means = [], []
    for name in "ab":
        inputs = np.repeat(np.arange(24), random.integers(1, 5, 24))
        thirds = random.integers(0, 4, len(inputs))
        runs.append(scored_run(embedded, name, thirds / 3, map(str, inputs), columns={"METADATA.c": inputs**2 // 50}))
        means.append(pd.Series(thirds * 12).groupby(inputs).mean())
    totals = (means[1] - means[0]).groupby(np.arange(24) ** 2 // 50).sum().to_numpy()
    signs = np.array(list(itertools.product([-1, 1], repeat=len(totals))))
    found = runs[0].compare(runs[1], cluster_by="c").metrics["m"]
    assert found.p_value == pytest.approx(np.mean(np.abs(signs @ totals) >= abs(totals.sum())), abs=1e-11)
    assert found.mean_delta == pytest.approx(totals.sum() / 36 / 24)


def test_row_order_changes_nothing(embedded):
    random = np.random.default_rng(2)
    inputs = np.repeat(np.arange(400), 7)

    def scores():
        thirds = random.integers(0, 4, len(inputs)) / 3
        return {"thirds": thirds, "offset": thirds + 1e9, "continuous": random.lognormal(0, 2, len(inputs))}

    a, b, summaries = scores(), scores(), []
    for attempt in range(2):
        runs = []
        for name, side in (("a", a), ("b", b)):
            order = random.permutation(len(inputs))
            shuffled = {metric: values[order] for metric, values in side.items()}
            columns = {"METADATA.c": inputs[order] ** 2 // 1000}
            runs.append(scored_run(embedded, f"{name}{attempt}", shuffled, map(str, inputs[order]), columns=columns))
        summaries.append(pd.concat(runs[0].compare(runs[1], cluster_by=by).summary()[FIGURES] for by in (None, "c")))
    pd.testing.assert_frame_equal(*summaries, rtol=1e-10, atol=0)


def test_the_scale_of_the_scores_changes_nothing(embedded):
    a, b = np.random.default_rng(3).standard_t(3, (2, 500))
    scales = {"one": 1, "tiny": 1e-200, "vast": 1e90}
    diff = diff_of(embedded, *({name: side * scale for name, scale in scales.items()} for side in (a, b)))
    one = diff.metrics["one"]
    for name, scale in scales.items():
        m = diff.metrics[name]
        assert (m.ci_lower / scale, m.ci_upper / scale, m.p_value) == pytest.approx(
            (one.ci_lower, one.ci_upper, one.p_value)
        )


def test_one_huge_outlier_hides_nothing(embedded):
    a, b = np.random.default_rng(4).random((2, 2000))
    b += 0.015
    diff = diff_of(
        embedded,
        {"in_one": np.append(a, 0), "in_both": np.append(a, 1e18)},
        {"in_one": np.append(b, 1e18), "in_both": np.append(b, 1e18)},
    )
    assert diff.metrics["in_both"].mean_delta == pytest.approx((b - a).sum() / 2001)
    assert diff.metrics["in_both"].p_value == pytest.approx(resampled_p(b - a), abs=0.015)
    assert diff.metrics["in_one"].p_value == pytest.approx(resampled_p(np.append(b - a, 1e6)), abs=0.015)


def test_unequal_clusters_agree_with_resampling_every_cluster(embedded):
    random = np.random.default_rng(5)
    sizes = np.ceil(random.lognormal(1, 1, 600)).astype(int)
    cluster = np.repeat(np.arange(600), sizes)
    a = random.random(len(cluster))
    b = random.random(len(cluster)) + random.normal(0.02, 0.3, 600)[cluster]
    m = diff_of(embedded, a, b, columns={"METADATA.c": cluster}, cluster_by="c").metrics["m"]

    totals, pseudo = np.bincount(cluster, b - a), sizes @ sizes / sizes.sum()
    weights = random.dirichlet(np.append(np.ones(600), [PSEUDO_WEIGHT] * 2), 10_000)
    extreme = pseudo * np.ptp([a, b])
    means = weights @ np.append(totals, [-extreme, extreme]) / (weights @ np.append(sizes, [pseudo] * 2))
    assert (m.ci_lower, m.ci_upper) == pytest.approx(np.quantile(means, [0.025, 0.975]), abs=0.15 * means.std())
    assert m.p_value == pytest.approx(resampled_p(totals), abs=0.02)
