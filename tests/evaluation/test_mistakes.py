"""Slips that must neither let a worse app pass, nor cost calls, nor block a sound one."""

from functools import partial

import pandas as pd
import pytest

import evalhouse as eh

CASES = [{"id": f"c{n}", "input": f"{n}", "expected": f"{2 * n}", "critical": n < 3} for n in range(100)]
SPEC = {"INPUT_ID": "id", "INPUT": "input", "GROUND_TRUTH_OUTPUT": "expected"}
GATE = {"against": "released", "margins": {"exact_match": 0.1}}


def double(number):
    return str(2 * int(number))


def overflow(number):
    return str(2 * int(number) % 100)


def logs(app, cases=CASES):
    return [case | {"output": app(case["input"])} for case in cases]


@pytest.fixture
def evaluate(embedded):
    return partial(eh.evaluate, app_name="sums", connector=embedded)


@pytest.mark.slow
def test_a_release_cannot_be_restarted_with_a_worse_app(embedded, evaluate):
    evaluate(double, CASES, run_name="v1").run.promote()
    again = eh.App(overflow, app_name="sums", connector=embedded).get_run("v1")
    with pytest.raises(eh.ConflictError, match="'v1' is a release of 'released', and a restart would drop"):
        again.start(pd.DataFrame(CASES), restart=True)

    evaluate(logs(double)).run.promote()
    with pytest.raises(eh.ConflictError, match="is a release"):
        again.start(pd.DataFrame(CASES), restart=True)
    again.app.undo_promotion()
    assert evaluate(logs(overflow), **GATE).gate.verdict == "fail"

    again.app.drop_alias("released")
    assert again.start(pd.DataFrame(CASES), restart=True).called == 100


@pytest.mark.slow
def test_retiring_cases_that_the_baseline_never_answered_does_not_block_the_gate(embedded, evaluate):
    golden = embedded.dataset("golden")
    golden.put(pd.DataFrame(CASES[:60]), SPEC)
    baseline = evaluate(double, golden).run
    baseline.promote()
    golden.put(pd.DataFrame(CASES), SPEC)
    baseline.update_dataset()
    golden.remove([case["id"] for case in CASES[80:]])

    result = evaluate(double, golden, **GATE)
    assert (result.gate.verdict, result.gate.checks[0].n_new_cases) == ("pass", 20)


@pytest.mark.parametrize(
    "margins",
    [
        "margins: {exact_match: 0.05}\nmargins: {token_f1: 0.9}",
        "margins:\n  exact_match: 0.05\n  exact_match: 0.9",
    ],
)
def test_a_key_that_the_file_repeats_is_refused(cli, tmp_path, margins):
    (tmp_path / "evalhouse.yml").write_text(f"app_name: sums\nlogs: logs.csv\nagainst: released\n{margins}\n")
    ended = cli("evaluate", tmp_path / "evalhouse.yml")
    assert ended.code == 2
    assert f"line {4 + margins.count(chr(10))} repeats the key" in ended.err


def test_a_second_must_pass_column_does_not_replace_the_first(cli):
    ended = cli("gate", "sums", "a", "b", "--margin", "m=0.1", "--must-pass", "legal", "--must-pass", "safety")
    assert (ended.code, "--must-pass names one column" in ended.err) == (2, True)


def test_junit_shows_a_failure_when_nothing_was_gated(evaluate):
    report = evaluate(logs(overflow), metrics=None).gate.to_junit()
    assert '<testsuites tests="1" failures="1"' in report
    assert "nothing was gated" in report


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"columns": "reply"}, "columns cannot be 'reply'"),
        ({"margins": 0.05}, "margins cannot be 0.05: give one for each metric"),
        ({"against": ["released"]}, r"against cannot be \['released'\]"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(evaluate, given, said):
    with pytest.raises(eh.InvalidArgumentError, match=said):
        evaluate(logs(double), **GATE | given)


def test_none_for_an_argument_that_is_needed_is_named(evaluate):
    with pytest.raises(eh.InvalidArgumentError, match=r"(?s)is None, or was left out.*SLICE_BY"):
        evaluate(logs(double)).run.slices(None)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"margins": {"exact_match": 5}}, "would let anything pass"),
        ({"margins": {"exact_match": "5%"}}, "cannot be '5%'"),
        ({"floors": {"exact_match": 90}}, "No run can clear a floor of 90"),
        ({"must_pass": "critcal"}, "Did you mean 'critical'"),
        ({"must_pass": "critical", "floors": {"latency": 5}}, "say what a must-pass case needs"),
        ({"cluster_by": "topic"}, "cluster_by cannot be 'topic'"),
        ({"promote": "v1"}, "has a run named 'v1'"),
        ({"promote": "v2", "run_name": "v2"}, "cannot be both"),
    ],
)
def test_a_gate_that_makes_no_sense_is_refused_before_the_app_is_called(evaluate, given, said):
    baseline, asked = evaluate(logs(double), run_name="v1").run, []
    with pytest.raises(eh.EvalhouseError, match=said):
        evaluate(lambda number: asked.append(number), CASES, **GATE | {"against": "v1"} | given)
    assert (asked, len(baseline.app.list_runs())) == ([], 1)


def test_no_judge_is_paid_for_a_margin_in_its_own_points(evaluate, judge):
    baseline, candidate = evaluate(logs(double)).run, evaluate(logs(overflow)).run
    with pytest.raises(eh.InvalidArgumentError, match="would let anything pass"):
        baseline.score_and_gate(candidate, {"coherence": 1})
    with pytest.raises(eh.InvalidArgumentError, match="record cannot be 'no'"):
        baseline.score_and_gate(candidate, {"coherence": 0.1}, record="no")
    assert not judge.requests


@pytest.mark.slow
def test_logs_that_leave_out_their_failures_do_not_clear_a_floor(embedded, evaluate):
    embedded.dataset("golden").put(pd.DataFrame(CASES), SPEC)
    answers = pd.DataFrame(logs(overflow))[["input", "output"]]
    right_ones, floors = pd.concat([answers[:50]] * 3), {"exact_match": 0.9}

    first = evaluate(right_ones, "golden", floors=floors)
    assert first.gate.verdict == "inconclusive"
    assert "has not answered 50 of its 100 records" in first.gate.reason
    first.run.promote()
    second = evaluate(right_ones, "golden", floors=floors, **GATE).gate
    assert (second.checks[0].verdict, second.floors[0].verdict) == ("pass", "inconclusive")
    assert evaluate(right_ones, "golden", floors=floors, max_lost=0.5).gate.verdict == "pass"
    assert evaluate(answers, "golden", floors=floors).gate.verdict == "fail"


@pytest.mark.slow
def test_a_few_instant_answers_do_not_pay_for_doubling_the_rest(evaluate):
    before = pd.DataFrame({"input": range(200), "cost": [1.0 + n % 5 for n in range(200)]})
    evaluate(before).run.promote()
    gate, is_cached = {"against": "released", "margins": {"cost": "20%"}}, before.index % 8 == 0
    dearer = before.assign(cost=(2 * before["cost"]).mask(is_cached, 0.0001))
    result = evaluate(dearer, **gate).gate
    assert result.verdict == "fail"
    assert f"but by {dearer['cost'].sum() / before['cost'].sum() - 1:+.1%} in total" in result.reason
    assert evaluate(before.assign(cost=before["cost"].mask(is_cached, 0.0001)), **gate).gate.verdict == "pass"


def test_margins_among_the_options_are_not_dropped(embedded):
    with pytest.raises(eh.InvalidArgumentError, match="margins are given twice"):
        embedded.query("CALL CHECK_GATE('sums', 'a', 'b', {'token_f1': 0.9}, {'margins': {'exact_match': 0.05}})")


def test_a_candidate_that_is_no_run_is_named(evaluate):
    run = evaluate(logs(double)).run
    for ask in (
        run.compare,
        run.score_and_gate,
        run.compare_candidates,
        partial(run.judge_pairs, name="p", criteria="?"),
    ):
        for other in ("v2", None):
            with pytest.raises(eh.InvalidArgumentError, match=f"candidates? cannot be {other!r}"):
                ask(other)
