"""The guide to labels shows what it prints, with a scripted judge whose first rubric rewards a friendly tone."""

import re
from pathlib import Path

import pytest

from tests.support.doc_examples import examples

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
    namespace, printed = {}, []
    try:
        for code in (code for language, code in examples(PAGE) if language == "python"):
            exec(code, namespace)
            printed.append(" ".join(capsys.readouterr().out.split()))
    finally:
        namespace["house"].close()
    shown = re.findall(r"```text\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert "\n".join(filter(None, printed)) == "\n".join(" ".join(text.split()) for text in shown)
