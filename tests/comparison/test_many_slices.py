"""The quicker routes that many slices take give the figures of the plain ones."""

import numpy as np
import pytest

from benchmarks.calibration import histogram
from evalhouse_core.statistics.change import Change
from evalhouse_procedures.comparison.evidence import SLICE_DRAWS
from evalhouse_procedures.comparison.result_table import build_result_table
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, TRUTH, make_schema
from evalhouse_procedures.storage.store import Store


def test_shared_draws_agree_with_fresh_ones_and_do_not_narrow_the_intervals():
    random, misses = np.random.default_rng(0), []
    for size in (5, 12, 30, 60, 300) * 2:
        for deltas in (random.uniform(-0.3, 0.4, size), random.choice([-1.0, 0, 0, 0, 0, 1], size), np.zeros(size)):
            fresh = Change(histogram(deltas), 1.0, draws=20_000)
            shared = Change(histogram(deltas), 1.0, draws=SLICE_DRAWS, shared=True)
            lower, upper = fresh.interval.lower, fresh.interval.upper
            misses.append(np.array([shared.interval.lower - lower, upper - shared.interval.upper]) / (upper - lower))
            assert shared.p_value == pytest.approx(fresh.p_value, abs=0.025)
    # The Monte Carlo error of one bound is 1 to 2% of the interval's width.
    assert np.abs(misses).max() < 0.05
    assert np.abs(np.mean(misses, axis=0)).max() < 0.01


def test_a_long_result_table_holds_its_values(house):
    rows = [[2**40 + n, 'it\'s "so"\\\n日本', float(f"-{n}.123456789e-200"), n % 2 == 0] for n in range(20)]
    rows += [[-1, None, None, None], [-2, "null", 1e200, False], [-3, "", 0.1, True]]
    schema = make_schema({"n": COUNT, "words": TEXT, "x": NUMBER, "even": TRUTH})
    found = build_result_table(Store(house.session, house.home), rows, schema).to_pandas().sort_values("N")
    found = found.astype(object).where(found.notna(), None).to_numpy().tolist()
    assert found == sorted(rows)
