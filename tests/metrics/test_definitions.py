"""Naming, registering and refusing metrics."""

import pytest

import evalhouse as eh
from evalhouse_udfs.metrics.catalog import BUILTINS
from tests.metrics.support import rag_rows, results, rows_of
from tests.support.runs import log_run

ACCURACY = {"kind": "imported", "higher_is_better": False, "min_score": 0, "max_score": 5}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "Input", "criteria": "c"}, "'Input' cannot name a metric"),
        ({"name": "latency", "implementation": lambda text: 1}, "'latency' cannot name a metric"),
        ({"name": "a__status", "criteria": "c"}, "'__'"),
        ({"name": " a", "criteria": "c"}, "no space at either end"),
        ({"implementation": lambda text: 1}, "needs a name"),
        ({"name": "m"}, "say what it is"),
        ({"name": "m", "prompt": "Rate this from 0 to 3."}, "never includes the text to judge"),
        ({"name": "m", "prompt": "{question} {answer} {anwser}"}, "'anwser'"),
        ({"name": "m", "criteria": "c", "selectors": {}}, "reads nothing"),
        ({"name": "m", "criteria": "c", "selectors": {"a": "outptu"}}, "Did you mean 'output'"),
        ({"name": "m", "criteria": "c", "min_score_val": 3}, "above min_score_val"),
        ({"name": "m", "criteria": "c", "examples": [({"answer": "a"}, 4)]}, "outside the scale"),
        ({"name": "m", "criteria": "c", "span_type": "tool"}, "partition_type 'span'"),
        ({"name": "m", "implementation": "ndcg", "parameters": {"k": 0}}, "k cannot be 0"),
        ({"name": "m", "implementation": "regex_match"}, "needs 'pattern'"),
        ({"name": "m", "implementation": "regex_match", "parameters": {"pattern": "("}}, "regular expression"),
        ({"name": "m", "implementation": lambda a, b: 1, "selectors": {"a": "input"}}, "argument: 'b'"),
        ({"name": "m", "implementation": eh.Cortex().relevance, "selectors": {"text": "output"}}, "not 'text'"),
    ],
)
def test_a_bad_definition_is_refused_when_it_is_made(fields, message):
    with pytest.raises(eh.InvalidArgumentError, match=message):
        eh.Metric(**fields)


@pytest.mark.parametrize(
    ("metrics", "error", "message"),
    [
        (["json_valid", "groundednes"], eh.NotFoundError, "Did you mean 'groundedness'"),
        (["json_valid", "correctness"], eh.InvalidDataError, "'correctness' needs RECORD_ROOT.GROUND_TRUTH_OUTPUT"),
        (["groundedness"], eh.InvalidDataError, "needs RETRIEVAL.RETRIEVED_CONTEXTS"),
        ([{"name": n, "builtin": "json_valid"} for n in ("ok", "OK")], eh.InvalidArgumentError, "differ only in case"),
        ([{"name": "ACCURACY", "builtin": "json_valid"}], eh.InvalidArgumentError, "differ only in case"),
        ([{"name": "accuracy", "builtin": "json_valid"}], eh.ConflictError, "has imported scores"),
        ([], eh.InvalidArgumentError, "give a list"),
        (["json_valid"] * 201, eh.LimitExceededError, "at most 200"),
    ],
)
def test_a_refused_call_writes_and_spends_nothing(house, judge, metrics, error, message):
    run = log_run(house, "r", {"input": ["a"], "output": ["b"], "contexts": [[]], "SCORE.accuracy": [1]})
    with pytest.raises(error, match=message):
        run.compute_metrics(metrics)
    assert list(run.describe()["metrics"]) == ["accuracy"]
    assert (rows_of(house, "JOBS"), judge.requests) == ([], [])


def test_a_registered_metric_is_computed_by_name_and_runs_keep_their_version(house):
    def register(pattern):
        return house.register_metric("cites", {"builtin": "regex_match", "parameters": {"pattern": pattern}})["version"]

    old, new = log_run(house, "old", rag_rows(2)), log_run(house, "new", rag_rows(2))
    first = register("0")
    assert old.compute_metrics(["cites"]).metrics["cites"]["version"] == first == register("0")
    assert register("1") != first
    new.compute_metrics(["cites"])
    assert (list(old.get_records()["cites"]), list(new.get_records()["cites"])) == ([1, 0], [0, 1])
    with pytest.raises(eh.ConflictError, match="another 'parameters'"):
        old.compute_metrics(["cites"])
    assert register("0") == first
    assert old.compute_metrics(["cites"]).complete
    assert sorted(house.list_metrics()["metric"]) == sorted([*BUILTINS, "cites"])


def test_what_cannot_be_registered(house):
    with pytest.raises(eh.InvalidArgumentError, match="built-in"):
        house.register_metric("coherence", {"criteria": "Mine."})
    with pytest.raises(eh.InvalidArgumentError, match="Python callable"):
        house.register_metric(eh.Metric(lambda text: 1, name="one"))
    assert rows_of(house, "METRICS") == []


def test_a_declaration_reaches_scores_imported_before_and_after_it(house):
    def declared():
        return [(row["HIGHER_IS_BETTER"], row["MAX_SCORE"]) for row in rows_of(house, "RUN_METRICS")]

    log_run(house, "before", {"input": ["a"], "SCORE.accuracy": [4]})
    assert house.register_metric("accuracy", ACCURACY)["runs_declared"] == 1
    log_run(house, "after", {"input": ["a"], "SCORE.accuracy": [5]})
    assert declared() == [(False, 5)] * 2
    assert len({row["VERSION"] for table in ("SCORES", "RUN_METRICS") for row in rows_of(house, table)}) == 1
    house.register_metric("accuracy", ACCURACY | {"higher_is_better": True})
    assert declared() == [(False, 5)] * 2
    house.register_metric("accuracy", ACCURACY | {"higher_is_better": True}, replace=True)
    assert declared() == [(True, 5)] * 2


def test_scores_outside_a_declared_range_are_refused_whichever_comes_first(embedded):
    log_run(embedded, "percent", {"input": ["a"], "SCORE.accuracy": [80]})
    with pytest.raises(eh.InvalidDataError, match="score 80 in run 'percent'"):
        embedded.register_metric("accuracy", ACCURACY)
    assert rows_of(embedded, "METRICS") == []
    embedded.register_metric("grade", ACCURACY)
    with pytest.raises(eh.InvalidDataError, match="80"):
        log_run(embedded, "late", {"input": ["a"], "SCORE.grade": [80]})


def test_a_sample_is_repeatable_and_the_same_for_each_metric(house):
    run = log_run(house, "r", rag_rows(60))
    for _ in range(2):
        run.compute_metrics(["exact_match", eh.Metric(lambda text: 1, name="one")], sample=0.25)
    assert results(run, "exact_match") == results(run, "one")
    assert 3 <= results(run, "one").count(("scored", 1)) <= 30


def test_an_upgraded_builtin_is_computed_again_without_replace(embedded, monkeypatch):
    asked = ["json_valid", "cites", "token_f1"]
    with monkeypatch.context() as earlier:
        for name in ("json_valid", "regex_match"):
            earlier.setitem(BUILTINS, name, BUILTINS[name]._replace(version="earlier"))
        embedded.register_metric("cites", {"builtin": "regex_match", "parameters": {"pattern": "0"}})
        run = log_run(embedded, "r", rag_rows(2))
        before = run.compute_metrics(asked).metrics
    embedded.query("UPDATE SCORES SET SCORE = 0.5")
    with pytest.raises(eh.ConflictError, match="'parameters'"):
        run.compute_metrics([{"name": "cites", "builtin": "regex_match", "parameters": {"pattern": "1"}}])

    # A monitor asks only for the newest records.
    after = run.call("COMPUTE_METRICS", metrics=asked, options={"since": "2999-01-01T00:00:00"})["metrics"]
    assert [it["version"] == before[it["metric"]]["version"] for it in after] == [False, False, True]
    assert run.get_records()[asked].to_dict("list") == {"json_valid": [0, 0], "cites": [1, 0], "token_f1": [0.5, 0.5]}
