"""The procedures that serve browsing."""

import json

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


def test_records_are_found_by_words_and_by_what_failed_with_their_total(embedded):
    def size(output):
        if output == "odd":
            raise ValueError("cannot measure this")
        return len(output)

    calls = [[{"name": "f", "arguments": {"error": "x"}}], [{"name": "g", "error": "denied"}], [], []]
    rows = {"input": ["one\n  two", "b", "c", "d"], "output": ["long", "ok", "odd", None], "tool_calls": calls}
    run = log_run(embedded, "run", rows | {"error": [None, None, None, "Timed out"]})
    with pytest.warns(eh.ScoringWarning):
        run.compute_metrics([eh.Metric(size)])

    def find(**selection):
        found = run.call("FIND_RECORDS", selection=selection)
        return found["total"], "".join(record["input"][0] for record in found["records"])

    assert [find(search=words) for words in ("ONE two ", "timed out", "measure", "two one")] == [
        (1, "o"), (1, "d"), (1, "c"), (0, "")
    ]  # fmt: skip
    assert [find(failed=what) for what in ("any", "app", "tool", "metric")] == [
        (3, "bcd"),
        (1, "d"),
        (1, "b"),
        (1, "c"),
    ]
    assert find(metric="size", sort="size_asc") == (2, "bo")
    assert find(metric="size", status="failed") == (1, "c")
    assert (find(limit=1, offset=1), find(offset=9)) == ((4, "b"), (4, ""))
    tool, metric, _ = run.call("FIND_RECORDS", selection={"failed": "any"})["records"]
    assert tool["failed_tools"] == [{"name": "g", "error": "denied"}]
    assert metric["results"][0]["error"] == "ValueError: cannot measure this"
    with pytest.raises(eh.InvalidArgumentError, match="no metric 'sise'"):
        find(sort="sise_asc")


@pytest.mark.slow
def test_a_failure_on_a_span_or_a_session_counts_for_its_records(embedded):
    def picky(input):
        return 1 / (input != "question b")

    spans = [*rag("a", session="s"), *rag("b", session="t"), *rag("c", session="t", start=5)]
    for level, expected in (("span", ["b"]), ("session", ["b", "c"])):
        run = trace_run(embedded, level, spans)
        with pytest.warns(eh.ScoringWarning):
            run.compute_metrics([eh.Metric(picky, partition_type=level)])
        found = run.call("FIND_RECORDS", selection={"failed": "any", "sort": "picky_desc"})["records"]
        assert [record["record_id"] for record in found] == expected
        assert all(record["results"][0]["status"] == "failed" for record in found)
        assert run.frame("GET_RECORDS", failed_only=True).record_id.tolist() == expected
    assert run.frame("GET_CONVERSATIONS", session_ids=["t"]).input.tolist() == ["question b", "question c"]


def test_a_runs_revision_changes_with_its_own_rows_alone(embedded):
    run, other = (log_run(embedded, name, {"input": ["q"], "output": ["a"], "truth": ["a"]}) for name in "ab")
    seen = []
    for step in (
        lambda: None,
        lambda: other.compute_metrics(["exact_match"]),
        lambda: run.compute_metrics(["exact_match"]),
        lambda: run.call("ADD_LABEL", name="human", record_id=run.get_records().record_id[0], score=1),
    ):
        step()
        found = embedded.call("GET_ACTIVITY", run_ids=[run.run_id])
        seen.append((found["written_at"], found["runs"][run.run_id]["revision"], found["labels"]))
    assert [[marks.index(mark) for mark in marks] for marks in zip(*seen, strict=True)] == [
        [0, 1, 2, 3], [0, 0, 2, 2], [0, 0, 0, 3]
    ]  # fmt: skip
    assert (found["runs"][run.run_id]["records"], found["jobs"]) == (1, {})


def test_one_label_belongs_to_its_answer_and_replaces_its_labellers_earlier_one(embedded):
    run, twin = (log_run(embedded, name, {"input": ["q"], "output": ["a"]}) for name in "ab")
    label = {"name": "human", "record_id": run.get_records().record_id[0], "labeller": "one"}
    assert [run.call("ADD_LABEL", score=score, **label)["replaced"] for score in (0, 1)] == [0, 1]
    assert twin.get_labels()[["labeller", "score"]].to_numpy().tolist() == [["one", 1]]
    with pytest.raises(eh.InvalidArgumentError, match="score cannot be 2"):
        run.call("ADD_LABEL", score=2, **label)
    with pytest.raises(eh.NotFoundError, match="no record 'x'"):
        run.call("ADD_LABEL", score=1, **label | {"record_id": "x"})


def test_a_slices_cases_are_those_that_its_row_counts(embedded):
    rows = {"input": list("abcdef"), "metadata.topic": ["x", "x", "x", "y", None, None], "truth": list("ABCDEF")}
    a = log_run(embedded, "a", rows | {"score.s": [1.0] * 6, "contexts": [["old"]] * 6})
    diff = a.compare(log_run(embedded, "b", rows | {"score.s": [0.5, 0, 1, 0, 1, 0], "contexts": [["new"]] * 6}))
    asked = {"only": "regressed", "sort": "worst", "slice_by": "topic", "details": True}
    assert ["".join(diff.items_df("s", slice=value, **asked).input) for value in ("x", "y", None)] == ["ba", "d", "f"]
    (item,) = diff.items_df("s", slice="x", limit=1, offset=1, **asked).itertuples()
    assert (item.ground_truth_output_b, json.loads(item.retrieved_contexts_b)) == ("A", ["new"])
