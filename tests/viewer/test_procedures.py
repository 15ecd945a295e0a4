"""The procedures that serve browsing."""

import numpy as np
import pytest

import evalhouse as eh
from tests.support.runs import log_run
from tests.support.traces import hex_id, rag, trace_run


def test_apps_are_listed_newest_first_without_deleted_runs(house):
    assert house.frame("LIST_APPS").empty
    for app_name, name in (("old", "a"), ("old", "b"), ("new", "a"), ("gone", "a")):
        run = log_run(house, name, {"input": ["q"]}, app_name=app_name)
    run.delete()
    assert house.frame("LIST_APPS")[["app_name", "runs"]].to_numpy().tolist() == [["new", 1], ["old", 2]]


def test_the_distribution_is_numpys_histogram_of_the_scores_that_exist(house):
    scores = np.random.default_rng(0).normal(5, 3, 60)
    frame = {"input": list(map(str, range(61))), "score.spread": [*scores, None], "score.flat": [2.0] * 61}
    bins = log_run(house, "run", frame).frame("GET_SCORE_DISTRIBUTION")
    counts, edges = np.histogram(scores, 20)
    spread = bins[bins.metric == "spread"]
    assert spread.scores.tolist() == counts.tolist()
    assert [*spread.bin_start, spread.bin_end.iloc[-1]] == pytest.approx(edges)
    assert bins[bins.metric == "flat"].to_numpy().tolist() == [["flat", 2, 2, 61]]


def test_the_distribution_spans_a_declared_range_and_a_bin_holds_its_start(house):
    steps = [step / 20 for step in range(3, 21)]
    run = log_run(house, "run", {"input": list(map(str, steps)), "output": list(map(str, steps))})
    run.compute_metrics([eh.Metric(lambda output: float(output), name="share", min_score=0, max_score=1)])
    assert run.frame("GET_SCORE_DISTRIBUTION").scores.tolist() == [0] * 3 + [1] * 16 + [2]


def test_a_run_with_no_scores_and_no_metadata_gives_empty_tables(house):
    run = log_run(house, "run", {"input": ["q"]})
    assert run.frame("GET_SCORE_DISTRIBUTION").empty
    assert run.frame("LIST_METADATA").empty


def test_metadata_columns_come_with_their_counts(house):
    frame = {"input": list("abcd"), "metadata.topic": ["x", "x", "y", None], "metadata.id": [1, 2, 3, 4]}
    assert log_run(house, "run", frame).frame("LIST_METADATA").to_numpy().tolist() == [["id", 4, 4], ["topic", 3, 2]]


def test_a_record_comes_with_each_metrics_result_or_its_absence(house):
    run = log_run(house, "run", {"input": ["a", "b"], "output": ["yes", "no"], "contexts": [["one", "two"], []]})
    run.compute_metrics([eh.Metric(lambda output: (len(output), {"reason": "counted", "of": float("nan")}), name="n")])
    run.compute_metrics([eh.Metric(lambda output: 1, name="rare")], sample=1e-9)
    record = run.call("DESCRIBE_RECORD", record_id=run.get_records().record_id[0])
    assert (record["input"], record["output"], record["retrieved_contexts"]) == ("a", "yes", ["one", "two"])
    shown = [[result[key] for key in ("metric", "status", "score", "explanation")] for result in record["results"]]
    assert shown == [["n", "scored", 3, "counted"], ["rare", None, None, None]]
    with pytest.raises(eh.NotFoundError, match="no record 'nothing'"):
        run.call("DESCRIBE_RECORD", record_id="nothing")


def test_a_record_has_the_results_of_its_own_spans_and_session_and_a_spans_id_leads_to_it(embedded):
    run = trace_run(embedded, "run", [*rag("a", answer="12", session="s"), *rag("b", answer="12345", session="t")])
    run.compute_metrics(
        [
            eh.Metric(lambda output: len(output), name="step", partition_type="span", span_type="generation"),
            eh.Metric(lambda input: float(input == "question a"), name="talk", partition_type="session"),
        ]
    )
    record = run.call("DESCRIBE_RECORD", record_id="a")
    span_id = hex_id(("a", "write"))
    results = [result for result in record["results"] if result["status"] != "not_applicable"]
    shown = [(result["metric"], result["span_id"], result["score"]) for result in results]
    assert shown == [("step", span_id, 2), ("talk", None, 1)]
    assert run.call("DESCRIBE_RECORD", record_id=f"span:{hex_id('a', 32)}:{span_id}") == record
