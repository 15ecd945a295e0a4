"""Workbooks, compressed files, Excel's encodings, several files, and cells as people type them."""

import datetime
import gzip
import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

import evalhouse as eh
from evalhouse.sources import pieces, read_upload_frames
from tests.support.runs import add_run, log_run

pytestmark = pytest.mark.slow

SPEC = {"record_root.input": "question", "record_root.output": "model_answer", "score.s": "grade"}
HEADER = list(SPEC.values())
CLEAN = [["it’s é, €5", "NA", 0.5], ["b", "two\nlines", 1.0], ["c", "007", 0.25]]
FRAME = pd.DataFrame(CLEAN, columns=HEADER)
CSV, LINES = FRAME.to_csv(index=False), FRAME.to_json(orient="records", lines=True, force_ascii=False)


def read(source, spec=SPEC):
    """The rows that would be uploaded, with their cells in the order of the spec's keys."""
    frame = pd.concat(read_upload_frames(source, spec)).iloc[:, :-1].astype(object)
    frame = frame.where(frame.notna(), None).set_axis(sorted(spec), axis=1)[list(spec)]
    return frame.assign(**{key: frame[key].astype(float) for key in spec if key == "score.s"}).values.tolist()


def write_book(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 1, row)
    return path


SAVED = {
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.JSONL.GZ": gzip.compress(LINES.encode()),
    "unicode.txt": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "wrapped_header.csv": FRAME.to_csv(index=False, header=["Question", "Model\nanswer", "Grade"]).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_form_gives_the_clean_rows(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read(tmp_path / name) == CLEAN


@pytest.mark.parametrize("filler", [0, 20_000])
def test_windows_1252_is_read_wherever_its_first_letter_is_and_is_named(tmp_path, filler):
    rows = [["plain", "text", 1.0]] * filler + CLEAN
    pd.DataFrame(rows, columns=HEADER).to_csv(tmp_path / "a.csv", index=False, encoding="cp1252")
    with pytest.warns(UserWarning, match="read as Windows-1252"):
        assert read(tmp_path / "a.csv") == rows


def test_another_encoding_is_given(tmp_path):
    (tmp_path / "a.csv").write_text("question,model_answer,grade\nПривет,a,1\n", encoding="cp1251")
    assert read(eh.Files(tmp_path / "a.csv", encoding="cp1251")) == [["Привет", "a", 1]]


def test_a_workbook_is_read_from_the_sheet_and_the_line_that_have_the_columns(tmp_path):
    typed = [[4, datetime.date(2026, 1, 2), 0.1 + 0.7], [True, "", 0]]
    rows = [["Results"], [], ["Question", "Model\nanswer", "Grade"], *CLEAN, [], *typed]
    path = write_book(tmp_path / "a.xlsx", Empty=[], Notes=[["question"], ["Why?"]], Data=rows)
    assert read(path) == [*CLEAN, ["4", "2026-01-02", 0.1 + 0.7], ["true", None, 0]]


def test_of_two_sheets_with_the_columns_one_has_to_be_named(tmp_path):
    path = write_book(tmp_path / "a.xlsx", Old=[HEADER, CLEAN[0]], New=[HEADER, CLEAN[1]])
    assert read(eh.Files(path, sheet="New")) == [CLEAN[1]]
    for sheet, message in {None: "'Old', 'New' of a.xlsx all have", "Newer": "no sheet 'Newer'"}.items():
        with pytest.raises(eh.InvalidDataError, match=message):
            read(eh.Files(path, sheet=sheet))


def test_a_formulas_error_is_not_a_missing_score(embedded, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write_formula(1, 2, "=1/0", value="#DIV/0!")
    with pytest.raises(eh.InvalidDataError, match="holds '#DIV/0!'"):
        add_run(embedded, "r", SPEC).start(tmp_path / "a.xlsx")


def test_a_dataset_from_a_workbook(cli):
    path = Path(__file__).parent / "data/small/golden.xlsx"
    assert cli("dataset", "put", "golden", path, "-m", "input=q", "-m", "ground_truth_output=e").code == 0
    assert "Hours?" in cli("sql", "CALL GET_DATASET_CASES('golden')").out


def test_a_folder_is_its_files_in_order_with_one_type_for_each_column(embedded, tmp_path, monkeypatch):
    (folder := tmp_path / "logs" / "later").mkdir(parents=True)
    FRAME[:1].assign(level=1).to_parquet(folder.parent / "1.parquet")
    FRAME[1:2].assign(level=2.5).to_json(folder.parent / "2.jsonl", orient="records", lines=True)
    FRAME[2:].assign(level="high").to_csv(folder / "3.csv.gz", index=False)
    for name in ("README.md", "_meta.json", ".hidden.csv", "~$open.xlsx"):
        (folder / name).write_text("Not rows.")
    spec = SPEC | {"metadata.level": "level"}
    run = add_run(embedded, "r", spec)

    assert len(list(read_upload_frames(folder.parent, spec))) == 1  # Each piece is an upload.
    run.start(folder.parent)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1)
    run.start([folder.parent / "1.parquet", folder.parent])  # It would be refused if any cell were different.

    assert run.get_records()[["input", "output", "s"]].values.tolist() == CLEAN
    assert run.get_record_details()["metadata"].tolist() == [{"level": it} for it in ("1", "2.5", "high")]


def test_a_parquet_folder_has_the_columns_that_it_is_partitioned_by(tmp_path):
    FRAME.assign(topic=["a/b", "c", "d d"]).to_parquet(tmp_path / "rows", partition_cols=["topic"])
    found = read(tmp_path / "rows", SPEC | {"metadata.topic": "topic"})
    assert found == [[*row, topic] for row, topic in zip(CLEAN, ["a/b", "c", "d d"], strict=True)]


def test_compressed_traces_in_a_folder(cli, tmp_path):
    (tmp_path / "traces").mkdir()
    lines = (Path(__file__).parents[1] / "traces/data/stacks/strands.jsonl").read_bytes().splitlines()
    for number, line in enumerate(lines):
        (tmp_path / f"traces/{number}.jsonl.gz").write_bytes(gzip.compress(line))
    assert "holds 4 records" in cli("ingest", "app", "r", tmp_path / "traces").out


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "a.csv.gz cannot be read"),
        ("a.jsonl.gz", LINES.encode(), "a.jsonl.gz cannot be read"),
        ("a.parquet.gz", b"", "Cannot tell the format"),
        ("a.csv", f"{CSV}Total score,3,1.75\n".encode(), "labelled 'Total score'"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(eh.InvalidDataError, match=message):
        read(tmp_path / name)


def test_a_last_row_about_sums_is_a_record(tmp_path):
    (tmp_path / "a.csv").write_text("question,model_answer,grade,topic\n2+2,4,4,sum\n")
    assert read(tmp_path / "a.csv") == [["2+2", "4", 4]]


def test_numbers_as_people_type_them(house):
    cells = {"score.s": ["85%", "12.3 %", "PASS", "Fail"], "cost": ["$0.0021", "1", None, "$2"]}
    details = log_run(house, "r", cells).get_record_details()
    assert details["s"].tolist() == [0.85, 0.123, 1, 0]
    assert details["cost"].dropna().tolist() == [0.0021, 1, 2]


def test_a_percentage_with_a_decimal_comma(tmp_path):
    (tmp_path / "a.csv").write_text("grade;q\n85,5\xa0%;a\n")
    assert read(tmp_path / "a.csv", {"score.t": "grade"}) == [["85.5%"]]


def test_a_duration_is_its_seconds(tmp_path):
    frame = pd.DataFrame({"took": pd.to_timedelta([1500, None], unit="ms")})
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, frame.astype(object), tmp_path / "a.parquet"):
        assert read(source, {"record_root.latency": "took"}) == [[1.5], [None]]


def test_an_error_column_has_many_ways_to_say_none(embedded):
    run = log_run(embedded, "r", {"error": [[], {}, "no", "-", "No route"]})
    assert run.get_record_details()["error"].notna().tolist() == [False] * 4 + [True]


def test_appending_a_file_that_has_grown_adds_only_its_new_rows(embedded, tmp_path):
    run = add_run(embedded, "r", {"input": "q"})
    for questions in ("ab", "abc", "xx", "xxx", "abcd", "xxxy", "xxxy", "ay"):
        (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"q": it}) for it in questions))
        run.start(tmp_path / "a.jsonl", append=True)
    records = run.get_records()
    assert "".join(records["input"]) == "abc" + "xxx" + "d" + "y" + "ay"
    assert records["record_id"].is_unique


def test_a_merged_cell_is_in_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:C2", "Conversations")
        sheet.write_row("B3", ["chat", "question"])
        sheet.merge_range("B4:B6", "c1")
        sheet.merge_range("B8:B20", "c2")
        sheet.write_column("C4", ["Refund 7", "Yes", "Thanks", "Alone", "Hours?"])
    found = read(tmp_path / "a.xlsx", {"record_root.conversation_id": "chat", "record_root.input": "question"})
    assert found == [["c1", "Refund 7"], ["c1", "Yes"], ["c1", "Thanks"], [None, "Alone"], ["c2", "Hours?"]]


def test_an_opendocument_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in (HEADER, CLEAN[2]))
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    assert read(tmp_path / "a.ods") == [CLEAN[2]]


def test_a_stray_space_makes_no_other_conversation_or_case(tmp_path):
    (tmp_path / "a.csv").write_text("chat,id\nc1,7\nc1 , 8\n")
    spec = {"record_root.conversation_id": "chat", "record_root.input_id": "id"}
    assert read(tmp_path / "a.csv", spec) == [["c1", "7"], ["c1", "8"]]


@pytest.mark.parametrize(("name", "text"), [("a.csv", CSV), ("a.jsonl", LINES)])
def test_a_file_that_is_said_to_be_utf_8_may_have_a_byte_order_mark(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    assert read(eh.Files(tmp_path / name, encoding="UTF8")) == CLEAN


def test_rows_are_found_beside_a_setting_that_is_named_like_a_column(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"grade": 0.6, "rows": FRAME.to_dict("records")}))
    assert read(tmp_path / "a.json") == CLEAN


def test_an_object_that_may_be_a_row_or_hold_the_rows_is_refused(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(dict.fromkeys(HEADER, 1) | {"of": FRAME.to_dict("records")}))
    with pytest.raises(eh.InvalidDataError, match="may be one row, or hold its rows at 'of'"):
        read(path)
    assert [read(eh.Files(path, rows=rows)) for rows in ("of", "[@]")] == [CLEAN, [["1", "1", 1]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"seed": 1}', "Row 1 of b.json has no column 'question'.*'seed'"),
        (LINES + '{"summary": {"n": 3}}', "Row 4 of b.json has no column 'question'"),
        (json.dumps({"columns": HEADER, "data": [["q", 1]]}), "needs a cell for each of its 'columns'"),
        ('{"columns": 3, "data": [1]}', "needs a cell for each of its 'columns'"),
    ],
)
def test_json_that_is_no_row_does_not_become_a_record(embedded, tmp_path, text, message):
    (folder := tmp_path / "logs").mkdir()
    (folder / "a.jsonl").write_text(LINES, encoding="utf-8")
    (folder / "b.json").write_text(text, encoding="utf-8")
    with pytest.raises(eh.InvalidDataError, match=message):
        read(folder)
    with pytest.raises(eh.InvalidDataError, match=message):  # There, any other key is metadata.
        eh.evaluate(folder, metrics=["tokens"], app_name="app", connector=embedded)


def test_a_folder_names_the_files_that_it_leaves_out_and_those_that_lack_a_column(tmp_path):
    for name, text in {"a.jsonl": LINES, "a.jsonl.1": LINES, "b.jsonl": LINES.replace("grade", "mark")}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.warns(UserWarning, match="left out: 'a.jsonl.1'|No row of 'b.jsonl' has 'grade'") as caught:
        assert len(read(tmp_path)) == 6
    assert len(caught) == 2
