"""When a gate looks at a growing sample, and at what level: the rule of Haybittle (1971) and Peto (1976)."""

FIRST_LOOK = 48
GROWTH = 1.6
# An early look may err this share as often as the last one, so that all the early ones together add little.
_EARLY_SHARE = 0.04
_MOST_ERROR = 0.05


def list_looks(clusters: int) -> list[int]:
    """How many clusters each early look sees. The last look, at all of them, is not listed."""
    looks: list[int] = []
    while (size := round(FIRST_LOOK * GROWTH ** len(looks))) < clusters:
        looks.append(size)
    return looks


def find_early_confidence(confidence: float, metrics: int = 1) -> float:
    """The level of an early look: 99.8% for a gate at 95%. Any of the sampled metrics can fail it, so they share it."""
    return round(1 - min(1 - confidence, _MOST_ERROR) * _EARLY_SHARE / metrics, 6)
