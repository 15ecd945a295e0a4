"""Name a value in a span: `attribute`, or `attribute:path` for a JMESPath into the JSON that the attribute holds."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter
from pydantic_core import from_json

_INTERPRETER = TreeInterpreter()  # `jmespath.search` makes one for each call, which takes longer than most paths.


@lru_cache(maxsize=1024)
def parse_path(path: str) -> Any:
    """The tree of a JMESPath, for an interpreter to visit."""
    return jmespath.compile(path).parsed


def search_path(path: str, value: Any) -> Any:
    """What a JMESPath finds in a value, or None if the value does not fit it."""
    with suppress(JMESPathError, TypeError):
        return _INTERPRETER.visit(parse_path(path), value)
    return None


def read_attribute(attributes: Mapping[str, Any], source: str) -> Any:
    """The value that `source` names, or None. The path `@` only decodes the attribute's JSON."""
    key, _, path = source.partition(":")
    value = attributes.get(key)
    if not path or value is None:
        return value
    if isinstance(value, str):
        with suppress(ValueError):
            value = from_json(value)
    return search_path(path, value)
