"""The guide to releases prints what it shows."""

import re
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "releases.md"


@pytest.mark.slow
def test_the_guide_to_releases_shows_real_output(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    folder.rename(".evalhouse")
    namespace = {"__name__": "__main__"}
    for code, shown in re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", GUIDE.read_text(), re.DOTALL):
        exec(code, namespace)
        assert capsys.readouterr().out.split() == shown.split()
    namespace["house"].close()
