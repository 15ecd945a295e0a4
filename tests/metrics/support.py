"""Shorthand for the tests of metrics."""

import json

import pandas as pd

from evalhouse_udfs.metrics.handlers import judge_prompts, metric_outcomes
from evalhouse_udfs.metrics.outcomes import Outcome
from evalhouse_udfs.metrics.specs import parse_metric
from tests.support.verdicts import fair_reply

STANDARD = ["coherence", "answer_relevance", "context_relevance", "groundedness", "correctness"]


def _definition(spec):
    return parse_metric({"name": spec} if isinstance(spec, str) else spec, "client").definition.as_json()


def outcome(spec, reply=None, **selected):
    """What the METRIC_OUTCOME function gives for one record."""
    batch = pd.DataFrame([[_definition(spec), json.dumps(selected), reply]])
    return Outcome(*json.loads(metric_outcomes(batch)[0]))


def prompt(spec, **selected):
    """What the JUDGE_PROMPT function gives for one record."""
    return judge_prompts(pd.DataFrame([[_definition(spec), json.dumps(selected)]]))[0]


def reply_of(message):
    """A structured reply as AI_COMPLETE wraps it."""
    return json.dumps({"value": {"structured_output": [{"raw_message": message}]}, "error": None})


def rag_rows(count, answer="Answer {}."):
    """Columns for a log run that every standard judge can score."""
    return {
        "input": [f"Question {n}?" for n in range(count)],
        "output": [answer.format(n) for n in range(count)],
        "truth": [f"Answer {n}." for n in range(count)],
        "contexts": [[f"First context {n}", f"Second context {n}"] for n in range(count)],
    }


def results(run, metric):
    """Each record's (status, score), in the source's order."""
    details = run.get_record_details()
    scores = [None if pd.isna(score) else score for score in details[metric]]
    statuses = [None if pd.isna(status) else status for status in details[f"{metric}__status"]]
    return list(zip(statuses, scores, strict=True))


def rows_of(house, table):
    """All rows of one of our tables."""
    return house.session.table(f"{house.home}.{table}").collect()


def verdict_replies(house):
    """The rows of JUDGE_REPLIES, less the trials of the model."""
    return [row for row in rows_of(house, "JUDGE_REPLIES") if row["REPLY_KEY"] != "trial call"]


def verdict_requests(judge):
    """The scripted judge's requests, less the trials of the model."""
    return [request for request in judge.requests if request.schema]


def script(judge, reply):
    """Answer verdict requests with `reply(request)`, or fairly where that gives None."""
    judge.reply = lambda request: (request.schema and reply(request)) or fair_reply(request.prompt, request.schema)
