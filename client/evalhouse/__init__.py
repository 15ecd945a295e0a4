"""Evalhouse tells a team whether a change made their LLM app better or worse, inside Snowflake."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalhouse_core.version import __version__ as __version__

if TYPE_CHECKING:
    from evalhouse._api import *  # noqa: F403


# The names load on first use, so that the command line starts without Snowpark and pandas.
def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        api = {key: value for key, value in vars(import_module("evalhouse._api")).items() if not key.startswith("_")}
        globals().update(api, __all__=sorted(api))
    if name not in globals():
        raise AttributeError(f"module 'evalhouse' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
