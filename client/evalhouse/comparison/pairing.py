"""The arguments that every comparison procedure shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalhouse.house import House


@dataclass(frozen=True)
class Pairing:
    """Two runs in one installation, and the options that they are compared with."""

    house: "House"
    app_name: str
    baseline: str
    candidate: str
    options: Mapping[str, object]

    def arguments(self, **more_options: object) -> dict[str, Any]:
        """The procedures' named arguments. Options that are None keep their defaults."""
        options = {name: value for name, value in {**self.options, **more_options}.items() if value is not None}
        return {"app_name": self.app_name, "baseline": self.baseline, "candidate": self.candidate, "options": options}
