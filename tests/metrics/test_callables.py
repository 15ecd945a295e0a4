"""Python callables as metrics."""

import asyncio
import json
import math
import threading

import numpy as np
import pytest

import evalhouse as eh
from evalhouse.scoring import callables
from tests.metrics.support import rag_rows, results, rows_of
from tests.support.runs import log_run

pytestmark = pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")


def test_the_guides_word_count_beside_a_built_in(house):
    run = log_run(
        house, "r", {"input": ["a", "b", "c"], "output": ['one "two"\n$x', "né", None], "truth": ["x", "né", "y"]}
    )
    words = eh.Metric(
        name="Word's Count",
        implementation=lambda text: len(text.split()),
        selectors={"text": eh.Selector.select_record_output()},
    )
    report = run.compute_metrics(metrics=[words, "exact_match"])
    assert list(run.get_records()["Word's Count"]) == [3, 1, 0]
    assert "Word's Count: 3 scored" in report
    assert report.complete
    assert run.get_status() == eh.RunStatus.COMPLETED


def test_a_bad_value_or_an_exception_spoils_only_its_record(house):
    values = [math.nan, None, math.inf, "3", [1], 11, -1, True, np.float32(0.5), (2, {"reason": "why"}), {"score": 4}]

    def give(text):
        if text == "skip":
            raise eh.NotApplicable("not for me")
        return values[int(text)]

    run = log_run(house, "r", {"input": list("abcdefghijklm"), "output": [*map(str, range(11)), "x", "skip"]})
    with pytest.warns(eh.ScoringWarning, match="'give' failed on 7 of 13"):
        run.compute_metrics([eh.Metric(give, min_score=-1, max_score=10)])
    failed, scored = ("failed", None), [("scored", score) for score in (-1, 1, 0.5, 2, 4)]
    assert results(run, "give") == [failed] * 6 + scored + [failed, ("not_applicable", None)]
    explanations = list(run.get_record_details()["give__explanation"])
    assert "above its highest score of 10" in explanations[5]
    assert explanations[9] == "why"
    assert explanations[11].startswith("ValueError")
    assert run.get_status() == eh.RunStatus.PARTIALLY_COMPLETED
    assert "failed on 7" in run.get_logs()["message"][0]


def test_selectors_give_each_context_all_contexts_and_metadata(house):
    rows = {"input": ["a", "b"], "contexts": [["x", "yyy"], []], "METADATA.tier": ["gold", None]}
    run = log_run(house, "r", rows)
    each = {"context": eh.Selector.select_context(collect_list=False)}
    run.compute_metrics(
        [
            eh.Metric(lambda context: len(context), name="mean", selectors=each),
            eh.Metric(lambda context: len(context), name="longest", selectors=each, agg=max),
            eh.Metric(lambda contexts, input: len(contexts) + len(input), name="all"),
            eh.Metric(lambda t: t is None, name="no_tier", selectors={"t": eh.Selector.select_metadata("tier", False)}),
        ]
    )
    first = run.get_record_details().iloc[0]
    assert [first[name] for name in ("mean", "longest", "all", "no_tier")] == [2, 3, 3, 0]
    assert [verdict["score"] for verdict in first["mean__details"]["verdicts"]] == [1, 3]
    assert (results(run, "mean")[1], results(run, "no_tier")[1]) == (("not_applicable", None), ("scored", 1))


def test_workers_run_side_by_side_for_plain_and_async_functions(embedded):
    together, gathered = threading.Barrier(4, timeout=20), asyncio.Barrier(4)

    async def waits(text):
        await asyncio.wait_for(gathered.wait(), 20)
        return len(text)

    run = log_run(embedded, "r", rag_rows(8), metric_max_workers=4)

    async def from_a_running_loop():
        run.compute_metrics([eh.Metric(waits)])

    asyncio.run(from_a_running_loop())
    run.compute_metrics([eh.Metric(lambda text: together.wait() >= 0, name="blocks")])
    assert results(run, "waits") == [("scored", 9)] * 8
    assert results(run, "blocks") == [("scored", 1)] * 8


def test_an_interrupted_callable_keeps_its_results_and_resumes(house):
    seen = []

    def slow(text):
        seen.append(text)
        if len(seen) == 4:
            raise KeyboardInterrupt
        return 1 / (len(seen) != 2)

    run = log_run(house, "r", rag_rows(6))
    with pytest.raises(KeyboardInterrupt):
        run.compute_metrics([eh.Metric(slow)])
    assert run.describe()["metrics"]["slow"] == {"scored": 2, "failed": 1, "not_applicable": 0, "missing": 3}
    assert run.get_status() == eh.RunStatus.PARTIALLY_COMPLETED
    run.compute_metrics([eh.Metric(slow)])
    assert len(seen) == 4 + 4
    assert len(rows_of(house, "SCORES")) == 6
    assert run.get_status() == eh.RunStatus.COMPLETED


@pytest.mark.slow
def test_cancel_stops_a_callable_at_its_next_commit(embedded, monkeypatch):
    monkeypatch.setattr(callables, "COMMIT_SECONDS", 0)
    run = log_run(embedded, "r", rag_rows(5))
    report = run.compute_metrics([eh.Metric(lambda text: run.cancel() or 1, name="m")])
    assert (report.state, report.metrics["m"]["scored"], run.get_status()) == ("cancelled", 1, eh.RunStatus.CANCELLED)


def test_a_changed_callable_needs_replace(house):
    def longer_than(limit):
        return eh.Metric(lambda text: len(text) > limit, name="long")

    run = log_run(house, "r", rag_rows(2))
    run.compute_metrics([longer_than(1)])
    with pytest.raises(eh.ConflictError, match=r"'long'.*'source'.*replace"):
        run.compute_metrics([longer_than(99)])
    assert list(run.get_records()["long"]) == [1, 1]
    run.compute_metrics([longer_than(99)], replace=True)
    assert list(run.get_records()["long"]) == [0, 0]
    assert {row["VERSION"] for row in rows_of(house, "SCORES")} == {rows_of(house, "RUN_METRICS")[0]["VERSION"]}


@pytest.mark.slow
def test_a_trulens_feedback_functions_minus_one_is_a_failure(embedded):
    feedback = pytest.importorskip("trulens.feedback.llm_provider")
    endpoints = pytest.importorskip("trulens.core.feedback.endpoint")

    class Scripted(feedback.LLMProvider):
        def _create_chat_completion(self, prompt=None, messages=None, **_):
            score = 3 if "Answer 0" in str(messages) and "Cite the policy." in str(messages) else "unsure"
            return json.dumps({"criteria": "c", "supporting_evidence": "e", "score": score})

    provider = Scripted(model_engine="scripted", endpoint=endpoints.Endpoint(name="scripted", rpm=10**9))
    selectors = {"prompt": eh.Selector.select_record_input(), "response": eh.Selector.select_record_output()}
    run = log_run(embedded, "r", rag_rows(2))
    metric = eh.Metric(provider.relevance_with_cot_reasons, name="m", selectors=selectors, criteria="Cite the policy.")
    run.compute_metrics([metric])
    assert results(run, "m") == [("scored", 1), ("failed", None)]
    assert "gave -1" in run.get_record_details()["m__explanation"][1]
