"""What a case is, and what a comparison says of the cases that it left out."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare, diff_of, scored_run
from tests.support.runs import add_run, log_run
from tests.support.traces import rag, trace_run


def chats(count, opening="Order {}?", prefix="chat"):
    """The inputs and columns of two-turn conversations whose second turn is "Yes"."""
    inputs = [text for number in range(count) for text in (opening.format(number), "Yes")]
    return inputs, {"conversation_id": [f"{prefix} {row // 2}" for row in range(2 * count)]}


def test_equal_turns_of_different_conversations_are_different_cases(house):
    declare(house)
    (inputs, old), (_, new) = chats(20), chats(20, prefix="other")
    a, b = (
        scored_run(house, "a", [1] * 40, inputs, columns=old),
        scored_run(house, "b", [1, 0] * 20, inputs, columns=new),
    )
    diff = a.compare(b)
    m = diff.metrics["m"]
    assert (m.mean_b, m.n_inputs, m.n_clusters) == (0.5, 40, 20)
    assert diff.gate({"m": 0.02}).verdict == "fail"
    assert house.leaderboard("app")[["run_name", "mean"]].to_numpy().tolist() == [["a", 1], ["b", 0.5]]


def test_turns_stay_apart_when_paired_by_an_id_that_nobody_gave(embedded):
    inputs, columns = chats(50)
    assert (
        diff_of(embedded, [1] * 100, [1, 0] * 50, inputs, columns=columns, match_on="input_id").metrics["m"].mean_b
        == 0.5
    )


def test_an_opening_that_all_conversations_share_is_a_case_in_each(embedded):
    inputs = [text for number in range(50) for text in ("Hi", f"Order {number}?")]
    m = diff_of(embedded, [1] * 100, [0, 1] * 50, inputs, columns=chats(50)[1]).metrics["m"]
    assert (m.mean_b, m.n_inputs, m.n_clusters) == (0.5, 100, 50)


def test_conversations_with_equal_user_turns_are_trials(embedded):
    inputs, columns = chats(3, opening="Refund?")
    m = diff_of(embedded, [1] * 6, [1, 1, 1, 0, 1, 0], inputs, columns=columns).metrics["m"]
    assert (m.mean_b, m.n_inputs, m.n_clusters) == (pytest.approx(2 / 3), 2, 1)


def test_a_conversation_of_one_turn_pairs_with_a_record_of_none(embedded):
    a = scored_run(embedded, "a", [1, 0], columns={"conversation_id": ["x", "y"]})
    assert a.compare(scored_run(embedded, "b", [1, 1])).metrics["m"].n_inputs == 2


@pytest.mark.parametrize("order", ["turn", "input_id"])
def test_turns_of_a_table_are_ordered_by_turn_or_input_id(embedded, order):
    rows = pd.DataFrame({"CHAT": "c", "QUESTION": ["Yes"] * 11 + ["Bye"], "PLACE": range(12), "M": np.arange(12) / 12})
    runs = []
    for seed, name in enumerate("ab"):
        with embedded.upload(rows.sample(frac=1, random_state=seed)) as table:
            spec = {"input": "question", "conversation_id": "chat", order: "place", "SCORE.m": "m"}
            runs.append(add_run(embedded, name, spec, source_type="TABLE", dataset_name=table))
            runs[-1].start()
    assert runs[0].compare(runs[1]).items_df("m")["delta"].tolist() == [0] * 12
    query = "SELECT CASE_KEY, SCORE FROM RUN_SCORES WHERE RUN_NAME = 'a' ORDER BY SCORE"
    assert [int(key.split(":")[1]) for key in embedded.query(query)["CASE_KEY"]] == list(range(1, 13))


def test_rows_with_one_turn_number_are_trials_of_it(embedded):
    a = scored_run(embedded, "a", [1, 1], ["Hi", "Yes"], columns={"conversation_id": "c", "turn": [0, 1]})
    b = scored_run(embedded, "b", [1, 0, 1], ["Yes", "Yes", "Hi"], columns={"conversation_id": "c", "turn": [5, 5, 3]})
    assert a.compare(b).metrics["m"].mean_b == 0.75


def test_a_turn_that_arrives_later_completes_its_conversation(embedded):
    first, second = (rag(f"r{turn}", text, session="chat", start=turn * 10) for turn, text in enumerate(["Hi", "Yes"]))
    trace_run(embedded, "whole", first + second)
    for spans in (second, first):
        trace_run(embedded, "late", spans)
    keys = embedded.query("SELECT COUNT(DISTINCT CASE_KEY), COUNT(DISTINCT CLUSTER_KEY), COUNT(*) FROM RUN_RECORDS")
    assert keys.to_numpy().tolist() == [[2, 1, 4]]


def test_an_input_counts_once_for_each_id_and_is_resampled_whole(embedded):
    inputs = ["Yes"] * 8 + ["x", "y"]
    diff = diff_of(embedded, [1] * 10, [0] * 8 + [1] * 2, inputs, columns={"input_id": range(10)})
    m = diff.metrics["m"]
    assert (m.mean_b, m.n_inputs, m.n_clusters, m.verdict) == (0.2, 10, 3, "unclear")
    assert embedded.leaderboard("app")["mean"].tolist() == [1, 0.2]


@pytest.mark.parametrize("odd", ["a\u00a0b\nc", "a\u202fb\r\nc", "\ufeffa b\u200b\nc\u00ad"])
def test_inputs_that_look_the_same_pair(embedded, odd):
    a = scored_run(embedded, "a", [1, 1], ["a b\nc", json.dumps(["a b\nc"])])
    b = scored_run(embedded, "b", [1, 1], [odd, json.dumps([odd])])
    assert a.compare(b).metrics["m"].n_inputs == 2


def answer(house, name, outputs, truths, inputs=None, metrics=("exact_match", "json_valid")):
    run = log_run(
        house, name, {"input": inputs or [f"q{row}" for row in range(len(truths))], "output": outputs, "truth": truths}
    )
    run.compute_metrics(list(metrics))
    return run


def test_a_corrected_label_is_no_change_and_hides_no_loss(embedded):
    old = answer(embedded, "old", ["1"] * 300, ["2"] * 30 + ["1"] * 270)
    same = old.compare(answer(embedded, "same", ["1"] * 300, ["1"] * 300))
    reads, ignores = same.metrics["exact_match"], same.metrics["json_valid"]
    assert (reads.verdict, reads.mean_delta, reads.n_inputs, reads.n_relabelled, reads.n_improved) == (
        "unclear",
        0,
        270,
        30,
        0,
    )
    assert (ignores.n_inputs, ignores.n_relabelled) == (300, 0)
    assert same.items_df("exact_match", only="improved").empty
    assert same.items_df("exact_match", only="relabelled")["input"].tolist() == [f"q{row}" for row in range(30)]
    assert same.export(delta_min=0.5).count(b"\n") == 1
    assert "same expected answers" in same.gate({"exact_match": 0.02}).reason
    assert same.gate({"exact_match": 0.02}, max_lost=0.1).passed
    assert same.gate({"json_valid": 0.02}).passed
    board = embedded.leaderboard("app").query("metric == 'exact_match'")
    assert board[["shared_mean", "n_shared"]].to_numpy().tolist() == [[1, 270]] * 2

    broken = old.compare(answer(embedded, "broken", ["1"] * 280 + ["3"] * 20, ["1"] * 300))
    assert broken.gate({"exact_match": 0.02}, max_lost=0.5).verdict == "fail"


def test_an_imported_score_is_relabelled_only_if_both_runs_have_the_label(embedded):
    a = scored_run(embedded, "a", [1] * 3, columns={"truth": list("xyz")})
    assert (
        a.compare(scored_run(embedded, "b", [1] * 3, columns={"truth": ["x ", "y", "?"]})).metrics["m"].n_relabelled
        == 1
    )
    assert a.compare(scored_run(embedded, "c", [1] * 3)).metrics["m"].n_relabelled == 0


def test_one_input_with_several_expected_answers_is_several_cases(embedded):
    truths = [str(row) for row in range(6)]
    a = answer(embedded, "a", truths, truths, ["Yes"] * 5 + ["No"])
    b = answer(embedded, "b", ["5", "4", "3", "2", "-", "-"], ["5", "4", "3", "2", "1", "new"], ["No"] + ["Yes"] * 5)
    diff = a.compare(b)
    reads, ignores = diff.metrics["exact_match"], diff.metrics["json_valid"]
    assert (reads.n_inputs, reads.mean_b, reads.n_relabelled, reads.n_clusters) == (5, 0.8, 1, 2)
    assert (ignores.n_inputs, ignores.mean_b) == (6, pytest.approx(4 / 6))
    assert diff.items_df("exact_match", only="regressed", limit=3, details=True)["output_a"].tolist() == ["1"]


def test_several_expected_answers_still_count_when_the_candidate_maps_none(embedded):
    inputs = ["Yes"] * 8 + ["x", "y"]
    a = scored_run(embedded, "a", [1] * 10, inputs, columns={"truth": range(10)})
    assert a.compare(scored_run(embedded, "b", [0] * 8 + [1] * 2, inputs)).metrics["m"].mean_b == 0.2


def test_failing_the_new_cases_does_not_pass_and_every_form_names_them(folder, cli):
    with eh.connect(folder) as house:
        declare(house)
        a = scored_run(house, "a", [1] * 200)
        diff = a.compare(scored_run(house, "b", [1] * 200 + [0] * 50))
        result, said = diff.gate({"m": 0.05}), "200 cases compared; left out: 50 new."
        assert (result.verdict, result.checks[0].n_new_cases) == ("inconclusive", 50)
        junit = ElementTree.fromstring(result.to_junit()).findtext(".//system-out")
        for form in (result.reason, str(result), result.to_markdown(), junit, diff.to_text(), diff.to_html()):
            assert said in " ".join(form.split())
        assert house.query("CALL COMPARE_RUNS('app', 'a', 'b')")["N_NEW_CASES"].tolist() == [50]
        assert a.compare(scored_run(house, "good", [1] * 250)).gate({"m": 0.05}).passed
    ignored = cli("gate", "app", "a", "b", "--margin", "m=0.05", "--new-cases", "ignore")
    assert (ignored.code, "ignored, as asked" in ignored.out) == (0, True)


@pytest.mark.parametrize(
    ("a", "b", "errors"),
    [
        ([1] * 200, [None] * 30 + [1] * 170, 0),
        ([None] * 30 + [1] * 170, [0] * 30 + [1] * 170, 0),
        ([1] * 200, [None] * 30 + [1] * 230, 0),
        ([1] * 200, [1] * 230, 30),
        ([None] * 30 + [1] * 270, [1] * 300, -30),
    ],
    ids=["declines", "blunders", "declines beside new cases", "crashes on new cases", "crashes in the gaps"],
)
def test_no_loss_hides_in_what_one_run_did_not_score(embedded, a, b, errors):
    declare(embedded)
    crashes = (["timeout"] * abs(errors) + [None] * (len(b) - abs(errors)))[:: -1 if errors > 0 else 1]
    diff = scored_run(embedded, "a", a).compare(scored_run(embedded, "b", b, columns={"error": crashes}))
    assert diff.metrics["m"].mean_delta == 0
    assert diff.gate({"m": 0.05}).verdict == "inconclusive"


def test_random_gaps_in_equal_runs_pass_with_no_false_warning(embedded):
    random, names = np.random.default_rng(0), [f"m{number}" for number in range(20)]
    scores = random.choice([0, 1 / 3, 2 / 3, 1], 300, p=[0.1, 0.1, 0.2, 0.6])
    for name in names:
        declare(embedded, name)
    a, b = ({name: np.where(random.random(300) < 0.03, np.nan, scores) for name in names} for _ in "ab")
    diff = diff_of(embedded, a, b)
    assert sum(check.verdict == "pass" for check in diff.gate(dict.fromkeys(names, 0.1)).checks) >= 19
    for metric in diff.metrics.values():
        assert metric.n_unscored_b > metric.n_unscored_a or "lost coverage" not in (metric.warning or "")


def test_with_trials_regressions_and_losses_are_listed_by_case(embedded):
    declare(embedded)
    inputs = [f"q{row}" for row in range(20)]
    a = scored_run(embedded, "a", [1] * 20, inputs, columns={"output": "old"})
    columns = {"output": ["fine"] * 20 + ["bad"] * 20 + ["fine"] * 20, "error": [None] * 58 + ["timeout"] * 2}
    diff = a.compare(scored_run(embedded, "b", [1] * 20 + [0] * 20 + [1] * 20, inputs * 3, columns=columns))
    m = diff.metrics["m"]
    assert (m.verdict, m.n_regressed, m.n_regressed_cases, m.n_partly_scored) == ("worse", 0, 20, 2)

    worst = diff.items_df("m", by="case", only="regressed", sort="worst", limit=3, details=True)
    assert worst["score_b"].tolist() == pytest.approx([0.5, 0.5, 2 / 3])
    assert worst[["output_a", "output_b", "regressed"]].to_numpy().tolist() == [["old", "bad", True]] * 3
    lost = diff.items_df("m", by="case", only="lost", details=True)
    assert lost[["input", "error_b"]].to_numpy().tolist() == [["q18", "timeout"], ["q19", "timeout"]]
    assert "Worst regressions in m (3 of 20)" in diff.to_text()


def test_each_warning_is_given_once_and_a_small_p_is_explained(embedded, caplog):
    for name in ("slight", "other", "third", "gone"):
        declare(embedded, name)
    a = scored_run(
        embedded, "a", {"slight": [0.5] * 12, "other": [0] * 6 + [1] * 6, "third": [1] * 12, "gone": [1] * 12}
    )
    diff = a.compare(scored_run(embedded, "b", {"slight": [0.51] * 12, "other": [1] * 12, "third": [1] * 12}))
    assert "\n".join(diff.summary()["warning"].dropna()).count("Not compared") == 1
    assert "the interval" in diff.metrics["slight"].warning
    assert "'slight' is unclear although" in diff.to_text()
    assert caplog.messages == ["Not compared: Run 'b' has no scores for 'gone'."]
    assert "once corrected" in diff.metrics["other"].warning
    assert diff.metrics["third"].warning is None


def test_metrics_that_one_run_lacks_share_a_warning(embedded):
    declare(embedded, "m")
    a = scored_run(embedded, "a", {name: [0, 1] for name in ("m", "x", "y")})
    b = scored_run(embedded, "b", {name: [0, 1] for name in ("m", "z")})
    assert a.compare(b).warnings == ["Not compared: Run 'b' has no scores for 'x', 'y'. Run 'a' has no scores for 'z'."]


def test_the_leaderboard_ranks_on_the_cases_that_runs_share(house):
    scored_run(house, "old", [1] * 8 + [0] * 2)
    scored_run(house, "better", [1] * 9 + [0] * 6)
    scored_run(house, "unrelated", [1, 1], "xy")
    board = house.leaderboard("app")
    assert board["run_name"].tolist() == ["better", "old", "unrelated"]
    assert board[["mean", "shared_mean", "n_shared"]][:2].to_numpy().tolist() == [[0.6, 0.9, 10], [0.8, 0.8, 10]]


def test_runs_that_an_upgrade_has_not_reached_are_not_compared(embedded):
    inputs, columns = chats(5)
    diff = diff_of(embedded, [1] * 10, [1, 0] * 5, inputs, columns=columns | {"truth": "x"})
    embedded.query("UPDATE RECORDS SET TEXT_KEY = NULL, EXPECTED_KEY = NULL, TURN_KEY = NULL, CONVERSATION_KEY = NULL")
    with pytest.raises(eh.StoreVersionError, match="ASSIGN_CASES"):
        diff.gate({"m": 0.1})
    assert [embedded.call("ASSIGN_CASES")["runs"] for _ in range(2)] == [2, 0]
    assert diff.gate({"m": 0.1}).checks[0].mean_b == 0.5
