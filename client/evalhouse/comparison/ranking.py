"""The leaderboard."""

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from evalhouse.house import House


def leaderboard(
    house: "House", app_name: str | None = None, *, label: str | None = None, confidence: float | None = None
) -> pd.DataFrame:
    """For the runs of an app or a label: each metric's mean, interval and coverage, with latency, tokens and cost."""
    return house.frame("LEADERBOARD", app_name=app_name, label=label, confidence=confidence)
