"""The dataset spec that a source's column names imply, so that usual names need no mapping."""

from collections.abc import Mapping, Sequence

from evalhouse_core.dataset_spec import find_column, find_result_keys, normalize_column_name, validate_dataset_spec
from evalhouse_core.errors import InvalidDataError, format_names
from evalhouse_core.record_fields import RECORD_FIELDS

_INPUT, _OUTPUT, _EXPECTED = "record_root.input", "record_root.output", "record_root.ground_truth_output"
_OTHER_NAMES = {
    _INPUT: ("question", "query", "prompt", "user_input"),
    _OUTPUT: ("answer", "response", "actual_output"),
    _EXPECTED: ("expected", "expected_output", "expected_answer", "ground_truth", "reference", "target"),
    "record_root.input_id": ("case_id",),
    "record_root.ground_truth_tool_calls": ("expected_tool_calls",),
    "retrieval.retrieved_contexts": ("contexts", "context"),
    "retrieval.ground_truth_contexts": ("expected_contexts",),
    "cost.num_prompt_tokens": ("prompt_tokens",),
    "cost.num_completion_tokens": ("completion_tokens",),
    "cost.num_tokens": ("total_tokens",),
}
# In logs, these are the app's own answer, and an id that may differ from run to run.
_IN_CASES = {_EXPECTED: "answer", "record_root.input_id": "id"}
USUAL_NAMES = {
    field.spec_key: (field.spec_key.partition(".")[2], *_OTHER_NAMES.get(field.spec_key, ()))
    for field in RECORD_FIELDS
    if field.spec_key
}
"""For each key of a dataset spec, the columns that are taken for it. The first is preferred to the others."""


def infer_dataset_spec(
    columns: Sequence[str], given: Mapping[str, str | None] | None, *, has_results: bool
) -> dict[str, str]:
    """Map the columns that have a usual name, and keep the others as metadata.

    `given` maps keys to columns of other names, or to None for a key that is to stay empty. Rows without
    `has_results` are cases, in which `answer` is the expected one and `id` the case's.
    """
    chosen = validate_dataset_spec({key: column for key, column in (given or {}).items() if column is not None})
    taken = {found for column in chosen.values() for found in find_column(column, columns)}
    free = [column for column in columns if column not in taken and column.strip()]
    settled = validate_dataset_spec(dict.fromkeys(given or {}, "any")).keys()
    usual = {key: names for key, names in USUAL_NAMES.items() if has_results or not find_result_keys({key: "any"})}
    for key, (own, *others) in usual.items():
        found = find_column(own, free) or [column for name in others for column in find_column(name, free)]
        found = found or (find_column(_IN_CASES[key], free) if key in _IN_CASES and not has_results else [])
        if key in settled or not found:
            continue
        if len(found) > 1:
            raise InvalidDataError(
                f"Any of the columns {format_names(found)} could be the {own}. Say which, as in "
                f"columns={{{own.upper()!r}: {found[0]!r}}}."
            )
        chosen[key] = found[0]
        free.remove(found[0])
    if not chosen.keys() & {_INPUT, "record_root.input_id"}:
        raise InvalidDataError(
            f"None of the columns {format_names(columns, 50)} is named {format_names(USUAL_NAMES[_INPUT])}. "
            "Say which holds the input, as in columns={'INPUT': 'text'}."
        )
    tags = {f"metadata.{normalize_column_name(column)}": column for column in free}
    return validate_dataset_spec({key: column for key, column in tags.items() if key not in settled} | chosen)
