"""Finds the examples in the docs."""

import re
from typing import NamedTuple

_BLOCK = re.compile(
    r"^(<!-- not run: [^\n]*-->\n+)?```(python|sql|sh)\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)


class Example(NamedTuple):
    """A block that is meant to run. `shown` is the block of text right after it, which is what it prints."""

    language: str
    code: str
    shown: str = ""


def pages(root):
    """A checkout's README and docs."""
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def examples(page):
    return [Example(*parts) for skipped, *parts in _BLOCK.findall(page.read_text()) if not skipped]
