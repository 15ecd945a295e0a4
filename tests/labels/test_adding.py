"""Labels: adding, correcting, carrying over, removing and purging."""

import json

import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare
from tests.labels.support import labels_by_input
from tests.support.runs import log_run

ROWS = {"input": ["a", "b", "c"], "output": ["x", "y", "z"]}


def label_all(run, score=1):
    run.add_labels("human", run.get_records().assign(score=score))


def test_several_people_label_a_record_and_each_can_correct_theirs(embedded):
    run = log_run(embedded, "r", ROWS)
    comment = "It's '); DROP TABLE LABELS; --"
    first = pd.DataFrame({"Input": [" a", "b", "c"], "Score": [True, False, None], "comment": [comment, None, None]})

    counts = run.add_labels("human", first, labeller="one")
    run.add_labels(
        "human", pd.DataFrame({"input": ["a"], "rating": [0.5], "labeller": [2]}), columns={"score": "rating"}
    )
    corrected = run.add_labels("human", pd.DataFrame({"input": ["b"], "score": [1]}), labeller="one")

    assert (counts["labels"], counts["blank"], counts["replaced"], corrected["replaced"]) == (2, 1, 0, 1)
    found = embedded.query(
        "SELECT INPUT, LABELLER, SCORE, COALESCE(COMMENT, '') FROM RUN_LABELS "
        "JOIN RUN_RECORDS USING (APP_NAME, RUN_NAME, RECORD_ID) ORDER BY 1, 2"
    )
    assert found.to_numpy().tolist() == [["a", "2", 0.5, ""], ["a", "one", 1, comment], ["b", "one", 1, ""]]
    assert run.remove_labels("human", labeller="2") == 1
    assert run.remove_labels("human", record_ids=run.get_records()["record_id"][:1]) == 1
    assert labels_by_input(run) == {"b": 1}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet", "table", "call"])
def test_labels_come_from_files_and_tables(embedded, tmp_path, source):
    run = log_run(embedded, "r", ROWS | {"INPUT_ID": [1, 2, 3]})
    frame, path = pd.DataFrame({"input_id": [1, 3], "score": [0, 1], "labeller": ["p", "q"]}), tmp_path / f"l.{source}"
    embedded.query("CREATE TABLE GIVEN AS SELECT 1 AS INPUT_ID, 0 AS SCORE, 'p' AS LABELLER UNION ALL SELECT 3, 1, 'q'")
    if source == "call":
        embedded.query("CALL ADD_LABELS('app', 'r', 'human', 'GIVEN')")
    elif source == "table":
        run.add_labels("human", table="GIVEN")
    else:
        writers = {"csv": frame.to_csv, "parquet": frame.to_parquet}
        writers.get(source, lambda path: frame.to_json(path, orient="records", lines=True))(path)
        run.add_labels("human", path)
    assert labels_by_input(run) == {"a": 0, "c": 1}
    assert sorted(run.get_labels()["labeller"]) == ["p", "q"]


@pytest.mark.slow
def test_bad_labels_are_refused_whole(embedded):
    run = log_run(embedded, "r", {"input": ["a", "b", "b"], "output": ["x", "y", "z"]})
    embedded.register_metric("tone", {"criteria": "Is it polite?"})
    for rows, cause in [
        ({"input": ["a"], "score": [4]}, "outside 0 to 1.*register_metric"),
        ({"input": ["a"], "score": ["good"]}, "holds 'good'"),
        ({"input": ["a", "nope"], "score": [1, 1]}, "No record of run 'r' has the input 'nope'"),
        ({"input": ["a", "b"], "score": [1, 1]}, "Several answers have the input 'b'"),
        ({"input": ["a", "a"], "score": [1, 0]}, "One labeller gives different scores"),
        ({"input": ["a"], "score": [None]}, "No row has a score"),
        ({"input": ["a"], "rating": [1]}, "need a column 'score'"),
    ]:
        with pytest.raises(eh.InvalidDataError, match=cause):
            run.add_labels("human", pd.DataFrame(rows))
    with pytest.raises(eh.ConflictError, match="registered metric"):
        run.add_labels("tone", pd.DataFrame({"input": ["a"], "score": [1]}))
    skipped = run.add_labels("human", pd.DataFrame({"input": ["a"], "score": [1], "run_name": ["other"]}))
    assert (skipped["labels"], skipped["other_runs"], run.get_labels().empty) == (0, 1, True)
    declare(embedded, "human", 1, 5)
    assert run.add_labels("human", pd.DataFrame({"input": ["a"], "score": [4]}))["labels"] == 1


def test_a_label_carries_over_to_the_same_answer_to_the_same_case_only(embedded):
    inputs = ["same", "output", "expected", "contexts", "tools", "silent"]
    rows = pd.DataFrame(
        {"input": inputs, "output": ["x"] * 5 + [None], "truth": "t", "contexts": "c", "TOOL_CALLS": "[]"}
    )
    old = log_run(embedded, "old", rows)
    label_all(old)
    rows.loc[1, "output"], rows.loc[2, "truth"], rows.loc[3, "contexts"] = "y", "u", "d"
    rows.loc[4, "TOOL_CALLS"] = '[{"name": "refund"}]'
    new = log_run(embedded, "new", rows)

    assert (len(labels_by_input(old)), labels_by_input(new)) == (6, {"same": 1})
    new.add_labels("human", pd.DataFrame({"input": ["same"], "score": [0]}))
    assert labels_by_input(old)["same"] == 0


@pytest.mark.slow
def test_a_label_stays_in_its_conversation_and_with_its_case(embedded):
    def chats(name, *conversations):
        rows = [(f"c{at}", *turn) for at, turns in enumerate(conversations) for turn in turns]
        return log_run(embedded, name, pd.DataFrame(rows, columns=["CONVERSATION_ID", "input", "output"]))

    label_all(chats("old", [("Cancel it", "Cancel the order?"), ("Yes", "Done")]))
    same = chats("same", [("Cancel it", "Cancel the order?"), ("Yes", "Done")])
    other = chats(
        "other",
        [("Cancel it", "Close the account?"), ("Yes", "Done")],
        [("Refund it", "Cancel the order?"), ("Yes", "Done")],
        [("Yes", "Done")],
    )
    assert (len(same.get_labels()), len(other.get_labels())) == (2, 0)

    tiers = {"input": ["Refund?"] * 2, "INPUT_ID": ["gold", "basic"]}
    label_all(log_run(embedded, "strict", tiers | {"output": ["Granted", "Refused"]}))
    assert len(log_run(embedded, "lax", tiers | {"output": ["Granted", "Granted"]}).get_labels()) == 1


@pytest.mark.slow
def test_a_label_outlasts_later_turns_but_not_a_new_expected_answer(embedded):
    run = log_run(embedded, "chat", {"CONVERSATION_ID": ["c"], "input": ["Hi"], "output": ["Hello"]})
    label_all(run)
    run.start(pd.DataFrame({"CONVERSATION_ID": ["c"], "input": ["Bye"], "output": ["Bye"]}), append=True)
    assert labels_by_input(run) == {"Hi": 1}

    golden, spec = embedded.dataset("golden"), {"INPUT": "q", "GROUND_TRUTH_OUTPUT": "t"}
    golden.put(pd.DataFrame({"q": ["a", "b"], "t": ["x", "y"]}), spec)
    run = log_run(embedded, "logs", {"input": ["a", "b"], "output": ["x", "y"]}, expected_from="golden")
    label_all(run)
    golden.put(pd.DataFrame({"q": ["b"], "t": ["z"]}), spec)
    run.update_dataset()
    assert labels_by_input(run) == {"a": 1}


def test_deleting_a_run_keeps_its_labels_and_purging_it_erases_them(embedded):
    old, new = log_run(embedded, "old", ROWS), log_run(embedded, "new", ROWS)
    label_all(old)
    old.delete()
    assert len(new.get_labels()) == 3
    embedded.query("CALL DELETE_RUN('app', 'old', TRUE)")
    assert embedded.query("SELECT * FROM LABELS").empty


@pytest.mark.slow
def test_the_commands_go_from_a_sheet_to_a_corrected_gate(folder, cli, tmp_path):
    with eh.connect(folder) as house:
        declare(house, "judge")
        for name, score in (("old", 0.5), ("new", 0.75)):
            log_run(house, name, {"input": [f"={n}" for n in range(60)], "output": name, "SCORE.judge": score})
    path = tmp_path / "sheet.csv"
    assert cli("labels", "declare", "human", "--min", 1, "--max", 5).code == 0
    drawn = cli("labels", "draw", "app", "old", "new", "human", path, "--cases", 25, "--margin", 1).out
    assert "Wrote 50 records" in drawn
    assert "A margin of 1 needs about" in drawn
    sheet = pd.read_csv(path)
    sheet.assign(score=sheet["run_name"].map({"old": 5, "new": 2})).to_csv(path, index=False)

    added = [cli("labels", "add", "app", run, "human", path, "--labeller", "script").out for run in ("old", "new")]
    gate = cli("gate", "app", "old", "new", "--margin", "judge=1", "--corrected-by", "judge=human")

    assert added[0].startswith("Stored 25 labels")
    assert (gate.code, cli("gate", "app", "old", "new", "--margin", "judge=0.2").code) == (1, 0)
    assert "The judge alone found +0.25" in gate.out
    assert json.loads(cli("labels", "agreement", "app", "new", "judge", "human").out)["agreement"] == 0
    assert len(json.loads(cli("labels", "list", "app", "new", "--format", "json").out)) == 25
    assert cli("labels", "remove", "app", "new", "human").out == "Removed 25 labels.\n"
