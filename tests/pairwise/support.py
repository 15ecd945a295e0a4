"""Scripted pairwise judges, and runs whose answers carry their own quality."""

import json
import re

from tests.support.runs import log_run

CRITERIA = "Which helps more?"


def read_prompt(prompt):
    """The values that the judge was shown, by name."""
    return {
        name: json.loads(text)
        for name, text in re.findall(r"^(\w*(?:question|answer|conversation)): (.*)$", prompt, re.M)
    }


def choose_by(judge, choose):
    """Reply with the winner, or the whole reply, that `choose(first_answer, second_answer)` gives."""

    def reply(request):
        if not request.schema:
            return "OK"
        shown = read_prompt(request.prompt)
        winner = choose(shown["first_answer"], shown["second_answer"])
        return {"reason": "Scripted.", "winner": winner} if winner in ("first", "second", "tie") else winner

    judge.reply = reply


def by_quality(first, second):
    """Answers start with a digit, and the higher wins."""
    return "tie" if first[0] == second[0] else "first" if first[0] > second[0] else "second"


def answer_run(house, name, answers, inputs=None, columns=None, **config):
    """A run with these answers. Inputs default to q0, q1 and so on."""
    inputs = [f"q{row}" for row in range(len(answers))] if inputs is None else inputs
    return log_run(house, name, {"input": inputs, "output": answers} | (columns or {}), **config)


def two_runs(house, qualities_a, qualities_b, **more):
    """Runs 'a' and 'b', whose answers all differ."""
    sides = zip("ab", (qualities_a, qualities_b), strict=True)
    return [answer_run(house, name, [f"{it} {name}{row}" for row, it in enumerate(own)], **more) for name, own in sides]


def counts(verdict):
    return verdict.wins, verdict.ties, verdict.losses
