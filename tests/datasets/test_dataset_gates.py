"""Comparisons and gates between runs on different versions of a dataset."""

import pandas as pd
import pytest

import evalhouse as eh
from tests.datasets.support import add, dataset_run, put, sums
from tests.support.runs import log_run

COUNT = 60
TEN = [f"c{n}" for n in range(10)]
MARGIN = {"exact_match": 0.1}


@pytest.fixture
def golden(embedded):
    return sums(embedded, COUNT, tag_topic=["a"] * COUNT)


def left_out(a, b, **options):
    """For each metric, the cases that were compared and those that were not."""
    rows = a.compare(b, **options).summary().to_dict("records")
    names = ("n_inputs", "n_new_cases", "n_missing_cases", "n_retired", "n_relabelled", "n_reworded")
    return {row["metric"]: {name: row[name] for name in names if row[name]} for row in rows}


def verdict(a, b, **options):
    return a.compare(b, **options).gate(MARGIN).verdict


def catch_up(run, metrics=("exact_match",)):
    run.update_dataset()
    run.start()
    run.compute_metrics(list(metrics))


def breaks_the_twenties(question):
    return "?" if 20 <= int(question.split("+")[0]) < 40 else add(question)


def test_corrected_answers_do_not_hide_a_regression(embedded, golden):
    put(golden, id=[f"c{n}" for n in range(20)], truth=["mistake"] * 20)
    baseline = dataset_run(embedded, "a")
    sums(embedded, COUNT)
    worse = dataset_run(embedded, "b", breaks_the_twenties)
    assert left_out(baseline, worse) == {"exact_match": {"n_inputs": 40, "n_relabelled": 20}}
    assert verdict(baseline, worse) != "pass"
    baseline.update_dataset()
    assert verdict(baseline, worse) != "pass"
    baseline.compute_metrics(["exact_match"])
    assert left_out(baseline, worse) == {"exact_match": {"n_inputs": 60}}
    assert verdict(baseline, worse) == "fail"


@pytest.mark.slow
def test_reworded_cases_block_until_the_baseline_answers_them(embedded, golden):
    baseline = dataset_run(embedded, "a")
    put(golden, id=TEN, input=[f"{n} + 1" for n in range(10)])
    same = dataset_run(embedded, "b")
    assert left_out(baseline, same) == {"exact_match": {"n_inputs": 50, "n_reworded": 10}}
    assert (verdict(baseline, same), verdict(baseline, same, match_on="input_id")) == ("inconclusive", "pass")
    baseline.update_dataset()
    assert (verdict(baseline, same), verdict(same, baseline)) == ("inconclusive", "inconclusive")
    catch_up(baseline)
    assert verdict(baseline, same) == "pass"


@pytest.mark.slow
def test_retired_cases_cost_nothing_and_new_ones_count(embedded, golden):
    golden.remove([f"c{n}" for n in range(20, 40)])
    baseline = dataset_run(embedded, "a")
    golden.remove(TEN[:2])
    put(
        golden,
        id=[f"n{n}" for n in range(20)],
        input=[f"{n}+2" for n in range(20, 40)],
        truth=list(map(str, range(22, 42))),
    )
    worse = dataset_run(embedded, "b", breaks_the_twenties)
    assert left_out(baseline, worse) == {"exact_match": {"n_inputs": 38, "n_new_cases": 20, "n_retired": 2}}
    assert verdict(baseline, worse) != "pass"
    assert baseline.compare(worse).gate(MARGIN, new_cases="ignore").verdict == "pass"
    catch_up(baseline)
    assert verdict(baseline, worse) == "fail"


@pytest.mark.slow
def test_a_candidate_that_has_not_answered_its_new_cases_does_not_pass(embedded, golden):
    baseline, candidate = dataset_run(embedded, "a"), dataset_run(embedded, "b")
    assert verdict(baseline, candidate) == "pass"
    put(golden, id=["n0", "n1"], input=["0+2", "1+2"])
    candidate.update_dataset()
    result = baseline.compare(candidate).gate(MARGIN)
    assert result.verdict == "inconclusive"
    assert "has not answered 2 of its dataset's 62 cases" in result.reason


def add_with_hint(question, hint):
    return add(question) if hint == "easy" else "?"


@pytest.mark.slow
def test_a_case_whose_given_metadata_changed_is_reworded(embedded):
    golden = sums(embedded, COUNT, tag_hint=["hard"] * 5 + ["easy"] * 55, tag_topic=["a"] * COUNT)
    baseline = dataset_run(embedded, "a", add_with_hint)
    put(golden, id=TEN, tag_hint=["easy"] * 10, tag_topic=["b"] * 10)
    same = dataset_run(embedded, "b", add_with_hint)
    assert left_out(baseline, same) == {"exact_match": {"n_inputs": 55, "n_reworded": 5}}
    assert verdict(baseline, same) == "inconclusive"
    baseline.update_dataset()
    assert verdict(baseline, same) == "inconclusive"
    catch_up(baseline)
    assert left_out(baseline, same) == {"exact_match": {"n_inputs": 60}}


def topic_length(topic):
    return len(topic)


@pytest.mark.slow
def test_changed_metadata_relabels_a_case_for_the_metrics_that_read_it(embedded, golden):
    metrics = ["exact_match", eh.Metric(name="t", implementation=topic_length, selectors={"topic": "metadata.topic"})]
    baseline = dataset_run(embedded, "a", metrics=metrics)
    put(golden, id=TEN, tag_topic=["longer"] * 10)
    same = dataset_run(embedded, "b", metrics=metrics)
    assert left_out(baseline, same) == {"exact_match": {"n_inputs": 60}, "t": {"n_inputs": 50, "n_relabelled": 10}}
    catch_up(baseline, metrics)
    assert left_out(baseline, same)["t"] == {"n_inputs": 60}


@pytest.mark.slow
def test_a_changed_tag_relabels_nothing_for_a_metric_that_reads_another(embedded):
    golden = sums(embedded, COUNT, tag_topic=["a"] * COUNT, tag_level=["b"] * COUNT)
    metrics = [
        eh.Metric(name=f"of_{tag}", implementation=topic_length, selectors={"topic": f"metadata.{tag}"})
        for tag in ("topic", "level")
    ]
    baseline = dataset_run(embedded, "a", metrics=metrics)
    put(golden, id=TEN, tag_topic=["longer"] * 10)
    found = left_out(baseline, dataset_run(embedded, "b", metrics=metrics))
    assert found == {"of_level": {"n_inputs": 60}, "of_topic": {"n_inputs": 50, "n_relabelled": 10}}


@pytest.mark.slow
def test_logs_pair_with_a_run_on_the_same_dataset(embedded, golden):
    baseline, inputs = dataset_run(embedded, "a"), golden.cases()["input"]
    rows = pd.DataFrame({"input_id": [f"request {n}" for n in range(COUNT)], "input": inputs})
    logs = log_run(embedded, "b", rows.assign(output=inputs.map(breaks_the_twenties)), expected_from="golden")
    logs.compute_metrics(["exact_match"])
    assert left_out(baseline, logs) == {"exact_match": {"n_inputs": 60}}
    assert verdict(baseline, logs) == "fail"
