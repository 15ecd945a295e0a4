"""Replies for the scripted judge, shaped by the schema and by the numbered items of the prompt."""

import re


def item_count(prompt):
    return len(re.findall(r"^Item \d+\. ", prompt, re.MULTILINE))


def fair_reply(prompt, schema, score=None):
    """A well-formed verdict that gives everything `score`, or else the top of the scale."""
    properties = (schema or {}).get("properties", {})
    if "verdicts" in properties:
        verdict = fair_reply(prompt, properties["verdicts"]["items"], score)
        return {"verdicts": [{"item": number, **verdict} for number in range(1, item_count(prompt) + 1)]}
    if "winner" in properties:
        return {"reason": "As scripted.", "winner": "tie"}
    if "$defs" in (schema or {}):
        return dict.fromkeys(properties, fair_reply(prompt, schema["$defs"]["verdict"], score))
    top = properties.get("score", {}).get("enum", [3])[-1]
    skip = {"skip": False} if "skip" in properties else {}
    return {**skip, "reason": "As scripted.", "score": top if score is None else score}
