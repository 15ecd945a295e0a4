"""A judge's trial call: its own prompt and schema on a made-up record, read as any other reply is."""

from typing import Any

from evalhouse_udfs.metrics.definitions import Judge, PairJudge
from evalhouse_udfs.metrics.outcomes import Outcome
from evalhouse_udfs.metrics.pair_prompts import build_pair_prompt, read_pair_reply
from evalhouse_udfs.metrics.prompts import build_prompt, build_second_request, make_up_arguments, response_format
from evalhouse_udfs.metrics.reply_parsing import read_reply

PROBE_TEXT = "The ferry leaves the harbour at noon."
_TEXTS = {False: PROBE_TEXT, True: f"{PROBE_TEXT} Tickets are sold on board."}


def build_probe(judge: Judge, again: bool) -> tuple[str, dict[str, Any]]:
    """The prompt and the schema. `again` gives another record, and asks for parts as a job's second request does."""
    if isinstance(judge, PairJudge):
        return str(build_pair_prompt(judge, _make_up_pair(again))), response_format(judge)
    prompt = build_prompt(judge, make_up_arguments(judge, _TEXTS[again]))
    ending, schema = build_second_request(judge, 1) if again and judge.has_parts else ("", response_format(judge))
    return prompt + ending, schema


def read_probe(judge: Judge, again: bool, reply: str | None) -> Outcome:
    """The outcome in the reply to `build_probe`."""
    if isinstance(judge, PairJudge):
        return read_pair_reply(judge, _make_up_pair(again), reply)
    return read_reply(judge, make_up_arguments(judge, _TEXTS[again]), reply)


def _make_up_pair(again: bool) -> dict[str, Any]:
    question = {"question": "When does the ferry leave?"}
    return {"first": question | {"answer": _TEXTS[again]}, "second": question | {"answer": "Soon."}}
