"""Simulate comparisons whose truth is known, and print how often the statistics get it right.

    python benchmarks/calibration.py             # Evalhouse; exits 1 if a cell misses a target
    python benchmarks/calibration.py --trulens   # the same data through TruLens, where it is installed

Each input has its own difficulty, and its own response to the change, which all its repeats share. With
the repeats "turns", each input is a conversation of 1 to 8 turns, which are cases of their own and share those too.
"""

import argparse
import itertools
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

SIZES = (10, 20, 50, 200, 1000, 5000)
REPEATS = ("1", "5", "unequal", "turns")
MOST_REPEATS = 8
FEWER_DRAWS = 2000  # For scores with many distinct values, to save time. It only adds noise to the bounds.

Random = np.random.Generator
Scores = tuple[np.ndarray, np.ndarray]


def _chances(random: Random, n: int, worse: bool) -> Scores:
    """Each input's chance of success in the two runs; 0.6 on average, or 0.54 in a worse candidate."""
    shared = random.beta(0.9, 0.6, (n, 1))
    candidate = np.where(random.random((n, 1)) < 0.5, random.beta(0.9, 0.6, (n, 1)), shared)
    return shared, candidate * (0.9 if worse else 1)


def pass_fail(random: Random, n: int, worse: bool) -> Scores:
    a, b = (random.random((n, MOST_REPEATS)) < chance for chance in _chances(random, n, worse))
    return a.astype(float), b.astype(float)


def zero_to_three(random: Random, n: int, worse: bool) -> Scores:
    a, b = (random.binomial(3, chance, (n, MOST_REPEATS)) for chance in _chances(random, n, worse))
    return a.astype(float), b.astype(float)


def continuous(random: Random, n: int, worse: bool) -> Scores:
    a, b = (0.8 * chance + 0.2 * random.random((n, MOST_REPEATS)) for chance in _chances(random, n, worse))
    return a, b


def heavy_tailed(random: Random, n: int, worse: bool) -> Scores:
    """Scores near 1, with a Pareto tail of collapses that is twice as deep in a worse candidate."""

    def side(scale: float) -> np.ndarray:
        return 1 - 0.98 * np.minimum(scale * random.pareto(1, (n, 1)), 1) - 0.02 * random.random((n, MOST_REPEATS))

    return side(0.01), side(0.02 if worse else 0.01)


def sparse(random: Random, n: int, worse: bool) -> Scores:
    """Pass or fail, the same in every repeat. 2% of inputs flip each way, or 3% break and none is mended."""
    luck = random.random((n, 1)).repeat(MOST_REPEATS, axis=1)
    broken, mended = (luck < 0.03, luck > 1) if worse else (luck < 0.02, luck > 0.98)
    return (luck < 0.8).astype(float), (((luck < 0.8) & ~broken) | mended).astype(float)


def rare_loss(random: Random, n: int, worse: bool) -> Scores:
    """The hardest case for the gate: so few inputs break that one sample in twenty holds none."""
    luck = random.random((n, 1)).repeat(MOST_REPEATS, axis=1)
    broken = luck < _rare(n)
    return (np.ones_like(luck) if worse else 1.0 - (luck > 1 - _rare(n))), 1.0 - broken


def _rare(n: int) -> float:
    return float(1 - 0.05 ** (1 / n))


def skewed(random: Random, n: int, worse: bool) -> Scores:
    """Log-normal scores with no bounds."""
    shared = random.lognormal(0, 1, (n, 1))
    a, b = (shared * random.lognormal(0, 0.7, (n, 1)) * random.lognormal(0, 0.3, (n, MOST_REPEATS)) for _ in "ab")
    return a, b * (0.9 if worse else 1)


@dataclass(frozen=True)
class Kind:
    """A kind of score, its range if it has one, and how much the worse candidate truly loses at a given size."""

    draw: Callable[[Random, int, bool], Scores]
    span: float | None
    loss: Callable[[int], float]


KINDS = {
    "pass/fail": Kind(pass_fail, 1, lambda n: 0.06),
    "0-3": Kind(zero_to_three, 3, lambda n: 0.18),
    "continuous": Kind(continuous, 1, lambda n: 0.048),
    "heavy-tailed": Kind(heavy_tailed, 1, lambda n: 0.98 * (0.02 * np.log(51) - 0.01 * np.log(101))),
    "sparse change": Kind(sparse, 1, lambda n: 0.03),
    "rare loss": Kind(rare_loss, 1, _rare),
    "skewed, no bounds": Kind(skewed, None, lambda n: 0.1 * np.exp((1 + 0.49 + 0.09) / 2)),
}


def samples(kind: str, n: int, repeats: str, worse: bool, trials: int) -> Iterator[Scores]:
    """Pairs of runs as inputs by repeats (or turns), with NaN where an input has fewer repeats than the most."""
    random = np.random.default_rng(zlib.crc32(f"{kind} {n} {repeats} {worse}".encode()))
    for _ in range(trials):
        a, b = KINDS[kind].draw(random, n, worse)
        if repeats == "unequal":
            for side in (a, b):
                side[np.arange(MOST_REPEATS) >= random.integers(1, MOST_REPEATS + 1, (n, 1))] = np.nan
            yield a, b
        elif repeats == "turns":
            after_the_end = np.arange(MOST_REPEATS) >= random.integers(1, MOST_REPEATS + 1, (n, 1))
            yield np.where(after_the_end, np.nan, a), np.where(after_the_end, np.nan, b)
        else:
            yield a[:, : int(repeats)], b[:, : int(repeats)]


def histogram(totals: np.ndarray, sizes: np.ndarray | None = None):
    """The cells that the warehouse makes of these clusters. The tests check that the two agree."""
    from evalhouse_core.statistics.histogram import build_histogram

    return build_histogram(totals, sizes)


def clusters(a: np.ndarray, b: np.ndarray, turns: bool) -> Scores:
    """Each cluster's total change, and its number of cases."""
    if turns:
        return np.nansum(b - a, axis=1), np.sum(~np.isnan(a), axis=1).astype(float)
    return np.nanmean(b, axis=1) - np.nanmean(a, axis=1), np.ones(len(a))


def deviation_of(totals: np.ndarray, sizes: np.ndarray) -> float:
    """The standard deviation behind the clustered t interval."""
    return float(np.std(totals - sizes * totals.sum() / sizes.sum(), ddof=1) / sizes.mean())


def evalhouse(a: np.ndarray, b: np.ndarray, span: float | None, turns: bool = False) -> tuple[float, float, bool]:
    """The interval, and whether the candidate is called better or worse."""
    from evalhouse_core.statistics.change import DRAWS, Change

    cells = histogram(*clusters(a, b, turns))
    draws = DRAWS if len(cells.count) <= 7 else FEWER_DRAWS
    change = Change(cells, span or np.nanmax([a, b]) - np.nanmin([a, b]), draws=draws)
    lower, upper = change.gain
    return lower, upper, not lower <= 0 <= upper and change.verdict(change.p_value) != "unclear"


def trulens(a: np.ndarray, b: np.ndarray, span: float | None, turns: bool = False) -> tuple[float, float, bool]:
    """TruLens pairs repeats by position and counts each pair as independent. A change is p below 0.05."""
    from trulens.core.utils.stats import bootstrap_ci, paired_permutation_pvalue

    deltas = (b - a)[~np.isnan(b - a)]
    lower, upper = bootstrap_ci(deltas, n_bootstrap=500)
    return lower, upper, paired_permutation_pvalue(deltas, permutations=500) < 0.05


@dataclass(frozen=True)
class Cell:
    """How one kind of data fared. `width` is against the clustered t interval, where the target applies."""

    coverage: float
    false_alarms: float
    false_passes: float
    width: float | None

    @property
    def on_target(self) -> bool:
        return (
            self.coverage >= 0.93
            and self.false_alarms <= 0.06
            and self.false_passes <= 0.05
            and (self.width or 0) <= 1.12
        )


def simulate(kind: str, n: int, repeats: str, trials: int, method: Callable[..., tuple[float, float, bool]]) -> Cell:
    """Run `trials` comparisons with no true change, and as many with a candidate that is worse by the margin."""
    span, loss = KINDS[kind].span, KINDS[kind].loss(n)
    outcomes, turns = [], repeats == "turns"
    for worse in (False, True):
        runs = samples(kind, n, repeats, worse, trials)
        rows = [(*method(a, b, span, turns), deviation_of(*clusters(a, b, turns))) for a, b in runs]
        outcomes.append(np.array(rows).T)
    (lower, upper, called, deviation), (worse_lower, worse_upper, _, _) = outcomes
    t_width = 2 * stats.t.ppf(0.975, n - 1) * deviation.mean() / np.sqrt(n)
    has_width_target = span is not None and n >= 200 and deviation.mean() >= span / 4
    return Cell(
        coverage=min(np.mean((lower <= 0) & (upper >= 0)), np.mean((worse_lower <= -loss) & (worse_upper >= -loss))),
        false_alarms=called.mean(),
        false_passes=np.mean(worse_lower > -loss),
        width=(upper - lower).mean() / t_width if has_width_target else None,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--repeats", nargs="+", choices=REPEATS, default=REPEATS)
    parser.add_argument("--trulens", action="store_true")
    arguments = parser.parse_args()

    print("| Scores | Inputs | Repeats | Coverage | False alarms | False passes | Width against t | Targets |")
    print("|---|--:|---|--:|--:|--:|--:|---|")
    missed = False
    for kind, n, repeats in itertools.product(arguments.kinds, arguments.sizes, arguments.repeats):
        cell = simulate(kind, n, repeats, arguments.trials, trulens if arguments.trulens else evalhouse)
        target = "none" if KINDS[kind].span is None else "met" if cell.on_target else "missed"
        missed |= target == "missed"
        figures = f"{cell.coverage:.1%} | {cell.false_alarms:.1%} | {cell.false_passes:.1%}"
        width = f"{cell.width:.3f}" if cell.width else ""
        print(f"| {kind} | {n} | {repeats} | {figures} | {width} | {target} |", flush=True)
    return int(missed and not arguments.trulens)


if __name__ == "__main__":
    sys.exit(main())
