"""Filling a dataset, and reading its versions."""

import json

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evalhouse as eh
from tests.datasets.support import listed, put, sums
from tests.support.runs import log_run

REFUND = [{"name": "refund", "arguments": {"order": 7}}]


def test_each_change_makes_a_version_and_old_ones_stay(embedded):
    golden = sums(embedded, 4, tag_topic=list("aabb"))
    assert put(golden, id=["c0", "c1"], truth=["one", "2"]) == 2
    assert put(golden, id=["c0"], truth=["one"], tag_topic=["a"]) == 2
    assert put(golden, id=["c1", "new"], input=["1 + 1", "9+1"]) == 3
    assert put(golden, id=["c2"], tag_level=[3]) == 4
    assert (golden.remove("c3"), golden.remove(["c3"])) == (5, 5)

    assert listed(golden.cases(), "case_id", "input", "ground_truth_output", "metadata") == [
        ("c0", "0+1", "one", {"topic": "a"}),
        ("c1", "1 + 1", "2", {"topic": "a"}),
        ("c2", "2+1", "3", {"topic": "b", "level": 3}),
        ("new", "9+1", None, None),
    ]
    assert golden.cases(1)["ground_truth_output"].tolist() == list("1234")
    counts = [(4, 4, 0, 0), (4, 0, 1, 0), (5, 1, 1, 0), (5, 0, 1, 0), (4, 0, 0, 1)]
    assert listed(golden.versions(), "cases", "added", "changed", "removed") == counts
    assert listed(golden.diff(1), "case_id", "change", "ground_truth_output_a", "ground_truth_output_b") == [
        ("c0", "relabelled", "1", "one"),
        ("c1", "reworded", "2", "2"),
        ("c2", "retagged", "3", "3"),
        ("c3", "removed", "4", None),
        ("new", "added", None, None),
    ]
    assert golden.diff(2, 2).empty
    assert listed(embedded.list_datasets(), "dataset_name", "version", "cases") == [("golden", 5, 4)]
    assert embedded.query("SELECT COUNT(*) FROM EVALHOUSE.CORE.DATASET_CASES").iat[0, 0] == 4 + 1 + 2 + 1


def test_a_row_with_no_id_is_the_case_with_its_input(embedded):
    golden = embedded.dataset("golden")
    put(golden, id=["mine", None, None], input=["a b", "c", "c"], truth=["1", "2", "2"])
    ids = golden.cases()["case_id"].tolist()
    put(golden, input=["a\u00a0b ", "c"], truth=["right", ""])
    assert listed(golden.cases(), "case_id", "input", "ground_truth_output") == [
        ("mine", "a b", "right"),
        (ids[1], "c", None),
    ]


def test_turns_are_cases_of_their_own(embedded):
    golden = embedded.dataset("golden")
    put(golden, chat=["a", "b", "a", "b", None], input=["Hi", "Hi", "Yes", "Yes", "Yes"])
    put(golden, chat=["b"], turn=[2], truth=["Done"])
    assert listed(golden.cases(), "conversation_id", "turn", "ground_truth_output")[:4] == [
        ("a", 1, None), ("b", 1, None), ("a", 2, None), ("b", 2, "Done"),
    ]  # fmt: skip
    assert listed(golden.diff(1, 2), "case_id", "change") == [("b:2", "relabelled")]


@pytest.mark.slow
def test_a_refused_put_names_the_case_and_stores_nothing(embedded):
    golden = embedded.dataset("golden")
    put(golden, id=["a", "b", "t1", "t2"], input=["x", "x", "Hi", "Yes"], chat=[None, None, "c", "c"])
    refusals = {
        "rows for 'q' contradict": {"input": ["q", "q"], "truth": ["1", "2"]},
        "rows for 'a' contradict": {"id": ["a", "a"], "input": ["p", "q"]},
        "'x' is the input of both 'a' and 'b'": {"input": ["x"], "truth": ["1"]},
        "case 'typo' would have no input": {"id": ["a", "typo"], "truth": ["1", "2"]},
        "neither an input nor an id": {"input": ["fine", " "]},
        "only part of the conversation 'c'": {"chat": ["c"], "input": ["Yes"], "truth": ["Done"]},
        "'other' and 't2' would both be turn 2": {"id": ["other"], "chat": ["c"], "turn": [2], "input": ["No"]},
        "conversation 'd' has no TURN": {"chat": ["d", "d"], "turn": [1, None], "input": ["p", "q"]},
        "not a list of tool calls": {"input": ["q"], "calls": [[{"name": "refund", "params": {}}]]},
        "maps an app's results": {"input": ["q"], "output": ["bad"]},
        "must say which case": {"truth": ["1"]},
    }
    for message, columns in refusals.items():
        with pytest.raises(ValueError, match=message):
            put(golden, **columns)
    for message, use in {
        "no case 'z'": lambda: golden.remove(["a", "z"]),
        "Its versions are 1 to 1": lambda: golden.cases(2),
        "no version 0": lambda: golden.diff(0, 1),
        "Did you mean 'golden'": embedded.dataset("goldn").cases,
    }.items():
        with pytest.raises(eh.NotFoundError, match=message):
            use()
    assert (len(golden.versions()), len(golden.cases())) == (1, 4)


@pytest.mark.slow
def test_frames_files_and_tables_give_the_same_cases(embedded, tmp_path):
    frame = pd.DataFrame({"q": ["it's a", "b", "c"], "calls": [REFUND, [], None], "docs": [["x", "y"], None, ["z"]]})
    spec = {"INPUT": "q", "GROUND_TRUTH_TOOL_CALLS": "calls", "GROUND_TRUTH_CONTEXTS": "docs"}
    frame.to_csv(tmp_path / "cases.csv", index=False)
    frame.to_json(tmp_path / "cases.jsonl", orient="records", lines=True)
    golden = embedded.dataset("golden")
    assert [golden.put(rows, spec) for rows in (frame, tmp_path / "cases.csv", tmp_path / "cases.jsonl")] == [1, 1, 1]
    assert listed(golden.cases(), "input", "ground_truth_tool_calls", "ground_truth_contexts") == listed(frame, *frame)

    embedded.query(f"CREATE TABLE T AS SELECT 'it''s a' AS Q, PARSE_JSON('{json.dumps(REFUND)}') AS CALLS")
    called = embedded.query("CALL PUT_DATASET_CASES('golden', 'T', {'INPUT': 'q', 'GROUND_TRUTH_TOOL_CALLS': 'calls'})")
    assert json.loads(called.iat[0, 0]) == {
        "dataset_name": "golden", "version": 1, "cases": 3, "added": 0, "changed": 0, "removed": 0,
    }  # fmt: skip
    assert len(embedded.query("SELECT case_id FROM TABLE(GET_DATASET_CASES('golden'))")) == 3
    with pytest.raises(eh.InvalidArgumentError, match="Map TURN"):
        golden.put(table="T", spec={"INPUT": "q", "CONVERSATION_ID": "q"})


def test_records_become_cases_without_their_outputs(embedded):
    golden = embedded.dataset("golden")
    put(golden, id=["1", "k1", "k2"], chat=[None, "k", "k"], input=["known", "Hello", "Bye"], truth=["kept", "a", "b"])
    logs = {
        "input_id": list("1234567"),
        "input": ["bad", "known", "Hi", "Yes", "Hello", "Bye", "fine"],
        "conversation_id": [None, None, "s", "s", "t", "t", None],
        "output": ["wrong"] * 7,
        "contexts": [["retrieved"]] * 7,
        "metadata.topic": ["x"] * 7,
    }
    production = log_run(embedded, "production", logs)
    ids = production.get_records()["record_id"].tolist()
    picked = [ids[0], ids[1], ids[3], ids[5]]
    assert [golden.add_records(production, picked) for _ in range(2)] == [2, 2]
    cases = golden.cases()
    assert listed(cases, "input", "turn", "ground_truth_output", "source_run", "source_record_id")[3:] == [
        ("bad", None, None, "production", ids[0]),
        ("Hi", 1, None, "production", ids[2]),
        ("Yes", 2, None, "production", ids[3]),
    ]
    assert listed(cases, "ground_truth_output", "metadata", "retrieved_contexts")[0::3] == [
        ("kept", None, None),
        (None, {"topic": "x"}, None),
    ]
    put(golden, input=["bad"], truth=["right"], tag_level=["hard"])
    assert listed(golden.cases(), "ground_truth_output", "metadata", "source_run")[3] == (
        "right", {"topic": "x", "level": "hard"}, "production",
    )  # fmt: skip
    with pytest.raises(eh.NotFoundError, match="no record 'nope'"):
        golden.add_records(production, [ids[6], "nope"])


STEPS = st.lists(st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["1", "2", None]), min_size=1), max_size=5)


@pytest.mark.slow
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=STEPS)
def test_every_version_equals_a_dict_that_had_the_same_changes(embedded, steps):
    golden, history = embedded.dataset("golden"), [dict.fromkeys("abcd", "0")]
    put(golden, id=list("abcd"), input=list("abcd"), truth=["0"] * 4)
    for step in steps:
        answers = {key: value for key, value in step.items() if value}
        if answers:
            put(golden, id=list(answers), input=list(answers), truth=list(answers.values()))
        version = golden.remove(step.keys() - answers.keys())
        after_put = history[-1] | answers
        for state in (after_put, {key: value for key, value in after_put.items() if step.get(key, True)}):
            history += [state] * (state != history[-1])
        assert version == len(history)
    for version, state in enumerate(history, 1):
        assert dict(listed(golden.cases(version), "case_id", "ground_truth_output")) == state
        assert set(golden.diff(version)["case_id"]) == {key for key in "abcd" if state.get(key) != history[-1].get(key)}
    golden.delete(purge=True)


@pytest.mark.parametrize("key", ["it's", "width in ''", "a\\n"])
def test_a_tag_keeps_its_value_whatever_its_name(embedded, key):
    golden = sums(embedded, 1, **{f"tag_{key}": ["1"]})
    assert listed(golden.cases(), "metadata") == [({key: "1"},)]

    run = log_run(embedded, "logs", {"input": ["0+1"], "output": ["1"]}, expected_from="golden")
    run.compute_metrics([{"name": "tagged", "builtin": "exact_match", "selectors": {"expected": f"metadata.{key}"}}])
    assert run.get_records()["tagged"].tolist() == [1]

    put(golden, id=["c0"], **{f"tag_{key}": ["2"]})
    assert run.update_dataset()["outdated_scores"] == {"tagged": 1}
