"""Runs that call an app on a dataset, and bringing them up to date."""

import json

import pandas as pd
import pytest

import evalhouse as eh
from tests.datasets.support import dataset_run, listed, put, start, sums
from tests.support.runs import log_run


def counts(result):
    return {name: result[name] for name in ("relabelled", "retired", "pending", "outdated_scores")}


def missing(run):
    return {name: metric["missing"] for name, metric in run.describe()["metrics"].items()}


def topic_length(topic):
    return len(topic)


TOPIC = eh.Metric(name="topic", implementation=topic_length, selectors={"topic": "metadata.topic"})


@pytest.mark.slow
def test_only_the_scores_that_read_a_change_are_computed_again(embedded, judge):
    golden = sums(embedded, 4, tag_topic=list("aabb"), tag_owner=list("wxyz"))
    metrics = ["exact_match", "correctness", "coherence", TOPIC]
    run = dataset_run(embedded, "r", metrics=metrics)
    put(golden, id=["c0", "c1", "c2"], truth=["wrong", "2", "3"], tag_topic=["a", "long", "b"], tag_owner=list("qqq"))
    assert run.config.dataset_version == 1

    outdated = {"correctness": 1, "exact_match": 1, "topic": 1}
    assert counts(run.update_dataset()) == {"relabelled": 3, "retired": 0, "pending": 0, "outdated_scores": outdated}
    assert (run.config.dataset_version, run.get_status()) == (2, "PARTIALLY_COMPLETED")
    assert missing(run) == outdated | {"coherence": 0}
    assert start(run) == []
    judge.requests.clear()
    run.compute_metrics(metrics, use_cache=False)
    assert ["wrong" in request.prompt for request in judge.requests if "+1" in request.prompt] == [True]
    assert listed(run.get_record_details(), "input_id", "exact_match", "topic") == [
        ("c0", 0, 1), ("c1", 1, 4), ("c2", 1, 1), ("c3", 1, 1),
    ]  # fmt: skip
    assert counts(run.update_dataset()) == {"relabelled": 0, "retired": 0, "pending": 0, "outdated_scores": {}}


@pytest.mark.slow
def test_start_calls_the_app_for_new_and_reworded_cases_alone(embedded):
    golden = sums(embedded, 3)
    put(golden, chat=list("aabb"), input=["Hi", "Yes", "Ho", "No"], truth=["Hi", "Yes", "Ho", "No"])
    run = dataset_run(embedded, "r", trials=2)
    put(golden, id=["c0", "new"], input=["a draft", "8+1"], truth=["1", "9"])
    run.update_dataset()
    put(golden, id=["c0", "a:2"], input=["1+0", "Sure"], truth=["1", "Sure"])
    golden.remove("c1")

    assert counts(run.update_dataset()) == {"relabelled": 0, "retired": 2, "pending": 8, "outdated_scores": {}}
    assert (run.get_status(), run.describe()["pending"]) == ("PARTIALLY_COMPLETED", 8)
    assert start(run) == sorted(["1+0", "8+1", "Hi", "Sure"] * 2)
    assert missing(run) == {"exact_match": 8}
    run.compute_metrics(["exact_match"])
    assert run.get_status() == "COMPLETED"
    assert sorted(listed(run.get_record_details(), "input_id", "input", "exact_match")) == sorted(
        (*case, 1) for case in listed(golden.cases(), "case_id", "input") * 2
    )
    assert embedded.query("SELECT COUNT(DISTINCT record_id) FROM RUN_SPANS").iat[0, 0] == 14


def greet(question, tier="free"):
    return f"{question} {tier}"


@pytest.mark.slow
def test_metadata_that_the_app_is_given_is_part_of_the_wording(embedded):
    golden = sums(embedded, 2)
    run = dataset_run(embedded, "r", greet, metrics=())
    put(golden, id=["c0", "c1"], tag_tier=["gold", None], tag_topic=["a", "b"])
    assert counts(run.update_dataset()) == {"relabelled": 1, "retired": 0, "pending": 1, "outdated_scores": {}}
    run.start()
    assert run.get_records()["output"].tolist() == ["0+1 gold", "1+1 free"]


@eh.instrument(span_type="record_root", attributes={eh.SpanAttributes.RECORD_ROOT.METADATA: "return"})
def describes_itself(question):
    return json.dumps({"route": "fast"})


def test_an_update_keeps_the_metadata_that_the_app_gave(embedded):
    golden = sums(embedded, 1)
    run = dataset_run(embedded, "r", describes_itself, metrics=())
    put(golden, id=["c0"], truth=["other"])
    run.update_dataset()
    assert listed(run.get_record_details(), "ground_truth_output", "metadata") == [("other", {"route": "fast"})]


@pytest.mark.slow
def test_a_sql_function_is_run_on_a_dataset_by_call(embedded):
    golden = embedded.dataset("golden")
    put(golden, chat=["a", "a", None], input=["hi", "yes", "no"], truth=["HI", "YES", "no"], calls=[[], None, None])
    embedded.query("CREATE FUNCTION SHOUT(Q VARCHAR) RETURNS VARCHAR AS $$ UPPER(Q) $$")

    def call(text):
        return json.loads(embedded.query(f"CALL {text}").iat[0, 0])

    create = (
        "CREATE_RUN('app', 'v1', {'run_name': 'r', 'dataset_name': 'golden', 'source_type': 'DATASET', 'trials': 2})"
    )
    begin = "START_RUN(app_name => 'app', run_name => 'r', app_function => 'SHOUT')"
    assert (call(create)["dataset_version"], call(begin)["records_added"]) == (1, 6)
    put(golden, input=["no", "new"], truth=["NO", "NEW"])
    assert (call(create)["dataset_version"], call(begin)["records_added"]) == (1, 0)
    assert call("UPDATE_RUN_DATASET('app', 'r')")["relabelled"] == 2
    assert call(begin)["records_added"] == 2
    call("COMPUTE_METRICS('app', 'r', ['exact_match'])")
    details = eh.App(app_name="app", connector=embedded).get_run("r").get_record_details()
    assert details["exact_match"].tolist() == [1] * 8
    assert details["ground_truth_tool_calls"].tolist() == [[], [], *[None] * 6]


def length(text):
    return len(text)


@pytest.mark.slow
def test_span_and_session_scores_are_kept_unless_they_read_a_change(embedded):
    golden = embedded.dataset("golden")
    put(golden, chat=list("aabb"), input=list("pqrs"), truth=list("pqrs"))
    reads = {"spans": ("span", "output"), "span_truth": ("span", "ground_truth"), "sessions": ("session", "output")}
    metrics = [
        eh.Metric(name=name, implementation=length, selectors={"text": field}, partition_type=level)
        for name, (level, field) in reads.items()
    ]
    run = dataset_run(embedded, "r", metrics=metrics)
    put(golden, id=["a:2"], truth=["longer"])
    assert run.update_dataset()["outdated_scores"] == {"span_truth": 1}
    assert missing(run) == {"spans": 0, "span_truth": 1, "sessions": 0}
    golden.remove("b:2")
    run.update_dataset()
    assert missing(run) == {"spans": 0, "span_truth": 1, "sessions": 1}
    assert start(run) == ["r"]
    run.compute_metrics(metrics)
    scores = embedded.query("SELECT metric, COUNT(*), MAX(score) FROM RUN_SCORES WHERE metric LIKE 'span%' GROUP BY 1")
    assert sorted(listed(scores, *scores)) == [("span_truth", 3, 6), ("spans", 3, 1)]


@pytest.mark.slow
def test_a_run_can_name_an_old_version_and_misuse_is_refused(embedded):
    golden = sums(embedded, 2)
    golden.remove("c0")
    run = dataset_run(embedded, "r", metrics=(), dataset_version=1)
    assert len(run.get_records()) == 2
    on_golden = {"run_name": "x", "dataset_name": "golden", "source_type": "DATASET"}
    refusals = {
        "leave out input_df": lambda: run.start(pd.DataFrame({"input": ["a"]})),
        "use expected_from": lambda: eh.RunConfig(**on_golden, mode="LOG_INGESTION"),
        "expected_from needs": lambda: eh.RunConfig(**on_golden, expected_from="golden"),
        "no version 3": lambda: run.app.add_run(eh.RunConfig(**on_golden, dataset_version=3)),
        "leave out dataset_spec": lambda: run.app.add_run(eh.RunConfig(**on_golden, dataset_spec={"OUTPUT": "o"})),
        "has no dataset": log_run(embedded, "logs", {"input": ["a"]}).update_dataset,
    }
    for message, use in refusals.items():
        with pytest.raises(eh.EvalhouseError, match=message):
            use()
