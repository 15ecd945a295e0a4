"""The `regex_match` metric, with a time limit on a pattern that backtracks without end."""

import functools
import re
import time

import regex

_SECONDS = 0.5
_SHORT_SECONDS = 0.001
_SECONDS_PER_CHARACTER = 2e-7
_SHORT_FOR_SECONDS = 10


class _TimedPattern:
    """A pattern whose searches time out. For a while after one has, the limit is short, so that a run does not hang."""

    def __init__(self, pattern: str) -> None:
        self._compiled = regex.compile(pattern)
        self._short_until = 0.0

    def is_found(self, text: str) -> bool:
        is_short = time.monotonic() < self._short_until
        limit = _SHORT_SECONDS + len(text) * _SECONDS_PER_CHARACTER if is_short else _SECONDS
        try:
            # The limit is on the process's CPU time, so other threads are kept from spending it.
            return self._compiled.search(text, timeout=limit, concurrent=False) is not None
        except TimeoutError:
            if not is_short:
                self._short_until = time.monotonic() + _SHORT_FOR_SECONDS
            raise TimeoutError(
                "the pattern took too long on this output. Rewrite any repeat inside a repeat, such as (a+)+"
            ) from None


_compile = functools.lru_cache(maxsize=128)(_TimedPattern)


def regex_match(output: str, *, pattern: re.Pattern[str]) -> bool:
    """Whether the pattern is found anywhere in the output."""
    return _compile(pattern.pattern).is_found(output)
