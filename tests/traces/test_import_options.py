"""What an import shows, the mapping for unknown stacks, and the evaluations that are attached to spans."""

import json
from pathlib import Path

import pytest

import evalhouse as eh
from evalhouse.tracing.span_upload import send_spans, to_event_rows
from evalhouse_core.errors import ConflictError, InvalidArgumentError, InvalidDataError
from tests.support.traces import AGENT, add_events, hex_id, rag, span, trace_run

CHAT = {"openinference.span.kind": "LLM", "input.value": "Q", "output.value": "A"}
SHOP = {"shop.request": json.dumps({"body": {"utterance": "When do you open?"}}), "shop.reply": "At nine."}
MAPPING = {"input": "shop.request:body.utterance", "output": "shop.reply"}


def pairs(attributes):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in attributes.items()]


def otlp(trace, name, attributes, **more):
    times = {"startTimeUnixNano": 10**18, "endTimeUnixNano": 10**18 + 10**9}
    return {"traceId": hex_id(trace, 32), "spanId": hex_id(name), "attributes": pairs(attributes)} | times | more


def write(path, spans, logs=()):
    signals = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    path.write_text(json.dumps(signals | {"resourceLogs": [{"scopeLogs": [{"logRecords": list(logs)}]}]}))
    return path


def texts(run):
    return run.get_records().sort_values("input")[["input", "output"]].fillna("").to_numpy().tolist()


@pytest.fixture
def app(embedded):
    return eh.App(app_name="app", connector=embedded)


def test_the_command_names_unread_text_takes_a_mapping_and_shows_the_first_record(cli, tmp_path):
    path = write(tmp_path / "shop.json", [otlp("t", "ask", SHOP)])

    refused = cli("ingest", "app", "prod", path)
    mapped = cli("ingest", "app", "prod", path, *(f"--map={key}={source}" for key, source in MAPPING.items()))

    assert (refused.code, mapped.code) == (2, 0)
    assert "text under 'shop.reply', 'shop.request'" in " ".join(refused.err.split())
    assert "input: 'When do you open?'\n  output: 'At nine.'" in mapped.err


def test_a_mapping_in_sql_overrides_the_conventions_outlasts_a_late_span_and_is_never_guessed(embedded, app):
    spans = [span("t", "ask", CHAT | SHOP), span("u", "ask", CHAT | {"shop.request": '{"body": {"utterance": "Hi"}}'})]
    with embedded.upload(to_event_rows(spans)) as table:
        given = f"mapping => PARSE_JSON('{json.dumps(MAPPING)}')"
        names = f"app_name => 'app', run_name => 'run', spans_table => '{table}', app_version => 'v1'"
        call = f"CALL {embedded.home}.INGEST_SPANS({names}, {given})"
        first, again = (json.loads(embedded.query(call).iat[0, 0]) for _ in range(2))

    run = trace_run(embedded, "run", [span("t", "late", CHAT, "ask")])

    assert texts(run) == [["Hi", ""], ["When do you open?", "At nine."]]
    assert "no input or no output: 1" in first["warnings"][0]
    assert first["first_record"]["input"] in ("Hi", "When do you open?")
    assert again["spans"] == 0


@pytest.mark.parametrize(
    ("mapping", "error", "message"),
    [
        ({"input": "shop.requst"}, InvalidDataError, "No span has the input 'shop.requst'.*mean 'shop.request'"),
        (MAPPING | {"output": "shop.request:reply"}, InvalidDataError, "No span has the output.*It holds .*utterance"),
        ({"input": "shop.request:body["}, InvalidArgumentError, "no JMESPath"),
        ({"inputs": "shop.request"}, InvalidArgumentError, "Did you mean 'input'"),
    ],
)
def test_a_wrong_mapping_is_refused_and_stores_nothing(app, tmp_path, mapping, error, message):
    with pytest.raises(error, match=message):
        app.import_traces(write(tmp_path / "shop.json", [otlp("t", "ask", SHOP)]), "run", mapping=mapping)

    assert app.list_runs() == []


def test_a_mapping_for_spans_that_were_read_without_it_is_refused(app, tmp_path):
    path = write(tmp_path / "shop.json", [otlp("t", "ask", CHAT | SHOP)])
    app.import_traces(path, "run")

    with pytest.raises(ConflictError, match="read without this mapping"):
        app.import_traces(path, "run", mapping=MAPPING)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"gen_ai.operation.name": "chat"} | SHOP, "text under 'shop.reply', 'shop.request'. Name the right ones"),
        ({"ai.operationId": "ai.generateText", "ai.prompt.toolChoice": '{"type":"auto"}'}, "Turn on content capture"),
        (CHAT | {"output.value": "__REDACTED__"}, "OpenInference hid their text"),
    ],
)
def test_the_warning_of_missing_text_names_its_cause(house, attributes, cause):
    (warning,) = send_spans(house, "app", "run", [span("t", "ask", attributes)], "v1")["warnings"]

    assert cause in warning


def test_content_capture_is_blamed_when_it_was_off(app):
    with pytest.warns(UserWarning, match="no input or no output: 4.*Turn on content capture"):
        app.import_traces(Path(__file__).parent / "data" / "stacks" / "adk_2.jsonl", "run")


def evaluations(*results, prefix="evaluations"):
    word = prefix.rpartition(".")[2].removesuffix("s")
    return {f"{prefix}.{n}.{word}.{key}": value for n, result in enumerate(results) for key, value in result.items()}


def test_attached_evaluations_become_scores(app, tmp_path):
    def result(name, score):
        return pairs({"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": score})

    inline = evaluations({"name": "tone", "score": -1, "explanation": "Rude."}, {"name": "kind", "label": "chat"})
    inline |= evaluations({"name": "human", "score": 0.5}, prefix="trace.annotations")
    target = {"traceId": hex_id("t", 32), "spanId": hex_id("ask")}
    event = {"name": "gen_ai.evaluation.result", "attributes": result("relevance", 0.25)}
    log = {"eventName": "gen_ai.evaluation.result", "attributes": result("logged", 4)}
    evaluator = {"openinference.span.kind": "EVALUATOR"} | evaluations({"name": "later", "score": 1})
    spans = [
        otlp("t", "ask", CHAT | inline, events=[event]),
        otlp("t", "step", evaluations({"name": "human", "score": 1}), parentSpanId=hex_id("ask")),
        otlp("other", "judge", evaluator, links=[target]),
    ]
    path = write(tmp_path / "scored.json", spans, [log | target, log | {"traceId": hex_id("absent", 32)}])

    with pytest.warns(UserWarning, match="scores for spans that it lacks, which were left out: 1|make no record"):
        runs = [app.import_traces(path, "run") for _ in range(2)]

    (record,) = runs[1].get_record_details().to_dict("records")
    scores = {name: record[name] for name in ("tone", "human", "relevance", "logged", "later")}
    assert scores == {"tone": -1, "human": 0.75, "relevance": 0.25, "logged": 4, "later": 1}
    assert (record["input"], record["output"], record["tone__explanation"]) == ("Q", "A", "Rude.")
    assert record["kind__status"] == "failed"
    assert "label 'chat', but no score" in record["kind__explanation"]


def test_an_evaluation_on_a_librarys_span_scores_the_record_of_its_trace(embedded):
    library = span("r", "chat", evaluations({"name": "tone", "score": 0.5}), parent="ask", start=2.6, seconds=0.1)

    (record,) = trace_run(embedded, "run", [*rag("r"), library]).get_record_details().to_dict("records")

    assert (record["record_id"], record["tone"]) == ("r", 0.5)


@pytest.mark.slow
def test_a_sessions_evaluations_score_its_conversation_and_gate(embedded, app):
    def turn(name, chat, place, more=None, **fields):
        said = {"input.value": f"{chat} {place}", "session.id": f"{name} {chat}"}
        return span((name, chat, place), "ask", CHAT | said | (more or {}), start=place, **fields)

    def verdict(name, chat, score, start):
        found = evaluations({"name": "tone", "score": score}, prefix="session.evaluations")
        evaluator = {"openinference.span.kind": "EVALUATOR", "session.id": f"{name} {chat}"}
        return span((name, chat, start), "judge", evaluator | found, start=start)

    def scores(run):
        return embedded.query(
            f"SELECT SCORE FROM RUN_SCORES WHERE RUN_NAME = '{run.run_name}' AND PARTITION_TYPE = 'session'"
        )["SCORE"].tolist()

    inline = evaluations({"name": "tone", "score": 1}, prefix="session.annotations")
    inline |= evaluations({"name": "tone", "score": 0.5})
    baseline = trace_run(embedded, "a", [turn("a", n, place, inline) for n in range(20) for place in (1, 2)])
    trace_run(embedded, "b", [turn("b", n, 1) for n in range(19)])
    trace_run(embedded, "b", [verdict("b", n, 1, 60) for n in range(20)])
    trace_run(embedded, "b", [verdict("b", n, 0, 70) for n in range(20)])
    late = [turn("b", 19, 1), turn("b", 0, 2, status="ERROR"), *(turn("b", n, 2) for n in range(1, 20))]
    candidate = trace_run(embedded, "b", late)
    embedded.register_metric(
        "session.tone", {"kind": "imported", "higher_is_better": True, "min_score": 0, "max_score": 1}
    )

    assert (scores(baseline), scores(candidate)) == ([1] * 20, [0] * 19)
    assert baseline.get_records()["tone"].tolist() == [0.5] * 40
    diff = baseline.compare(candidate)
    assert diff.summary()[["n_inputs", "n_crashed", "mean_delta"]].to_numpy().tolist() == [[19, 1, -1]]
    assert diff.gate({"session.tone": 0.1}).verdict == "fail"


@pytest.mark.slow
def test_events_take_a_mapping_and_show_a_first_record_in_python_sql_and_the_command(embedded, app, cli, capsys):
    add_events(embedded, [span("t", "ask", SHOP | {"ai.observability.span_type": "record_root"})])
    shown = "input: 'When do you open?'\n  output: 'At nine.'"
    with pytest.raises(eh.ForbiddenError, match="name those in a mapping"):
        app.import_events(AGENT, "unmapped")
    with pytest.raises(InvalidDataError, match=r"Did you mean 'shop\.reply'"):
        app.import_events(AGENT, "wrong", mapping=MAPPING | {"output": "shop.repl"})

    assert texts(app.import_events(AGENT, "python", mapping=MAPPING)) == [["When do you open?", "At nine."]]
    assert shown in capsys.readouterr().err
    flags = [f"--map={key}={source}" for key, source in MAPPING.items()]
    assert shown in cli("ingest", "app", "command", "--agent", AGENT, *flags).err
    call = f"CALL IMPORT_EVENTS(app_name => 'app', run_name => 'sql', agent => '{AGENT}', mapping => {MAPPING})"
    assert json.loads(embedded.query(call).iat[0, 0])["first_record"]["output"] == "At nine."
    with pytest.raises(ConflictError, match="read without this mapping"):
        app.import_events(AGENT, "sql", mapping={"input": "shop.request"})
