"""What real servers and small models do: ignore the schema, run out of tokens, and leave out parts."""

import json

import pytest

import evalhouse as eh
from evalhouse_deploy.embedded import folder_setup
from evalhouse_embedded.database.ai_complete import identify_judge
from tests.metrics.support import outcome, rag_rows, reply_of, results, rows_of, script, verdict_requests
from tests.support.judge_server import Body, Fault, JudgeServer
from tests.support.runs import log_run
from tests.support.verdicts import fair_reply

pytestmark = pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")
PRICED = {"llm_judge_name": "claude-haiku-4-5"}
ALL_REASONING = Body(
    {
        "choices": [{"message": {"content": None, "reasoning": "Hm"}, "finish_reason": "length"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 1024},
    }
)


def first_item_only(request):
    """What a small model does unless the schema requires each part."""
    reply = fair_reply(request.prompt, request.sent_schema)
    return {"verdicts": reply["verdicts"][:1]} if "verdicts" in reply else reply


def sentences(*counts):
    answers = [" ".join(f"Claim {n} of answer {at} holds." for n in range(count)) for at, count in enumerate(counts)]
    return rag_rows(len(counts)) | {"output": answers}


@pytest.mark.parametrize("reply", ["It reads well, so I give it a 3.", {"rating": 3}, ALL_REASONING])
def test_the_trial_stops_a_judge_whose_replies_cannot_be_read_and_is_on_the_bill(embedded, judge, reply):
    judge.reply, judge.scripts_probes = lambda request: reply, True
    run = log_run(embedded, "r", rag_rows(300), **PRICED)
    with pytest.raises(eh.JudgeUnavailableError, match=r"no readable verdict for 'coherence'.*max_tokens from 1,024"):
        run.compute_metrics(["coherence"])
    assert [(it.is_probe, it.body["max_tokens"], bool(it.sent_schema)) for it in judge.requests] == [(1, 1024, 1)] * 2
    usage = run.get_judge_usage().iloc[0]
    sent = 200 if reply is ALL_REASONING else sum(len(it.prompt) // 4 for it in judge.requests)
    assert (usage["calls"], usage["prompt_tokens"], usage["credits"] > 0) == (0, sent, True)
    assert rows_of(embedded, "RUN_METRICS") == []


@pytest.mark.slow
def test_a_server_that_ignores_the_schema_is_scored_if_its_reply_can_be_read(embedded, judge):
    def reply(request):
        verdict = {"reason": "r", "score": 3, "confidence": "high"}
        if "one verdict for each" not in request.prompt:
            return f"```json\n{json.dumps(verdict)}\n```"
        keys = [key for key in ("item_1", "item_2") if key in request.prompt]
        return dict.fromkeys(keys, verdict) or {"results": [verdict]}

    judge.reply, judge.scripts_probes = reply, True
    run = log_run(embedded, "r", rag_rows(2))
    assert run.compute_metrics(["coherence", "context_relevance"]).complete
    assert results(run, "coherence") == results(run, "context_relevance") == [("scored", 1)] * 2


@pytest.mark.slow
def test_a_judge_that_passes_the_trial_and_fails_every_record_is_stopped_and_billed(embedded, judge):
    script(judge, lambda request: ALL_REASONING)
    run = log_run(embedded, "r", rag_rows(300))
    report = run.compute_metrics(["coherence"]).metrics["coherence"]
    assert (report["failed"], report["missing"], "could be read" in report["error"]) == (64, 236, True)
    assert 0 < run.get_judge_usage()["completion_tokens"][0] - 64 * 1024 < 50


@pytest.mark.slow
def test_an_unreadable_reply_with_no_usage_counts_as_the_most_it_can_have_cost(embedded, judge):
    run = log_run(embedded, "r", rag_rows(1))
    run.compute_metrics(["coherence"])
    withheld = json.dumps({"value": None, "error": "json mode output validation error: unexpected end of JSON input"})
    embedded.query(f"UPDATE JUDGE_REPLIES SET REPLY = '{withheld}'")
    assert run.get_judge_usage()["completion_tokens"][0] == 2 * 1024


def test_an_error_that_mentions_14290_tokens_is_not_retried(embedded, judge):
    script(judge, lambda request: Fault(400, "The prompt has 14290 tokens, more than the model takes"))
    run = log_run(embedded, "r", rag_rows(1))
    run.compute_metrics(["coherence"])
    assert (results(run, "coherence"), len(verdict_requests(judge))) == ([("failed", None)], 1)


def test_parts_that_were_left_out_are_asked_for_with_a_schema_that_requires_each(embedded, judge):
    def reply(request):
        found = first_item_only(request)
        return found | {"item_02": found["item_02"] | {"score": 0}} if "item_02" in found else found

    script(judge, reply)
    run = log_run(embedded, "r", sentences(1, 2, 2, 10))
    report = run.compute_metrics(["groundedness"])
    assert (report.complete, report.metrics["groundedness"]["calls"]) == (True, 7)
    assert results(run, "groundedness") == [("scored", 1)] * 3 + [("scored", 0.9)]
    assert run.get_record_details()["groundedness__details"][3]["verdicts"][1]["score"] == 0
    assert sorted(len(it.schema["required"]) for it in verdict_requests(judge) if "$defs" in it.schema) == [2, 2, 10]
    again = log_run(embedded, "again", sentences(1, 2, 2, 10)).compute_metrics(["groundedness"]).metrics["groundedness"]
    assert (again["scored"], again["calls"]) == (4, 0)


@pytest.mark.slow
def test_parts_are_asked_for_only_once_more_and_not_after_an_error(embedded, judge):
    script(judge, lambda request: Fault(400, "too long") if "answer 1" in request.prompt else {"verdicts": []})
    run = log_run(embedded, "r", sentences(2, 2))
    run.compute_metrics(["groundedness"])
    assert (results(run, "groundedness"), len(verdict_requests(judge))) == ([("failed", None)] * 2, 3)


@pytest.mark.slow
def test_asking_again_stays_under_the_cap(embedded, judge):
    def at_full_length(request):
        message = {"content": json.dumps(first_item_only(request))}
        return Body({"choices": [{"message": message}], "usage": {"prompt_tokens": 900, "completion_tokens": 4096}})

    judge.reply = at_full_length
    run = log_run(embedded, "r", sentences(*[2] * 12), **PRICED)
    report = run.compute_metrics(["groundedness"], max_credits=0.2)
    assert 0.15 < report.credits == pytest.approx(run.get_judge_usage()["credits"][0])
    assert report.credits <= 0.2
    assert report.metrics["groundedness"]["scored"] > 0
    assert run.compute_metrics(["groundedness"]).metrics["groundedness"]["scored"] == 12


@pytest.mark.parametrize("keys", [["item_1"], ["item_1", "item_3"], ["item_1", "item_2", "item_3"]])
def test_a_second_reply_must_name_just_the_parts(keys):
    reply = reply_of({key: {"reason": "r", "score": 3} for key in keys})
    assert outcome("context_relevance", reply, query="q", context=["a", "b"]).status == "failed"


def test_a_judge_is_known_by_its_address_but_all_of_this_machines_are_one(monkeypatch):
    def identify(*urls):
        return {monkeypatch.setenv("EVALHOUSE_JUDGE_URL", url) or identify_judge() for url in urls}

    assert len(identify("http://localhost:11434/v1", "http://127.0.0.1:8000/v1", "http://[::1]:1")) == 1
    assert len(identify("https://a.invalid/v1", "https://me:key@a.invalid/v1/chat/completions?key=1")) == 1
    assert len(identify("http://localhost/v1", "http://localhost.invalid/v1", "https://a.invalid/v1", "")) == 4


@pytest.mark.slow
def test_runs_that_two_servers_judged_under_one_model_name_are_not_the_same_metric(embedded, judge, monkeypatch):
    def scored(name):
        run = log_run(embedded, name, rag_rows(30))
        run.compute_metrics(["coherence"])
        return run

    def match(candidate):
        return baseline.compare(candidate).metrics["coherence"].config_match

    baseline = scored("baseline")
    with JudgeServer() as restarted:
        monkeypatch.setenv("EVALHOUSE_JUDGE_URL", restarted.url)
        assert match(scored("other port")) == "same"
        monkeypatch.setattr(folder_setup, "identify_judge", lambda: "elsewhere")
        candidate = scored("other server")
        gate = baseline.compare(candidate).gate({"coherence": 0.3})
        assert (match(candidate), gate.verdict, "judge_server" in gate.reason) == ("different", "inconclusive", True)
        board = embedded.leaderboard("app").set_index("run_name")
        assert board["tied_with_best"].dropna().index.tolist() == ["baseline", "other port"]
        assert board["judge"]["other server"] == "elsewhere"
        for run in (baseline, candidate):
            run.promote()
        assert baseline.app.history()["metric_changed"].tolist() == [False, True]
        with pytest.raises(eh.ConflictError, match="another judge server"):
            baseline.compute_metrics(["coherence"])
        baseline.compute_metrics(["coherence"], replace=True)
        assert match(candidate) == "same"
    embedded.query(f"UPDATE RUN_METRICS SET JUDGE_SERVER = NULL WHERE RUN_ID = '{baseline.run_id}'")
    assert match(candidate) == "same"
