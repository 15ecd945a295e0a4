"""The guide to pairwise judging shows what it prints, with a scripted judge that prefers an answer with a date."""

from pathlib import Path

import pytest

from tests.pairwise.support import choose_by
from tests.support.doc_examples import check_shown_output

PAGE = Path(__file__).parents[2] / "docs" / "pairwise.md"


@pytest.mark.slow
def test_the_guide_shows_what_it_prints(folder, judge, monkeypatch, capsys):
    reason = "Only it says when the order arrives."
    choose_by(judge, lambda first, _: {"reason": reason, "winner": "first" if "Monday" in first else "second"})
    monkeypatch.chdir(folder.parent)
    folder.rename(".evalhouse")
    check_shown_output(PAGE, capsys)
