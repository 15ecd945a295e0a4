"""What can be seen of the code that answers a run's calls."""

from typing import Literal

from evalhouse_core.validation import StrictModel

StartMode = Literal["start", "restart", "resume"]


class AppCode(StrictModel):
    """Two apps are the same if their fingerprints are. The rest is for people to read."""

    fingerprint: str
    parts: dict[str, str] = {}  # A digest for each function, module and value, by which a refusal names what changed.
    git_commit: str | None = None
    definition: str | None = None  # A SQL function's body.
