"""Simulate gates that stop early, and print what they save and how often they pass a loss of the margin.

    python -m benchmarks.early_stopping           # 10,000 cases, with one gated metric and with five
    python -m benchmarks.early_stopping --grid    # the cells of benchmarks/calibration.py

Either exits 1 if it misses a target. The looks, their levels and the intervals are the gate's own functions.
"""

import argparse
import itertools
import sys
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from benchmarks import calibration
from benchmarks.workload import print_table
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.histogram import build_histogram
from evalhouse_core.statistics.looks import FIRST_LOOK, find_early_confidence, list_looks
from evalhouse_core.verdicts import GateVerdict

CASES = 10_000
MARGIN = 0.02
DEVIATION = 0.25
CONFIDENCE = 0.95
MOST_JUDGED = {(0.0,): 0.30, (0.1,): 0.05}
MOST_FALSE_PASSES = 0.05
LOSSES = [(0.0,), (0.02,), (0.05,), (0.1,), (0.0,) * 5, (0.02, *[0.0] * 4), (0.1, *[0.0] * 4), (0.1,) * 5]


class Deltas(NamedTuple):
    """One metric's clusters in the sampling order: each one's total change and its number of cases."""

    totals: np.ndarray
    sizes: np.ndarray
    span: float


def check_look(deltas: Deltas, size: int, margin: float, confidence: float) -> GateVerdict:
    """The verdict on the first `size` clusters.

    To save time, no interval is drawn where the normal one holds the margin with a standard error to spare.
    """
    totals, sizes = deltas.totals[:size], deltas.sizes[:size]
    near = (NormalDist().inv_cdf((1 + confidence) / 2) - 1) * calibration.deviation_of(totals, sizes) / np.sqrt(size)
    if abs(totals.sum() / sizes.sum() + margin) < near:
        return GateVerdict.INCONCLUSIVE
    return Change(build_histogram(totals, sizes), deltas.span, confidence=confidence).check_margin(margin)


def stop_early(metrics: Sequence[Deltas], margin: float) -> tuple[GateVerdict, float]:
    """The verdict, and the share of the judging that was done. A metric that has passed is judged no further."""
    total, early = len(metrics[0].totals), find_early_confidence(CONFIDENCE, len(metrics))
    judged, verdicts = [0] * len(metrics), [GateVerdict.INCONCLUSIVE] * len(metrics)
    for size in [*list_looks(total), total]:
        for place, deltas in enumerate(metrics):
            if verdicts[place] is GateVerdict.INCONCLUSIVE:
                judged[place] = size
                verdicts[place] = check_look(deltas, size, margin, early if size < total else CONFIDENCE)
        if GateVerdict.FAIL in verdicts:
            return GateVerdict.FAIL, np.mean(judged) / total
    return (verdicts[0] if len(set(verdicts)) == 1 else GateVerdict.INCONCLUSIVE), np.mean(judged) / total


def draw_judged(random: np.random.Generator, loss: float) -> Deltas:
    """Changes on a judge's four-point scale, with a mean of -loss and a standard deviation of DEVIATION."""
    two_steps = 0.04
    one_step = 9 * (DEVIATION**2 + loss**2) - 8 * two_steps
    chances = [two_steps, (one_step + 3 * loss) / 2, 1 - one_step - 2 * two_steps, (one_step - 3 * loss) / 2, two_steps]
    if chances[3] < 0:
        raise ValueError(f"No such changes have a loss of {loss}.")
    return Deltas(random.choice(np.arange(-2, 3) / 3, CASES, p=chances), np.ones(CASES), 1.0)


def measure_saving(losses: Sequence[float], trials: int) -> tuple[float, float, float]:
    """The mean share judged, and how often the gate passes: stopping early, and with all cases judged."""
    random, rows = np.random.default_rng([round(loss * 1000) for loss in losses]), []
    for _ in range(trials):
        metrics = [draw_judged(random, loss) for loss in losses]
        verdict, judged = stop_early(metrics, MARGIN)
        in_full = all(check_look(deltas, CASES, MARGIN, CONFIDENCE) is GateVerdict.PASS for deltas in metrics)
        rows.append((judged, verdict is GateVerdict.PASS, in_full))
    return tuple(np.mean(rows, axis=0))


def measure_false_passes(kind: str, n: int, repeats: str, trials: int) -> float:
    """How often a candidate that is worse by just the margin passes, in one cell of the calibration grid."""
    scores, passes = calibration.KINDS[kind], 0
    for a, b in calibration.samples(kind, n, repeats, True, trials):
        deltas = Deltas(*calibration.clusters(a, b, repeats == "turns"), scores.span)
        passes += stop_early([deltas], scores.loss(n))[0] is GateVerdict.PASS
    return passes / trials


def print_savings(trials: int) -> bool:
    found = {losses: measure_saving(losses, trials) for losses in LOSSES}
    rows = [
        (", ".join(f"{loss:g}" for loss in losses), *(f"{it:.1%}" for it in figures))
        for losses, figures in found.items()
    ]
    print_table(["True loss of each metric", "Judged", "Passes", "Passes with all cases judged"], rows)
    few_pass = all(passes <= MOST_FALSE_PASSES for losses, (_, passes, _) in found.items() if max(losses) >= MARGIN)
    return few_pass and all(found[losses][0] <= most for losses, most in MOST_JUDGED.items())


def print_grid(trials: int) -> bool:
    """A judge's scores have a range, and a run of FIRST_LOOK cases or fewer has no early look."""
    kinds = [name for name, kind in calibration.KINDS.items() if kind.span]
    print(f"| Scores | Inputs | {' | '.join(f'Repeats: {it}' for it in calibration.REPEATS)} |\n|---{'|--:' * 5}|")
    worst = 0.0
    for kind, n in itertools.product(kinds, [n for n in calibration.SIZES if n > FIRST_LOOK]):
        rates = [measure_false_passes(kind, n, repeats, trials) for repeats in calibration.REPEATS]
        print(f"| {kind} | {n} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
        worst = max(worst, *rates)
    return worst <= MOST_FALSE_PASSES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--grid", action="store_true")
    arguments = parser.parse_args()
    return int(not (print_grid if arguments.grid else print_savings)(arguments.trials))


if __name__ == "__main__":
    sys.exit(main())
