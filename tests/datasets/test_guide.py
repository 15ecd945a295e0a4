"""The guide to datasets prints what it shows."""

import re
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "datasets.md"


@pytest.mark.slow
def test_the_guides_output_is_real(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    folder.rename(".evalhouse")
    steps = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    assert len(steps) == GUIDE.read_text().count("```python")
    namespace = {"__name__": "__main__"}
    try:
        for code, shown in steps:
            exec(code, namespace)
            assert capsys.readouterr().out == shown
    finally:
        namespace["house"].close()
