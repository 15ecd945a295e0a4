"""SCORE_AND_GATE, through the warehouse and a scripted judge. benchmarks/early_stopping.py measures its error rates."""

import hashlib
import json

import numpy as np
import pytest

import evalhouse as eh
from benchmarks.early_stopping import Deltas, stop_early
from evalhouse_core.statistics.looks import find_early_confidence, list_looks
from tests.metrics.support import script, verdict_requests
from tests.support.runs import log_run

METRIC = "answer_relevance"
BRIEF = {"name": METRIC, "max_tokens": 10}  # A call can then cost 0.01 credits.


@pytest.fixture
def grader(embedded, judge):
    """A judge that fails the answers which say "bad", at a credit for every thousand tokens of its replies."""
    embedded.query("INSERT INTO JUDGE_PRICES VALUES ('scripted', 0, 1000)")
    script(judge, lambda request: {"reason": "As scripted.", "score": 0 if "bad!" in request.prompt else 3})
    return judge


def answers(house, name, outputs, **more):
    inputs = [f"q{row}" for row in range(len(outputs))]
    return log_run(house, name, {"input": inputs, "output": outputs, "truth": "good", **more})


def sampling_order(house, run):
    """The rows' numbers, by the MD5 of their stored keys."""
    rows = house.query(f"SELECT ROW_INDEX, TEXT_KEY FROM RECORDS WHERE RUN_ID = '{run.run_id}'").to_numpy()
    return [row for row, key in sorted(rows.tolist(), key=lambda row: hashlib.md5(row[1].encode()).hexdigest())]


def test_the_looks_and_their_levels():
    assert list_looks(48) == []
    assert list_looks(400) == [48, 77, 123, 197, 315]
    assert [find_early_confidence(0.95, metrics) for metrics in (1, 5)] == [0.998, 0.9996]
    assert [find_early_confidence(level) for level in (0.8, 0.99)] == [0.998, 0.9996]


def test_a_large_loss_fails_at_the_first_look_and_a_later_comparison_shows_a_sample(embedded, grader):
    a, b = answers(embedded, "a", ["good"] * 500), answers(embedded, "b", ["bad!"] * 500)
    gate = a.score_and_gate(b, {METRIC: 0.05})
    assert (gate.verdict, gate.checks[0].confidence, gate.judging.state) == ("fail", 0.998, "settled")
    assert len(verdict_requests(grader)) == gate.judging.calls == 96
    assert "Judged 48 of 500 cases, with 96 calls" in str(gate)
    assert "That saved 904 calls" in str(gate)
    assert [(it.output_a, it.output_b) for it in gate.regressions] == [("good", "bad!")] * 3

    later = a.compare(b).metrics[METRIC]
    assert (later.n_inputs, later.n_unsampled, later.lost_coverage) == (48, 452, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("broken", "verdict"), [(2, "pass"), (15, "inconclusive"), (60, "fail")])
def test_cache_hits_and_a_resumed_cap_change_nothing_of_the_simulated_verdict(embedded, grader, broken, verdict):
    """Only the broken answers need a call, so a job that took the cache hits first would see no loss."""
    a = answers(embedded, "a", ["good"] * 150)
    a.compute_metrics([BRIEF])
    b = answers(embedded, "b", ["bad!"] * broken + ["good"] * (150 - broken))
    deltas = -1.0 * (np.array(sampling_order(embedded, b)) < broken)
    simulated, share = stop_early([Deltas(deltas, np.ones(150), 1.0)], 0.1)

    cap = 0.01 * (broken // 6)
    with pytest.warns(match="max_credits"):
        capped = a.score_and_gate(b, {METRIC: 0.1}, max_credits=cap)
    gate = a.score_and_gate(b, {METRIC: 0.1})
    assert (gate.verdict, gate.judging.cases_judged) == (simulated, round(share * 150))
    assert gate.verdict == verdict
    assert (capped.verdict, capped.judging.state) == ("inconclusive", "capped")
    assert capped.judging.credits <= cap
    assert capped.checks[0].n_inputs in {0, *list_looks(150)}
    assert capped.judging.calls + gate.judging.calls == (deltas[: gate.judging.cases_judged] < 0).sum()


@pytest.mark.slow
def test_a_metric_that_has_passed_is_judged_no_further(embedded, grader):
    a, b = answers(embedded, "a", ["good"] * 300), answers(embedded, "b", ["fine"] * 300)
    gate = a.score_and_gate(b, {METRIC: 0.07, "coherence": 0.5})
    assert gate.passed
    assert {it.metric: (it.n_inputs, it.confidence) for it in gate.checks} == {
        METRIC: (123, 0.999),
        "coherence": (48, 0.999),
    }
    again = a.score_and_gate(b, {METRIC: 0.07, "coherence": 0.5})
    assert (again.checks, again.judging.calls) == (gate.checks, 0)


@pytest.mark.slow
def test_free_metrics_and_crashes_are_checked_on_all_cases(embedded, grader):
    a = answers(embedded, "a", ["good"] * 400)
    late = set(sampling_order(embedded, a)[-40:])
    wrong = answers(embedded, "wrong", ["other" if row in late else "good" for row in range(400)])
    gate = a.score_and_gate(wrong, {METRIC: 0.5, "exact_match": 0.02})
    assert [(it.verdict, it.n_inputs) for it in gate.checks] == [("pass", 48), ("fail", 400)]

    errors = ["timeout" if row in late else None for row in range(400)]
    gate = a.score_and_gate(answers(embedded, "crashing", ["good"] * 400, error=errors), {METRIC: 0.5})
    assert (gate.verdict, gate.judging.state, gate.judging.cases_judged) == ("inconclusive", "blocked", 48)
    assert "10.0% of its 400 cases" in gate.reason


@pytest.mark.slow
def test_must_pass_cases_are_judged_wherever_they_are_and_enter_no_mean(embedded, grader):
    a = answers(embedded, "a", ["good"] * 400)
    last = sampling_order(embedded, a)[-20:]
    marks = {"metadata.critical": [row in last for row in range(400)]}
    a.compute_metrics([BRIEF])
    b = answers(embedded, "b", ["bad!" if row == last[-1] else "fine" for row in range(400)], **marks)
    with pytest.warns(match="max_credits"):
        gate = a.score_and_gate(b, {METRIC: 0.3}, must_pass="critical", max_credits=0.3)
    assert (gate.verdict, gate.must_pass[0].n_failed, gate.must_pass[0].n_unscored) == ("fail", 1, 0)

    gate = a.score_and_gate(b, {METRIC: 0.3}, must_pass="critical")
    assert (gate.verdict, gate.checks[0].n_inputs, gate.checks[0].mean_delta) == ("fail", 48, 0)
    later = a.compare(b).metrics[METRIC]
    assert (later.n_inputs, later.mean_delta, later.lost_coverage) == (48, 0, 0)


@pytest.mark.slow
def test_sql_and_the_command_stop_early_and_keep_a_verdict_that_raises(embedded, grader, cli):
    answers(embedded, "a", ["good"] * 200), answers(embedded, "b", ["bad!"] * 200)
    with pytest.raises(eh.GateError, match=r"99\.8% interval"):
        embedded.query(f"CALL SCORE_AND_GATE('app', 'a', 'b', {{'{METRIC}': 0.05}}, {{'record': TRUE}}, TRUE)")
    assert embedded.query("SELECT VERDICT FROM RUN_VERDICTS")["VERDICT"].tolist() == ["fail"]

    ended = cli("gate", "app", "a", "--floor", f"{METRIC}=0.7", "--score", "--format", "json")
    assert (ended.code, json.loads(ended.out)["judging"]["cases_judged"]) == (0, 48)
    assert len(verdict_requests(grader)) == 96


@pytest.mark.slow
def test_a_run_that_is_cancelled_stops_the_job(embedded, grader):
    a, b = answers(embedded, "a", ["good"] * 300), answers(embedded, "b", ["fine"] * 300)
    reply = grader.reply

    def cancel_the_idle_run(request):
        if len(verdict_requests(grader)) == 60:
            b.cancel()
        return reply(request)

    grader.reply = cancel_the_idle_run
    with pytest.raises(eh.NotFinishedError, match="cancelled"):
        a.score_and_gate(b, {METRIC: 0.06})
    assert len(verdict_requests(grader)) == 96
    assert a.score_and_gate(b, {METRIC: 0.06})


def test_a_mistake_is_refused_before_anything_is_spent(embedded, grader):
    a, b = answers(embedded, "a", ["good"] * 3), answers(embedded, "b", ["good"] * 3)
    with pytest.raises(eh.NotFoundError, match=f"Did you mean '{METRIC}'"):
        a.score_and_gate(b, {"answer_relevence": 0.1})
    with pytest.raises(eh.InvalidArgumentError, match="Did you mean 'max_lost'"):
        a.score_and_gate(b, {METRIC: 0.1}, max_loss=0.1)
    with pytest.raises(eh.SameRunError):
        a.score_and_gate(a, {METRIC: 0.1})
    assert not grader.requests
