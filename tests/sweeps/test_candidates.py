"""Many candidates against one baseline."""

import json

import pytest
from scipy import stats

import evalhouse as eh
from benchmarks import sweeps
from evalhouse.connection import to_rows
from tests.comparison.support import declare, scored_run

BASELINE = [1] * 50 + [0] * 50


def change(fell, rose):
    return [0] * fell + [1] * (50 - fell + rose) + [0] * (50 - rose)


def test_a_verdict_that_holds_alone_must_also_hold_among_many(embedded):
    declare(embedded)
    baseline = scored_run(embedded, "base", BASELINE, params={"model": "big"})
    scores = {
        "lucky": change(2, 12),
        "good": change(0, 30),
        "bad": change(30, 0),
        "near": change(5, 5),
        "same": BASELINE,
    }
    runs = {name: scored_run(embedded, name, own, params={"model": name}) for name, own in scores.items()}
    sweep = baseline.compare_candidates([*runs.values(), "good"], {"m": 0.08})

    summary = sweep.summary().set_index("candidate")
    assert summary["verdict"].to_dict() == dict.fromkeys(scores, "unclear") | {
        "good": "better",
        "bad": "worse",
        "lucky": "better",
    }
    assert summary.loc["lucky", "p_adjusted"] == pytest.approx(3 * stats.binomtest(2, 14).pvalue)
    assert sweep.passed == ["lucky", "good", "same"]
    assert (sweep.gates["bad"].verdict, sweep.gates["near"].verdict) == ("fail", "inconclusive")
    assert baseline.compare(runs["near"]).gate({"m": 0.08})
    assert sweep.gates["near"] == baseline.compare(runs["near"], confidence=0.99).gate({"m": 0.08})
    alone = baseline.compare(runs["near"]).summary().iloc[0]
    figures = ["mean_delta", "ci_lower", "ci_upper", "n_inputs"]
    assert list(summary.loc["near", figures]) == pytest.approx(list(alone[figures]))
    assert "model=lucky" in str(sweep)


@pytest.mark.slow
def test_floors_samples_and_losses_count_for_each_candidate(embedded):
    rows = {"output": ["a"] * 100, "truth": ["a"] * 100}
    crashes = {"RECORD_ROOT.ERROR": [None] * 90 + ["boom"] * 10}
    columns = {"base": rows, "sampled": rows, "crashing": rows | crashes, "also crashing": rows | crashes}
    runs = [scored_run(embedded, name, [1] * 100, columns=own) for name, own in columns.items()]
    for run in runs:
        run.compute_metrics(["exact_match"], sample=0.8 if run.run_name == "sampled" else 1)
    sweep = runs[0].compare_candidates(
        runs[1:], {"exact_match": 0.3}, floors={"exact_match": 0.5}, metrics="exact_match"
    )
    assert sweep.passed == ["sampled"]
    assert [check.confidence for check in sweep.gates["sampled"].all_checks] == pytest.approx([1 - 0.002 / 3] * 2)
    assert [text.partition(":")[0] for text in sweep.warnings if "lost coverage" in text] == list(columns)[2:]
    assert not runs[0].compare_candidates(runs[1:2])
    for run in runs[1:3]:  # The viewer relies on this: a sweep of one is the comparison and its gate.
        alone, diff = runs[0].compare_candidates([run], {"exact_match": 0.3}), runs[0].compare(run)
        assert alone.gates == {run.run_name: diff.gate({"exact_match": 0.3})}
        for swept, compared in zip(to_rows(alone.summary()), to_rows(diff.summary()), strict=True):
            assert swept == pytest.approx(compared | {"candidate": run.run_name})


@pytest.mark.slow
def test_refusals_and_the_commands_exit_codes(embedded, cli):
    declare(embedded)
    baseline, bad, _ = (
        scored_run(embedded, *run) for run in (("base", BASELINE), ("bad", change(30, 0)), ("same", BASELINE))
    )
    baseline.promote()
    for candidates, options, message in [
        ([], {}, "give a list"),
        ("bad", {}, "give a list"),
        (["released"], {}, "both the baseline and a candidate"),
        (["nobody"], {}, "no run 'nobody'"),
        ([bad], {"margin": {"m": 1}}, "margin"),
        (["bad", "same"], {"margins": {"m": 0.1}, "confidence": 0.999}, "fewer candidates"),
        ([scored_run(embedded, "bad", BASELINE, app_name="other")], {}, "not a run of"),
    ]:
        with pytest.raises(eh.EvalhouseError, match=message):
            baseline.compare_candidates(candidates, **options)
    command = ["sweep", "app", "released", "bad"]
    assert cli(*command).code == 0
    assert cli(*command, "--margin", "m=0.1").code == 1
    assert cli(*command, "same", "--margin", "m=0.001").code == 3
    done = cli(*command, "same", "--margin", "m=0.1", "--format", "json")
    assert (done.code, json.loads(done.out)["gate_confidence"]) == (0, 0.975)


@pytest.mark.slow
def test_six_variants_seldom_give_a_false_verdict():
    shares = sweeps.simulate(sweeps.SCORERS["pass or fail"], cases=400, sweeps=150)
    assert shares["called better"] <= 0.06 < shares["called better, uncorrected"]
    assert shares["passed"] <= 0.05 < shares["passed, uncorrected"]
