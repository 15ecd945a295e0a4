"""Reading a judge's reply. A score comes from the one field named for it; nothing is guessed, clamped or rounded."""

import json
import re
import reprlib
from collections.abc import Callable
from statistics import fmean
from typing import Any

from evalhouse_core.errors import format_names
from evalhouse_core.statuses import ScoreStatus
from evalhouse_udfs.metrics.arguments import Arguments, is_blank
from evalhouse_udfs.metrics.definitions import Judge
from evalhouse_udfs.metrics.outcomes import Outcome, join_reasons, make_failure
from evalhouse_udfs.metrics.prompts import build_prompt, name_parts
from evalhouse_udfs.metrics.tokenization import split_words

INVALID_OUTPUT = "output validation error"  # In Cortex's error for a reply that was cut off or broke the schema.

# An answer that only declines needs no judge to find that it claims nothing. Other wordings are left to the judge.
_DECLINES = re.compile(r"(i m )?(sorry )?(but )?i (don t|dont|do not) know( the answer)?( sorry)?")
_PIECE = re.compile(r"\W?[^\W\d]+|\d+|[^\w\s]+")  # No usual tokenizer makes one token of two such pieces.
_FEWEST_TRUSTED = 1000  # A smaller count may leave out a prefix that the server had cached.
_WINDOW_STEP = 512
_CHARACTERS_IN_A_TOKEN = 5.5
_MOST_PARTS_ASKED_AGAIN = 100
_NO_CLAIM = "the answer makes no claim"


class _Unreadable(ValueError):
    """The reply is not a verdict on what was asked."""


class _NoAnswer(_Unreadable):
    """The call failed or its prompt was cut, which no other schema would mend."""


def score_without_judge(judge: Judge, arguments: Arguments) -> Outcome | None:
    """Score an empty answer, or a plain "I don't know", without calling the judge. Returns None for other answers."""
    names = [name for name, selector in judge.selectors.items() if selector.field == "output"]
    answers = [call[name] for call in arguments.calls() for name in names]
    if not answers:
        return None
    if judge.empty_output == "lowest" and is_blank(answers):
        return Outcome(ScoreStatus.SCORED, 0.0, "the answer is empty")
    if judge.empty_output == "not_applicable" and is_blank(answers):
        return Outcome(ScoreStatus.NOT_APPLICABLE, None, "the answer is empty")
    if judge.claims_only and all(_DECLINES.fullmatch(" ".join(split_words(answer or ""))) for answer in answers):
        return Outcome(ScoreStatus.NOT_APPLICABLE, None, _NO_CLAIM)
    return None


def read_reply(judge: Judge, arguments: Arguments, reply: str | None) -> Outcome:
    """The outcome in what AI_COMPLETE returned. One that cannot be read has failed, and keeps the raw reply.

    Its details also give the number of `parts`, if `build_second_request` may still get a verdict for each.
    """
    try:
        verdict = read_verdict(reply, lambda: build_prompt(judge, arguments))
        if judge.has_parts:
            return _read_parts(judge, arguments.parts, verdict)
        score = _read_score(judge, verdict)
        details = json.dumps(_name_category(judge, verdict)) if judge.categories else None
        return Outcome(ScoreStatus.SCORED, score, read_reason(verdict), details)
    except (ValueError, RecursionError) as error:
        why = str(error) if isinstance(error, _Unreadable) else "the judge's reply is not JSON"
        may_mend = 0 < len(arguments.parts) <= _MOST_PARTS_ASKED_AGAIN and not isinstance(error, _NoAnswer)
        return make_failure(why, {"reply": reply} | ({"parts": len(arguments.parts)} if may_mend else {}))


def read_verdict(reply: str | None, make_prompt: Callable[[], str]) -> Any:
    """The JSON that the judge wrote. Raises ValueError if there is none, or if the judge did not get all the prompt."""
    answer = json.loads(reply or "null")
    if isinstance(answer, dict) and isinstance(answer.get("value"), str):  # The docs leave its type open.
        answer["value"] = json.loads(answer["value"])
    verdict = _structured_output(answer)
    _check_prompt_not_cut(answer, make_prompt)
    return verdict


def is_invalid_output(error: str) -> bool:
    """True for the error of a call that the model did answer, but not with JSON of the schema."""
    return INVALID_OUTPUT in error[:120].lower()


def _structured_output(reply: Any) -> Any:
    match reply:
        case {"error": error} if error:
            kind = _Unreadable if is_invalid_output(str(error)) else _NoAnswer
            raise kind(f"the judge call failed: {str(error)[:500]}")
        case {"value": {"structured_output": [{"raw_message": message}]}}:
            return json.loads(message) if isinstance(message, str) else message
    raise _Unreadable("the judge gave no structured reply")


def _check_prompt_not_cut(reply: Any, make_prompt: Callable[[], str]) -> None:
    """Fail a reply whose prompt the server silently cut.

    It reports fewer tokens than the prompt can have; or just a context window's worth, for more text than fits there.
    """
    match reply:
        case {"value": {"usage": {"prompt_tokens": int(tokens)}}} if tokens > 0:
            fills_window = -tokens % _WINDOW_STEP <= 1
            if not fills_window and tokens < _FEWEST_TRUSTED:
                return
            prompt = make_prompt()
            if len(_PIECE.findall(prompt)) > tokens or (fills_window and len(prompt) > tokens * _CHARACTERS_IN_A_TOKEN):
                raise _NoAnswer(
                    f"the record is too long for the judge, which read {tokens} tokens of {len(prompt):,} characters"
                )


def _read_parts(judge: Judge, parts: list[dict[str, Any]], reply: Any) -> Outcome:
    found = reply.get("verdicts") if isinstance(reply, dict) else None
    names = name_parts(len(parts))
    if isinstance(reply, dict) and reply.keys() == set(names) and all(isinstance(it, dict) for it in reply.values()):
        found = [reply[name] | {"item": number} for number, name in enumerate(names, 1)]
    if not isinstance(found, list) or not all(isinstance(verdict, dict) for verdict in found):
        raise _Unreadable("the judge's reply has no list of verdicts")
    numbers = [verdict.get("item") for verdict in found]
    if not all(map(_is_number, numbers)) or sorted(numbers) != list(range(1, len(parts) + 1)):
        raise _Unreadable(f"the judge gave verdicts for items {reprlib.repr(numbers)}, not for 1 to {len(parts)}")
    verdicts = [
        {"item": int(verdict["item"]), "score": _read_part_score(judge, verdict), "reason": read_reason(verdict)}
        | {"text": _excerpt(judge, part), **_name_category(judge, verdict)}
        for verdict, part in zip(sorted(found, key=lambda verdict: verdict["item"]), parts, strict=True)
    ]
    details = json.dumps({"verdicts": verdicts})
    scores = [verdict["score"] for verdict in verdicts if isinstance(verdict["score"], float)]
    if not scores:
        return Outcome(ScoreStatus.NOT_APPLICABLE, None, _NO_CLAIM, details)
    return Outcome(ScoreStatus.SCORED, fmean(scores), join_reasons(verdicts), details)


def _read_part_score(judge: Judge, verdict: dict[str, Any]) -> float | None:
    score = _read_score(judge, verdict)
    if not judge.claims_only:
        return score
    if not isinstance(verdict.get("skip"), bool):
        raise _Unreadable("a verdict does not say whether its item is to be skipped")
    return None if verdict["skip"] else score


def _read_score(judge: Judge, verdict: Any) -> float:
    if not isinstance(verdict, dict) or "score" not in verdict:
        raise _Unreadable("the judge's reply has no score")
    score = verdict["score"]
    if not (_is_number(score) or isinstance(score, str)) or score not in judge.choices:
        numbers = f"a whole number from {judge.min_score_val} to {judge.max_score_val}"
        wanted = f"one of {format_names(judge.categories)}" if judge.categories else numbers
        raise _Unreadable(f"the judge's score {reprlib.repr(score)} is not {wanted}")
    return judge.choices[score]


def _name_category(judge: Judge, verdict: dict[str, Any]) -> dict[str, str]:
    return {"category": verdict["score"]} if judge.categories else {}


def read_reason(verdict: dict[str, Any]) -> str:
    """The reason in a verdict. Raises ValueError if it has none."""
    if not isinstance(reason := verdict.get("reason"), str):
        raise _Unreadable("the judge's reply has no reason")
    return reason


def _excerpt(judge: Judge, part: dict[str, Any], most: int = 300) -> str:
    """Enough of a part to tell which one a verdict is about."""
    value = next((part[name] for name in sorted(part) if judge.selectors[name].is_series), None)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= most else text[:most] + "…"


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
