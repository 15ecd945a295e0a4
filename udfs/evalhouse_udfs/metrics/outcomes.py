"""The result of one metric on one record, and how a function's return value becomes one."""

import json
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from evalhouse_core.statuses import ScoreStatus
from evalhouse_udfs.metrics.definitions import Definition


class Outcome(NamedTuple):
    """A row of SCORES, less its key. `details` is JSON text."""

    status: ScoreStatus
    score: float | None = None
    explanation: str | None = None
    details: str | None = None


class NotApplicable(Exception):
    """Raise it in a metric, with the reason, for a record about which the metric has nothing to say."""


def make_failure(why: str, details: object = None) -> Outcome:
    return Outcome(ScoreStatus.FAILED, None, why, None if details is None else json.dumps(details))


def from_exception(error: Exception) -> Outcome:
    """The outcome for a record whose scoring raised."""
    if isinstance(error, NotApplicable) or type(error).__name__ == "SkipEval":  # TruLens's name for it.
        return Outcome(ScoreStatus.NOT_APPLICABLE, None, str(error) or "the metric passed over this record")
    return make_failure(f"{type(error).__name__}: {error}")


def from_value(definition: Definition, value: object) -> Outcome:
    """Read a number, a boolean, a (score, reasons) pair, or a mapping with a `score`. Anything else has failed."""
    explanation = details = None
    if type(value) not in (float, int, bool):
        value, explanation, details = _unpack_value(value)
        if not isinstance(value, Real | Decimal | np.bool_):
            return Outcome(ScoreStatus.FAILED, None, f"the metric gave {reprlib.repr(value)}, not a number", details)
    score = float(value)  # type: ignore[arg-type]
    if problem := _check_range(definition, score):
        return Outcome(ScoreStatus.FAILED, None, f"the metric gave {score:g}, {problem}", details)
    return Outcome(ScoreStatus.SCORED, score, explanation, details)


def combine_parts(
    definition: Definition, parts: Sequence[Outcome], aggregate: Callable[[list[float]], object] = fmean
) -> Outcome:
    """One outcome from those of a record's parts, each of which is kept. If one part failed, the record has."""
    if not definition.has_parts:
        return parts[0]
    verdicts = [
        {"item": number, "score": part.score, "reason": part.explanation} for number, part in enumerate(parts, 1)
    ]
    details = json.dumps({"verdicts": verdicts})
    for number, part in enumerate(parts, 1):
        if part.status == ScoreStatus.FAILED:
            return Outcome(part.status, None, f"item {number}: {part.explanation}", details)
    scores = [part.score for part in parts if part.score is not None]
    if not scores:
        return parts[0]
    whole = from_value(definition, aggregate(scores))
    return whole._replace(explanation=whole.explanation or join_reasons(verdicts), details=details)


def join_reasons(verdicts: Sequence[Mapping[str, Any]]) -> str | None:
    """The parts' reasons as one explanation, a line each."""
    return "\n".join(f"{verdict['item']}. {verdict['reason']}" for verdict in verdicts if verdict["reason"]) or None


def _unpack_value(value: object) -> tuple[object, str | None, str | None]:
    """The score, the explanation and the details in a return value."""
    reasons: object = None
    if isinstance(value, tuple) and len(value) == 2:
        value, reasons = value
    elif isinstance(value, Mapping) and "score" in value:
        value, reasons = value["score"], {key: item for key, item in value.items() if key != "score"}
    if not isinstance(reasons, Mapping):
        return value, None if reasons is None else str(reasons), None
    reason = next((reasons[key] for key in ("explanation", "reason", "reasons") if reasons.get(key)), None)
    details = json.dumps(dict(reasons), default=str, skipkeys=True) if reasons else None
    return value, None if reason is None else str(reason), details


def _check_range(definition: Definition, score: float) -> str | None:
    if not math.isfinite(score):
        return "not a finite number"
    if definition.min_score is not None and score < definition.min_score:
        return f"below its lowest score of {definition.min_score:g}"
    if definition.max_score is not None and score > definition.max_score:
        return f"above its highest score of {definition.max_score:g}"
    return None
