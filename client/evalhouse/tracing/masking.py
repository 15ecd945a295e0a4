"""Mask credentials in what tracing records, and leave other text as it is.

A value is masked for its name (`api_key`, `auth`), or for its place in a text: a URL's password, or what follows
`?key=` or `Authorization:`. In prose such a value must also look like a key, so that an example stays readable.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MASK = "[masked]"

_SECRET_NAME = re.compile(
    r"(?:^|[_.-])(?:(?:api|access|private|secret|subscription|account)[_-]?key|pass(?:word|wd|phrase)|"
    r"secret|token|auth|authorization|bearer|cookies?|credentials?)$"
)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_SECRET_IN_QUERY = frozenset({"key", "sig", "signature", "x-amz-signature", "x-goog-signature", "pwd"})
_QUERY_NAMES = frozenset({"params", "query_params", "headers"})
_LONGEST_NAME = 60
_SHORTEST_KEY = 12
_SHORTEST_PASSWORD = 6

_AUTHORITY = re.compile(r"://(?P<user>[^\s/?#:\"']*)(?::(?P<password>[^\s/?#\"']*))?@")
_BEFORE_VALUE = r" ?(?:b?\\?[\"'])?(?:(?i:bearer|basic|token) )?"
_IN_VALUE = r"[^\s\"'\\&;,<>(){}\[\]]"
_VALUE = re.compile(f"{_BEFORE_VALUE}(?P<value>{_IN_VALUE}+)")
# Each starts at one rare character, which is fast to find. The name is then read backwards from it.
_SIGNS = {
    is_strict: [re.compile(f"{sign}(?!//)(?={_BEFORE_VALUE}{_IN_VALUE}{{{shortest}}})") for sign in "=:"]
    for is_strict, shortest in ((True, 1), (False, _SHORTEST_KEY))
}
_NAME_BACKWARDS = re.compile(r" ?(?P<quote>[\"']\\?)?(?P<name>[\w.-]+)(?P<mark>[?&;]?)")
_QUOTED_REST = re.compile(r"[^\"'\\\n]*(?=\\?[\"'])")
_KNOWN_KEY = re.compile(r"\b(?:sk-|AIza|gh[pous]_|xox[abp]-|hf_|eyJ[\w-]{1,500}\.)[\w.-]{16,}[\w-]")
_HEADER_LINE = re.compile(r"(?i:authorization|cookie|\w+-[\w-]+): ")
_SPACE = re.compile(r"\s")
_DIGIT = re.compile(r"\d")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether an argument, a key or a header is named like a secret."""
    return _SECRET_NAME.search(_WORD_START.sub("_", name).lower()) is not None


class SecretMasker:
    """Masks one record's values. It remembers the secrets, to mask them under other names and in errors too."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def mask_value(self, name: str, value: Any, in_list: bool = False) -> Any:
        """A copy of a plain JSON value with its secrets masked, however deep they are."""
        if is_secret_name(name):
            return self._hide(value)
        if isinstance(value, str):
            return self._mask_text(value)
        if isinstance(value, dict):
            return self._mask_dict(name, value)
        if not isinstance(value, list | tuple):
            return value
        is_pair = len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], str)
        # Two plain words, such as ["password", "reset"], are no header.
        if is_pair and _is_secret_entry(name, value[0]) and (in_list or not re.fullmatch("[a-z]+", value[0])):
            return [value[0], self._hide(value[1])]
        return [self.mask_value(name, item, in_list=True) for item in value]

    def mask_error(self, text: str) -> str:
        """An error's message or traceback, with whatever may be a credential masked."""
        text = self._mask_places(text, is_strict=True)
        for secret in sorted(self._seen, key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        return _KNOWN_KEY.sub(lambda key: MASK if _DIGIT.search(key[0]) else key[0], text)

    def _mask_dict(self, name: str, entries: dict[str, Any]) -> dict[str, Any]:
        label = entries.get("name", entries.get("key"))
        is_header = isinstance(label, str) and "value" in entries and _is_secret_entry(name, label)
        return {
            key: self._hide(item)
            if (key == "value" if is_header else _is_secret_entry(name, key))
            else self.mask_value(key, item)
            for key, item in entries.items()
        }

    def _mask_text(self, text: str) -> str:
        if (self._seen and text in self._seen) or (_KNOWN_KEY.fullmatch(text) and _DIGIT.search(text)):
            return self._hide(text)
        if ":" not in text and "=" not in text:
            return text
        is_data = text.startswith('{"') or _HEADER_LINE.match(text) or not _SPACE.search(text)
        return self._mask_places(text, is_strict=bool(is_data))

    def _mask_places(self, text: str, is_strict: bool) -> str:
        places = [*_find_in_authorities(text, is_strict), *_find_in_assignments(text, is_strict)]
        parts, done = [], 0
        for start, end in sorted(places):
            if start >= done:
                parts += [text[done:start], self._hide(text[start:end])]
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def _hide(self, value: Any) -> str:
        """Remember a secret unless it could be an ordinary word, and return the mask. A pair's secret is its last."""
        if isinstance(value, dict):
            for key, item in value.items():
                self.mask_value(key, item)
        elif isinstance(value, list | tuple) and value:
            self._hide(value[-1])
        elif isinstance(value, str):
            secret = value.removeprefix("Bearer ").removeprefix("Basic ")
            if len(secret) >= (2 * _SHORTEST_KEY if secret.strip().isalpha() else _SHORTEST_PASSWORD):
                self._seen.add(secret)
        return MASK


def _is_secret_entry(container: str, name: str) -> bool:
    return is_secret_name(name) or (container in _QUERY_NAMES and name.lower() in _SECRET_IN_QUERY)


def _looks_like_key(value: str) -> bool:
    return len(value) >= _SHORTEST_KEY and not value.isdigit() and _DIGIT.search(value) is not None


def _find_in_authorities(text: str, is_strict: bool) -> Iterator[tuple[int, int]]:
    """Where URLs hold a password, or a key in place of the user."""
    for url in _AUTHORITY.finditer(text):
        part = "password" if url["password"] else "user"
        if url[part] != MASK and (_looks_like_key(url[part]) or (is_strict and url["password"] is not None)):
            yield url.span(part)


def _find_in_assignments(text: str, is_strict: bool) -> Iterator[tuple[int, int]]:
    """Where a secret's name is followed by its value, as in a query, a header, JSON or a connection string."""
    for pattern in _SIGNS[is_strict]:
        position = 0
        while sign := pattern.search(text, position):
            position = sign.end()
            before = _NAME_BACKWARDS.match(text[max(0, sign.start() - _LONGEST_NAME) : sign.start()][::-1])
            if before is None or not _is_secret_entry("params" if before["mark"] else "", name := before["name"][::-1]):
                continue
            match = _VALUE.match(text, position)
            assert match is not None
            start, position = match.span("value")
            value = match["value"].rstrip(".:")  # The end of a sentence.
            # After a bare word and a colon comes prose more often than a secret, as in "Invalid token: expired".
            is_certain = is_strict and (sign[0] == "=" or before["quote"] or _HEADER_LINE.match(f"{name}: "))
            if is_certain and text[start - 1] in "\"'" and (rest := _QUOTED_REST.match(text, position)):
                yield start, rest.end()
            elif _looks_like_key(value) or (is_certain and value not in ("", "null", "None", "true", "false")):
                yield start, start + len(value)
