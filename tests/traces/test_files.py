"""OTLP JSON files. Those in data/ were written by real libraries: see the scripts there."""

import base64
import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalhouse as eh
from evalhouse.importing import otlp_files
from evalhouse.importing.otlp_files import is_otlp, read_otlp
from evalhouse.sources import json_values
from evalhouse_core.errors import EvalhouseError, InvalidDataError, LimitExceededError, NotFoundError

DATA = Path(__file__).parent / "data"
QUESTION, ANSWER = "Is it raining in Oslo?", "Yes, it is raining in Oslo."
WEATHER = {"name": "weather", "arguments": '{"city":"Oslo"}', "result": "rain"}


def app_on(house):
    return eh.App(app_name="app", connector=house)


def request():
    return json.loads((DATA / "openinference_langchain.jsonl").read_text())


def spans_in(document):
    return document["resourceSpans"][0]["scopeSpans"][0]["spans"]


@pytest.mark.parametrize("name", ["openinference_openai", "genai_openai_logs", "genai_pydantic_ai"])
def test_each_convention_gives_the_same_record_of_a_tool_loop(house, name):
    run = app_on(house).import_traces(DATA / f"{name}.jsonl", run_name="prod")

    (record,) = run.get_record_details().to_dict("records")
    assert (record["input"], record["output"], record["tool_calls"]) == (QUESTION, ANSWER, [WEATHER])
    assert (record["prompt_tokens"], record["completion_tokens"], record["total_tokens"]) == (40, 10, 50)
    assert record["model"] == "small"
    assert 0 < record["latency"] < 10


def test_a_langchain_rag_trace(house):
    run = app_on(house).import_traces(DATA / "openinference_langchain.jsonl", run_name="prod")

    (record,) = run.get_record_details().to_dict("records")
    assert (record["input"], record["output"], record["total_tokens"]) == (QUESTION, ANSWER, 25)
    assert record["retrieved_contexts"] == ["Oslo, the capital, is wet in autumn.", "Bergen is wetter."]
    assert run.get_status() == eh.RunStatus.INVOCATION_COMPLETED


def test_trulens_spans_give_what_trulens_reads_from_them(house):
    expected = pd.read_json(DATA / "trulens_records.jsonl", lines=True).set_index("record_id")

    ours = app_on(house).import_traces(DATA / "trulens.jsonl", run_name="prod").get_record_details()

    ours = ours.set_index("record_id").loc[expected.index]
    assert list(ours.input) == list(expected.input)
    assert list(ours.output.fillna("")) == list(expected.output)
    assert list(ours.total_tokens.fillna(0)) == list(expected.total_tokens)
    assert list(ours.latency) == pytest.approx(list(expected.latency), abs=3e-6)
    assert list(ours["Answer Length"]) == pytest.approx(list(expected["Answer Length"]), nan_ok=True)
    assert list(ours.error.dropna()) == ["'Atlantis'"] * 2


def test_the_public_trace_with_base64_ids_and_an_empty_root(embedded, shared_data):
    path = shared_data / "traces" / "openinference" / "rag_earnings_agent.json"
    run = app_on(embedded).import_traces(path, run_name="prod")

    (record,) = run.get_record_details().to_dict("records")
    assert record["record_id"] == "b47d761fe79be88aee41342cdd527268"
    assert record["input"] == "what was meta's revenue in Q4 2023"
    assert record["output"] == "Meta Platforms Inc.'s revenue in Q4 2023 was $40.1 billion."
    assert (len(record["retrieved_contexts"]), record["total_tokens"]) == (3, 648)
    assert len(run.get_spans(record["record_id"])) == 18


def test_the_command_knows_a_trace_file_and_importing_it_again_adds_nothing(cli):
    results = [cli("ingest", "app", "prod", DATA / "trulens.jsonl", "--format", "json") for _ in range(2)]

    assert [json.loads(result.out)["records"] for result in results] == [8, 8]


def as_a_collector_writes_it(document):
    for span in spans_in(document):
        span |= {key: base64.b64decode(span[key]).hex().upper() for key in span if key.endswith("Id")}
        span |= {"kind": 1, "status": {"code": 1}, "startTimeUnixNano": int(span["startTimeUnixNano"])}
        span.setdefault("parentSpanId", "")
    return json.dumps(document)


def in_snake_case(document):
    return re.sub(r'"([a-z]+[A-Z]\w+)":', lambda key: re.sub("([A-Z])", r"_\1", key[0]).lower(), json.dumps(document))


@pytest.mark.parametrize(
    "write",
    [
        as_a_collector_writes_it,
        in_snake_case,
        lambda document: "\ufeff" + json.dumps([document], indent=2).replace("\n", "\r\n"),
        lambda document: f'{{"resourceMetrics": []}}\n\n{json.dumps(document)}\n{{}}\n',
        lambda document: json.dumps({"result": document}),
        lambda document: json.dumps({"trace": document}),
        lambda document: (
            json.dumps(document).replace("resourceSpans", "batches").replace('"scope', '"instrumentationLibrary')
        ),
    ],
)
def test_every_layout_gives_the_same_spans(tmp_path, write):
    path = tmp_path / "traces.json"
    path.write_text(write(request()), encoding="utf-8", newline="")

    assert is_otlp(path)
    assert list(read_otlp(path)) == list(read_otlp(DATA / "openinference_langchain.jsonl"))


@pytest.mark.parametrize("key", ["resourceLogs", "resource_logs", r"resource\u004cogs"])
def test_log_records_after_their_span_are_found_under_any_spelling_and_across_blocks(tmp_path, monkeypatch, key):
    monkeypatch.setattr(otlp_files, "_BLOCK", 5)
    ids = {"traceId": "a" * 32, "spanId": "b" * 16}
    span = ids | {"startTimeUnixNano": 1, "endTimeUnixNano": 2}
    logs = [{"scopeLogs": [{"logRecords": [ids | {"eventName": "gen_ai.choice"}]}]}]
    spans = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    (tmp_path / "traces.jsonl").write_text(f'{spans}\n{{"{key}": {json.dumps(logs)}}}\n')

    (read,) = read_otlp(tmp_path / "traces.jsonl")

    assert read.events == [{"name": "gen_ai.choice", "attributes": {}}]


def test_logged_rows_are_not_taken_for_traces(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps({"question": 'What is {"resourceSpans": []}?'}))

    assert not is_otlp(path)


def changed(**fields):
    document = request()
    spans_in(document)[2] |= fields
    return f"{json.dumps(request())}\n{json.dumps(document)}".encode()


def nested(depth):
    return {"arrayValue": {"values": [nested(depth - 1)]}} if depth else {"intValue": "1"}


PLACE = r"traces.json, request 2: resourceSpans\[0\].scopeSpans\[0\].spans\[2\]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed()[:-50], "traces.json is not valid JSON.*line 2 column"),
        (changed(traceId="nonsense!"), f"{PLACE}.traceId is 'nonsense!'. An id is 16 bytes"),
        (changed(spanId=None), f"{PLACE}.spanId is None"),
        (changed(endTimeUnixNano="soon"), f"{PLACE}.endTimeUnixNano is 'soon'"),
        (changed(attributes={"a": 1}), f"{PLACE}.attributes .* list of objects"),
        (changed(attributes=[{"key": 1}]), f"{PLACE}.attributes .* each with a key"),
        (changed(attributes=[{"key": "a", "value": "b"}]), f"{PLACE}.attributes .*'b' is not an OTLP value"),
        (changed(attributes=[{"key": "a", "value": nested(150)}]), f"{PLACE}.attributes .*limit of 100 levels"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"data": [{"traceID": "1", "spans": []}]}', "not OTLP: it has no 'resourceSpans', only 'data'"),
        (b"", "holds no spans"),
        (gzip.compress(changed()), "not UTF-8 text.*compressed"),
        (json.dumps(request()).replace('"key": "', '"key": "http.').encode(), "No span is an LLM app's"),
    ],
    ids=range(13),
)
def test_a_malformed_file_is_refused_with_the_place_and_the_cause_and_stores_nothing(
    embedded, tmp_path, content, message
):
    (tmp_path / "traces.json").write_bytes(content)

    with pytest.raises(InvalidDataError, match=message):
        app_on(embedded).import_traces(tmp_path / "traces.json", run_name="prod")

    assert [embedded.session.table(f"{embedded.home}.{name}").count() for name in ("RUNS", "SPANS")] == [0, 0]


def test_the_limit_is_on_a_request_and_not_on_the_file(tmp_path, monkeypatch):
    line = json.dumps(request())
    monkeypatch.setattr(json_values, "MAX_VALUE_CHARACTERS", 2 * len(line))
    (tmp_path / "lines.json").write_text(f"{line}\n" * 5)
    (tmp_path / "big.json").write_text(f"[{line}, {line}, {line}]")

    assert len(list(read_otlp(tmp_path / "lines.json"))) == 5 * 6
    with pytest.raises(LimitExceededError, match=rf"big.json holds a JSON value past .* {2 * len(line):,} .*Split it"):
        list(read_otlp(tmp_path / "big.json"))
    with pytest.raises(NotFoundError, match="absent"):
        list(read_otlp(tmp_path / "absent.json"))


def test_traces_of_other_services_are_counted_and_make_no_record(embedded, tmp_path):
    document = request()
    spans_in(document).append(spans_in(document)[-1] | {"traceId": "ab" * 16, "name": "GET /health", "attributes": []})
    (tmp_path / "traces.json").write_text(json.dumps(document))

    with pytest.warns(UserWarning, match="no span of an LLM app, which make no record: 1"):
        run = app_on(embedded).import_traces(tmp_path / "traces.json", run_name="prod")

    assert list(run.get_records().output) == [ANSWER]


KEYS = st.sampled_from(["key", "value", "values", "stringValue", "intValue", "arrayValue", "kvlistValue", "code"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.sampled_from([*spans_in(request())[0], "events", "droppedAttributesCount"]), JSON)
def test_any_value_in_any_field_is_read_or_refused(tmp_path_factory, field, value):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_bytes(changed(**{field: value}))

    try:
        outcome = len(list(read_otlp(path)))
    except EvalhouseError as error:
        outcome = error.message
    assert outcome == 12 or f"spans[2].{field}" in outcome
