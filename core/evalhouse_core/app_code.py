"""What can be seen of the code that answers a run's calls."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

StartMode = Literal["start", "restart", "resume"]


class AppCode(BaseModel):
    """Two apps are the same if their fingerprints are. The rest is for people to read."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fingerprint: str
    parts: dict[str, str] = {}  # A digest for each function, module and value, by which a refusal names what changed.
    git_commit: str | None = None
    definition: str | None = None  # A SQL function's body.
