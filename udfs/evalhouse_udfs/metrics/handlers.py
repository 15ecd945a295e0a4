"""The UDFs that scoring runs on. Each takes a definition and a record's selected values, both as JSON."""

import functools
import json
from collections.abc import Callable
from typing import Any

import pandas as pd
from pydantic_core import from_json

from evalhouse_core.text import json_text
from evalhouse_udfs.metrics.arguments import Arguments, build_arguments
from evalhouse_udfs.metrics.definitions import Code, Definition, Judge, PairJudge, load_definition
from evalhouse_udfs.metrics.outcomes import (
    NotApplicable,
    Outcome,
    combine_parts,
    from_exception,
    from_value,
    make_failure,
)
from evalhouse_udfs.metrics.pair_prompts import build_pair_prompt, read_pair_reply
from evalhouse_udfs.metrics.prompts import build_prompt
from evalhouse_udfs.metrics.reply_parsing import read_reply, score_without_judge
from evalhouse_udfs.metrics.specs import build_scorer
from evalhouse_udfs.vectorized import vectorized

_load_cached = functools.lru_cache(maxsize=128)(load_definition)


@vectorized
def judge_prompts(batch: pd.DataFrame) -> "pd.Series[Any]":
    """The prompt that a judge is sent for a record, or NULL where the outcome needs no call.

    definition: the judge's definition, as RUN_METRICS holds it.
    selected: the record's values, by selector name.
    """
    return pd.Series([_make_prompt(*row) for row in _read_rows(batch)], dtype=object)


@vectorized
def metric_calls(batch: pd.DataFrame) -> "pd.Series[Any]":
    """The arguments of each call that a user's function needs for a record, as a JSON array of objects.

    definition: the metric's definition, as RUN_METRICS holds it.
    selected: the record's values, by selector name.
    """
    found = (_try_arguments(_load_cached(definition), selected) for definition, selected in _read_rows(batch))
    return pd.Series([json_text(arguments.calls() if arguments else []) for arguments in found], dtype=object)


@vectorized
def metric_outcomes(batch: pd.DataFrame) -> "pd.Series[Any]":
    """A metric's result on a record, as the JSON array [status, score, explanation, details], which may stop short.

    definition: the metric's definition, as RUN_METRICS holds it.
    selected: the record's values, by selector name.
    reply: what AI_COMPLETE returned for a judge, a user's function's JSON [{result}] or {error}, or else NULL.
    """
    outcomes = [_make_outcome_reader(definition)(selected, reply) for definition, selected, reply in _read_rows(batch)]
    return pd.Series(list(map(_as_json, outcomes)), dtype=object)


def _read_rows(batch: pd.DataFrame) -> "zip[tuple[Any, ...]]":
    columns = ([text if type(text) is str else None for text in batch[column].tolist()] for column in batch)
    return zip(*columns, strict=True)


def _as_json(outcome: Outcome) -> str:
    """Encode an outcome. A bare score, the commonest, is formatted by hand, which is four times as fast."""
    status, score, explanation, details = outcome
    return f'["{status!s}",{score!r}]' if score is not None and not (explanation or details) else json_text(outcome)


def _try_arguments(definition: Definition, selected: str) -> Arguments | None:
    try:
        return build_arguments(definition, from_json(selected))
    except (NotApplicable, ValueError):
        return None  # METRIC_OUTCOME meets the same exception, and records it.


def _make_prompt(definition: str, selected: str) -> str | None:
    judge = _load_cached(definition)
    if isinstance(judge, PairJudge):
        return build_pair_prompt(judge, from_json(selected))
    assert isinstance(judge, Judge)
    arguments = _try_arguments(judge, selected)
    return None if arguments is None or score_without_judge(judge, arguments) else build_prompt(judge, arguments)


@functools.lru_cache(maxsize=128)
def _make_outcome_reader(text: str) -> Callable[[str, str | None], Outcome]:
    definition = _load_cached(text)
    score = _make_scorer(definition)

    def outcome(selected: str, reply: str | None) -> Outcome:
        try:
            if isinstance(definition, PairJudge):
                return read_pair_reply(definition, from_json(selected), reply)
            return score(build_arguments(definition, from_json(selected)), reply)
        except Exception as error:  # One record's fault must not fail the statement.
            return from_exception(error)

    return outcome


def _make_scorer(definition: Definition) -> Callable[[Arguments, Any], Outcome]:
    if isinstance(definition, Judge):
        return lambda arguments, reply: (
            score_without_judge(definition, arguments) or read_reply(definition, arguments, reply)
        )
    if isinstance(definition, Code):
        function = build_scorer(definition)
        if not definition.has_parts:
            return lambda arguments, _: from_value(definition, function(**arguments.shared))
        return lambda arguments, _: combine_parts(
            definition, [from_value(definition, function(**call)) for call in arguments.calls()]
        )
    return lambda _, reply: _read_function_reply(definition, json.loads(reply))


def _read_function_reply(definition: Definition, reply: Any) -> Outcome:
    if isinstance(reply, dict):
        return make_failure(reply["error"])
    return combine_parts(definition, [from_value(definition, call.get("result")) for call in reply])
