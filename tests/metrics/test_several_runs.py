"""Code that cannot be read is the same metric only within one call, and replaced results can be brought back."""

import json
import os

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse.cli.main import main
from evalhouse.scoring import metric as metric_module
from evalhouse_deploy.embedded import wait_for_tasks
from tests.metrics.support import rag_rows, rows_of, verdict_requests
from tests.support.runs import log_run

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::evalhouse.ScoringWarning")]

RANGE = {"higher_is_better": True, "min_score": 0, "max_score": 1}
UDF = {"name": "ok", "function": "CHECKED", "arguments": ["output", "ground_truth"], **RANGE}


def _check(output, ground_truth):
    return output == ground_truth or "LOOSE_CHECK" in os.environ


def _make_runs(house, count=30):
    """A baseline that is always right, and a candidate that is always wrong."""
    return log_run(house, "base", rag_rows(count)), log_run(house, "new", rag_rows(count, "Wrong {}."))


def _outcome(baseline, candidate):
    diff = baseline.compare(candidate)
    return diff.summary()["config_match"][0], diff.gate({"ok": 0.3}).verdict


@pytest.fixture(params=["callable", "udf"])
def unread(request, embedded, monkeypatch):
    """A metric, and a function that loosens what it depends on or makes that strict again."""
    if request.param == "callable":

        def loosen(loose):
            monkeypatch.setenv("LOOSE_CHECK", "1") if loose else monkeypatch.delenv("LOOSE_CHECK")

        return eh.Metric(_check, name="ok", **RANGE), loosen

    def define(loose):
        body = "TRUE" if loose else "a = b"
        embedded.query(f"CREATE OR REPLACE FUNCTION SAME(a VARCHAR, b VARCHAR) RETURNS BOOLEAN AS $$ {body} $$")

    define(False)
    embedded.query("CREATE FUNCTION CHECKED(a VARCHAR, b VARCHAR) RETURNS BOOLEAN AS $$ SAME(a, b) $$")
    return UDF, define


def test_a_loosened_helper_passes_no_gate_and_one_call_settles_it(embedded, unread):
    (metric, loosen), (base, new) = unread, _make_runs(embedded)
    assert "score_runs" in base.compute_metrics([metric]).warnings[0]
    loosen(True)
    new.compute_metrics([metric])
    assert _outcome(base, new) == ("unknown", "inconclusive")

    loosen(False)
    report = base.app.score_runs([base, "new"], [metric])
    assert (report.complete, report.warnings, report.runs["new"].metrics["ok"]["scored"]) == (True, [], 30)
    assert _outcome(base, new) == ("same", "fail")


def test_runs_are_the_same_only_while_all_their_results_are_from_one_call(embedded, unread):
    (metric, loosen), (base, new) = unread, _make_runs(embedded)
    base.app.score_runs([base, new], [metric], sample=0.5)
    loosen(True)
    new.compute_metrics([metric], sample=0.5)  # Nothing is missing, so nothing is added.
    assert _outcome(base, new)[0] == "same"
    new.compute_metrics([metric])
    assert _outcome(base, new)[0] == "unknown"

    third = log_run(embedded, "third", rag_rows(30))
    base.app.score_runs([base, new], [metric])
    base.app.score_runs([base, third], [metric])
    assert [_outcome(base, it)[0] for it in (new, third)] == ["unknown", "same"]
    earlier = base.get_metric_versions()["score_set"][1]
    base.restore_metric("ok", earlier)
    assert [_outcome(base, it)[0] for it in (new, third)] == ["same", "unknown"]


def test_results_that_were_wrongly_identified_are_not_the_same_as_todays(embedded, monkeypatch):
    (base, new), metric = _make_runs(embedded), eh.Metric(_check, name="ok", **RANGE)
    with monkeypatch.context() as earlier:
        read = metric_module.fingerprint
        earlier.setattr(metric_module, "fingerprint", lambda *parts: read(*parts)._replace(complete=True))
        base.compute_metrics([metric])
    monkeypatch.setenv("LOOSE_CHECK", "1")
    new.compute_metrics([metric])
    assert _outcome(base, new) == ("unknown", "inconclusive")
    assert base.compute_metrics([metric]).complete


def test_the_runs_share_one_cap_and_one_judge(embedded, judge):
    base, new = _make_runs(embedded, 4)
    base.update(llm_judge_name="llama3.3-70b")
    new.update(llm_judge_name="llama3.1-8b")
    with pytest.raises(eh.ConflictError, match=r"'llama3\.1-8b', so 'coherence' would not"):
        base.app.score_runs([base, new], ["token_f1", "coherence"])
    new.update(llm_judge_name=base.config.llm_judge_name)
    empty = log_run(embedded, "bare", {"input": ["a"], "output": ["b"]})
    with pytest.raises(eh.InvalidDataError, match="'bare'"):
        base.app.score_runs([base, empty], ["token_f1"])
    assert rows_of(embedded, "RUN_METRICS") == []

    report = base.app.score_runs([base, new], ["coherence"], max_credits=1)
    assert [it.metrics["coherence"]["calls"] for it in report.runs.values()] == [4, 4]
    assert report.credits == pytest.approx(sum(it.get_judge_usage()["credits"].sum() for it in (base, new)))
    assert len({row["REQUEST_ID"] for row in rows_of(embedded, "JUDGE_REPLIES")}) == 1
    capped = base.app.score_runs([base, new], ["helpfulness"], max_credits=0)
    assert (capped.state, capped.complete, len(verdict_requests(judge))) == ("capped", False, 8)


def test_an_interrupted_call_leaves_no_run_busy(embedded):
    def interrupt(text):
        raise KeyboardInterrupt

    base, new = _make_runs(embedded, 2)
    with pytest.raises(KeyboardInterrupt):
        base.app.score_runs([base, new], [eh.Metric(interrupt)])
    assert [it.get_status() for it in (base, new)] == [eh.RunStatus.PARTIALLY_COMPLETED] * 2


def test_an_earlier_comparison_is_shown_again_with_no_judge_call(embedded, judge):
    runs = base, new = _make_runs(embedded, 5)
    first = base.app.score_runs(runs, [eh.Metric(name="ok", criteria="Kind.")]).runs["new"].metrics["ok"]["version"]
    before = base.compare(new).summary()
    base.app.score_runs(runs, [eh.Metric("exact_match", name="ok")], replace=True)
    assert not base.compare(new).summary().equals(before)
    kept = embedded.query("SELECT RUN_NAME, VERSION FROM RUN_REPLACED_SCORES")
    assert kept.value_counts().to_dict() == {("base", first): 5, ("new", first): 5}

    judge.requests.clear()
    for run in (*runs, base):
        run.restore_metric("ok", first)
    pd.testing.assert_frame_equal(base.compare(new).summary(), before)
    assert judge.requests == []
    versions = base.get_metric_versions()
    assert (list(versions["version"] == first), list(versions["replaced_at"].isna())) == ([True, False],) * 2
    with pytest.raises(eh.NotFoundError, match=f"no version 'v0' of 'ok'.*{first}"):
        base.restore_metric("ok", "v0")

    base.delete(purge=True)
    for table in ("REPLACED_SCORES", "REPLACED_METRICS"):
        assert {row["RUN_ID"] for row in rows_of(embedded, table)} == {new.run_id}


def test_a_background_call_that_is_sent_again_makes_one_job(embedded):
    run, callable_spec = log_run(embedded, "r", rag_rows(2)), eh.Metric(lambda text: 1, name="one").spec()
    arguments = {"metrics": ["token_f1", callable_spec], "options": {"wait": False, "replace": True, "request_id": "a"}}
    first = run.call("COMPUTE_METRICS", **arguments)
    assert run.call("COMPUTE_METRICS", **arguments) == first
    wait_for_tasks(embedded.session)
    assert run.call("COMPUTE_METRICS", **arguments) == first
    assert (len(rows_of(embedded, "JOBS")), rows_of(embedded, "REPLACED_METRICS")) == (2, [])  # One is the client's.


def test_the_commands_score_several_runs_and_restore(folder, capsys):
    def call(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, "--local", str(folder), "--format", "json"])
        return json.loads(capsys.readouterr().out)

    with eh.connect(folder) as house:
        _make_runs(house, 2)
    report = call("score", "app", "base", "token_f1", "--with", "new")
    version = report["runs"]["new"]["metrics"]["token_f1"]["version"]
    call("score", "app", "new", '{"name": "token_f1", "builtin": "json_valid"}', "--replace")
    assert [row["version"] == version for row in call("restore", "app", "new")] == [False, True]
    assert [row["version"] == version for row in call("restore", "app", "new", "token_f1", version)] == [True, False]
