"""Judge metrics through the procedures, against the scripted server."""

import json

import pytest

import evalhouse as eh
from tests.metrics.support import STANDARD, rag_rows, results, rows_of, script, verdict_requests
from tests.support.judge_server import Fault
from tests.support.runs import log_run
from tests.support.verdicts import fair_reply

pytestmark = pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")


def test_the_five_judges_take_one_call_each_for_a_record(house, judge):
    house.call("SET_DEFAULT_JUDGE", model="scripted")
    script(judge, lambda request: fair_reply(request.prompt, request.schema, 2))
    run = log_run(house, "r", rag_rows(2, 'It\'s "{}" for $price.\nSo there.'))
    report = run.compute_metrics(STANDARD)
    assert len(verdict_requests(judge)) == 10
    assert len(judge.requests) == 13  # A trial call for each of their three schemas.
    assert {request.model for request in judge.requests} == {"scripted"}
    details = run.get_record_details()
    assert all(list(details[name]) == pytest.approx([2 / 3] * 2) for name in STANDARD)
    assert [it["text"] for it in details["groundedness__details"][0]["verdicts"]] == [
        'It\'s "0" for $price.',
        "So there.",
    ]
    assert details["coherence__explanation"][0] == "As scripted."
    assert (report.credits, "Cost: unknown" in report) == (None, True)
    assert run.get_status() == eh.RunStatus.COMPLETED


def test_the_five_judges_send_under_18000_characters_for_the_reference_record(embedded, judge):
    answer = " ".join(f"Sentence {n} of the answer says something of a usual length about it." for n in range(5))
    rows = {"input": ["q" * 80], "output": [answer], "truth": [answer], "contexts": [[it * 1200 for it in "abcd"]]}
    log_run(embedded, "r", rows).compute_metrics(STANDARD)
    assert sum(len(it.prompt) + len(json.dumps(it.schema)) for it in judge.requests if it.schema) <= 18_000


def test_the_guides_provider_metric_runs_in_the_warehouse(house, judge):
    metric = eh.Metric(
        implementation=eh.Cortex(house.session).relevance_with_cot_reasons,
        name="Answer Relevance",
        selectors={"prompt": eh.Selector.select_record_input(), "response": eh.Selector.select_record_output()},
        criteria="Score 5 only if it's cited.",
        additional_instructions="No quote is partial credit.",
        examples=[({"prompt": "Covered?", "response": "Yes, probably."}, 1)],
        min_score_val=1,
        max_score_val=5,
    )
    script(judge, lambda request: {"reason": "half", "score": 3})
    run = log_run(house, "r", rag_rows(1))
    run.compute_metrics([metric])
    (request,) = verdict_requests(judge)
    assert all(part in request.prompt for part in ("it's cited", "partial credit", "Yes, probably.", "from 1 to 5"))
    assert results(run, "Answer Relevance") == [("scored", 0.5)]


def test_a_rubric_is_registered_and_computed_from_sql(embedded, judge):
    log_run(embedded, "r", rag_rows(2))
    embedded.query("CALL REGISTER_METRIC('polite', {'criteria': 'It is polite.', 'max_score_val': 1})")
    summary = json.loads(embedded.query("CALL COMPUTE_METRICS('app', 'r', ['polite', 'exact_match'])").iloc[0, 0])
    assert [(it["metric"], it["scored"], it["calls"]) for it in summary["metrics"]] == [
        ("polite", 2, 2),
        ("exact_match", 2, 0),
    ]
    assert embedded.query("SELECT CALLS FROM TABLE(GET_JUDGE_USAGE('app', 'r'))").iloc[0, 0] == 2


def test_the_judge_model_is_part_of_the_version_and_of_the_cache_key(embedded, judge):
    runs = [log_run(embedded, model, rag_rows(1), llm_judge_name=model) for model in ("one", "it's two")]
    versions = {run.compute_metrics(["coherence"]).metrics["coherence"]["version"] for run in runs}
    assert (len(versions), [request.model for request in verdict_requests(judge)]) == (2, ["one", "it's two"])
    runs[0].update(llm_judge_name="three")
    with pytest.raises(eh.ConflictError, match="another 'model'"):
        runs[0].compute_metrics(["coherence"])


def test_bad_replies_fail_their_records_are_kept_and_are_asked_again(house, judge):
    bad = {"0": "1. Fine.\nScore: 3", "1": {"reason": "r", "score": 42}, "2": Fault(400, "max tokens of 8192 exceeded")}
    script(judge, lambda request: bad.get(request.prompt[-3]))
    rows = rag_rows(5)
    rows["output"][4] = ""
    run = log_run(house, "r", rows)
    run.compute_metrics(["coherence"])
    assert results(run, "coherence") == [("failed", None)] * 3 + [("scored", 1), ("not_applicable", None)]
    details = run.get_record_details()
    assert "Score: 3" in details["coherence__details"][0]["reply"]
    assert "42" in details["coherence__explanation"][1]
    assert "8192 exceeded" in details["coherence__explanation"][2]
    assert (len(verdict_requests(judge)), run.get_status()) == (4, eh.RunStatus.PARTIALLY_COMPLETED)
    bad.clear()
    assert run.compute_metrics(["coherence"]).complete
    assert (len(verdict_requests(judge)), len(rows_of(house, "SCORES"))) == (7, 5)
    assert list(run.get_judge_usage().loc[0, ["calls", "failed_calls"]]) == [7, 3]


def test_passing_errors_are_retried_within_the_job(house, judge):
    faults = [Fault(429), Fault(503), Fault(500)]
    script(judge, lambda request: faults.pop() if faults and "Answer 1" in request.prompt else None)
    run = log_run(house, "r", rag_rows(2))
    assert run.compute_metrics(["coherence"]).complete
    assert (results(run, "coherence"), len(verdict_requests(judge))) == ([("scored", 1)] * 2, 5)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fault(400, "Model is legacy"), "is legacy, and closed"),
        (Fault(400, "The model is unavailable in your region"), "CORTEX_ENABLED_CROSS_REGION"),
        (Fault(403, "not authorized"), "is forbidden"),
        (Fault(404), "unknown model"),
    ],
)
def test_a_model_that_cannot_be_called_is_refused_before_anything_is_stored(embedded, judge, fault, cause):
    judge.reply = lambda request: fault
    run = log_run(embedded, "r", rag_rows(2))
    with pytest.raises(eh.JudgeUnavailableError, match=f"(?s)'scripted'.*{cause}.*SHOW CORTEX BASE MODELS"):
        run.compute_metrics(["exact_match", "coherence"])
    assert (verdict_requests(judge), run.get_status()) == ([], eh.RunStatus.INVOCATION_COMPLETED)


def test_with_no_judge_set_the_refusal_says_how_to_set_one(house, monkeypatch):
    monkeypatch.delenv("EVALHOUSE_JUDGE_URL", raising=False)
    with pytest.raises(eh.JudgeUnavailableError, match="set EVALHOUSE_JUDGE_URL"):
        log_run(house, "r", rag_rows(1)).compute_metrics(["coherence"])


def test_a_judge_metric_that_fails_does_not_stop_the_others(embedded, judge):
    script(judge, lambda request: Fault(404) if "coherent" in request.prompt else None)
    report = log_run(embedded, "r", rag_rows(3)).compute_metrics(["coherence", "correctness"], batch_size=2)
    assert (report.metrics["coherence"]["missing"], report.metrics["correctness"]["scored"]) == (3, 3)
    assert "404" in report.metrics["coherence"]["error"]


def test_a_job_gives_up_on_a_judge_that_has_gone_down(embedded, judge):
    script(judge, lambda request: Fault(503))
    report = log_run(embedded, "r", rag_rows(100)).compute_metrics(["coherence"], batch_size=16)
    assert "stopped answering" in report.metrics["coherence"]["error"]
    assert (report.metrics["coherence"]["missing"], len(verdict_requests(judge))) == (84, 64)
