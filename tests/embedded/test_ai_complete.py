import json
import signal
import threading
import time
from email.utils import formatdate

import pytest
from snowflake.snowpark import functions as F

from tests.embedded.support import refused, run
from tests.support.judge_server import DISCONNECT, HANG, TRICKLE, Body, Fault

FORMAT = "{'type': 'json', 'schema': {'type': 'object', 'properties': {'a': {'type': 'integer'}}}}"
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}


def complete(session, options=""):
    [(text,)] = run(session, f"SELECT AI_COMPLETE(model => 'Some-Model', prompt => 'four'{options})")
    return text and json.loads(text)


def row_error(session):
    result = complete(session, f", response_format => {FORMAT}, return_error_details => TRUE")
    assert result["value"] is None
    return result["error"]


def test_the_four_shapes_and_the_error_wrapper(session, judge):
    judge.reply = lambda _: '{"a": 1}'
    assert complete(session) == '{"a": 1}'
    assert complete(session, f", response_format => {FORMAT}") == {"a": 1}
    detailed = complete(session, ", show_details => TRUE")
    assert (detailed["choices"], detailed["model"], detailed["usage"]) == (
        [{"messages": '{"a": 1}'}],
        "Some-Model",
        USAGE,
    )
    both = complete(session, f", response_format => {FORMAT}, show_details => TRUE, return_error_details => TRUE")
    assert (both["error"], both["value"]["structured_output"][0]["raw_message"]) == (None, {"a": 1})


def test_the_request_holds_what_was_given_and_no_other_key(session, judge, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    judge.reply = lambda _: {}
    schema = {"type": "object", "properties": {"Why": {"description": "it's"}, "A": {}}, "required": ["Why", "A"]}
    call = F.ai_complete(
        "m", F.lit("p"), model_parameters={"max_tokens": 9}, response_format={"type": "json", "schema": schema}
    )
    session.range(1).select(call).collect()
    monkeypatch.setenv("EVALHOUSE_JUDGE_API_KEY", "ours")
    complete(session)
    first, second = judge.requests
    assert (first.model, first.prompt, first.body["max_tokens"], first.body["temperature"]) == ("m", "p", 9, 0)
    assert (first.schema, list(first.schema["properties"])) == (schema, ["Why", "A"])
    assert (first.headers.get("authorization"), second.headers["authorization"]) == (None, "Bearer ours")


@pytest.mark.parametrize(
    "wrapped",
    [
        "TRY_PARSE_JSON({})",
        "PARSE_JSON({})",
        "TO_JSON({})",
        "NULLIF({}::VARCHAR, '')",
        "GREATEST({}::INT, 0)",
        "TYPEOF({})",
    ],
)
def test_one_call_a_row_and_none_to_describe(session, judge, wrapped):
    judge.reply = lambda request: request.prompt
    expression = wrapped.format("AI_COMPLETE('m', $1)")
    frame = session.sql(f"SELECT {expression} AS R FROM VALUES ('1'), ('2'), (NULL)").filter("R IS NOT NULL")
    assert (frame.columns, judge.requests) == (["R"], [])
    assert len(frame.collect()) == len(judge.requests) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model => COLUMN1, prompt => 'p'", "'model' to function AI_COMPLETE needs to be constant"),
        ("model => 'm', prompt => 'p', temperature => 0", "do not match any signature"),
        ("'m', 'p', response_format => '{}'", "expected an OBJECT"),
        ("'m', 'p', response_format => {'type': 'json', 'schema': {'items': {'maxLength': 1}}}", "maxLength"),
        ("'m', 'p', response_format => {'type': 'json', 'schema': {'type': 'number', 'minimum': 0}}", "minimum"),
    ],
)
def test_what_cortex_refuses_is_refused_before_any_call(session, judge, arguments, message):
    refused(session, f"SELECT AI_COMPLETE({arguments}) FROM VALUES ('m')", message)
    assert not judge.requests


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Fault(500), "HTTP 500"),
        (Fault(400, "too long"), "too long"),
        (Fault(429), "HTTP 429"),
        (Fault(200), "not a chat completion"),
        (Fault(403, "filtered"), "HTTP 403"),
        (Body([1]), "not a chat completion"),
        (Body({"choices": [{"message": {"content": 7}}]}), "not a chat completion"),
        (HANG, "timed out"),
        (TRICKLE, "timed out"),
        (DISCONNECT, "connection"),
        ('{"a": ', 'not valid JSON: {"a": '),
    ],
)
def test_a_failed_row_is_null_or_carries_its_error(session, judge, monkeypatch, reply, error):
    monkeypatch.setenv("EVALHOUSE_JUDGE_TIMEOUT", "0.2" if reply in (HANG, TRICKLE) else "30")
    judge.reply = lambda _: reply
    assert error in row_error(session)
    assert complete(session, f", response_format => {FORMAT}") is None


@pytest.mark.parametrize(("status", "message"), [(401, "refused EVALHOUSE_JUDGE_API_KEY"), (404, 'unknown model "m"')])
def test_a_bad_key_or_model_fails_the_statement_early_and_shows_no_key(session, judge, monkeypatch, status, message):
    monkeypatch.setenv("EVALHOUSE_JUDGE_API_KEY", "s3cret")
    judge.reply = lambda _: Fault(status, "bad s3cret")
    error = refused(session, "SELECT AI_COMPLETE('m', SEQ4()) FROM TABLE(GENERATOR(ROWCOUNT => 1000))", message)
    assert "s3cret" not in error.message
    assert len(judge.requests) < 100


def test_with_no_judge_the_error_says_how_to_set_one(session, monkeypatch):
    monkeypatch.delenv("EVALHOUSE_JUDGE_URL", raising=False)
    refused(session, "SELECT AI_COMPLETE('m', 'p')", "set EVALHOUSE_JUDGE_URL")


@pytest.mark.parametrize(("header", "least"), [("0.3", 0.3), (formatdate(0, usegmt=True), 0)])
def test_retry_after_is_honoured(session, judge, header, least):
    times = []
    judge.reply = lambda _: (times.append(time.monotonic()), Fault(429, headers={"Retry-After": header}))[-1]
    assert "HTTP 429" in row_error(session)
    assert len(times) == 3
    assert times[1] - times[0] >= least


def test_ctrl_c_stops_the_calls_and_stores_nothing(session, judge, monkeypatch):
    monkeypatch.setenv("EVALHOUSE_JUDGE_CONCURRENCY", "1")
    monkeypatch.setenv("EVALHOUSE_JUDGE_TIMEOUT", "5")
    judge.reply = lambda _: (signal.pthread_kill(threading.main_thread().ident, signal.SIGINT), HANG)[-1]
    run(session, "CREATE TABLE T AS SELECT 'p'::VARIANT AS V FROM TABLE(GENERATOR(ROWCOUNT => 3))")
    with pytest.raises(KeyboardInterrupt):
        run(session, "INSERT INTO T SELECT AI_COMPLETE('m', V) FROM T")
    assert (len(judge.requests), session.table("T").count()) == (1, 3)


def test_requests_run_side_by_side_up_to_the_bound(session, judge, monkeypatch):
    monkeypatch.setenv("EVALHOUSE_JUDGE_CONCURRENCY", "3")
    together, in_flight, most = threading.Barrier(3, timeout=30), set(), []

    def reply(request):
        in_flight.add(request.prompt)
        together.wait()
        most.append(len(in_flight))
        in_flight.remove(request.prompt)
        return request.prompt

    judge.reply = reply
    rows = session.range(12).select("ID", F.ai_complete("m", F.col("ID").cast("string")).cast("int")).collect()
    assert [tuple(row) for row in rows] == [(n, n) for n in range(12)]
    assert max(most) == 3
