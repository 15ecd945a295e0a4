"""Partial scoring: every run scores a prefix of one order, and no mean is made of the unchanged answers alone."""

import pytest

from tests.metrics.support import script
from tests.support.runs import log_run


def answers(house, name, outputs, **more):
    return log_run(
        house, name, {"input": [f"q{row}" for row in range(len(outputs))], "output": outputs, "truth": "x", **more}
    )


def test_samples_of_two_runs_hold_the_same_cases(embedded):
    a, b = answers(embedded, "a", ["x"] * 2000), answers(embedded, "b", ["x"] * 2000)
    a.compute_metrics(["exact_match"], sample=0.1)
    b.compute_metrics(["exact_match"], sample=0.3)
    diff = a.compare(b)
    m = diff.metrics["exact_match"]
    assert 160 < m.n_pairs == m.n_inputs < 240
    assert (m.n_unsampled, m.n_unscored, m.lost_coverage) == (2000 - m.n_inputs, 0, 0)
    assert "random sample" in m.warning
    assert b.compare(a).items_df("exact_match", by="case", only="lost").empty

    (check,) = diff.gate({"exact_match": 0.1}).checks
    assert (check.verdict, check.confidence) == ("pass", 0.998)
    assert check.ci_lower < m.ci_lower


def test_a_sample_holds_whole_conversations(embedded):
    run = answers(embedded, "a", ["x"] * 600, conversation_id=[row // 3 for row in range(600)])
    run.compute_metrics(["exact_match"], sample=0.3)
    scored = run.get_record_details().groupby("session_id")["exact_match"].count()
    assert set(scored) == {0, 3}


def test_crashes_beyond_the_sample_count_against_the_allowance(embedded):
    a = answers(embedded, "a", ["x"] * 1000)
    a.compute_metrics(["exact_match"], sample=0.2)
    outside = a.get_records()["exact_match"].isna()
    b = answers(embedded, "b", ["x"] * 1000, error=(outside & (outside.cumsum() <= 50)).map({True: "timeout"}))
    b.compute_metrics(["exact_match"], sample=0.2)
    assert "5.0% of its 1,000 cases" in a.compare(b).gate({"exact_match": 0.1}).reason


@pytest.mark.slow
def test_cache_hits_do_not_hide_a_loss_from_a_capped_job(embedded, judge):
    embedded.query("INSERT INTO JUDGE_PRICES VALUES ('scripted', 0, 1000)")
    script(judge, lambda request: {"reason": "As scripted.", "score": 0 if "bad" in request.prompt else 3})
    a = answers(embedded, "a", ["good"] * 1000)
    a.compute_metrics(["answer_relevance"])
    b = answers(embedded, "b", ["bad"] * 300 + ["good"] * 700)
    with pytest.warns(match="max_credits"):
        report = b.compute_metrics(["answer_relevance"], max_credits=2)
    assert report.state == "capped"

    diff = a.compare(b)
    m = diff.metrics["answer_relevance"]
    assert 0 < m.n_unsampled == 1000 - m.n_inputs
    assert m.ci_lower < -0.3 < m.ci_upper
    assert not diff.gate({"answer_relevance": 0.1})
    ((low, high),) = embedded.leaderboard("app").query("run_name == 'b'")[["ci_lower", "ci_upper"]].to_numpy()
    assert low < 0.7 < high

    b.compute_metrics(["answer_relevance"])
    assert a.compare(b).metrics["answer_relevance"].mean_delta == pytest.approx(-0.3)


@pytest.mark.slow
def test_must_pass_cases_beyond_the_sample_enter_none_of_a_runs_means(embedded):
    tags = {"METADATA.critical": [True] * 100 + [False] * 300, "METADATA.topic": "law"}
    plain, marked = (answers(embedded, name, ["x"] * 100 + ["y"] * 300, **tags) for name in ("plain", "marked"))
    plain.compute_metrics(["exact_match"], sample=0.25)
    marked.compute_metrics(["exact_match"], sample=0.25, must_pass="critical")
    assert marked.describe()["metrics"]["exact_match"]["scored"] > 150

    # The sample runs on to the first case without a result, which takes in any marked cases just before that.
    sample = plain.get_records()["exact_match"].dropna()
    marked.promote()
    own = embedded.leaderboard("app").set_index("run_name").loc["marked"]
    sweep = embedded.call("COMPARE_CANDIDATES", app_name="app", baseline="plain", candidates=["marked"])
    means = [own["mean"], own["shared_mean"], marked.slices("topic")["mean"][0], marked.app.history()["own_mean"][0]]
    assert [*means, sweep["summary"][0]["mean_b"]] == pytest.approx([sample.mean()] * 5, abs=0.02)
    assert own["n_scored"] == pytest.approx(len(sample), abs=2)
