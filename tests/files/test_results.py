"""The files of other tools. Those in data/tools were written by the tools, and those in data/small by a model."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import evalhouse as eh

pytestmark = pytest.mark.slow

DATA = Path(__file__).parent / "data"
QUESTIONS = ["Twice 1?", "Twice 2?", "Twice 3?"]
PROPORTION = {"higher_is_better": True, "min_score": 0, "max_score": 1}


@pytest.fixture
def app(embedded):
    return eh.App(app_name="app", connector=embedded)


def write_lines(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def read(run, *columns):
    details = run.get_record_details()[list(columns)].astype(object)
    return details.where(details.notna(), None).to_dict("list")


def get_scales(run):
    return {name: scale.model_dump(exclude_none=True) for name, scale in (run.config.score_scales or {}).items()}


HOURS = {"input": ["When do you open?"], "output": ["At nine."]}
RAGAS = {
    "input": QUESTIONS,
    "ground_truth_output": ["2", "4", "6"],
    "retrieved_contexts": [["Doubling.", "It's adding."]] * 3,
    "exact_match": [1, 0, 1],
    "rouge_score(mode:fmeasure)": [1, 0, 1],
}
EXPECTED = {
    "small/promptfoo.json": {"input": QUESTIONS[:2], "output": ["2", "4"], "score": [1, 1], "success": [1, 1]},
    "small/inspect.json": {"input": QUESTIONS[:2], "ground_truth_output": ["2", "4"], "match": [1, 0]},
    "small/deepeval.json": {"input": QUESTIONS[:2], "output": ["2", "2"], "Faithfulness": [1, 0]},
    "small/lm-eval.jsonl": {"input": ["Twice 2?"], "output": ["4"], "exact_match": [1]},
    "small/chat.jsonl": HOURS,
    "small/langfuse-export.json": HOURS | {"latency": [1.5]},
    "small/langsmith-runs.jsonl": HOURS,
    "tools/promptfoo_bad.json": {
        "input": QUESTIONS,
        "output": ["2", "5", None],
        "error": [None, None, 'API error: 400 Bad Request\n{"error":{"message":"Refused."}}'],
        "latency": [pytest.approx(0.03, abs=0.03)] * 3,
        "total_tokens": [110, 110, None],
        "metadata": [{"topic": "sums"}] * 3,
        "right": [1, 0, None],
        "score": [1, 0.5, None],
        "success": [1, 0, None],
    },
    "tools/inspect_good.json": {
        "input": QUESTIONS,
        "input_id": ["1", "2", "3"],
        "output": ["2", "4", "6"],
        "match": [1, 1, 1],
        "shape.length": [1, 1, 1],
    },
    "tools/inspect_bad.eval": {
        "input": sorted(QUESTIONS * 2),
        "output": ["2", "2", "5", "5", "", ""],
        "match": [1, 1, 0, 0, None, None],
    },
    "tools/deepeval.json": {
        "input": QUESTIONS,
        "latency": [1.5] * 3,
        "tool_calls": [[{"name": "double", "arguments": {"number": number}}] for number in (1, 2, 3)],
        "Exact Match": [1, 0, None],
        "Pattern Match": [1, 1, 1],
        "success": [1, 0, None],
    },
    "tools/ragas.csv": RAGAS,
    "tools/ragas.jsonl": RAGAS,
    "tools/lm_eval.jsonl": {
        "output": ["2", "4", "6"],
        "ground_truth_output": ["2", "4", "6"],
        "exact_match,strict": [0, 0, 0],
        "exact_match,loose": [1, 1, 1],
    },
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_tools_file_gives_its_records_and_scores(app, name):
    assert read(app.import_results(DATA / name, run_name="r"), *EXPECTED[name]) == EXPECTED[name]


def test_two_files_give_a_paired_verdict_in_three_commands(cli, tmp_path):
    document = json.loads((DATA / "tools/promptfoo_bad.json").read_text())
    right, wrong, _ = document["results"]["results"]
    for name, mistakes in {"before": 0, "same": 0, "after": 40}.items():
        rows = [(wrong if n < mistakes else right) | {"vars": {"q": f"Case {n}"}, "testCase": {}} for n in range(100)]
        (tmp_path / "out.json").write_text(json.dumps(document | {"results": {"version": 3, "results": rows}}))
        done = cli("ingest", "app", name, tmp_path / "out.json")
        assert "holds 100 records" in done.out
        assert "promptfoo. The first record was read as:\n  input: 'Case 0'" in done.err

    assert [cli("gate", "app", "before", it, "--margin", "success=0.1").code for it in ("same", "after")] == [0, 1]


@pytest.mark.parametrize(
    ("good", "bad", "metric"),
    [("promptfoo_good.json", "promptfoo_bad.json", "right"), ("inspect_good.json", "inspect_bad.eval", "match")],
)
def test_the_files_of_two_models_pair(app, good, bad, metric):
    baseline, candidate = (app.import_results(DATA / "tools" / name, run_name=name) for name in (good, bad))

    (row,) = baseline.compare(candidate, metrics=metric).summary().to_dict("records")

    assert (row["mean_delta"], row["n_crashed"]) == (-0.5, 1)


def test_files_of_one_name_in_two_folders_are_two_runs(app, tmp_path):
    paths = [write_deepeval(tmp_path / name / "out.json", 0.0, True) for name in ("a", "b")]
    assert [run.describe()["records"] for run in app.import_results(paths, run_name="r")] == [50, 50]


def test_a_deepeval_conversation_is_one_record(app, tmp_path):
    said = zip(["user", "assistant"] * 2, ["Refund order 7", "Sure?", "Yes", "Done."], strict=True)
    case = {"turns": [{"role": role, "content": text} for role, text in said], "success": True}
    document = {"testCases": [], "conversationalTestCases": [case], "metricsScores": []}

    run = app.import_results(write_lines(tmp_path / "a.json", [{"testRunData": document}]), run_name="r")

    assert read(run, "input", "output") == {"input": ["Refund order 7\n\nYes"], "output": ["Done."]}


def test_an_alias_is_not_a_run_to_add_to(app):
    app.import_results(DATA / "small/inspect.json", run_name="r").promote("released")
    with pytest.raises(eh.ConflictError, match="alias of run 'r'"):
        app.import_results(DATA / "small/inspect.json", run_name="released", append=True)


def test_each_prompt_and_model_is_a_run_and_importing_again_adds_nothing(app):
    for _ in range(2):
        runs = app.import_results(DATA / "tools/promptfoo_grid.jsonl", run_name="n")

    found = {run.run_name: sorted(read(run, "output")["output"], key=str) for run in runs}
    assert found == {
        "n-good-plain": ["2", "4", "6"],
        "n-good-brief": ["2", "4", "6"],
        "n-bad-plain": ["2", "5", None],
        "n-bad-brief": ["2", "5", None],
    }


def test_a_folder_of_evaluations_is_never_mixed_into_one_run(app, tmp_path):
    (tmp_path / "logs").mkdir()
    shutil.copy(DATA / "tools/inspect_good.json", tmp_path / "logs/monday.json")
    (tmp_path / "logs/tuesday.json.gz").write_bytes(gzip.compress((DATA / "tools/inspect_good.json").read_bytes()))

    monday, tuesday = app.import_results(tmp_path / "logs", run_name="n")

    assert (monday.run_name, tuesday.run_name) == ("n-monday", "n-tuesday")
    assert get_scales(monday) == {"match": PROPORTION, "includes": PROPORTION}  # Those of `shape` are its author's.


def test_the_tasks_of_one_harness_run_are_one_run(app, tmp_path):
    row = {"doc_id": 0, "target": "1", "resps": [[["-1.5", "False"]]], "filtered_resps": [["-1.5", "False"]]}
    row |= {"filter": "none", "metrics": ["acc", "perplexity", "f1"], "acc": 1.0, "perplexity": -1.5, "f1": [1, 0]}
    for task in ("arc_easy", "piqa"):
        write_lines(tmp_path / f"small/samples_{task}_2026-01-02T10-00-00.5.jsonl", [row | {"doc": {"q": task}}])
    write_lines(tmp_path / "small/results_2026-01-02T10-00-00.5.json", [{"results": {}, "configs": {}, "n-shot": {}}])

    run = app.import_results(tmp_path / "small", run_name="r")

    assert read(run, "output", "metadata") == {
        "output": [None] * 2,
        "metadata": [{"task": "arc_easy"}, {"task": "piqa"}],
    }
    assert get_scales(run) == {"acc": PROPORTION}
    assert list(run.describe()["metrics"]) == ["acc"]


def write_deepeval(path, score, success):
    metric = {"name": "Toxicity", "threshold": 0.5, "score": score, "success": success}
    cases = [{"input": f"Case {n}", "actualOutput": "a", "metricsData": [metric]} for n in range(50)]
    return write_lines(path, [{"testCases": cases, "metricsScores": []}])


def test_a_deepeval_score_has_the_direction_that_its_file_shows(app, tmp_path):
    files = {"clean": (0.0, True), "toxic": (0.9, False), "turned around": (0.1, False)}
    clean, toxic, turned = (
        app.import_results(write_deepeval(tmp_path / "a.json", *found), run_name=name) for name, found in files.items()
    )

    assert clean.compare(toxic).gate({"Toxicity": 0.3}).verdict == "fail"
    assert clean.compare(turned).gate({"Toxicity": 0.3}).verdict == "inconclusive"


def make_promptfoo_row(number, **changes):
    row = {"vars": {"q": f"Case {number}"}, "promptIdx": 0, "testIdx": number, "success": True, "score": 1}
    return row | {"response": {"output": "a"}, "testCase": {"assert": [{"type": "contains", "value": "a"}]}} | changes


def test_a_loosened_assertion_does_not_pass_a_gate(app, tmp_path):
    loose = {"testCase": {"assert": [{"type": "contains", "value": ""}]}}
    before, after = (
        app.import_results(write_lines(tmp_path / "a.jsonl", rows), run_name=name)
        for name, rows in {
            "before": [make_promptfoo_row(n) for n in range(100)],
            "after": [make_promptfoo_row(n, **(loose if n < 30 else {})) for n in range(100)],
        }.items()
    )

    result = before.compare(after).gate({"success": 0.2})

    assert not result
    assert "relabelled" in result.reason


def test_a_failed_grader_gives_no_score_and_a_score_past_the_range_has_none(app, tmp_path):
    failed = {
        "success": False,
        "score": 0,
        "gradingResult": {"componentResults": [{"metadata": {"graderError": True}}]},
    }
    rows = [make_promptfoo_row(0, namedScores={"Latency": 7}), make_promptfoo_row(1, **failed)]

    run = app.import_results(write_lines(tmp_path / "a.jsonl", rows), run_name="r")

    assert read(run, "success", "Latency_score") == {"success": [1, None], "Latency_score": [7, None]}
    assert get_scales(run)["Latency_score"] == {"higher_is_better": True}


def test_each_turn_of_a_chat_is_a_record(app, tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Refund order 7"}]},
        {"role": "assistant", "content": "Sure?"},
        {"role": "user", "content": "Yes"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]

    run = app.import_results(write_lines(tmp_path / "a.jsonl", [{"messages": messages}] * 2), run_name="r")

    found = read(run, "input", "output", "session_id", "tool_calls")
    assert found["input"] == ["Refund order 7", "Yes"] * 2
    assert found["output"] == ["Sure?", "Done."] * 2
    assert [session[:3] for session in found["session_id"]] == ["a:1", "a:1", "a:2", "a:2"]
    assert [[call["name"] for call in calls] for calls in found["tool_calls"]] == [[], ["refund"]] * 2

    write_lines(tmp_path / "a.jsonl", [{"messages": [*messages[:-1], {"role": "assistant", "content": "No."}]}])
    app.import_results(tmp_path / "a.jsonl", run_name="r", append=True)
    assert len(set(read(run, "session_id")["session_id"])) == 3


ASKED, ANSWERED = {"messages": [{"role": "user", "content": "When do you open?"}]}, {"answer": "At nine."}
TIMES = ("2026-01-02T10:00:00.000Z", "2026-01-02T10:00:01.500Z")
TRACE = {"id": "t", "timestamp": TIMES[0], "userId": None, "sessionId": "s", "input": ASKED, "output": ANSWERED}
SCORES = [
    {"name": "good", "value": 0.5, "dataType": "NUMERIC"},
    {"name": "good", "value": 0, "dataType": "NUMERIC", "observationId": "o"},
    {"name": "mood", "value": 0, "dataType": "CATEGORICAL"},
]
STEP = {"traceId": "t", "type": "SPAN", "startTime": TIMES[0], "endTime": TIMES[1], "good": [0.5]}
RUN = {"id": "r", "run_type": "chain", "start_time": TIMES[0], "end_time": TIMES[1], "parent_run_id": None}
RUN |= {"inputs": ASKED, "outputs": ANSWERED, "feedback_stats": {"good": {"n": 2, "avg": 0.5}}}
TABLES = {
    "Langfuse's traces": [TRACE | {"bookmarked": False, "tags": ["x"], "good": [1, 0], "mood": ["glad"]}],
    "Langfuse's observations": [
        STEP | {"parentObservationId": "o", "input": "hours", "output": "9-17"},
        STEP | {"parentObservationId": None, "input": ASKED, "output": ANSWERED},
    ],
    "LangSmith's runs": [RUN | {"parent_run_id": "r", "inputs": {"day": "Monday"}}, RUN],
}


@pytest.mark.parametrize(
    ("name", "ending"),
    [*((name, ending) for name in TABLES for ending in ("json", "csv")), ("LangSmith's runs", "parquet")],
)
def test_an_exported_table_gives_a_record_for_each_request(app, tmp_path, name, ending):
    frame = pd.DataFrame(TABLES[name])
    path, flat = tmp_path / f"a.{ending}", frame.map(lambda it: json.dumps(it) if isinstance(it, dict | list) else it)
    frame.to_json(path, orient="records") if ending == "json" else getattr(flat, f"to_{ending}")(path, index=False)

    run = app.import_results(path, run_name="r")

    latency = None if "traces" in name else 1.5
    assert read(run, "input", "output", "good", "latency") == HOURS | {"good": [0.5], "latency": [latency]}
    assert list(run.describe()["metrics"]) == ["good"]


def test_a_page_of_langfuses_api(app, tmp_path):
    failed = {"observations": [{"level": "ERROR", "statusMessage": "Timed out"}], "input": '"Hours?"'}
    page = {"data": [TRACE | {"htmlPath": "/t", "scores": SCORES} | more for more in ({}, failed)], "meta": {}}

    run = app.import_results(write_lines(tmp_path / "a.json", [page]), run_name="r")

    assert read(run, "input", "good", "error") == {
        "input": ["When do you open?", "Hours?"],
        "good": [0.5, None],
        "error": [None, "Timed out"],
    }
    assert list(run.describe()["metrics"]) == ["good"]


def test_an_unknown_layout_is_refused_with_a_mapping_that_reads_it(cli, tmp_path):
    row = {"inputs": {"question": "Hours?"}, "reply": {"text": "Nine."}, "marks": {"grade": 1}}
    path = write_lines(tmp_path / "a.json", [{"report": {"cases": [row]}, "by": "nobody"}])

    refused = cli("ingest", "app", "r", path)

    flags = "--rows report.cases --map input=inputs.question --map score.score=marks.grade"
    assert refused.code == 2
    assert f"'reply.text', 'marks.grade'. Say which holds what, such as: {flags}." in refused.err
    assert cli("runs", "--format", "json").out.strip() == "[]"
    assert "holds 1 record (" in cli("ingest", "app", "r", path, *flags.split()).out


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.eval", b"not an archive", "cannot be read as a log of Inspect"),
        ("a.json", b'{"version": 2, "status": "error", "eval": {"task": "t"}}', "no results of any case"),
        ("a.json", b'{"version": 2, "status": "error", "eval": {"task": "t"}, "samples": [1]}', "has the row 1"),
        ("a.json", b"[]", "has no rows"),
        (
            "a.csv",
            b"user_input;response;reference;f\nq;a;a;1\nq;a;a;0,5\n",
            "'f' in a.csv holds '0,5', which is no number",
        ),
        ("a.json", b"[1]", "not an object"),
        ("a.csv", b"question,answer\nq,a\n", "--map input=question --map output=answer"),
    ],
)
def test_a_file_that_holds_no_results_is_refused(app, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(eh.InvalidDataError, match=message):
        app.import_results(tmp_path / name, run_name="r")
    assert app.list_runs() == []


@pytest.mark.parametrize("change", [{"threshold": 0}, {"assert": [{"type": "equals", "value": "a", "weight": 0}]}])
def test_a_test_that_can_no_longer_fail_does_not_pass_a_gate(app, tmp_path, change):
    strict = {"assert": [{"type": "equals", "value": "a"}]}
    before, after = (
        app.import_results(
            write_lines(tmp_path / "a.jsonl", [make_promptfoo_row(n, testCase=case) for n in range(100)]), run_name=name
        )
        for name, case in {"before": strict, "after": strict | change}.items()
    )
    assert set(read(before, "ground_truth_output")["ground_truth_output"]) == {"a"}
    assert "relabelled" in before.compare(after).gate({"success": 0.2}).reason


def test_an_inspect_agent_has_the_tokens_of_all_its_calls(app, tmp_path):
    log = json.loads((DATA / "tools/inspect_good.json").read_text())
    usage = {"input_tokens": 500, "output_tokens": 50, "total_tokens": 550}
    log["samples"] = [log["samples"][0] | {"model_usage": {"a/grader": usage, log["eval"]["model"]: usage}}]
    run = app.import_results(write_lines(tmp_path / "a.json", [log]), run_name="r")
    assert read(run, "prompt_tokens", "total_tokens") == {"prompt_tokens": [500], "total_tokens": [550]}


def test_joined_files_of_the_harness_lose_no_document(app, tmp_path):
    row = {"doc_id": 0, "doc": {"q": "a"}, "filtered_resps": ["1"], "metrics": ["acc"], "acc": 0}
    path = write_lines(tmp_path / "a.jsonl", [row, row | {"doc": {"q": "b"}, "acc": 1}])
    assert read(app.import_results(path, run_name="r"), "input", "acc") == {"input": ["a", "b"], "acc": [0, 1]}
    with pytest.raises(eh.InvalidDataError, match="two different scores"):
        app.import_results(write_lines(path, [row, row | {"acc": 1}]), run_name="again")


def test_a_discrete_metric_of_ragas_is_a_score(app, tmp_path):
    (tmp_path / "a.csv").write_text("user_input,response,reference,right\na,x,x,pass\nb,x,y,fail\n")
    run = app.import_results(tmp_path / "a.csv", run_name="r")
    assert (read(run, "right"), get_scales(run)) == ({"right": [1, 0]}, {"right": PROPORTION})


def test_langsmiths_runs_as_pandas_saves_them(app, tmp_path):
    pd.DataFrame([RUN]).to_csv(tmp_path / "a.csv")
    assert read(app.import_results(tmp_path / "a.csv", run_name="r"), *HOURS, "good") == HOURS | {"good": [0.5]}


def say(role, content, **more):
    return {"role": role, "content": content} | more


def test_a_chats_turns_keep_their_own_answers_calls_and_failures(app, tmp_path):
    messages = [
        say("user", "Refund order 7"),
        say("assistant", [{"type": "tool_use", "id": "1", "name": "refund", "input": {}}]),
        say("user", [{"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": "Locked."}]),
        say("assistant", None, tool_calls=[{"id": "2", "name": "unlock", "args": {}}]),
        say("tool", "Denied.", tool_call_id="2", status="error"),
        say("assistant", "Sorry."),
        say("user", [{"type": "image_url", "image_url": {"url": "receipt.png"}}]),
        say("assistant", None, function_call={"name": "scan", "arguments": "{}"}),
        say("function", "7"),
        say("assistant", "A receipt."),
    ]

    run = app.import_results(write_lines(tmp_path / "a.jsonl", [{"messages": messages}]), run_name="r")
    run.compute_metrics(["step_count", "tool_error_rate"])

    assert read(run, "output", "step_count", "tool_error_rate") == {
        "output": ["Sorry.", "A receipt."],
        "step_count": [2, 1],
        "tool_error_rate": [1, 0],
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ASKED, {"prompt": "Hours?", "completion": "Nine."}], "begins as chat writes, but its row 2 differs"),
        ([make_promptfoo_row(0), {"total": 1}], "begins as promptfoo writes, but its row 2 differs"),
        ([{"messages": [say("user", "Hours?"), say("bot", "Nine.")]}], "has the role 'bot'"),
        ([ASKED | {"response": "Nine."}], "no layout that is known.*--map output=response"),
        ([{"resourceSpans": []}], "holds traces"),
    ],
)
def test_rows_of_another_layout_are_not_dropped_or_guessed(app, tmp_path, rows, message):
    with pytest.raises(eh.InvalidDataError, match=message):
        app.import_results(write_lines(tmp_path / "a.jsonl", rows), run_name="r")
