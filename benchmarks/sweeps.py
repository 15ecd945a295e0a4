"""How often a sweep of six variants gives a false verdict, with and without the correction for their number.

It calls the statistics that COMPARE_CANDIDATES and LEADERBOARD call, on simulated scores.

    python -m benchmarks.sweeps
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evalhouse_core.statistics.change import Change
from evalhouse_core.statistics.histogram import Floats, build_histogram
from evalhouse_core.statistics.significance import correct_confidence, holm
from evalhouse_core.verdicts import GateVerdict, Verdict

VARIANTS, MARGIN, CONFIDENCE = 6, 0.05, 0.95
Scorer = Callable[[np.random.Generator, Floats], Floats]
"""Draws a run's scores, given each case's expected score."""

SCORERS: dict[str, Scorer] = {
    "pass or fail": lambda random, expected: (random.random(expected.shape) < expected).astype(float),
    "four-point judge": lambda random, expected: random.binomial(3, expected) / 3,
}


def measure_changes(baseline: Floats, variants: Sequence[Floats] | Floats) -> list[Change]:
    return [Change(build_histogram(scores - baseline), span=1.0, confidence=CONFIDENCE) for scores in variants]


def decide(changes: Sequence[Change]) -> list[Verdict]:
    adjusted = holm([change.p_value for change in changes])
    return [change.verdict(p or 0.0) for change, p in zip(changes, adjusted, strict=True)]


def simulate(scorer: Scorer, cases: int, sweeps: int, seed: int = 0) -> dict[str, float]:
    """The share of sweeps with each kind of false verdict. The variants share one baseline, as in a real sweep."""
    random, found = np.random.default_rng(seed), []
    level = correct_confidence(CONFIDENCE, VARIANTS)
    for _ in range(sweeps):
        expected = np.tile(MARGIN + (1 - MARGIN) * random.beta(2, 0.7, cases), (VARIANTS, 1))
        baseline, equal, worse = (
            scorer(random, expected[0]),
            scorer(random, expected),
            scorer(random, expected - MARGIN),
        )
        same, lost = measure_changes(baseline, equal), measure_changes(baseline, worse)
        # A change can only be called or pass if it does so uncorrected, which saves most of the work.
        passing = [it for it in lost if it.mean > -MARGIN and it.check_margin(MARGIN) is GateVerdict.PASS]
        called = any(it.p_value < 1 - CONFIDENCE and it.verdict(it.p_value) is Verdict.BETTER for it in same)
        best = int(equal.mean(axis=1).argmax())
        behind = best > 0 and decide(measure_changes(equal[best], np.delete(equal, best, 0)))[0] is Verdict.WORSE
        found.append(
            {
                "called better": called and Verdict.BETTER in decide(same),
                "called better, uncorrected": called,
                "passed": any(replace(it, confidence=level).check_margin(MARGIN) is GateVerdict.PASS for it in passing),
                "passed, uncorrected": bool(passing),
                "a given equal run not tied": behind,
            }
        )
    return {name: float(np.mean([sweep[name] for sweep in found])) for name in found[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000)
    sweeps = parser.parse_args().sweeps
    for name, scorer in SCORERS.items():
        for cases in (100, 1000):
            shares = ", ".join(f"{what} {share:.1%}" for what, share in simulate(scorer, cases, sweeps).items())
            print(f"{name}, {cases:,} cases: {shares}", flush=True)


if __name__ == "__main__":
    main()
