"""A run's `params`: the settings that tell it from the other runs of a sweep, such as its model or its prompt."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from evalhouse_core.names import check_name
from evalhouse_core.text import json_text

Params = dict[str, JsonValue]

MAX_PARAMS = 50
MAX_PARAMS_LENGTH = 100_000
_LONGEST_SHOWN = 60


def check_params(params: Params | None) -> Params | None:
    """The params, sorted by name. A null is no param, as in Snowflake's objects, and none at all is None."""
    given = sorted((params or {}).items())
    kept: Params = {check_name(name, "A param's name"): it for name, it in given if it is not None}
    if len(kept) > MAX_PARAMS or len(json.dumps(kept, allow_nan=False, ensure_ascii=False)) > MAX_PARAMS_LENGTH:
        raise ValueError(f"give at most {MAX_PARAMS} params, of {MAX_PARAMS_LENGTH:,} characters in all")
    return kept or None


def encode_params(params: Params | None) -> str | None:
    """The params as JSON for a row of a table, with long values shortened."""
    return json_text({name: _shorten(value) for name, value in params.items()}) if params else None


def encode_changes(baseline: Params | None, candidate: Params | None) -> str | None:
    """As JSON, each param that differs with the baseline's value and the candidate's; None if none does."""
    a, b = baseline or {}, candidate or {}
    changes = {name: [_shorten(a.get(name)), _shorten(b.get(name))] for name in sorted({*a, *b})}
    changed = {name: values for name, values in changes.items() if a.get(name) != b.get(name)}
    return json_text(changed) if changed else None


def format_params(params: Mapping[str, Any]) -> str:
    """Such as `model=small, top_k=3`."""
    return ", ".join(f"{name}={format_param(value)}" for name, value in params.items())


def format_param(value: Any) -> str:
    """A value on one line."""
    return "(none)" if value is None else " ".join(value.split()) if isinstance(value, str) else json_text(value)


def _shorten(value: JsonValue) -> JsonValue:
    """A long value's start, and a hash that tells it from others which start alike."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    if len(text) <= _LONGEST_SHOWN:
        return value
    return f"{text[: _LONGEST_SHOWN - 12]}... #{hashlib.sha256(json.dumps(text).encode()).hexdigest()[:6]}"
