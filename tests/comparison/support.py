"""Independent answers, and a short way to make runs of imported scores."""

import numpy as np


def resampled_p(totals, draws=8000):
    """The sign-flip p-value by flipping every value, again and again."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (draws, len(totals)))
    return np.mean(np.abs(signs @ totals) >= abs(np.sum(totals)) * (1 - 1e-13))
