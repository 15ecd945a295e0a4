import numpy as np
import pandas as pd
import pytest
from snowflake.snowpark import types as T

import evalhouse as eh
from tests.support.runs import add_run, log_run

QA = {"RECORD_ROOT.INPUT": "question", "RECORD_ROOT.OUTPUT": "answer"}


def save_table(house, name, rows, columns):
    schema = T.StructType([T.StructField(column, kind) for column, kind in columns.items()])
    house.session.create_dataframe(rows, schema).write.save_as_table(f"{house.home}.{name}", mode="overwrite")
    return f"{house.home}.{name}"


def qa_table(house, rows):
    return save_table(house, "QA", rows, {"question": T.StringType(), "answer": T.StringType()})


def test_two_thousand_rows_give_two_thousand_records_in_order(house):
    inputs = [f"q{number}" for number in range(2000)]
    records = log_run(house, "r", {"input": inputs}).get_records()
    assert records["input"].tolist() == inputs
    assert records["record_id"].is_unique


def test_context_cells(house):
    cells = [
        ("Paris, the capital, is large", ["Paris, the capital, is large"]),
        ('["a","b"]', ["a", "b"]),
        ("['a', 'b']", ["a", "b"]),
        ("['a' 'b']", ["a", "b"]),
        ("[11 12]", ["11", "12"]),
        ("[np.str_('a'), np.int64(2)]", ["a", "2"]),
        ({"b", "a"}, ["a", "b"]),
        (["a", "b"], ["a", "b"]),
        (("a", "b"), ["a", "b"]),
        (np.array(["a", "b"]), ["a", "b"]),
        ("[1] says so, as does [2]", ["[1] says so, as does [2]"]),
        ([{"text": "a"}, {"page_content": "b", "metadata": {}}, {"id": 7}], ["a", "b", '{"id":7}']),
        ("[{'page_content': 'a'}]", ["a"]),
        ({"page_content": "a"}, ["a"]),
        (['say "hi"\n\\', "\ud800"], ['say "hi"\n\\', "\ufffd"]),
        ([], []),
        (None, None),
    ]
    run = log_run(house, "r", {"input": "q", "contexts": pd.Series([cell for cell, _ in cells], dtype=object)})
    assert run.get_record_details()["retrieved_contexts"].tolist() == [contexts for _, contexts in cells]


@pytest.mark.parametrize("errors", [[False, True], [0, 1], ["NA", "timeout"], ["None", "timeout"]])
def test_an_error_column_may_say_that_there_was_none(house, errors):
    run = log_run(house, "r", {"input": ["a", "b"], "error": errors})
    assert run.get_record_details()["error"].notna().tolist() == [False, True]


def test_ids_and_scores_alone_make_records(house):
    run = log_run(house, "r", {"input_id": ["a", "b"], "score.s": [0.5, 1.0]})
    assert run.get_records()["s"].tolist() == [0.5, 1.0]


def test_a_run_in_which_every_call_failed_says_so_when_it_is_scored(embedded):
    run = log_run(embedded, "r", {"input": ["a"], "error": "timeout"})
    with pytest.raises(eh.InvalidDataError, match=r"failed on every record.*timeout"):
        run.compute_metrics(["exact_match"])


def test_missing_values_are_missing(house):
    missing = pd.Series([None, float("nan"), pd.NA, pd.NaT, "kept"], dtype=object)
    details = log_run(house, "r", {"input": "q", "output": missing, "metadata.m": missing}).get_record_details()
    assert details["output"].isna().tolist() == [True] * 4 + [False]
    assert details["metadata"].tolist() == [{}] * 4 + [{"m": "kept"}]


def test_text_reads_back_unchanged(house):
    texts = ["$price", "%s", "?", 'it\'s "so"', "a\\b\\", "a\nb\r\n", "a\x00b", "🎉", " x ", "", "NA", "007"]
    records = log_run(house, "r", {"input": [*texts, "a\ud83db"], "output": "x"}).get_records()
    assert records["input"].tolist() == [*texts, "a\ufffdb"]


def test_numbers_and_structures_become_text(house):
    frame = {"input": [{"b": 2}, [1], True], "output": [2**62 + 1, 2, 3], "input_id": [1.0, None, 2.5]}
    details = log_run(house, "r", frame).get_record_details()
    assert details["input"].tolist() == ['{"b":2}', "[1]", "true"]
    assert details["output"].tolist() == [str(2**62 + 1), "2", "3"]
    assert details["input_id"].tolist()[::2] == ["1", "2.5"]


def test_scores_metadata_and_usage_come_along(house):
    frame = {
        "input": ["a", "b", "c"],
        "score.F1": [0.5, None, -1],
        "score.passed": [True, False, True],
        "score.typed": ["1e-3", " NA ", "TRUE"],
        "metadata.Level": [1, None, 3],
        "latency": [0.25, 1, None],
        "num_prompt_tokens": [10, 20, 30],
        "num_completion_tokens": [1, 2, 3],
    }
    run = log_run(house, "r", frame)
    records, details = run.get_records(), run.get_record_details()
    assert list(records) == ["record_id", "input", "output", "latency", "F1", "passed", "typed"]
    expected = [[0.25, 0.5, 1, 0.001], [1, np.nan, 0, np.nan], [np.nan, -1, 1, 1]]
    np.testing.assert_array_equal(records.iloc[:, 3:].astype(float), expected)
    assert details["F1__status"].tolist() == ["scored", "not_applicable", "scored"]
    assert details["metadata"].tolist() == [{"Level": 1}, {}, {"Level": 3}]
    assert details["total_tokens"].tolist() == [11, 22, 33]
    assert run.describe()["metrics"]["F1"] == {"scored": 2, "not_applicable": 1, "failed": 0, "missing": 0}


@pytest.mark.parametrize(
    ("key", "cell", "message"),
    [
        ("score.s", "good", "Row 2: column 'score.s' holds 'good', which is not a finite number"),
        ("latency", "85%", "not a number of 0 or more"),
        ("score.s", float("inf"), "not a finite number"),
        ("latency", -1, "not a number of 0 or more"),
        ("num_tokens", 1.5, "not a whole number"),
        pytest.param("output", "x" * 2_000_001, "limit of 2,000,000 characters", id="long"),
    ],
)
def test_one_bad_cell_refuses_the_source_and_stores_nothing(house, key, cell, message):
    run = add_run(house, "r", {"input": "input", key: key})
    with pytest.raises(eh.InvalidDataError, match=message):
        run.start(pd.DataFrame({"input": ["a", "b"], key: [1, cell]}))
    assert run.describe().items() >= {"status": "CREATED", "records": 0, "metrics": {}}.items()


def test_columns_match_in_any_case_and_an_absent_one_lists_them(house):
    table = qa_table(house, [["q", "a"]])
    run = add_run(house, "r", QA, source_type="TABLE", dataset_name=table)
    run.start()
    assert run.get_records()[["input", "output"]].to_numpy().tolist() == [["q", "a"]]
    with pytest.raises(eh.InvalidDataError, match=r"no column 'reply'.*'QUESTION', 'ANSWER'"):
        add_run(house, "absent", {"output": "reply"}, source_type="TABLE", dataset_name=table).start()
    with pytest.raises(eh.InvalidDataError, match="several columns"):
        add_run(house, "twice", {"input": "q"}).start(pd.DataFrame({"Q": ["a"], " q": ["b"]}))


def test_sources_that_cannot_be_read(house):
    with pytest.raises(eh.NotFoundError, match="NOWHERE"):
        add_run(house, "t", QA, source_type="TABLE", dataset_name=f"{house.home}.NOWHERE").start()
    run = add_run(house, "d", QA)
    with pytest.raises(eh.InvalidArgumentError, match="input_df"):
        run.start()
    with pytest.raises(eh.InvalidDataError, match="no rows"):
        run.start(pd.DataFrame(columns=["question", "answer"]))


def test_identical_rows_are_trials_and_the_same_batch_is_stored_once(house):
    frame = pd.DataFrame({"input": ["a", "a", "b"], "score.s": [1, 1, 0]})
    run = log_run(house, "r", frame)
    run.start(frame)
    run.start(frame, append=True)
    assert run.describe()["metrics"]["s"]["scored"] == len(run.get_records()) == 3


def test_a_grown_source_adds_only_its_new_rows(house):
    run = log_run(house, "frame", {"input": ["a", "a"], "score.s": [1, 1]})
    run.start(pd.DataFrame({"input": ["a", "a", "a", "b"], "score.s": [1, 1, 1, 0]}))
    assert run.get_records()["s"].tolist() == [1, 1, 1, 0]

    run = add_run(house, "table", QA, source_type="TABLE", dataset_name=qa_table(house, [["b", "x"], ["b", "x"]]))
    run.start()
    qa_table(house, [["a", "y"], ["b", "x"], ["b", "x"], ["b", "x"]])
    assert run.call("START_RUN") == {"run_name": "table", "records_added": 2, "records": 4}


def test_another_source_needs_append(house):
    run = log_run(house, "r", {"input": ["a", "b"], "score.s": [1, 0]})
    second_trial = pd.DataFrame({"input": ["a", "b"], "score.s": [1, 1]})
    with pytest.raises(eh.ConflictError, match="append"):
        run.start(second_trial)
    for _ in range(2):
        run.start(second_trial, append=True)
        assert run.get_records()["s"].tolist() == [1, 0, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("app", [None, "ECHO"])
def test_a_table_that_has_grown_adds_only_its_new_rows_beside_other_sources(embedded, app):
    embedded.query("CREATE FUNCTION ECHO(Q VARCHAR) RETURNS VARCHAR AS $$ Q $$")
    run = add_run(embedded, "r", {"input": "q"}, source_type="TABLE", mode="APP_INVOCATION" if app else "LOG_INGESTION")
    for letters, total in [("ab", 2), ("bc", 4), ("bcd", 5), ("bcd", 5), ("bcddx", 7), ("aay", 10)]:
        embedded.session.create_dataframe([[it] for it in letters], ["Q"]).write.save_as_table("T", mode="overwrite")
        run.call("START_RUN", source_table="T", append=True, app_function=app)
        assert run.describe()["records"] == total
    assert "".join(sorted(run.get_records()["input"])) == "aaabbcddxy"


def test_a_view_with_snowflake_types(embedded):
    embedded.query(
        f"""CREATE VIEW {embedded.home}."my logs" AS SELECT PARSE_JSON('"a \\\\"q\\\\""') AS "Question Text",
        ['x', 'y'] AS contexts, 0.25::NUMBER(3, 2) AS grade, 'NaN'::FLOAT AS other, '2026-01-02'::DATE AS day"""
    )
    spec = {"input": "question_text", "retrieved_contexts": "contexts", "score.g": "grade", "score.o": "other"}
    run = add_run(
        embedded, "r", spec | {"metadata.day": "day"}, source_type="TABLE", dataset_name=f'{embedded.home}."my logs"'
    )
    run.start()
    (record,) = run.get_record_details().to_dict("records")
    expected = {"input": 'a "q"', "retrieved_contexts": ["x", "y"], "g": 0.25, "o__status": "not_applicable"}
    assert record.items() >= (expected | {"metadata": {"day": "2026-01-02"}}).items()


@pytest.mark.parametrize("count", [1, 7])
def test_each_score_column_reaches_its_own_metric(house, count):
    scores = {f"s{place}": [float(place), None, place + 0.5] for place in range(count)}
    run = add_run(house, "r", {"input": "q"} | {f"score.{name}": name for name in scores})

    run.start(pd.DataFrame({"q": list("abc")} | scores))

    pd.testing.assert_frame_equal(run.get_records()[list(scores)], pd.DataFrame(scores))
