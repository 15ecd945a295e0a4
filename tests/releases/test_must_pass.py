"""Every trial of each marked case must pass, and a case cannot get out of that by losing its mark or its record."""

import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare, scored_run
from tests.support.runs import log_run

NAN = float("nan")


def marked_run(house, name, scores, marks, ids="abcd"):
    return scored_run(house, name, scores, ids, columns={"METADATA.critical": marks, "INPUT_ID": list(ids)})


def outcomes(result):
    return result.must_pass[0].verdict, [(case.case, case.status) for case in result.must_pass[0].cases]


def test_one_failed_trial_fails_the_gate_and_is_named(embedded, cli):
    declare(embedded)
    run = marked_run(embedded, "a", [1, 0.5, 1, 0, NAN], [True, True, True, False, True], "aabcd")
    result = run.gate(must_pass="critical", pass_score={"m": 1})
    assert outcomes(result) == ("fail", [("a", "failed"), ("d", "unscored")])
    assert result.reason.startswith("1 of 3 must-pass cases scored below 1 on 'm': 'a'.")
    assert run.get_records(result.must_pass[0].cases[0].record_id)["m"].tolist() == [0.5]
    assert cli("gate", "app", "a", "--must-pass", "critical", "--pass-score", "m=0.5").code == 3
    with pytest.raises(eh.InvalidArgumentError, match="Did you mean 'critical'"):
        run.gate(floors={"m": 0.1}, must_pass="critcal")


def test_a_mark_in_the_baseline_holds_for_the_candidate(embedded):
    declare(embedded)
    baseline = marked_run(embedded, "a", [1, 1, 1, 1], ["yes", "no", "1", None])
    gate = {"margins": {"m": 0.99}, "must_pass": "critical", "max_lost": 0.5}
    unmarked = scored_run(embedded, "b", [0, 1, 1, 1], "abcd", columns={"INPUT_ID": list("abcd")})
    assert outcomes(baseline.compare(unmarked).gate(**gate)) == ("fail", [("a", "failed")])
    partial = marked_run(embedded, "c", [1, 0, 0], ["yes", "no", None], "abd")
    assert outcomes(baseline.compare(partial).gate(**gate)) == ("inconclusive", [("c", "missing")])


@pytest.mark.slow
def test_a_dataset_decides_which_cases_must_pass(embedded):
    golden, spec = embedded.dataset("golden"), {"INPUT_ID": "id", "INPUT": "q", "METADATA.critical": "critical"}
    spec["GROUND_TRUTH_OUTPUT"] = "answer"

    def put(ids, answers, marks):
        golden.put(pd.DataFrame({"id": list(ids), "q": list(ids), "answer": list(answers), "critical": marks}), spec)

    def evaluate(name):
        run = app.add_run(eh.RunConfig(run_name=name, dataset_name="golden", source_type="DATASET"))
        run.start()
        run.compute_metrics(["exact_match"])
        return run

    app = eh.App(app_name="app", connector=embedded, main_method=str.upper)
    gate = {"must_pass": "critical", "pass_score": {"exact_match": 1}}
    put("abc", "AxC", [True, True, False])
    first = evaluate("first")
    assert outcomes(first.gate(**gate)) == ("fail", [("b", "failed")])
    put("b", "x", [False])
    assert first.compare(evaluate("second")).gate(**gate)
    put("d", "D", [True])
    first.update_dataset()
    assert outcomes(first.gate(**gate)) == ("inconclusive", [("d", "missing")])
    logs = log_run(embedded, "logs", {"input": ["a", "c"], "output": ["A", "C"]}, expected_from="golden")
    logs.compute_metrics(["exact_match"])
    assert outcomes(logs.gate(**gate)) == ("inconclusive", [("d", "missing")])


@pytest.mark.slow
def test_marked_cases_are_scored_beyond_a_sample_and_enter_no_mean(embedded):
    marks = [row < 40 for row in range(400)]
    run = log_run(embedded, "a", {"input": range(400), "output": "x", "truth": "x", "METADATA.critical": marks})
    gate = {"floors": {"exact_match": 0.8}, "must_pass": "critical"}
    run.compute_metrics(["exact_match"], sample=0.25)
    before = run.gate(**gate)
    run.compute_metrics(["exact_match"], sample=0.25, must_pass="critical")
    after = run.gate(**gate)
    assert (before.verdict, after.verdict) == ("inconclusive", "pass")
    run.promote()
    assert after.floors[0].n_cases == before.floors[0].n_cases == run.app.history()["n_shared"][0]


def is_polite(output):
    return True


@pytest.mark.slow
def test_estimates_shared_calls_and_python_metrics_take_in_the_marked_cases(embedded, judge):
    rows = {"input": range(40), "output": "x", "truth": "x", "METADATA.critical": True}
    a, b, c = (log_run(embedded, name, rows) for name in "abc")
    part, metrics = {"sample": 0.1, "must_pass": "critical"}, ["exact_match", eh.Metric(is_polite, version="1")]
    assert a.estimate_metrics(["answer_relevance"], **part)["calls"].tolist() == [40]
    a.app.score_runs([a, b], metrics, **part)
    c.compute_metrics(metrics, **part)
    assert [it["scored"] for run in (a, b, c) for it in run.describe()["metrics"].values()] == [40] * 6


@pytest.mark.slow
def test_under_a_cap_the_marked_cases_are_judged_first(embedded, judge):
    run = log_run(embedded, "a", {"input": range(200), "output": range(200), "METADATA.critical": [1] * 5 + [0] * 195})
    embedded.query("INSERT INTO EVALHOUSE.CORE.JUDGE_PRICES VALUES ('scripted', 1, 1)")
    run.update(llm_judge_name="scripted")
    credits = run.estimate_metrics(["coherence"])["credits"].sum()
    with pytest.warns(eh.ScoringWarning):
        run.compute_metrics(["coherence"], max_credits=credits / 5, must_pass="critical")
    scored = run.get_records()["coherence"].notna()
    assert (scored[:5].all(), scored.sum() < 150) == (True, True)


@pytest.mark.slow
def test_many_failures_are_counted_and_the_worst_listed(embedded):
    declare(embedded, high=100, higher_is_better=False)
    run = marked_run(embedded, "a", range(50), [True] * 50, [f"q{row}" for row in range(50)])
    (check,) = run.gate(floors={"m": 99}, must_pass="critical", pass_score=9).must_pass
    assert (check.n_cases, check.n_failed, [case.score for case in check.cases]) == (50, 40, list(range(49, 29, -1)))
    assert "'q45' and 35 more." in check.reason
