"""The CSV: its columns, filters and order, and its safety."""

import csv
import io
import json

import pytest

import evalhouse as eh
from tests.comparison.support import declare, diff_of, scored_run


def read(data):
    return list(csv.DictReader(io.StringIO(data.decode(), newline="")))


@pytest.fixture
def make_diff():
    def make(house):
        declare(house, "Words", high=10, higher_is_better=False)
        a = {"acc": [0.8, 1, 0.5, None, 1], "Words": [1, 1, 3, 2, 1]}
        b = {"acc": [0.7, 1, 1, None, 0], "Words": [1, 6, 2.5, 2, None]}
        runs = [
            scored_run(house, name, scores, ids, columns={"input_id": list(ids)})
            for name, scores, ids in (("a", a, "pqrst"), ("b", b, "pqrsu"))
        ]
        return runs[0].compare(runs[1])

    return make


def test_columns_and_rows(house, make_diff):
    assert make_diff(house).export().decode().splitlines() == [
        "input_id,row_status,Words__score_a,Words__score_b,Words__delta,acc__score_a,acc__score_b,acc__delta",
        f'"p","matched",1,1,0,0.8,0.7,{0.7 - 0.8}',
        '"q","matched",1,6,5,1,1,0',
        '"r","matched",3,2.5,-0.5,0.5,1,0.5',
        '"s","matched",2,2,0,,,',
        '"t","missing",1,,,1,,',
        '"u","new",,,,,0,',
    ]


def test_filters_and_sorts(embedded, make_diff):
    diff = make_diff(embedded)
    for filters, expected in [
        ({"row_status": "new"}, "u"),
        ({"row_status": "missing"}, "t"),
        ({"scorer_name": "acc"}, "pqrtu"),
        ({"scorer_name": ["Words"], "row_status": "new"}, ""),
        ({"delta_min": 0.5}, "qr"),
        ({"delta_min": 0}, "pqrs"),
        ({"delta_max": 0.1}, "ps"),
        ({"delta_min": 0.1, "delta_max": 0.5}, "pr"),
        ({"regressions_only": True}, "pq"),
        ({"regressions_only": True, "scorer_name": "Words"}, "q"),
        ({"sort": "acc__delta_desc"}, "rqpstu"),
        ({"sort": "Words__score_b_asc"}, "psrqtu"),
        ({"sort": "input_id_desc"}, "utsrqp"),
        ({"sort": "row_status_desc"}, "utpqrs"),
    ]:
        data = diff.export(**filters)
        assert data.startswith(b"input_id,row_status,")
        assert "".join(row["input_id"] for row in read(data)) == expected, filters


def test_bad_requests_leave_the_file_as_it_was(embedded, make_diff, tmp_path):
    diff, folder = make_diff(embedded), tmp_path / "out"
    folder.mkdir()
    (folder / "diff.csv").write_text("earlier")
    for filters, message in [
        ({"row_status": "changed"}, "row_status cannot be 'changed'"),
        ({"scorer_name": "words"}, "Did you mean 'Words'"),
        ({"sort": "acc__delta"}, "Add _asc or _desc"),
        ({"delta_min": -1}, "delta_min cannot be -1"),
        ({"delta_min": 2, "delta_max": 1}, "delta_min 2 is above delta_max 1"),
    ]:
        with pytest.raises(eh.InvalidFilterError, match=message):
            diff.export(folder / "diff.csv", **filters)
    with pytest.raises(ValueError, match="only 'csv'"):
        diff.export(folder / "diff.csv", "parquet")
    with pytest.raises(eh.NotFoundError, match="no folder"):
        diff.export(folder / "absent" / "diff.csv")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"diff.csv": "earlier"}


def test_an_export_that_breaks_midway_leaves_no_file(embedded, make_diff, tmp_path, monkeypatch):
    diff, batches = make_diff(embedded), embedded.batches

    def broken(*arguments, **named):
        yield next(batches(*arguments, **named))
        raise eh.UnavailableError("The connection dropped.")

    monkeypatch.setattr(embedded, "batches", broken)
    (tmp_path / "out").mkdir()
    with pytest.raises(eh.UnavailableError):
        diff.export(tmp_path / "out" / "diff.csv")
    assert not list((tmp_path / "out").iterdir())


def test_formulas_stay_text_and_numbers_stay_numbers(embedded, tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n=2"]
    plain = ["-5", "-1.5e3", 'say "hi",\nthen = go', "é 🙂"]
    texts = formulas + plain
    inputs = [f"={row}" for row in range(len(texts))]
    diff = diff_of(embedded, {'=x"y': [1] * 11}, {'=x"y': [-1] * 11}, inputs, columns={"output": texts})
    assert diff.export(tmp_path / "diff.csv", include_text=True) is None
    rows = read((tmp_path / "diff.csv").read_bytes())
    assert [row["output_b"] for row in rows] == [f"'{text}" for text in formulas] + plain
    assert (rows[0]["input"], rows[0]["'=x\"y__delta"]) == ("'=0", "-2")


def test_sql_exports_the_same_file_to_a_stage(embedded, make_diff):
    diff = make_diff(embedded)
    embedded.query("CREATE STAGE IF NOT EXISTS EVALHOUSE.CORE.REPORTS")
    path = "@EVALHOUSE.CORE.REPORTS/nightly/diff.csv"
    result = embedded.query(f"CALL EVALHOUSE.CORE.EXPORT_DIFF('app', 'a', 'b', '{path}', {{'row_status': 'matched'}})")
    assert json.loads(result.iloc[0, 0]) == {"path": path, "rows": 4}
    assert embedded.session.file.get_stream(path).read() == diff.export(row_status="matched")
    with pytest.raises(eh.InvalidArgumentError, match="stage_file cannot be"):
        embedded.query("CALL EVALHOUSE.CORE.EXPORT_DIFF('app', 'a', 'b', 'diff.csv')")
