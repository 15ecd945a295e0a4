"""A source gives the same records, or the same refusal, however it is cut into pieces."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalhouse as eh
from evalhouse.sources import json_values, pieces, read_upload_frames
from evalhouse.sources.source_files import list_files
from evalhouse_embedded.connector.embedded_session import observe
from tests.support.runs import add_run
from tests.traces.test_files import as_a_collector_writes_it, request

SPEC = {"input": "q", "retrieved_contexts": "found", "score.s": "s", "num_tokens": "tokens"}
SPEC |= {f"metadata.{name}": name for name in ("late", "number", "mixed")}
# A piece of one row, read alone, would give most of these columns another type than the whole source does.
ROWS = [
    {"q": "a", "found": ["x", "y"], "s": 1, "tokens": 5, "late": None, "number": 1, "mixed": 1},
    {"q": "a", "found": [], "s": None, "tokens": None, "late": None, "number": 2.5, "mixed": True},
    {"q": "é", "found": None, "s": 0.5, "tokens": 7, "late": 3, "number": None, "mixed": "two"},
]
FRAME = pd.DataFrame(ROWS)
WRITERS = {
    "rows.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, ROWS))),
    "rows.json": lambda path: path.write_text(json.dumps(ROWS, indent=1)),
    "rows.csv": lambda path: FRAME.to_csv(path, index=False),
    "rows.tsv": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    "rows.parquet": lambda path: FRAME.astype({"mixed": str}).to_parquet(path),
}


def cut_finely(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1)
    monkeypatch.setattr(json_values, "_BLOCK", 1)


def count_uploads(sent):
    return sum(each.sql.startswith("COPY INTO") for each in sent)


@pytest.mark.parametrize("name", [*WRITERS, "frame"])
def test_a_source_in_pieces_is_the_same_source(embedded, tmp_path, monkeypatch, name):
    source = FRAME if name == "frame" else tmp_path / name
    if name in WRITERS:
        WRITERS[name](source)
    run = add_run(embedded, "r", SPEC)
    run.start(source)
    whole = run.get_record_details()

    cut_finely(monkeypatch)
    with observe(embedded.session) as sent:
        run.start(source)  # It would be refused, or add records, if any cell or place were different.

    assert count_uploads(sent) == len(ROWS)
    assert whole["input"].tolist() == ["a", "a", "é"]
    pd.testing.assert_frame_equal(run.get_record_details(), whole)


GOOD = '{"q": "a", "s": 1}\n' * 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", GOOD + '{"q": "a", "s": 1,}\n' + GOOD, "not valid JSON.*line 4 column 1[89]"),
        ("a.jsonl", GOOD + '{"q": "a", "s": "high"}', "Row 4: column 's' holds 'high'"),
        ("a.jsonl", GOOD + "7", "Row 4 of a.jsonl is 7"),
        ("a.jsonl", '{"q": "a"}\n{"q": "b", "t": 1}', "no column 's'.*'q', 't'"),
        ("a.csv", "q,s\na,1\na,1\na,b,1\n", "line 4 of a.csv"),
        ("a.csv", "q,s\na,1\na,1\nTotal,2\n", "labelled 'Total'"),
        ("a.csv", "q;s\na;0,5\na;1\na;0.5\n", "one decimal mark"),
    ],
)
def test_a_bad_row_in_a_late_piece_stores_nothing(embedded, tmp_path, monkeypatch, name, text, message):
    cut_finely(monkeypatch)
    (tmp_path / name).write_text(text)
    run = add_run(embedded, "r", {"input": "q", "score.s": "s"})

    with pytest.raises(eh.InvalidDataError, match=message):
        run.start(tmp_path / name)

    assert [embedded.session.table(f"{embedded.home}.{name}").count() for name in ("RECORDS", "SCORES")] == [0, 0]


def test_a_number_in_one_piece_settles_a_doubt_in_another(tmp_path, monkeypatch):
    cut_finely(monkeypatch)
    (tmp_path / "a.csv").write_text('s\n"1,250"\n"0,5"\n')

    frames = read_upload_frames(tmp_path / "a.csv", {"score.s": "s"})

    assert [frame.iloc[0, 0] for frame in frames] == ["1.250", "0.5"]


def test_a_trace_file_in_pieces_is_stored_whole_or_not_at_all(embedded, tmp_path, monkeypatch):
    path, app = tmp_path / "traces.json", eh.App(app_name="app", connector=embedded)
    path.write_text(as_a_collector_writes_it(request()))
    whole = app.import_traces(path, run_name="whole")

    cut_finely(monkeypatch)
    with observe(embedded.session) as sent:
        cut = app.import_traces(path, run_name="cut")
    path.write_text(f'{path.read_text()}\n{{"resourceSpans": [{{"scopeSpans": [{{"spans": [{{}}]}}]}}]}}')
    with pytest.raises(eh.InvalidDataError, match="traceId is missing"):
        app.import_traces(path, run_name="bad")

    assert count_uploads(sent) == 6
    pd.testing.assert_frame_equal(cut.get_record_details(), whole.get_record_details())
    assert [run.run_name for run in app.list_runs()] == ["whole", "cut"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 1]), st.sampled_from(["\n", " ", "\r\n\n"]))
def test_json_values_are_read_across_blocks(tmp_path_factory, values, indent, gap):
    path = tmp_path_factory.getbasetemp() / "values.json"
    path.write_bytes(gap.join(json.dumps(value, indent=indent) for value in values).encode())

    with pytest.MonkeyPatch.context() as monkeypatch:
        cut_finely(monkeypatch)
        assert [value for value, _ in json_values.read_json_values(*list_files(path))] == values
