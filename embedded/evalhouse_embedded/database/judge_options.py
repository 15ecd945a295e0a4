"""Adapts a chat completion request to a server that refuses one of its options."""

import json
from collections.abc import Collection
from typing import Any

# Each option, and the words by which a refusal names it.
_SIGNS = {
    "max_tokens": ("max_completion_tokens",),
    "temperature": ("temperature",),
    "response_format": ("response_format", "json_schema"),
}
_REFUSALS = ("support", "deprecat", "unavailable", "not allowed", "not permitted", "must be")


def find_refused_options(status: int, body: bytes) -> set[str]:
    """The options that an error says the server does not take."""
    text = body.decode(errors="replace").lower() if status in (400, 422) else ""
    if not any(word in text for word in _REFUSALS):
        return set()
    return {option for option, signs in _SIGNS.items() if any(sign in text for sign in signs)}


def build_body(request: dict[str, Any], prompt: str, refused: Collection[str]) -> dict[str, Any]:
    """The request for a prompt. A refused token limit takes its other name, and a refused schema joins the prompt."""
    body = {name: value for name, value in request.items() if name not in refused}
    if "max_tokens" in refused:
        body["max_completion_tokens"] = request["max_tokens"]
    if "response_format" in refused and "response_format" in request:
        schema = json.dumps(request["response_format"]["json_schema"]["schema"])
        prompt = f"Reply with nothing but JSON of this schema: {schema}\n{prompt}"
    return body | {"messages": [{"role": "user", "content": prompt}]}
