"""Simulate floors and relative margins: how often they pass a run that is just too bad, and how many cases they need.

python -m benchmarks.gate_limits    # exits 1 if a cell that has a target passes more than 5% of the time
"""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from evalhouse_core.compare_options import LOST_ALLOWANCE
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.histogram import Floats, build_histogram
from evalhouse_core.statistics.level import Level
from evalhouse_core.statistics.ratio_change import UNSEEN_LOG_RATIO, RatioChange
from evalhouse_core.verdicts import GateVerdict
from evalhouse_procedures.comparison.decisions import MIN_CLUSTERS_WITHOUT_RANGE

SIZES = (20, 50, 100, 125, 150, 175, 200, 250, 300, 1000)
DRAWS = 1000  # Fewer than a gate's, to save time. It only adds noise to the bounds.
TARGET = 0.05

Random = np.random.Generator
Trial = Callable[[Random, int], bool]


def clears_floor(scores: Floats, floor: float) -> bool:
    """For scores from 0 to 1, where NaN is a case with none."""
    lacking = np.isnan(scores)
    levels = [Level(build_histogram(scores[~lacking]), 1.0, draws=DRAWS, lowest=0.0)]
    if lacking.any():
        filled = build_histogram(np.nan_to_num(scores))
        levels.append(Level(filled, 1.0, draws=DRAWS, lowest=0.0, forgiven=LOST_ALLOWANCE))
    return all(level.check_margin(level.to_margin(floor)) is GateVerdict.PASS for level in levels)


def pass_fail(mean: float, floor: float, random: Random, n: int) -> bool:
    return clears_floor((random.random(n) < mean).astype(float), floor)


def four_points(random: Random, n: int) -> bool:
    return clears_floor(random.binomial(3, random.beta(4, 1, n)) / 3, 0.8)


def rare_collapse(random: Random, n: int) -> bool:
    return clears_floor(random.uniform(0.9, 1, n) * (random.random(n) > 0.03), 0.95 * 0.97)


def declining(random: Random, n: int) -> bool:
    """The app is right whenever it answers, and declines 3% of the cases."""
    return clears_floor(np.where(random.random(n) < 0.03, np.nan, 1.0), 0.97 / (1 - LOST_ALLOWANCE))


def slow_tail(random: Random, n: int) -> bool:
    """An upper limit on log-normal latency, which has no declared worst."""
    seconds = random.lognormal(0, 1, n)
    level = Level(build_histogram(seconds), seconds.max(), False, draws=DRAWS, lowest=0.0)
    return n >= MIN_CLUSTERS_WITHOUT_RANGE and level.check_margin(math.exp(0.5)) is GateVerdict.PASS


def clears_share(log_ratios: Floats, margin: float) -> bool:
    span = max(UNSEEN_LOG_RATIO, float(np.abs(log_ratios).max()))
    return RatioChange(build_histogram(log_ratios), span, False, draws=DRAWS).check_margin(margin) is GateVerdict.PASS


def slower(by: float, margin: float, noise: float, random: Random, n: int) -> bool:
    """Every case is slower by a share. `noise` is the standard deviation of the log ratios."""
    return clears_share(math.log1p(by) + random.normal(0, noise, n), margin)


def few_much_slower(factor: float, random: Random, n: int) -> bool:
    """So many cases are slower by the factor that the geometric mean is 10% up."""
    is_hit = random.random(n) < math.log(1.1) / math.log(factor)
    return clears_share(is_hit * math.log(factor) + random.normal(0, 0.05, n), 0.1)


def flipping(share: float, margin: float, random: Random, n: int) -> bool:
    """Pass or fail, where a share of the cases changes by chance, half of them each way."""
    deltas = random.choice([-1.0, 0.0, 1.0], n, p=[share / 2, 1 - share, share / 2])
    return Change(build_histogram(deltas), 1.0, draws=DRAWS).check_margin(margin) is GateVerdict.PASS


AT_THE_LIMIT: dict[str, Trial] = {
    **{f"Floor: pass/fail at {mean}": partial(pass_fail, mean, mean) for mean in (0.8, 0.95)},
    "Floor: four points": four_points,
    "Floor: rare collapses": rare_collapse,
    "Floor: declined cases": declining,
    "Limit: log-normal latency": slow_tail,
    **{f"10%: all slower, noise {noise}": partial(slower, 0.1, 0.1, noise) for noise in (0.3, 1)},
    **{f"10%: a few {factor} times slower": partial(few_much_slower, factor) for factor in (10, 100, 1000)},
}
WITHOUT_TARGET: dict[str, Trial] = {"10%: a few 100,000 times slower (no target)": partial(few_much_slower, 1e5)}
GOOD_ENOUGH: dict[str, Trial] = {
    **{
        f"Margin {margin}, {share:.0%} flip": partial(flipping, share, margin)
        for margin in (0.02, 0.05, 0.1)
        for share in (0, 0.1)
    },
    **{
        f"Margin {margin:.0%}, noise {noise}": partial(slower, 0, margin, noise)
        for margin in (0.1, 0.2, 0.5)
        for noise in (0, 0.3)
    },
    **{f"Floor {floor}, true mean 0.9": partial(pass_fail, 0.9, floor) for floor in (0.8, 0.85)},
}


def measure_passes(trial: Trial, n: int, trials: int) -> float:
    """The share of the trials that pass."""
    random = np.random.default_rng(n)
    return sum(trial(random, n) for _ in range(trials)) / trials


def find_smallest_set(trial: Trial, trials: int) -> int:
    """The fewest cases, to within 4%, at which four trials in five pass."""
    too_few, enough = 10.0, 5000.0
    while enough > too_few * 1.04:
        middle = math.sqrt(too_few * enough)
        too_few, enough = (too_few, middle) if measure_passes(trial, round(middle), trials) >= 0.8 else (middle, enough)
    return round(enough)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials, worst = parser.parse_args().trials, 0.0
    print(f"{'Passes of a run at the limit':42}", *(f"{n:6}" for n in SIZES))
    for name, trial in (AT_THE_LIMIT | WITHOUT_TARGET).items():
        shares = [measure_passes(trial, n, trials) for n in SIZES]
        worst = max(worst, *shares) if name in AT_THE_LIMIT else worst
        print(f"{name:42}", *(f"{share:6.1%}" for share in shares), flush=True)
    print("\nThe smallest set that passes four times in five")
    for name, trial in GOOD_ENOUGH.items():
        print(f"{name:42} {find_smallest_set(trial, trials // 4):6,}", flush=True)
    sys.exit(worst > TARGET)


if __name__ == "__main__":
    main()
