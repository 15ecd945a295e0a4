"""Independent answers, and a short way to make runs of imported scores."""

import numpy as np

from tests.support.runs import log_run


def resampled_p(totals, draws=8000):
    """The sign-flip p-value by flipping every value, again and again."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (draws, len(totals)))
    return np.mean(np.abs(signs @ totals) >= abs(np.sum(totals)) * (1 - 1e-13))


def declare(house, name="m", low=0, high=1, higher_is_better=True):
    """Give an imported score its direction and range."""
    definition = {"kind": "imported", "min_score": low, "max_score": high, "higher_is_better": higher_is_better}
    house.register_metric(name, definition)


def scored_run(house, name, scores, inputs=None, *, columns=None, **config):
    """A run of imported scores: a list for the metric 'm', or lists by metric. Inputs default to q0, q1 and so on."""
    scores = scores if isinstance(scores, dict) else {"m": scores}
    frame = {f"SCORE.{metric}": np.array(values, dtype=float) for metric, values in scores.items()}
    rows = len(next(iter(frame.values())))
    frame["input"] = [f"q{row}" for row in range(rows)] if inputs is None else list(inputs)
    return log_run(house, name, frame | (columns or {}), **config)


def diff_of(house, a, b, inputs=None, *, columns=None, **options):
    """Compare runs 'a' and 'b' of imported scores over the same inputs."""
    runs = [scored_run(house, name, scores, inputs, columns=columns) for name, scores in (("a", a), ("b", b))]
    return runs[0].compare(runs[1], **options)
