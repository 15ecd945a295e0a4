"""A scripted Cortex Agent and Snowflake's own evaluations of it, in the embedded warehouse's stand-ins."""

import json

import pandas as pd

from evalhouse_udfs.spans.attributes import SpanAttributes as A
from tests.support.traces import AGENT, NOON, add_events, judged, span, traced

JUDGE = "claude-sonnet-4-6"
STATUS, JUDGE_NAME = "ai.observability.eval_root.status.code", "ai.observability.eval.llm_judge_name"

requests = []
scripts = {}


def reply(text, query=None, found=(), **fields):
    """A reply as Snowflake documents it, after a search if there is a query."""
    search = {"tool_use_id": "t1", "type": "cortex_search", "name": "docs"}
    results = [{"type": "json", "json": {"search_results": [{"doc_id": "", "text": text} for text in found]}}]
    steps = [
        {"type": "tool_use", "tool_use": search | {"input": {"query": query}}},
        {"type": "tool_result", "tool_result": search | {"content": results, "status": "success"}},
    ]
    used = {"model_name": "planner", "input_tokens": {"total": 175, "cache_read": 50}, "output_tokens": {"total": 75}}
    thinking = {"type": "thinking", "thinking": {"text": "Let me see."}}
    content = [thinking, *(steps if query else []), {"type": "text", "text": text}]
    return {"role": "assistant", "content": content, "metadata": {"usage": {"tokens_consumed": [used]}}} | fields


def respond(version, request):
    said = [message["content"][0]["text"] for message in json.loads(request)["messages"]]
    requests.append(said)
    return json.dumps(scripts[version](said))


def add_version(house, version, script, specification=""):
    """Make a version of AGENT. `script` takes the texts of a request's messages, and returns the reply."""
    scripts[version] = script
    requests.clear()
    database, schema, name = AGENT.split(".")
    house.query(f"CREATE DATABASE IF NOT EXISTS {database}")
    house.query(f"CREATE SCHEMA IF NOT EXISTS {database}.{schema}")
    house.query(
        f'CREATE OR REPLACE FUNCTION {database}.{schema}."{name}!{version}"(REQUEST VARCHAR) RETURNS VARCHAR '
        f"LANGUAGE PYTHON RUNTIME_VERSION = '3.12' HANDLER = 'run' AS $$\n# {specification}\n"
        f"from tests.support.cortex_agents import respond\ndef run(request): return respond({version!r}, request)\n$$"
    )
    house.query(f"USE SCHEMA {house.home}")


def add_evaluation(house, run, scores, *, metric="answer_correctness", judge=JUDGE, failed=(), first=0, **changes):
    """Store an evaluation run as results and as events. Score n is for question n, and a failed one is written as 0."""
    rows, spans = [], []
    kind = "system" if metric == "answer_correctness" else "custom"
    for n, score in enumerate(scores, first):
        record, code = f"{run}-{n}", 500 if n in failed else 200
        tools = [{"tool_name": "docs", "tool_input": f"about {n}"}] if n % 2 else []
        row = {
            "INPUT": f"question {n}",
            "OUTPUT": f"answer {n}",
            "ERROR": "",
            "GROUND_TRUTH": json.dumps({"ground_truth_output": f"answer {n}", "ground_truth_invocations": tools}),
            "SCORE": 0.0 if n in failed else float(score),
            "STATUS": json.dumps({"status": code, "message": "Ok" if code == 200 else "Judge timed out"}),
            "CALLS": json.dumps([{"criteria": "Is it right?", "explanation": f"because {n}"}]),
        } | changes
        rows.append(row | {"RECORD_ID": record})
        root = {A.RECORD_ROOT.INPUT: row["INPUT"], A.RECORD_ROOT.OUTPUT: row["OUTPUT"]}
        root[A.RECORD_ROOT.GROUND_TRUTH_OUTPUT] = row["GROUND_TRUTH"]
        result = {STATUS: code, "ai.observability.eval.metric_type": kind} | ({JUDGE_NAME: judge} if judge else {})
        for call in json.loads(row["CALLS"]):
            result[A.EVAL_ROOT.EXPLANATION] = call["explanation"]
        spans += [traced(record, "ask", "record_root", root), judged(record, metric, row["SCORE"], result)]
    add_events(house, spans, agent_type="Cortex Agent", run=run, version="VERSION$1")
    with house.upload(pd.DataFrame(rows)) as table:
        house.query(
            f"INSERT INTO SNOWFLAKE.LOCAL.AI_EVALUATION_DATA SELECT '{AGENT}', 'Cortex Agent', '{run}', RECORD_ID, "
            "MD5(RECORD_ID), RECORD_ID, '2026-01-01 13:00:00 +01:00'::TIMESTAMP_TZ, 1500, INPUT, OUTPUT, ERROR, "
            f"GROUND_TRUTH, '{metric}', SCORE, '{kind}', PARSE_JSON(STATUS), PARSE_JSON(CALLS)::ARRAY, 100, 20, 3 "
            f"FROM {table}"
        )


def add_gateway_call(house, question, answer, version=None, at=NOON):
    """Store the span that the AI Gateway records for one request."""

    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 9}
    call["gen_ai.input.messages"] = messages("user", question)
    call["gen_ai.output.messages"] = messages("assistant", answer)
    call |= {"gen_ai.agent.version": version} if version else {}
    add_events(house, [span(question, "chat m", call, at=at)], agent="NO.SUCH.AGENT")
    _give_to_gateway(house, "chat m", "aigateway/tracing")


def add_gateway_client_span(house, question, at=NOON):
    """Store a span that a client exports to the AI Gateway, in the trace of the call with that question."""
    said = {"openinference.span.kind": "AGENT", "input.value": question, "output.value": "Yes."}
    add_events(house, [span(question, "client", said, at=at)], agent="NO.SUCH.AGENT")
    _give_to_gateway(house, "client", "openinference")


def _give_to_gateway(house, span_name, scope):
    house.query(
        "UPDATE SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS "
        f"SET RESOURCE_ATTRIBUTES = {{'snow.ai_gateway.name': 'SNOWFLAKE'}}, SCOPE = {{'name': '{scope}'}} "
        f"WHERE RECORD:name::VARCHAR = '{span_name}'"
    )


def add_guides_agent(house):
    """What docs/cortex-agents.md takes the reader to have."""
    add_version(house, "VERSION$1", lambda said: reply("30 days"))
    add_version(house, "VERSION$2", lambda said: reply("1 year" if "warranty" in said[-1] else "30 days"))
    for name in ("monday", "tuesday"):
        add_evaluation(house, name, [1, 0.5] * 10)
    add_gateway_call(house, "Hi?", "Hi!")
