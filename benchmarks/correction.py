"""How corrected intervals fare where the truth is known: in simulation, and on HANNA (Chhun et al., 2022).

    python -m benchmarks.correction                 # the simulation
    python -m benchmarks.correction ratings.csv     # HANNA, with the columns system, prompt, criterion, people, judge

Both use `correct_change`, as the procedures do. The simulation's labels are scripted.
"""

import argparse
import itertools
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.workload import print_table
from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.correction import CorrectedChange, JudgedChange, LabelledDraw, correct_change
from evalhouse_core.statistics.histogram import build_histogram

CASES = 5000
SIZES = (20, 30, 50, 100, 200)
LOOKS = (20, 32, 51, 82, 131, 210)
DRAWS = 2000  # Fewer than in the procedures, to save time. It only adds noise to the bounds.

Random = np.random.Generator
Deltas = tuple[np.ndarray, np.ndarray]
"""Each case's change by the labels, and by the judge. The judge's is NaN where it lacks a score."""


def correct(
    labels: np.ndarray, judge: np.ndarray, n: int, span: float = 1, sizes: np.ndarray | None = None, open_size: int = 0
) -> CorrectedChange:
    """The corrected change when the first `n` clusters are labelled. Both sides have the same span."""
    sizes = np.ones(len(labels)) if sizes is None else sizes
    totals, judged = np.nan_to_num(judge), sizes * ~np.isnan(judge)
    mean, count = totals.sum() / judged.sum(), np.count_nonzero(judged)
    variance = np.sum((totals - mean * judged) ** 2) / judged.sum() ** 2 * count / (count - 1)
    draw = LabelledDraw(sizes[:n], labels[:n], totals[:n], judged[:n], open_size)
    return correct_change(draw, JudgedChange(mean, variance, count, span), span, draws=DRAWS)


def measure_width(change: Change) -> float:
    return change.interval.upper - change.interval.lower


def _flips(random: Random, count: int, down: float, up: float) -> np.ndarray:
    luck = random.random(count)
    return (luck > 1 - up).astype(float) - (luck < down)


def favouring(random: Random, n: int) -> Deltas:
    """Pass/fail labels that change on 20% of the cases. The judge's changes have a correlation of 0.8 with them."""
    labels = _flips(random, CASES, 0.125, 0.075)
    judge = np.where(random.random(CASES) < 0.87, labels, 0)
    return labels, np.minimum(judge + (random.random(CASES) < 0.06), 1)


def useless(random: Random, n: int) -> Deltas:
    return _flips(random, CASES, 0.125, 0.075), _flips(random, CASES, 0.05, 0.25)


def graded(random: Random, n: int) -> Deltas:
    """Labels from 1 to 5, and a continuous judge that uses only part of its range and adds 0.15 to the candidate."""
    labels = (random.binomial(4, 0.55, CASES) - random.binomial(4, 0.6, CASES)) / 4
    return labels, np.clip(0.4 * labels + random.normal(0.15, 0.1, CASES), -1, 1)


def skipping(random: Random, n: int) -> Deltas:
    """The judge has no score for half of the cases that got worse."""
    labels, judge = favouring(random, n)
    return labels, np.where((labels < 0) & (random.random(CASES) < 0.5), np.nan, judge)


def fooled(random: Random, n: int) -> Deltas:
    """The judge is right, but for rare losses that it calls gains. One draw in eight holds none of them."""
    labels = _flips(random, CASES, 0.1, 0.1)
    rare = random.random(CASES) < _rare(n)
    return np.where(rare, -1, labels), np.where(rare, 1, labels)


def _rare(n: int) -> float:
    return float(1 - 0.125 ** (1 / n))


@dataclass(frozen=True)
class Judge:
    """A kind of judge, and how much the candidate truly loses with a draw of a given size."""

    draw: Callable[[Random, int], Deltas]
    loss: Callable[[int], float] = lambda n: 0.05
    turns: bool = False


JUDGES = {
    "Favours the candidate": Judge(favouring),
    "The same, in conversations": Judge(favouring, turns=True),
    "The same, and skips losses": Judge(skipping),
    "Continuous, and favours it": Judge(graded),
    "Calls rare losses gains": Judge(fooled, _rare),
    "Useless": Judge(useless),
}


@dataclass(frozen=True)
class Outcome:
    """`false_passes` is at a margin of the true loss, and `width` is the mean against that of the labels alone."""

    coverage: float
    false_passes: float
    width: float


def _make_random(*key: object) -> Random:
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def simulate(name: str, n: int, trials: int) -> Outcome:
    """Comparisons of 5,000 independent cases, of which `n` are labelled."""
    judge, random, rows = JUDGES[name], _make_random(name, n), []
    for trial in range(trials):
        sizes = random.integers(1, 9, CASES).astype(float) if judge.turns else np.ones(CASES)
        labels, judged = (deltas * sizes for deltas in judge.draw(random, n))
        change = correct(labels, judged, n, sizes=sizes)
        alone = Change(build_histogram(labels[:n], sizes[:n]), 1, draws=DRAWS)
        widths = (measure_width(change), measure_width(alone)) if trial % 4 == 0 else (0, 0)
        rows.append((change.interval.lower + judge.loss(n), change.interval.upper + judge.loss(n), *widths))
    lower, upper, width, width_alone = np.array(rows).T
    return Outcome(np.mean((lower <= 0) & (upper >= 0)), np.mean(lower > 0), width.sum() / width_alone.sum())


def simulate_looks(trials: int) -> float:
    """How often a loss of the margin passes for a user who labels more and gates again, at each of LOOKS."""
    random = _make_random("looks")
    runs = (favouring(random, 0) for _ in range(trials))
    return float(np.mean([any(correct(*deltas, n).interval.lower > -0.05 for n in LOOKS) for deltas in runs]))


def simulate_inherited(n: int, changed: float, trials: int) -> float:
    """How often a loss of the margin passes if unchanged answers have labels already, which extend the draw of `n`.

    Every changed answer is a loss that the judge misses.
    """
    random, passes = _make_random("inherited", n, changed), 0
    for _ in range(trials):
        labels = _flips(random, CASES, changed, 0)
        extended = n + int(np.argmin(labels[n:]))
        passes += correct(labels, np.zeros(CASES), extended, open_size=1).interval.lower > -changed
    return passes / trials


def read_hanna(path: str) -> Iterator[Deltas]:
    """For each two systems and each criterion, the changes in people's and the judge's ratings of the 96 prompts."""
    ratings = pd.read_csv(path).pivot(index="prompt", columns=["criterion", "system"], values=["people", "judge"])
    for criterion in ratings["people"].columns.unique("criterion"):
        people, judge = ratings["people"][criterion], ratings["judge"][criterion]
        for a, b in itertools.combinations(people.columns, 2):
            yield (people[b] - people[a]).to_numpy(), (judge[b] - judge[a]).to_numpy()


def measure_hanna(path: str, repeats: int, n: int = 30, margin: float = 0.2) -> dict[str, dict[str, float]]:
    """For each method, its figures over `repeats` draws of each comparison. The truth is people's change on all 96."""
    random, rows = _make_random("hanna"), []
    for people, judge in read_hanna(path):
        alone = Change(build_histogram(judge[~np.isnan(judge)]), 4, draws=DRAWS)
        for order in (random.permutation(len(people)) for _ in range(repeats)):
            changes = {
                "The judge alone": alone,
                "The labels alone": Change(build_histogram(people[order[:n]]), 4, draws=DRAWS),
                "Corrected": correct(people[order], judge[order], n, 4),
            }
            for method, change in changes.items():
                rows.append((method, people.mean(), *change.gain, change.verdict(change.p_value)))
    found = pd.DataFrame(rows, columns=["method", "truth", "lower", "upper", "verdict"])
    return {str(method): _score(own, margin) for method, own in found.groupby("method", sort=False)}


def _score(found: pd.DataFrame, margin: float) -> dict[str, float]:
    """Either system may be the candidate, so each comparison is gated with the worse one in that place."""
    truth, lower, upper = found["truth"], found["lower"], found["upper"]
    passes = np.where(truth < 0, lower > -margin, upper < margin)
    called = found["verdict"] == np.where(truth < 0, "worse", "better")
    return {
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "false_passes": np.mean(passes[truth.abs() > margin]),
        "called": np.mean(called[truth.abs() >= 1]),
        "width": np.mean(upper - lower),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    if options.ratings:
        header = ["Method", "Holds people's change", "Passes a loss over 0.2", "Calls a change of 1", "Mean width"]
        found = {method: list(own.values()) for method, own in measure_hanna(options.ratings, 10).items()}
        print_table(header, [(it, *(f"{x:.1%}" for x in own[:3]), f"{own[3]:.3f}") for it, own in found.items()])
        return
    rows = []
    for name in JUDGES:
        cells = [simulate(name, n, options.trials) for n in SIZES]
        worst = min(cell.coverage for cell in cells), max(cell.false_passes for cell in cells)
        rows.append((name, *(f"{x:.1%}" for x in worst), f"{cells[0].width:.2f}", f"{cells[-1].width:.2f}"))
    print_table(
        ["Judge", "Covers at least", "A loss of the margin passes at most", "Width at 20", "Width at 200"], rows
    )
    print(f"Gating at each of {LOOKS} labelled cases passes it {simulate_looks(options.trials):.1%} of the time.")
    inherited = max(simulate_inherited(n, share, options.trials) for n in (20, 100) for share in (0.02, 0.05, 0.2))
    print(f"With inherited labels that extend the draw, it passes at most {inherited:.1%} of the time.")


if __name__ == "__main__":
    main()
