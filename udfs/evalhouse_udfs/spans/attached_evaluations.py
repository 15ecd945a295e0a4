"""Turn the evaluations that OpenInference and GenAI attach to a span into score spans like TruLens's."""

from typing import Any

from evalhouse_udfs.spans.attribute_values import as_list, drop_none, get_fields, to_text
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from evalhouse_udfs.spans.conventions import EVALUATED_SPAN, EVALUATION_EVENT, EVALUATION_FIELDS, EVALUATION_OF
from evalhouse_udfs.spans.step import Step

_EVENT_KEYS = {
    "name": "gen_ai.evaluation.name",
    "score": "gen_ai.evaluation.score.value",
    "label": "gen_ai.evaluation.score.label",
    "explanation": "gen_ai.evaluation.explanation",
    "error": "error.type",
}


def build_score_spans(step: Step) -> list[dict[str, Any]]:
    """A span for each evaluation, with its `metric` and the `trace`, `record` and `attributes` of a packed span.

    One that is of a whole conversation also has its `session`, and `session.` before its name.
    """
    results = [result for result in _read_evaluations(step) if result.get("name")]
    trace_id, _, target = str(step.attributes.get(EVALUATED_SPAN, f"{step.trace_id}/{step.span_id}")).partition("/")
    return [
        {
            **({"session": result["session"]} if "session" in result else {}),
            "metric": to_text(result["name"]),
            "trace": {"trace_id": trace_id, "span_id": f"{step.span_id}.{place:04}"},
            "record": {"name": to_text(result["name"]), "parent_span_id": target},
            "attributes": _to_attributes(result, result.get("session", target)),
        }
        for place, result in enumerate(results)
    ]


def _read_evaluations(step: Step) -> list[dict[str, Any]]:
    results, session = [], to_text(step.fields.get("session_id"))
    for field in EVALUATION_FIELDS.values():
        found = [get_fields(inner) for item in as_list(step.fields.get(field)) for inner in get_fields(item).values()]
        if not field.startswith("session."):
            results += [{key: value for key, value in it.items() if key != "session"} for it in found]
        elif session:
            results += [{**it, "name": f"session.{it['name']}", "session": session} for it in found if it.get("name")]
    for event in map(get_fields, as_list(step.record.get("events"))):
        if event.get("name") == EVALUATION_EVENT:
            results.append({name: get_fields(event.get("attributes")).get(key) for name, key in _EVENT_KEYS.items()})
    return results


def _to_attributes(result: dict[str, Any], target: str) -> dict[str, Any]:
    score, label, error = result.get("score"), to_text(result.get("label")), result.get("error")
    if score is None and label and not error:
        error = f"The imported result has the label {label!r}, but no score."
    attributes = {
        A.SPAN_TYPE: A.SpanType.EVAL_ROOT.value,
        A.EVAL_ROOT.METRIC_NAME: to_text(result["name"]),
        A.EVAL_ROOT.SCORE: score,
        A.EVAL_ROOT.EXPLANATION: result.get("explanation") or label,
        A.EVAL_ROOT.ERROR: error,
        EVALUATION_OF: f"{target}/{result.get('identifier', '')}",
    }
    return drop_none(attributes)
