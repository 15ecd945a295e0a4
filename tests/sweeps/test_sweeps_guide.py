from pathlib import Path

import pytest

from tests.support.doc_examples import check_shown_output


@pytest.mark.slow
def test_the_guide_shows_what_it_prints(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    folder.rename(".evalhouse")
    check_shown_output(Path(__file__).parents[2] / "docs" / "sweeps.md", capsys)
