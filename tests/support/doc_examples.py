"""Finds the examples in the docs."""

import re

_BLOCK = re.compile(r"^(<!-- not run: [^\n]*-->\n+)?```(python|sql|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages(root):
    """A checkout's README and docs."""
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def examples(page):
    """The language and the code of each block that is meant to run."""
    return [[language, code] for skipped, language, code in _BLOCK.findall(page.read_text()) if not skipped]


def check_shown_output(page, capsys):
    """Run a page's Python, and compare what it prints with its blocks of text. It must open a `house`."""
    namespace, printed = {}, []
    try:
        for code in (code for language, code in examples(page) if language == "python"):
            exec(code, namespace)
            printed.append(" ".join(capsys.readouterr().out.split()))
    finally:
        namespace["house"].close()
    shown = re.findall(r"```text\n(.*?)```", page.read_text(), re.DOTALL)
    assert "\n".join(filter(None, printed)) == "\n".join(" ".join(text.split()) for text in shown)
