"""The guide to labels shows what it prints, with a scripted judge whose first rubric rewards a friendly tone."""

from pathlib import Path

import pytest

from tests.support.doc_examples import check_shown_output

PAGE = Path(__file__).parents[2] / "docs" / "labels.md"


def reply(request):
    answers, friendly = "ships on Monday" in request.prompt, "Happy to help" in request.prompt
    score = 3 * answers if "Ignore its tone" in request.prompt else 2 * friendly + answers + (answers and not friendly)
    return {"reason": "Scripted.", "score": int(score)}


@pytest.mark.slow
def test_the_guide_shows_what_it_prints(folder, judge, monkeypatch, capsys):
    judge.reply = reply
    monkeypatch.chdir(folder.parent)
    folder.rename(".evalhouse")
    check_shown_output(PAGE, capsys)
