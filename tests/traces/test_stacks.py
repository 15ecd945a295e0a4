"""Traces of agent stacks. data/stacks/ is what the real SDKs emitted; data/small/ was written by a model."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import evalhouse as eh
from evalhouse.importing.otlp_files import read_otlp
from evalhouse.tracing.serialization import to_output_text
from evalhouse.tracing.span_upload import to_event_rows
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from tests.support.traces import span, trace_run
from tests.traces.test_conventions import CHAIN, FAILED, packed, record_of

DATA = Path(__file__).parent / "data"
QUESTION, ANSWER = "When do you open?", "At nine."
REAL = sorted(path.stem for path in (DATA / "stacks").glob("*.jsonl") if path.stem != "adk_2")


def records_in(path):
    """The records of a file's traces in time order, from the function that SQL calls."""
    traces = {}
    for row in to_event_rows(sorted(read_otlp(path), key=lambda each: each.start_ns)).itertuples():
        trace, record, attributes = map(json.loads, (row.TRACE, row.RECORD, row.RECORD_ATTRIBUTES))
        times = {"start": row.START_TIMESTAMP.value // 1000, "end": row.TIMESTAMP.value // 1000}
        one = {"trace": trace, "record": record, "attributes": attributes} | times
        traces.setdefault(trace["trace_id"], []).append(one)
    return [record_of(*spans) for spans in traces.values()]


def calls_of(record):
    return [(call["name"], json.loads(call["arguments"])) for call in record["tool_calls"]]


def chat(question, answer=None, **usage):
    messages = {"gen_ai.input.messages": [("user", question)], "gen_ai.output.messages": [("assistant", answer)]}
    return {"gen_ai.operation.name": "chat"} | messages | {f"gen_ai.usage.{key}": n for key, n in usage.items()}


@pytest.mark.parametrize("name", REAL)
def test_a_real_stack_gives_each_turn_with_its_tool_call_and_its_own_tokens(name):
    records = records_in(DATA / "stacks" / f"{name}.jsonl")

    turns = [(QUESTION, ANSWER), ("And on Sunday?", "I could not find out.")]
    ending = "\n" if name.startswith("strands") else ""  # Strands itself ends its answer so.
    assert [(it["input"], it["output"]) for it in records] == [(asked, said + ending) for asked, said in turns] * 2
    assert [it["session_id"] for it in records] == ["chat-1", "chat-1", "chat-2", "chat-2"]
    assert list(map(calls_of, records)) == [[("hours", {"day": day})] for day in ("Monday", "Sunday")] * 2
    assert {(it["prompt_tokens"], it["total_tokens"], it.get("error")) for it in records} == {(200, 220, None)}
    assert all(it["model"].endswith("small") for it in records)
    worked, failed = (it["tool_calls"][0] for it in records[:2])
    assert worked["result"].replace(" ", "") in ("9-17", '"9-17"', '{"result":"9-17"}')
    assert "error" not in worked
    assert failed["error"] in ("No hours for Sunday", "TOOL_ERROR")


@pytest.mark.parametrize("name", [name for name in REAL if name != "adk_1"])
def test_a_call_that_has_no_span_is_read_from_the_models_reply(name, tmp_path):
    request = json.loads((DATA / "stacks" / f"{name}.jsonl").read_text().splitlines()[0])
    for scope in (scope for group in request["resourceSpans"] for scope in group["scopeSpans"]):
        scope["spans"] = [it for it in scope["spans"] if "hours" not in it["name"] and it["name"] != "ai.toolCall"]
    (tmp_path / "traces.json").write_text(json.dumps(request))

    records = records_in(tmp_path / "traces.json")

    assert list(map(calls_of, records)) == [[("hours", {"day": day})] for day in ("Monday", "Sunday")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adk_openinference", "crewai", "langgraph_openllmetry"])
def test_two_conversations_of_a_real_stack_pair(embedded, tmp_path, name):
    app, runs = eh.App(app_name="app", connector=embedded), []
    for number, line in enumerate((DATA / "stacks" / f"{name}.jsonl").read_text().splitlines()):
        (tmp_path / "traces.json").write_text(line)
        runs.append(app.import_traces(tmp_path / "traces.json", run_name=f"v{number}"))
    app.score_runs(runs, ["tokens"])

    (row,) = runs[0].compare(runs[1]).summary().to_dict("records")

    assert (row["n_items"], row["mean_delta"]) == (2, 0)


@pytest.mark.parametrize(
    "path", [it for it in sorted((DATA / "small").iterdir()) if "total" not in it.name], ids=os.path.basename
)
def test_a_small_file_gives_the_question_and_the_answer(path):
    (record,) = records_in(path)

    assert (record["input"], record["output"]) == (("Hours?", "Nine.") if "otlp" in path.name else (QUESTION, ANSWER))
    if path.stem in ("strands-events", "vercel-ai-sdk"):
        assert calls_of(record) == [("hours", {"day": "Monday"})]


def test_an_agents_running_total_is_not_a_requests_tokens():
    assert [it["total_tokens"] for it in records_in(DATA / "small" / "strands-running-total.json")] == [110] * 3


def test_an_agents_tokens_count_when_its_model_calls_report_none():
    agent = packed("agent", {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 900})
    tool = packed("tool", {"gen_ai.operation.name": "execute_tool"}, "agent")
    paid = chat("Q", "A", input_tokens=5)

    assert record_of(agent, tool, packed("inner", paid, "tool"))["total_tokens"] == 900
    assert record_of(agent, packed("a", paid, "agent"), packed("b", chat("Q"), "agent"))["total_tokens"] == 900


@pytest.mark.parametrize(
    ("given", "returned", "unwrapped"),
    [
        ({"requestId": "7", "body": {"utterance": "Q"}}, {"id": "e1", "bubbles": ["A"]}, True),
        ({"utterance": "Q", "language": "fr"}, {"label": "A", "valid": False}, False),
        ({"user_id": 7, "topic": "other"}, {"id": 7, "label": "changed after the model"}, False),
    ],
)
def test_the_model_calls_have_the_text_of_an_unknown_envelope_but_other_json_stays_whole(given, returned, unwrapped):
    whole = json.dumps(given), json.dumps(returned)
    root = packed("app", CHAIN | {"input.value": whole[0], "output.value": whole[1]})

    record = record_of(
        root, packed("first", chat("Q", "draft"), "app", 2, 3), packed("last", chat("Fix", "A"), "app", 4)
    )

    assert (record["input"], record["output"]) == (("Q", "A") if unwrapped else whole)


@pytest.mark.parametrize(
    ("query", "prompt", "question"),
    [
        ("opening hours", QUESTION, QUESTION),
        ("open", QUESTION, QUESTION),
        (QUESTION, f"Be brief.\nQuestion: {QUESTION}", QUESTION),
        (QUESTION, f"Answer '{QUESTION}' from: Open 9-17.", QUESTION),
    ],
)
def test_a_workflows_question_is_the_users_and_not_a_rewritten_query(query, prompt, question):
    found = {"gen_ai.retrieval.query.text": query, "gen_ai.retrieval.documents": ["Open 9-17."]}

    record = record_of(
        packed("flow", {"gen_ai.operation.name": "invoke_workflow"}),
        packed("search", {"gen_ai.operation.name": "retrieval"} | found, "flow", 2, 3),
        packed("chat", chat(prompt, ANSWER), "flow", 4, 5),
    )

    assert (record["input"], record["query_text"], record["output"]) == (question, query, ANSWER)


@pytest.mark.parametrize(("flag", "error"), [(True, "No such day"), ("true", "No such day"), (False, None)])
def test_an_mcp_error_is_the_calls_error(flag, error):
    call = {A.SPAN_TYPE: "MCP", A.MCP.TOOL_NAME: "hours", A.MCP.OUTPUT_CONTENT: "No such day"}
    root = packed("ask", {A.RECORD_ROOT.INPUT: "Q", A.RECORD_ROOT.OUTPUT: "A"})

    record = record_of(root, packed("call", call | {"ai.observability.mcp.output_is_error": flag}, "ask"))

    assert (record["tool_calls"][0].get("error"), record.get("error")) == (error, None)


@pytest.mark.parametrize(
    "result",
    [{"content": [], "isError": True}, {"type": "tool", "tool_call_id": "1", "content": "No", "status": "error"}],
)
def test_a_result_that_is_marked_as_an_error_fails_the_call(result):
    tool = {"openinference.span.kind": "TOOL", "output.value": json.dumps(result)}

    assert record_of(packed("hours", tool))["tool_calls"][0]["error"]


def test_what_a_model_said_before_a_tool_call_does_not_stand_in_for_an_empty_answer():
    said = {"role": "assistant", "content": "Probably at nine.", "tool_calls": [{"name": "hours"}]}
    first = packed("first", chat("Q") | {"gen_ai.output.messages": [said]}, "app", 2, 3)

    assert "output" not in record_of(packed("app", CHAIN), first, packed("last", chat("Q", ""), "app", 4))


def test_a_stream_that_failed_after_a_tool_call_is_an_error_though_its_root_has_text():
    said = {"ai.response.text": "Let me look."}
    call = {"ai.operationId": "ai.streamText.doStream"}
    asks = call | said | {"ai.response.toolCalls": '[{"toolCallId": "1", "toolName": "hours", "input": {}}]'}
    root = packed("app", {"ai.operationId": "ai.streamText"} | said)

    record = record_of(root, packed("first", asks, "app", 2, 3), packed("last", call, "app", 4, **FAILED))

    assert (record.get("output"), record["error"]) == (None, "timeout")


@pytest.mark.parametrize(
    "search",
    [
        {"mlflow.spanType": '"RETRIEVER"', "mlflow.spanOutputs": '[{"page_content": "Open 9-17.", "id": "7"}]'},
        {"langfuse.observation.type": "retriever", "langfuse.observation.output": '["Open 9-17."]'},
    ],
)
def test_what_a_retriever_returned_is_the_contexts(search):
    assert record_of(packed("search", search))["retrieved_contexts"] == ["Open 9-17."]


def test_the_text_that_langfuse_declares_for_a_trace_is_the_records():
    root = packed("app", {"langfuse.observation.input": "request 7", "langfuse.observation.output": "200"})

    record = record_of(root, packed("step", {"langfuse.trace.input": "Q", "langfuse.trace.output": "A"}, "app", 2, 3))

    assert (record["input"], record["output"]) == ("Q", "A")


def test_a_traced_result_in_a_stacks_envelope_is_read_like_its_json():
    result = {"raw": ANSWER, "tasks_output": [], "token_usage": {"total_tokens": 5}}

    imported = record_of(packed("crew", CHAIN | {"output.value": json.dumps(result)}))

    assert to_output_text(SimpleNamespace(**result)) == imported["output"] == ANSWER


def test_adks_summary_of_parallel_calls_is_no_call():
    tools = [
        packed(name, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}, "app", start)
        for start, name in enumerate(["hours", "prices", "(merged tools)"], 2)
    ]

    assert record_of(packed("app", CHAIN), *tools)["tool_calls"] == [{"name": "hours"}, {"name": "prices"}]


def test_reasoning_is_not_the_answer_and_an_answer_in_json_stays_whole():
    reply = {"content": {"role": "model", "parts": [{"text": "Hmm.", "thought": True}, {"text": "A"}]}}
    listed = '[{"city": "Oslo"}]'
    choice = {"name": "gen_ai.choice", "attributes": {"message": listed}}

    assert record_of(packed("app", CHAIN | {"output.value": json.dumps(reply)}))["output"] == "A"
    assert record_of(packed("app", {"gen_ai.operation.name": "invoke_agent"}, events=[choice]))["output"] == listed


def test_documents_with_no_text_are_ranked_by_id_and_never_judged(embedded, judge):
    def request(name, **second):
        found = [{"id": "doc-3", "score": 0.9}, {"id": "doc-7", "score": 0.5} | second]
        documents = {f"retrieval.documents.{n}.document.{key}": it[key] for n, it in enumerate(found) for key in it}
        root = {A.RECORD_ROOT.INPUT: name, A.RECORD_ROOT.OUTPUT: "A", A.RECORD_ROOT.GROUND_TRUTH_CONTEXTS: ["doc-7"]}
        return [span(name, "ask", root), span(name, "search", documents | {"input.value": name}, "ask")]

    run = trace_run(embedded, "run", request("bare") + request("mixed", content="Open 9-17."))
    run.compute_metrics(["mrr", "groundedness", "context_relevance"])

    records = run.get_record_details().set_index("input")
    assert records.mrr["bare"] == 0.5
    for metric in ("groundedness", "context_relevance"):
        assert records[f"{metric}__status"].to_dict() == {"bare": "not_applicable", "mixed": "scored"}
        assert "ids but no text" in records[f"{metric}__explanation"]["bare"]
    assert "Open 9-17." in str(judge.requests)
    assert "doc-3" not in str(judge.requests)
