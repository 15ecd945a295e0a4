import json
from contextlib import suppress
from itertools import product

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse.sources.file_columns import read_files
from evalhouse.sources.source_files import list_files
from tests.support.runs import add_run

pytestmark = pytest.mark.slow

SPEC = {"input": "question", "output": "model_answer", "score.s": "grade"}
CLEAN = [["a, b; c", "NA", 0.5], ['say "hi"', "two\nlines", 1.0], ["é", "007", 0.25]]
OBJECTS = [dict(zip(SPEC.values(), row, strict=True)) for row in CLEAN]
FRAME = pd.DataFrame(OBJECTS)
CSV = FRAME.to_csv(index=False)

SAVED = {
    "clean.csv": CSV,
    "index.csv": FRAME.to_csv(),
    "bom.CSV": "\ufeff" + CSV,
    "crlf.csv": FRAME.to_csv(index=False, lineterminator="\r\n"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted_commas.csv": FRAME.to_csv(index=False, decimal=","),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "tabs.csv": FRAME.to_csv(index=False, sep="\t"),
    "header.csv": FRAME.to_csv(index=False, header=[" Question", "Model Answer ", "GRADE"]),
    "title.csv": "Results for question,,\n\n" + CSV + ",,\n\n",
    "excel_hint.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "header_again.csv": FRAME[:1].to_csv(index=False) + "\n" + FRAME[1:].to_csv(index=False),
    "joined.csv": "".join("\ufeff" + part.to_csv(index=False, quoting=1) for part in (FRAME[:1], FRAME[1:])),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "rows": OBJECTS}),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "lines.json": "\n".join(map(json.dumps, OBJECTS)),
    "case.jsonl": "\n".join(map(json.dumps, [{k.upper(): v for k, v in OBJECTS[0].items()}, *OBJECTS[1:]])),
}


def read(house, path, text, spec=SPEC):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    run = add_run(house, "r", spec)
    run.start(path)
    return run


def rows(run):
    return run.get_records()[["input", "output", "s"]].to_numpy().tolist()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(embedded, tmp_path, name):
    assert rows(read(embedded, tmp_path / name, SAVED[name])) == CLEAN


def test_parquet(house, tmp_path):
    FRAME.assign(contexts=[["a", "b"], [], None], n=pd.array([1, None, 3])).to_parquet(tmp_path / "a.parquet")
    run = read(house, tmp_path / "a.parquet", None, SPEC | {"retrieved_contexts": "contexts", "metadata.n": "n"})
    assert rows(run) == CLEAN
    assert run.get_record_details()["retrieved_contexts"].tolist() == [["a", "b"], [], None]
    assert run.get_record_details()["metadata"].tolist() == [{"n": 1}, {}, {"n": 3}]


def test_words_for_nothing_stay_text_and_an_empty_cell_is_missing(house, tmp_path):
    run = read(house, tmp_path / "a.csv", "question,model_answer,grade\nq,null,1\nq,None,1\nq,nan,1\nq,,1\n")
    assert run.get_records()["output"].fillna("(missing)").tolist() == ["null", "None", "nan", "(missing)"]


def test_a_tsv_with_no_quoting_keeps_its_quotes(embedded, tmp_path):
    run = read(embedded, tmp_path / "a.tsv", 'question\tmodel_answer\tgrade\n"Hi" he said\t"open\t1\nq\ta\t0\n')
    assert rows(run) == [['"Hi" he said', '"open', 1], ["q", "a", 0]]


@pytest.mark.parametrize("row", ['q,−0.5,"1,200", billing ', "q;-0,5;1.200;billing", "q;-0,5;1\xa0200;billing"])
def test_typed_numbers_and_labels(embedded, tmp_path, row):
    header = row[1].join(["q", "grade", "tokens", "topic"])
    spec = {"input": "q", "score.s": "grade", "num_tokens": "tokens", "metadata.topic": "topic"}
    details = read(embedded, tmp_path / "a.csv", f"{header}\n{row}\n", spec).get_record_details()
    assert details[["s", "total_tokens", "metadata"]].to_numpy().tolist() == [[-0.5, 1200, {"topic": "billing"}]]


HEAD = "question,model_answer,grade\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", HEAD + "q,a,1\nq,a, b,1\n", "line 3 of a.csv.*4 cells and the header has 3"),
        ("a.csv", HEAD + 'q,"never closed,1\nq,a,1\n', "line 2 of a.csv"),
        ("a.csv", HEAD + 'q,a,"1,234"\n', "'1,234'.*thousands"),
        ("a.csv", HEAD.replace(",", ";") + "q;a;1.234\n", "'1.234'.*thousands"),
        ("a.csv", HEAD.replace(",", ";") + "q;a;0,5\nq;a;0.5\n", "one decimal mark"),
        ("a.csv", (HEAD + "こんにちは、元気ですか,a,1\n").encode("shift_jis"), "not UTF-8.*encoding"),
        ("a.csv", "question,reply,grade\nq,a,1\n", "no column 'model_answer'.*'reply'"),
        ("a.csv", HEAD + "q,a,1\nTotal,,1\n", "labelled 'Total'"),
        ("a.csv", HEAD, "no rows"),
        ("a.csv", "", "empty"),
        ("a.tsv", HEAD.replace(",", "\t") + 'q\t"a\t1\nq\tb"\t1\n', "1 row if its double quotes enclose cells"),
        ("a.jsonl", '{"question": "q"}\n{"question": \n', "not valid JSON.*line 3"),
        ("a.jsonl", '{"question": "q"}\n{"question": "r"}\n', "no column 'model_answer'"),
        ("a.json", "[1]", "Row 1 of a.json is 1"),
        pytest.param("a.json", "[" * 100_000, "not valid JSON", id="deep"),
        ("a.parquet", "not parquet", "cannot be read"),
        ("a.xlsx", "", "cannot be read as a workbook"),
        ("a.pdf", "", "must end in"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(embedded, tmp_path, name, text, message):
    with pytest.raises(eh.InvalidDataError, match=message):
        read(embedded, tmp_path / name, text)


def test_a_published_tsv_with_no_quoting(embedded, shared_data):
    path = shared_data / "begin" / "begin_dev_wow.tsv"
    run = read(embedded, path, None, {"input": "message", "output": "response"})
    expected = pd.read_csv(path, sep="\t", quoting=3, keep_default_na=False)
    assert run.get_records()["output"].tolist() == expected["response"].tolist()
    assert len(expected) == 430


def test_a_blank_answer_changes_no_other_row_of_its_file(embedded, tmp_path):
    runs = []
    for name, last in {"whole": "4.0", "gap": ""}.items():
        (path := tmp_path / f"{name}.csv").write_text(f"id,q,a,e\n1.0,x,4.0,4\n2.0,y,4.0,4\n3,z,{last},4\n")
        runs.append(
            add_run(embedded, name, {"input_id": "id", "input": "q", "output": "a", "ground_truth_output": "e"})
        )
        runs[-1].start(path)
        runs[-1].compute_metrics(["exact_match"])

    whole, gap = (run.get_record_details()[["input_id", "output", "exact_match"]].to_numpy().tolist() for run in runs)

    assert whole[:2] == gap[:2] == [["1", "4.0", 1], ["2", "4.0", 1]]
    assert (whole[2][2], gap[2][2]) == (1, 0)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("key", ["cost.num_tokens", "score.s", "record_root.output", "metadata.m"])
def test_other_rows_can_get_a_file_refused_but_never_change_a_cell(tmp_path, separator, key):
    cells = ["", "2", "2.0", "2,0", "0.5", "0,5", "2.000", "2,000", "1.200", "1,200", "1 000", "1,000,000"]
    path, found = tmp_path / "a.csv", {cell: set() for cell in cells}
    for cell, other in product(cells, repeat=2):
        pd.DataFrame({"q": ["a", "b"], "v": [cell, other]}).to_csv(path, sep=separator, index=False)
        with suppress(eh.InvalidDataError):
            (columns,) = read_files(list_files(path), {"record_root.input": "q", key: "v"})
            found[cell].add(columns[key][0])

    assert {cell: len(values) for cell, values in found.items()} == dict.fromkeys(cells, 1)


@pytest.mark.parametrize("cells", [("2.000", "1.200"), ("2,000", "7")])
def test_a_count_that_may_be_two_or_two_thousand_is_refused(embedded, tmp_path, cells):
    with pytest.raises(eh.InvalidDataError, match=f"'{cells[0]}'.*decimal mark or a thousands separator"):
        read(embedded, tmp_path / "a.csv", 'q,n\na,"{}"\nb,"{}"\n'.format(*cells), {"input": "q", "num_tokens": "n"})
