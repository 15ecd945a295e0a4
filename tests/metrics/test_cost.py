"""The reply cache, the estimate, the cap and the bill."""

import pytest

import evalhouse as eh
from tests.metrics.support import STANDARD, rag_rows, results, rows_of, verdict_replies, verdict_requests
from tests.support.runs import log_run

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")]
PRICED = {"llm_judge_name": "claude-haiku-4-5"}


def _changed(count):
    rows = rag_rows(count)
    rows["output"][0] = "Another answer."
    return rows


def test_a_second_run_pays_only_for_the_answers_that_changed(house, judge):
    house.call("SET_DEFAULT_JUDGE", model="scripted")
    metrics = ["coherence", "context_relevance"]
    log_run(house, "first", rag_rows(10)).compute_metrics(metrics)
    second = log_run(house, "second", _changed(10))
    judge.requests.clear()
    estimate = second.estimate_metrics(metrics)
    assert estimate[["records", "calls", "cache_hits"]].to_numpy().tolist() == [[10, 1, 9], [10, 0, 10]]
    assert estimate["credits"].isna().all()
    assert judge.requests == []
    report = second.compute_metrics(metrics)
    assert [(it["scored"], it["calls"], it["cache_hits"]) for it in report.metrics.values()] == [
        (10, 1, 9),
        (10, 0, 10),
    ]
    assert len(verdict_requests(judge)) == 1


def test_a_repeat_calls_nothing_equal_requests_are_sent_once_and_the_cache_can_be_bypassed(embedded, judge):
    run = log_run(embedded, "r", rag_rows(6, "The same."))
    assert run.estimate_metrics(["coherence"])["calls"][0] == 1
    run.compute_metrics(["coherence"], batch_size=2)
    run.compute_metrics(["coherence"])
    run.compute_metrics(["coherence"], replace=True)
    assert len(judge.requests) == 2
    judge.reply = lambda request: {"reason": "new", "score": 0}
    run.compute_metrics(["coherence"], replace=True, use_cache=False)
    assert (len(verdict_requests(judge)), results(run, "coherence")) == (2, [("scored", 0)] * 6)


def test_the_bill_is_the_servers_tokens_at_the_tables_prices_and_near_the_estimate(house, judge):
    run = log_run(house, "r", rag_rows(3), **PRICED)
    estimate = run.estimate_metrics(["groundedness"]).iloc[0]
    report = run.compute_metrics(["groundedness"])
    usage = run.get_judge_usage().iloc[0]
    assert usage["prompt_tokens"] == sum(len(request.prompt) // 4 for request in judge.requests)
    expected = (usage["prompt_tokens"] * 0.55 + usage["completion_tokens"] * 2.75) / 1e6
    assert usage["credits"] == pytest.approx(expected) == report.credits
    assert expected < estimate["credits"] < 2.5 * expected


def test_a_cap_is_never_passed_and_the_job_resumes(embedded, judge):
    run = log_run(embedded, "r", rag_rows(40), **PRICED)
    cap = 0.02
    report = run.compute_metrics(STANDARD, max_credits=cap)
    assert report.state == "capped"
    assert 0.2 * cap < run.get_judge_usage()["credits"].sum() <= cap
    assert all(it["scored"] and it["missing"] for it in report.metrics.values())
    assert run.get_status() == eh.RunStatus.PARTIALLY_COMPLETED
    assert "max_credits" in run.get_logs()["message"][0]
    assert run.compute_metrics(STANDARD).complete
    assert len(verdict_requests(judge)) == 200


def test_a_cap_needs_a_price_which_users_can_add(embedded, judge):
    run = log_run(embedded, "r", rag_rows(2))
    with pytest.raises(eh.InvalidArgumentError, match="'scripted' has no price"):
        run.compute_metrics(["coherence"], max_credits=1)
    embedded.query("INSERT INTO JUDGE_PRICES VALUES ('scripted', 1, 1)")
    assert run.compute_metrics(["coherence"], max_credits=0).state == "capped"
    assert judge.requests == []
    assert run.compute_metrics(["coherence"], max_credits=1).credits > 0


def test_purge_removes_the_replies_that_no_other_run_needs(house, judge):
    first, second = log_run(house, "first", rag_rows(3)), log_run(house, "second", _changed(3))
    first.compute_metrics(["coherence"])
    second.compute_metrics(["coherence"])
    assert len(verdict_replies(house)) == 4
    first.delete(purge=True)
    assert {row["REPLY_KEY"] for row in verdict_replies(house)} == {it["REPLY_KEY"] for it in rows_of(house, "SCORES")}
    assert len(verdict_replies(house)) == 3
    assert [row["RUN_ID"] for row in rows_of(house, "JUDGE_REPLIES")].count(first.run_id) == 2
    second.delete(purge=True)
    assert rows_of(house, "JUDGE_REPLIES") == []


def test_a_call_that_is_sent_twice_has_one_cap(embedded, judge):
    run = log_run(embedded, "r", rag_rows(30), **PRICED)
    paid = []
    for _ in range(2):
        run.call("COMPUTE_METRICS", metrics=["coherence"], options={"max_credits": 0.0037, "request_id": "once"})
        paid.append(len(verdict_requests(judge)))
    assert 0 < paid[0] == paid[1] < 30
