"""Finds the examples in the docs."""

import re

_BLOCK = re.compile(r"^(<!-- not run: [^\n]*-->\n+)?```(python|sql|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages(root):
    """A checkout's README and docs."""
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def examples(page):
    """The language and the code of each block that is meant to run."""
    return [[language, code] for skipped, language, code in _BLOCK.findall(page.read_text()) if not skipped]
