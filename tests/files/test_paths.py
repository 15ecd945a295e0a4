"""A path means the same in a file, a DataFrame and a table."""

import json

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse_udfs.cell_paths import read_paths
from tests.support.runs import add_run

pytestmark = pytest.mark.slow


def make_row(question, reply, score, documents):
    return {
        "inputs": {"question": question},
        "response": {"body": {"choices": [{"message": {"content": reply}}]}, "documents": documents},
        "marks": [{"name": "tone", "value": 0.25}, {"name": "right", "value": score}],
        "result": {"answer": reply},
    }


ROWS = [make_row('say "é"', "007", 1, [{"text": "a"}, {"text": "b"}]), make_row("b", None, None, [])]
SPEC = {
    "input": "inputs.question",
    "query_text": "absent.query || response.body.choices[0].message.content",
    "output": "result",
    "retrieved_contexts": "response.documents[].text",
    "score.right": "marks[?name == 'right'].value | [0]",
    "metadata.found": "length(response.documents)",
    "error": "response.error.message",
}
FRAME = pd.DataFrame(ROWS)
WRITERS = {
    "a.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, ROWS))),
    "a.csv": lambda path: FRAME.map(json.dumps).assign(result=["007", '{"answer":null}']).to_csv(path, index=False),
    "a.parquet": FRAME.to_parquet,
}


def start(house, tmp_path, source, spec):
    if source == "table":
        columns = ", ".join(f"PARSE_JSON(column{place}) AS {name}" for place, name in enumerate(FRAME, 1))
        cells = ", ".join("({})".format(", ".join(f"$${json.dumps(it)}$$" for it in row.values())) for row in ROWS)
        house.query(f"CREATE TABLE {house.home}.ANSWERS AS SELECT {columns} FROM VALUES {cells}")
        run = add_run(house, "r", spec, source_type="TABLE", dataset_name=f"{house.home}.ANSWERS")
        run.start()
        return run
    if source in WRITERS:
        WRITERS[source](tmp_path / source)
    run = add_run(house, "r", spec)
    run.start(tmp_path / source if source in WRITERS else FRAME)
    return run


@pytest.mark.parametrize("source", [*WRITERS, "frame", "table"])
def test_paths_and_wrapped_outputs(embedded, tmp_path, source):
    details = start(embedded, tmp_path, source, SPEC).get_record_details().sort_values("input", ascending=False)
    details = details.astype(object).where(details.notna(), None)

    assert details[["input", "query_text", "output", "retrieved_contexts", "right", "metadata"]].values.tolist() == [
        ['say "é"', "007", "007", ["a", "b"], 1, {"found": 2}],
        ["b", None, '{"answer":null}', [], None, {"found": 0}],
    ]


@pytest.mark.parametrize("source", [*WRITERS, "frame", "table"])
def test_a_path_that_no_row_has_is_refused(embedded, tmp_path, source):
    with pytest.raises(eh.InvalidDataError, match=r"'inputs.qestion' for record_root.input finds nothing in any row"):
        start(embedded, tmp_path, source, {"input": "inputs.qestion"})


@pytest.mark.parametrize("source", ["frame", "table"])
def test_an_output_stays_whole_if_an_object_is_expected(embedded, tmp_path, source):
    run = start(embedded, tmp_path, source, {"output": "result", "ground_truth_output": "inputs"})
    assert sorted(run.get_records()["output"]) == ['{"answer":"007"}', '{"answer":null}']


def test_a_sql_null_in_an_array_as_snowflake_writes_it():
    batch = pd.DataFrame([['{"A":[undefined,"is \\"undefined"]}', '{"key":"A"}']])
    assert json.loads(read_paths(batch)[0]) == {"key": [None, 'is "undefined']}


def test_a_columns_name_comes_before_a_path_and_text_is_no_wrapper(embedded):
    run = add_run(embedded, "r", {"input": "a.b", "output": "reply", "metadata.none": "a.c"})
    run.start(pd.DataFrame([{"a.b": "column", "a": {"b": "path", "c": 1}, "a.c": None, "reply": '{"answer": "x"}'}]))
    assert run.get_records()[["input", "output"]].values.tolist() == [["column", '{"answer": "x"}']]


@pytest.mark.parametrize(
    ("spec", "record"),
    [
        ({"input": "inputs.question", "output": "outputs.answer"}, ["Hours?", "Nine."]),
        ({"input": "inputs", "output": "outputs"}, ['{"question":"Hours?"}', "Nine."]),
    ],
)
def test_a_json_file_of_one_nested_row_is_one_record(embedded, tmp_path, spec, record):
    (tmp_path / "a.json").write_text(json.dumps({"inputs": {"question": "Hours?"}, "outputs": {"answer": "Nine."}}))
    run = add_run(embedded, "r", spec)
    run.start(tmp_path / "a.json")
    assert run.get_records()[["input", "output"]].values.tolist() == [record]


def test_datasets_labels_and_invoked_runs_take_paths_too(embedded, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps({"results": {"results": ROWS}, "other": [{"a": 1}]}))
    files, spec = eh.Files(path, rows="results.results"), {"input": "inputs.question"}
    app = eh.App(app_name="app", connector=embedded, main_method=lambda question: question.upper())
    run = app.add_run(eh.RunConfig(run_name="r", dataset_name="rows", dataset_spec=spec))

    embedded.dataset("golden").put(files, spec)
    run.start(files)
    added = run.add_labels("human", files, columns=spec | {"score": "marks[0].value"})

    assert sorted(embedded.dataset("golden").cases()["input"]) == ["b", 'say "é"']
    assert run.get_records()["output"].tolist() == ['SAY "É"', "B"]
    assert added["labels"] == 2
    with pytest.raises(eh.InvalidDataError, match=r"finds no list.*'other', 'results.results'"):
        embedded.dataset("golden").put(eh.Files(path, rows="results"), spec)


@pytest.mark.parametrize("source", [*WRITERS, "frame", "table"])
def test_a_misspelt_path_through_a_list_is_not_an_app_that_calls_no_tool(embedded, tmp_path, source):
    with pytest.raises(eh.InvalidDataError, match=r"finds nothing in any row. If every list is empty"):
        start(embedded, tmp_path, source, {"input": "inputs.question", "tool_calls": "response.documents[*].cal"})


@pytest.mark.parametrize("source", ["frame", "table"])
def test_a_path_may_say_that_every_list_is_empty(embedded, tmp_path, source):
    run = start(embedded, tmp_path, source, {"tool_calls": "response.documents[*].call || `[]`"})
    assert run.get_record_details()["tool_calls"].tolist() == [[], []]


@pytest.mark.parametrize("path", ["inputs:question", "inputs.f1-macro"])
def test_a_path_that_is_no_jmespath_says_so(embedded, tmp_path, path):
    with pytest.raises(eh.InvalidDataError, match="no valid JMESPath into 'inputs'"):
        start(embedded, tmp_path, "frame", {"input": path})


def test_a_path_reads_the_objects_that_pandas_saved_as_csv(embedded, tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    run = add_run(embedded, "r", {key: SPEC[key] for key in ("input", "score.right")})
    run.start(tmp_path / "a.csv")
    assert run.get_records()[["input", "right"]].fillna(-1).values.tolist() == [['say "é"', 1], ["b", -1]]


def test_conversations_in_a_table_need_their_turns_numbered(embedded):
    table, said = f"{embedded.home}.CHATS", ["Refund order 7", "Yes", "And order 8", "No"]
    rows = ", ".join(f"('c', {turn}, '{text}', 'a')" for turn, text in enumerate(said))
    names = "column1 AS conversation_id, column2 AS place, column3 AS input, column4 AS output"
    embedded.query(f"CREATE TABLE {table} AS SELECT {names} FROM VALUES {rows}")
    spec = {name: name for name in ("conversation_id", "input", "output")}

    with pytest.warns(UserWarning, match="a table's rows have no order"):
        add_run(embedded, "shuffled", spec, source_type="TABLE", dataset_name=table).start()
    evaluated = embedded.call("EVALUATE", app_name="app", source={"table": table}, metrics=["json_valid"])
    assert "a table's rows have no order" in evaluated["warnings"][0]

    def is_in_order(output):
        return [turn["user"] for turn in json.loads(output)] == said

    run = add_run(embedded, "r", spec | {"turn": "place"}, source_type="TABLE", dataset_name=table)
    run.start()
    run.compute_metrics([eh.Metric(is_in_order, partition_type="session")])
    assert embedded.leaderboard(run.app_name).query("metric == 'is_in_order'")["mean"].tolist() == [1]
