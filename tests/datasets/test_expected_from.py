"""Logs that take their expected answers from a dataset."""

import pandas as pd
import pytest

import evalhouse as eh
from tests.datasets.support import listed, put, sums
from tests.support.runs import add_run, log_run


def logs(house, name="logs", **columns):
    return log_run(house, name, columns, expected_from="golden")


def test_rows_match_by_id_then_by_text_and_turns_by_their_conversation(embedded):
    golden = sums(embedded, 3, tag_topic=list("abc"))
    put(
        golden,
        chat=list("aabb"),
        input=["Cancel", "Yes", "Order", "Yes"],
        truth=["Sure?", "Cancelled", "Sure?", "Ordered"],
    )
    with pytest.warns(UserWarning, match="dataset 'golden', version 2") as caught:
        run = logs(
            embedded,
            input_id=["c0", "request 7", None, None, None, None, None, None],
            input=["Please: 0+1", "1+1", " 2+1", "Order", "Yes", "Cancel", "Yes", "Yes"],
            conversation_id=[None, None, "solo", "x", "x", "y", "y", None],
            output=["1"] * 8,
            **{"metadata.own": ["o"] * 8},
        )
    assert [str(warning.message)[:30] for warning in caught] == [
        "1 record matched no case of da",
        "1 record came with the id of a",
    ]
    details = run.get_record_details()
    assert listed(details, "input_id", "ground_truth_output")[:7] == [
        ("c0", "1"), ("request 7", "2"), ("c2", "3"),
        ("b:1", "Sure?"), ("b:2", "Ordered"), ("a:1", "Sure?"), ("a:2", "Cancelled"),
    ]  # fmt: skip
    assert listed(details, "ground_truth_output", "metadata")[::7] == [
        ("1", {"own": "o", "topic": "a"}),
        (None, {"own": "o"}),
    ]


@pytest.mark.slow
def test_logs_that_match_nothing_are_refused_and_a_grown_source_adds_its_rows(embedded):
    sums(embedded, 2)
    run = add_run(embedded, "logs", {"INPUT": "q"}, expected_from="golden")
    with pytest.raises(eh.InvalidDataError, match="No record of run 'logs' matches"):
        run.start(pd.DataFrame({"q": ["other"]}))
    for questions in (["0+1"], ["0+1"], ["0+1", "1+1"]):
        run.start(pd.DataFrame({"q": questions}))
    assert run.get_record_details()["ground_truth_output"].tolist() == ["1", "2"]


def test_an_imported_score_does_not_outlast_the_answer_that_it_was_given_for(embedded):
    golden = sums(embedded, 4)
    with pytest.warns(UserWarning, match="^1 ") as caught:
        run = logs(
            embedded, input=["0+1", "1+1", "2+1", "3+1"], truth=["stale", "2", None, "4"], **{"score.s": [1] * 4}
        )
    assert ["another expected answer" in str(warning.message) for warning in caught] == [True, True]
    assert listed(run.get_record_details(), "ground_truth_output", "s") == [("1", None), ("2", 1), ("3", 1), ("4", 1)]

    put(golden, id=["c1", "c3"], truth=["two", "4"], tag_topic=["a", "b"])
    with pytest.warns(UserWarning, match="1 imported scores of 's' no longer count"):
        assert run.update_dataset()["outdated_scores"] == {"s": 1}
    assert listed(run.get_records(), "s") == [(None,), (None,), (1,), (1,)]
    put(golden, id=["c1"], truth=["2"], tag_topic=[None])
    run.update_dataset()
    assert run.describe()["metrics"]["s"]["scored"] == 2


@pytest.mark.slow
def test_an_update_matches_new_cases_and_gives_no_answer_to_another_question(embedded):
    golden = sums(embedded, 3)
    with pytest.warns(UserWarning, match="matched no case"):
        run = logs(embedded, input=["0+1", "1+1", "2+1", "7+1"], output=list("1238"))
    put(golden, id=["c0", "c7"], input=["50+1", "7+1"], truth=["51", "8"])
    golden.remove("c1")
    with pytest.warns(UserWarning, match="^1 record (matched no case|answered an earlier wording)") as caught:
        run.update_dataset()
    assert len(caught) == 2
    assert listed(run.get_record_details(), "input_id", "ground_truth_output") == [
        ("c0", "1"), ("c1", None), ("c2", "3"), ("c7", "8"),
    ]  # fmt: skip
