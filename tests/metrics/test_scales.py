"""A judge answers in numbers or in named categories, and results say how those are stored."""

import json

import pytest

import evalhouse as eh
from evalhouse.reports.terminal import format_comparison
from tests.metrics.support import outcome, rag_rows, reply_of, results, script, verdict_requests
from tests.support.runs import log_run

QA = {"question": "Why?", "answer": "Because."}
GRADES = {"name": "grade", "criteria": "It is right.", "categories": ["wrong", "partly", "right"]}


@pytest.mark.parametrize(("answer", "score"), [("wrong", 0), ("partly", 0.5), ("right", 1)])
def test_a_list_of_categories_runs_from_0_to_1_and_the_name_is_kept(answer, score):
    found = outcome(GRADES, reply_of({"reason": "r", "score": answer}), **QA)
    assert (found.score, json.loads(found.details)) == (score, {"category": answer})


@pytest.mark.parametrize("answer", ["Right", "right or wrong", 1, 3, None, ["right"]])
def test_anything_but_a_category_fails(answer):
    found = outcome(GRADES, reply_of({"reason": "right", "score": answer}), **QA)
    assert (found.status, found.score) == ("failed", None)


def test_each_part_can_get_a_category():
    spec = {"name": "context_relevance", "categories": {"useful": 1, "background": 0.2, "useless": 0}}
    verdicts = [{"item": n, "reason": "r", "score": name} for n, name in enumerate(["useful", "background"], 1)]
    found = outcome(spec, reply_of({"verdicts": verdicts}), query="q", context=["a", "b"])
    assert found.score == pytest.approx(0.6)
    assert [it["category"] for it in json.loads(found.details)["verdicts"]] == ["useful", "background"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"categories": ["only"]}, "2 to 100 names"),
        ({"categories": []}, "2 to 100 names"),
        ({"categories": ["a", "b", "a"]}, "must differ"),
        ({"categories": {"a": 1, "b": 1}}, "not all with one score"),
        ({"categories": {"a": 1, "b": 5}}, "categories"),
        ({"categories": ["a", " "]}, "categories"),
        ({"categories": "ab"}, "categories"),
        ({"categories": ["a", "b"], "max_score_val": 5}, "not both"),
        ({"categories": ["a", "b"], "examples": [(QA, 1)]}, "scale of 'a', 'b'"),
        ({"examples": [(QA, "good")]}, "scale of 0 to 3"),
    ],
)
def test_a_bad_scale_is_refused(fields, cause):
    with pytest.raises(eh.InvalidArgumentError, match=cause):
        eh.Metric(name="m", criteria="Good.", **fields)


def test_the_names_of_categories_stay_text_on_their_way_through_sql(embedded, judge):
    names = ["it's \\ \"bad\"', 'x", "$$ ? %s", "好"]
    script(judge, lambda request: {"reason": "r", "score": names[int(request.prompt[-3])]})
    run = log_run(embedded, "r", rag_rows(3))
    run.compute_metrics([eh.Metric(name="m", criteria="Good.", categories=names, examples=[(QA, "好")])])
    assert verdict_requests(judge)[0].schema["properties"]["score"] == {"type": "string", "enum": names}
    assert results(run, "m") == [("scored", 0), ("scored", 0.5), ("scored", 1)]


@pytest.mark.slow
def test_comparisons_and_gates_say_what_a_point_of_the_rubric_is(embedded, judge, cli):
    embedded.query("CALL REGISTER_METRIC('polite', {'criteria': 'Polite.', 'min_score_val': 1, 'max_score_val': 5})")
    embedded.query("CALL REGISTER_METRIC('grade', {'criteria': 'Right.', 'categories': {'yes': 1, 'no': 0}})")
    baseline, candidate = (log_run(embedded, name, {**rag_rows(5), "METADATA.model": "small"}) for name in "ab")
    for run in (baseline, candidate):
        run.compute_metrics(["polite", "grade", "exact_match"])
    point = "The judge's 1 to 5 is stored as 0 to 1, so one point is 0.25"
    in_sql = embedded.query("CALL COMPARE_RUNS('app', 'a', 'b')").set_index("METRIC")["SCALE"]
    assert in_sql.dropna().to_dict() == {"grade": "The judge's 'no' is 0, 'yes' is 1.", "polite": f"{point}."}
    for alone in (embedded.leaderboard("app"), baseline.slices("model")):
        assert dict(alone[["metric", "scale"]].dropna().to_numpy()) == in_sql.dropna().to_dict()
    for command in (["leaderboard", "app"], ["slice", "app", "a", "model"]):
        assert cli(*command).out.count(f"polite: {point}.") == 1
    diff = baseline.compare(candidate)
    assert diff.metrics["polite"].scale == f"{point}."
    assert point in " ".join(format_comparison(diff, 0).split())
    assert f"{point} and the margin is 2 points." in diff.gate({"polite": 0.5}).reason
    with pytest.raises(eh.InvalidArgumentError, match=f"would let anything pass.*{point}"):
        diff.gate({"polite": 1})
