"""Read the score that TruLens or Snowflake stored in spans, for one record and one metric."""

from http import HTTPStatus
from statistics import fmean
from typing import Any

from evalhouse_udfs.spans.attribute_values import to_number, to_text
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from evalhouse_udfs.spans.conventions import EVALUATION_OF
from evalhouse_udfs.spans.step import Step

_FAILURE_MARK = -1.0

_STATUS = "ai.observability.eval_root.status"
_SCORED_PART = ("ai.observability.eval_root.args_metadata.", "ai.observability.eval_root.span_group", EVALUATION_OF)


def read_score(spans: list[Step], lowest: float | None) -> dict[str, Any]:
    """The score and its explanation, or why there is none.

    As in TruLens, each part of a record that was scored counts with its latest result, and the parts are averaged.
    TruLens writes -1 for a reply that it could not read, so -1 is a score only if `lowest` says that it can be one.
    """
    spans = sorted(spans, key=lambda step: (step.start, str(step.span_id)))
    latest = {_identify_part(step): step for step in spans if step.type == A.SpanType.EVAL_ROOT}
    if not latest:
        return {"explanation": "The span that holds the imported score has not arrived."}
    roots = list(latest.values())
    direction = {"higher_is_better": roots[-1].attributes.get(A.EVAL_ROOT.HIGHER_IS_BETTER)}
    scores = []
    for root in roots:
        score = to_number(root.attributes.get(A.EVAL_ROOT.SCORE))
        least = _FAILURE_MARK if EVALUATION_OF in root.attributes else lowest  # Only TruLens writes the mark.
        if problem := root.error or _read_failure(root) or _find_problem(score, least):
            return direction | {"explanation": problem}
        scores.append(score or 0.0)
    return direction | {"score": fmean(scores), "explanation": _join_explanations(roots, spans)}


def _identify_part(root: Step) -> str:
    """A key for the part of the record that was scored, such as one of its retrievals."""
    return str(sorted((key, str(value)) for key, value in root.attributes.items() if key.startswith(_SCORED_PART)))


def _read_failure(root: Step) -> str | None:
    """Snowflake gives a result an HTTP status, and writes the score 0 beside one that is not 200."""
    code = root.attributes.get(f"{_STATUS}.code")
    if code is None or to_number(code) == HTTPStatus.OK:
        return None
    return f"The judge's status is {code}: {root.attributes.get(f'{_STATUS}.message', 'no message')}"


def _find_problem(score: float | None, lowest: float | None) -> str | None:
    if score is None or abs(score) > 1e100:
        return "The imported result has no score."
    if score == _FAILURE_MARK and (lowest is None or lowest > _FAILURE_MARK):
        return "The imported score is -1, which TruLens writes for a reply that it could not read."
    return None


def _join_explanations(roots: list[Step], spans: list[Step]) -> str | None:
    """The roots' own explanations, or else those of the judge calls beneath them."""
    kept = {to_text(root.attributes.get(A.EVAL.EVAL_ROOT_ID)) for root in roots}
    own = [root.attributes.get(A.EVAL_ROOT.EXPLANATION) for root in roots]
    calls = [step for step in spans if to_text(step.attributes.get(A.EVAL.EVAL_ROOT_ID)) in kept]
    reasons = own if any(own) else [step.attributes.get(A.EVAL.EXPLANATION) for step in calls]
    return "\n\n".join(dict.fromkeys(to_text(reason) or "" for reason in reasons if reason)) or None
