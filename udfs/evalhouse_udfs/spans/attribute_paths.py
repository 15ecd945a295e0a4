"""Name a value in a span: `attribute`, or `attribute:path` for a JMESPath into the JSON that the attribute holds."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic_core import from_json


def search_path(path: str, value: Any) -> Any:
    """What a JMESPath finds in a value, or None if the value does not fit it."""
    with suppress(JMESPathError, TypeError):
        return jmespath.search(path, value)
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
