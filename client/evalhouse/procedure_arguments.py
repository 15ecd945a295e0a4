"""What the public classes do with an argument before a procedure gets it."""

import uuid
from collections.abc import Iterable, Mapping

from evalhouse_core.errors import InvalidArgumentError


def make_request_id() -> str:
    """A call whose answer is lost is sent again. By this id a procedure knows it, and does nothing twice."""
    return uuid.uuid4().hex


def list_names(names: str | Iterable[str] | None) -> list[str] | None:
    """One name or several, as a list."""
    return None if names is None else [names] if isinstance(names, str) else list(names)


def to_margins_argument(margins: object) -> dict[str, object] | None:
    """Margins as a procedure takes them."""
    if margins is not None and not isinstance(margins, Mapping):
        raise InvalidArgumentError(
            f"margins cannot be {margins!r:.200}: give one for each metric, as in {{'correctness': 0.02}}."
        )
    return None if margins is None else dict(margins)
